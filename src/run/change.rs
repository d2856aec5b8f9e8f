//! Carries out a change with its restarts, and reports what became of each.

use anyhow::Result;

use super::{Run, Trigger};
use crate::fixes::Finding;
use crate::host::services::Activity;
use crate::node::{Node, local_proxy};
use crate::report::{Report, Restart, RestartStatus};
use crate::restart::decide::{Action, Due, Policy, Survey};
use crate::restart::execute::{self as restart, Failure, RestartResult};
use crate::store::history::Entry;
use crate::store::{Lock, State, transaction};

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
        let (changes, affected, policy) = (
            after.files.changes(),
            before.affected_services(after),
            self.policy(),
        );
        let survey = Survey {
            store: self.store,
            before,
            after,
            policy: &policy,
        };
        let mut dues = if self.may_probe() {
            survey.dues(&affected)?
        } else {
            Vec::new()
        };
        let writing = lock.filter(|_| !changes.is_empty() || entry.service_patch.is_some());
        let commit = |lock| {
            transaction::commit(
                lock,
                before,
                Entry {
                    restarts: affected.clone(),
                    ..entry
                },
                &changes,
            )
        };
        let id = writing.map(commit).transpose()?;
        report.show_changes(after, &changes);
        if self.may_probe() {
            let pay = |lock| {
                survey
                    .look_again(&mut dues)
                    .and_then(|()| restart::pay(lock, after, &dues, &policy))
            };
            let outcome = lock.map(pay).transpose()?;
            tell(&dues, outcome.as_ref(), report);
            if let Some(RestartResult::RolledBack(failure)) = outcome {
                tell_failure(failure, id, after, report);
                // A service that had already been restarted for one of those changes must now read the old files.
                let owed = State::load(self.store)
                    .and_then(|state| self.report_owed(&after.read_again()?, &state, report));
                owed.unwrap_or_else(|error| log::warn!("{error:#}"));
            }
        } else if self.job.trigger != Trigger::PreStart {
            let stopped = before.has_marker(self.profile.stopped_if.as_deref());
            let running = affected
                .into_iter()
                .filter(|service| !stopped || local_proxy::is_ours(service));
            report.restarts.extend(running.map(|service| Restart {
                service: service.name,
                status: RestartStatus::Skipped,
            }));
        }
        Ok(())
    }

    /// A restart that is owed is a fault that remains, though the files are right.
    pub(super) fn report_owed(
        &self,
        node: &Node,
        state: &State,
        report: &mut Report,
    ) -> Result<()> {
        if self.may_probe() && !state.owed.is_empty() {
            let policy = &Policy {
                defer: true,
                ..self.policy()
            };
            let dues = Survey {
                store: self.store,
                before: node,
                after: node,
                policy,
            }
            .dues(&[])?;
            let untold = |due: &Due| {
                matches!(due.action, Action::Defer(_)) && !report.owed.contains(&due.service.name)
            };
            for Due { service, .. } in dues.into_iter().filter(untold).collect::<Vec<_>>() {
                let problem = format!(
                    "{} is owed a restart, or the health check after one",
                    service.name
                );
                report.say(
                    RESTART,
                    &Finding::change(problem, "finish that", Vec::new()),
                );
                report.owed.push(service.name);
            }
        }
        Ok(())
    }
}

/// Without an outcome, this was a dry run.
fn tell(dues: &[Due], outcome: Option<&RestartResult>, report: &mut Report) {
    for Due {
        service, action, ..
    } in dues
    {
        let name = &service.name;
        let status = match (action, outcome) {
            (Action::Idle(Activity::Failed), _) => {
                let problem = format!(
                    "{name} has failed, and a service that is not running is never started"
                );
                let unit = &service.unit;
                report.say(
                    RESTART,
                    &Finding::manual(
                        problem,
                        format!("run `systemctl reset-failed {unit}; systemctl start {unit}`"),
                    ),
                );
                continue;
            }
            (Action::Idle(Activity::Crashed), _) => {
                report.say(
                    RESTART,
                    &Finding::note(
                        format!("{name} is failing, and reads the new files at its next try"),
                        "",
                    ),
                );
                continue;
            }
            (Action::Settled | Action::Idle(_), _) => continue,
            (Action::Defer(why), _) => {
                report.say(
                    RESTART,
                    &Finding::note(
                        format!("{name} is owed a restart: {why}"),
                        "run `hook repair`",
                    ),
                );
                RestartStatus::Owed
            }
            (Action::Withhold(why), _) => {
                let problem = format!("the restart of {name} is withheld, because {why}");
                report.say(
                    RESTART,
                    &Finding::manual(
                        problem,
                        "mend that and run `hook repair`, or go ahead with --force",
                    ),
                );
                RestartStatus::Withheld
            }
            (_, None) => RestartStatus::Planned,
            (_, Some(RestartResult::Done)) => RestartStatus::Done,
            (_, Some(RestartResult::Queued)) => RestartStatus::Queued,
            (_, Some(RestartResult::Interrupted)) => RestartStatus::Owed,
            (_, Some(RestartResult::RolledBack(_))) => RestartStatus::Failed,
        };
        report.owed.extend(
            matches!(status, RestartStatus::Owed | RestartStatus::Withheld).then(|| name.clone()),
        );
        report.restarts.push(Restart {
            service: name.clone(),
            status,
        });
    }
    if let Some(RestartResult::Interrupted) = outcome {
        let problem = "interrupted during the health check: the change is in place, but not proven";
        report.say(
            RESTART,
            &Finding::manual(
                problem,
                "run `hook repair` to finish the check, or `hook undo`",
            ),
        );
    }
}

fn tell_failure(failure: Failure, own_id: Option<u32>, node: &Node, report: &mut Report) {
    let Failure {
        service,
        why,
        log,
        reverted,
        cured,
        still_down,
    } = failure;
    let fate = match reverted
        .as_ref()
        .map(|ids| ids.iter().map(u32::to_string).collect::<Vec<_>>())
    {
        None => "and the rollback failed, so `hook repair` must try it again".into(),
        Some(ids) if ids.is_empty() => "though no change of ours is left to take back".into(),
        Some(ids) => format!("so change {} was rolled back", ids.join(" and ")),
    };
    let mut problem = format!(
        "{} was worse after its restart ({why}), {fate}",
        service.name
    );
    report.taken_back = reverted
        .as_ref()
        .zip(own_id)
        .is_none_or(|(reverted, id)| reverted.contains(&id));
    if report.taken_back && reverted.is_some() {
        report.changed.clear();
    }
    if !cured.is_empty() {
        problem += "; the old files stop it too, so the cure of their fatal fault was made again";
        if report.taken_back {
            report.diff.clear();
        }
        report.show_changes(node, &cured);
    }
    problem.extend(
        still_down
            .iter()
            .map(|why| format!("; it is no better now ({why})")),
    );
    report.say(
        RESTART,
        &Finding::manual(problem, format!("see `journalctl -u {}`", service.unit)),
    );
    (report.rolled_back, report.still_down, report.log) = (true, still_down.is_some(), log);
}
