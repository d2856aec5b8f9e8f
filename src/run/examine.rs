//! The part of `hook check` that looks at the running node.

use super::{Run, RunMode};
use crate::checks::live::{self, LIVE_CHECKS};
use crate::diagnosis::Examination;
use crate::host::progress;
use crate::node::Node;
use crate::plan::Plan;
use crate::probe::{ApiQuestions, Depth, Probe};
use crate::report::{Report, ReportedDaemon};
use crate::restart::LiveSystem;
use crate::store::State;

impl<'a> Run<'a> {
    /// Only `hook check` of a live node does. What runs today says nothing about another `--track`.
    fn examines(&self, wants: &dyn Fn(&str) -> bool) -> bool {
        let is_check_of_today = self.job.mode == RunMode::Check && self.job.track.is_none();
        is_check_of_today && self.may_probe() && LIVE_CHECKS.iter().any(|check| wants(check.id))
    }

    /// `kubelet --version` takes as long as the question to the API server, so the two run side by side.
    pub(super) fn ask_early(&self, wants: &dyn Fn(&str) -> bool) -> Option<ApiQuestions> {
        if !self.examines(wants)
            || self.profile.snap.is_some()
            || self.store.kubelet_version(&self.profile).is_some()
        {
            return None;
        }
        let node = Node::read_at_once(&self.host.disk, self.profile.clone()).ok()?;
        Some(Probe(&node).ask_api(Depth::Quick))
    }

    pub(super) fn examine(
        &self,
        node: &'a Node,
        asked: Option<ApiQuestions>,
        wants: &'a dyn Fn(&str) -> bool,
    ) -> Option<Examination<'a>> {
        if !self.examines(wants) {
            return None;
        }
        let _waiting = progress::waiting_for("the daemons to answer");
        let system = LiveSystem::new(self.host, node);
        Some(Examination::of(node, &system, asked, self.store, wants))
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
