//! The part of `hook check` that looks at the running node.

use std::time::Duration;

use super::{Run, RunMode};
use crate::checks::live::{self, LIVE_CHECKS};
use crate::diagnosis::Diagnosis;
use crate::host::{deadline, progress};
use crate::node::Node;
use crate::observe::{LiveSystem, Observer, Snapshot};
use crate::plan::Plan;
use crate::report::{Report, ReportedDaemon, ReportedService};
use crate::store::State;
use crate::store::last_good::Records;

/// For all the programs and questions of one check together, so that it ends within 10 s however many servers are
/// silent.
const TIME_FOR_CHILDREN: Duration = Duration::from_secs(9);

impl Run<'_> {
    /// Only `hook check` of a live node does. What runs today says nothing about another `--track`.
    pub(super) fn examine(&self, node: &Node, wants: &dyn Fn(&str) -> bool) -> Option<Snapshot> {
        let is_check_of_today = self.job.mode == RunMode::Check && self.job.track.is_none();
        if !is_check_of_today
            || !self.may_probe()
            || !LIVE_CHECKS.iter().any(|check| wants(check.id))
        {
            return None;
        }
        let _waiting = progress::waiting_for("the daemons to answer");
        deadline::limit_children(TIME_FOR_CHILDREN);
        Some(Observer::new(&LiveSystem::new(self.host, node), self.store).look_twice(node))
    }

    pub(super) fn report_diagnosis(
        &self,
        node: &Node,
        snapshot: &Snapshot,
        state: &State,
        plan: Plan,
        wants: &dyn Fn(&str) -> bool,
        report: &mut Report,
    ) {
        if wants(live::DAEMONS) {
            for daemon in &snapshot.daemons {
                report.daemons.push(ReportedDaemon {
                    component: daemon.component,
                    service: daemon.service.name.clone(),
                    state: daemon.state,
                });
            }
            for other in &snapshot.services {
                report.services.push(ReportedService {
                    service: other.service.name.clone(),
                    state: other.state,
                });
            }
        }
        if wants(live::NODE) {
            report.ready = snapshot.answers.node.is_ready();
            report.conditions = snapshot.answers.node.conditions().to_vec();
        }
        let records = Records::read(self.store, node);
        let diagnosis = Diagnosis {
            node,
            snapshot,
            records: &records,
        };
        let from_files = plan.findings.into_iter();
        let from_files = from_files.map(|found| (found.fix, found.finding)).collect();
        for (id, finding) in diagnosis.explain(from_files, state, wants) {
            report.say(&id, &finding);
        }
    }
}
