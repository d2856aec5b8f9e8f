//! Carries out a change with its restarts, and reports what became of each.

use anyhow::Result;

use super::{Run, Trigger};
use crate::apply::history::Entry;
use crate::apply::restart::{self, Action, Due, Failure, Outcome, Policy};
use crate::apply::{Lock, State, transaction};
use crate::fixes::Proposal;
use crate::node::{Node, local_proxy};
use crate::report::{Report, Restart, RestartStatus};

const RESTART: &str = "restart";

impl Run<'_> {
    /// Turns `before` into `after`. Without the lock this is a dry run, which takes the same path up to the writes.
    pub(super) fn carry_out(
        &self,
        lock: Option<&Lock>,
        before: &Node,
        after: &Node,
        entry: Entry,
        report: &mut Report,
    ) -> Result<()> {
        let (changes, affected, policy) = (after.files.changes(), before.affected_services(after), self.policy());
        let dues = match self.may_probe() {
            true => restart::survey(before, after, &affected, &State::load(self.store)?, &policy)?,
            false => Vec::new(),
        };
        if let Some(lock) = lock.filter(|_| !changes.is_empty() || entry.service_patch.is_some()) {
            transaction::commit(lock, before, Entry { restarts: affected.clone(), ..entry }, &changes)?;
        }
        report.show_changes(after, &changes);
        if self.may_probe() {
            let outcome = lock.map(|lock| restart::pay(lock, after, &dues, &policy)).transpose()?;
            tell(&dues, outcome, report);
        } else if self.job.trigger != Trigger::PreStart {
            let stopped = before.has_marker(self.profile.stopped_if.as_deref());
            let running = affected.into_iter().filter(|service| !stopped || local_proxy::is_ours(service));
            report
                .restarts
                .extend(running.map(|service| Restart { service: service.name, status: RestartStatus::Skipped }));
        }
        Ok(())
    }

    /// A restart that is owed is a fault that remains, though the files are right.
    pub(super) fn report_owed(&self, node: &Node, state: &State, report: &mut Report) -> Result<()> {
        if self.may_probe() && !state.owed.is_empty() {
            let dues = restart::survey(node, node, &[], state, &Policy { defer: true, ..self.policy() })?;
            for Due { service, .. } in dues.into_iter().filter(|due| matches!(due.action, Action::Defer(_))) {
                let problem = format!("{} is owed a restart, or the health check after one", service.name);
                report.say(RESTART, &Proposal::change(problem, "finish that", Vec::new()));
                report.owed.push(service.name);
            }
        }
        Ok(())
    }
}

/// Without an outcome, this was a dry run.
fn tell(dues: &[Due], outcome: Option<Outcome>, report: &mut Report) {
    for Due { service, action, .. } in dues {
        let name = &service.name;
        let status = match (action, &outcome) {
            (Action::Settled, _) => continue,
            (Action::Crashed, _) => {
                let problem =
                    format!("{name} is failing, so it is not restarted; it reads its files at its next start");
                report.say(RESTART, &Proposal::note(problem, format!("run `systemctl restart {}`", service.unit)));
                continue;
            }
            (Action::Defer(why), _) => {
                report.say(RESTART, &Proposal::note(format!("{name} is owed a restart: {why}"), "run `hook repair`"));
                RestartStatus::Owed
            }
            (Action::Withhold(why), _) => {
                let problem = format!("the restart of {name} is withheld, because {why}");
                report.say(
                    RESTART,
                    &Proposal::manual(problem, "mend that and run `hook repair`, or go ahead with --force"),
                );
                RestartStatus::Withheld
            }
            (_, None) => RestartStatus::Planned,
            (_, Some(Outcome::Done)) => RestartStatus::Done,
            (_, Some(Outcome::Queued)) => RestartStatus::Queued,
            (_, Some(Outcome::Interrupted)) => RestartStatus::Owed,
            (_, Some(Outcome::RolledBack(_))) => RestartStatus::Failed,
        };
        report.owed.extend(matches!(status, RestartStatus::Owed | RestartStatus::Withheld).then(|| name.clone()));
        report.restarts.push(Restart { service: name.clone(), status });
    }
    match outcome {
        Some(Outcome::Interrupted) => {
            let problem = "interrupted during the health check: the change is in place, but not proven";
            report.say(RESTART, &Proposal::manual(problem, "run `hook repair` to finish the check, or `hook undo`"));
        }
        Some(Outcome::RolledBack(Failure { service, why, log, reverted, still_down })) => {
            let ids: Vec<String> = reverted.iter().map(u32::to_string).collect();
            let taken_back =
                if ids.is_empty() { "no change of ours".into() } else { format!("change {}", ids.join(" and ")) };
            let mut problem =
                format!("{} was worse after its restart ({why}), so {taken_back} was rolled back", service.name);
            problem.extend(still_down.iter().map(|why| format!("; it is no better now ({why})")));
            report.say(RESTART, &Proposal::manual(problem, format!("see `journalctl -u {}`", service.unit)));
            (report.rolled_back, report.still_down, report.log) = (true, still_down.is_some(), log);
            report.changed.clear();
        }
        _ => {}
    }
}
