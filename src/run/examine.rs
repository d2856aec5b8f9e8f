//! The part of `hook check` that looks at the running node.

use super::{Run, RunMode};
use crate::checks::live::{self, LIVE_CHECKS};
use crate::diagnosis::Examination;
use crate::node::Node;
use crate::plan::Plan;
use crate::report::{Report, ReportedDaemon};
use crate::restart::LiveSystem;
use crate::store::State;

impl<'a> Run<'a> {
    /// Nothing, unless this is `hook check` of a live node. What runs today says nothing about another `--track`.
    pub(super) fn examine(
        &self,
        node: &'a Node,
        wants: &'a dyn Fn(&str) -> bool,
    ) -> Option<Examination<'a>> {
        let is_check_of_today = self.job.mode == RunMode::Check && self.job.track.is_none();
        let is_wanted = || LIVE_CHECKS.iter().any(|check| wants(check.id));
        if !is_check_of_today || !self.may_probe() || !is_wanted() {
            return None;
        }
        let system = LiveSystem::new(self.host, node);
        Some(Examination::of(node, &system, self.store, wants))
    }

    pub(super) fn report_examination(
        &self,
        examination: &Examination,
        state: &State,
        plan: Plan,
        report: &mut Report,
    ) {
        if (examination.wants)(live::DAEMONS) {
            for daemon in &examination.seen.daemons {
                report.daemons.push(ReportedDaemon {
                    component: daemon.component,
                    service: daemon.service.name.clone(),
                    state: daemon.state,
                });
            }
        }
        let from_files = plan.findings.into_iter();
        let from_files = from_files.map(|found| (found.fix, found.finding)).collect();
        for (id, finding) in examination.explain(from_files, state) {
            report.say(&id, &finding);
        }
    }
}
