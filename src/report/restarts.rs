//! Puts what came of the restarts into words.

use super::{Report, Restart, RestartStatus};
use crate::finding::Finding;
use crate::host::services::Service;
use crate::node::Node;
use crate::restart::{Delay, Ending, Failure, RestartOutcome, RollbackOutcome};

const RESTART: &str = "restart";

impl Report {
    /// `own_change` is the history entry of this run, if it has one.
    pub fn show_restarts(&mut self, node: &Node, outcome: RestartOutcome, own_change: Option<u32>) {
        for (service, ending) in &outcome.endings {
            if let Some(finding) = finding_of(service, ending, own_change) {
                self.say(RESTART, &finding);
            }
            self.still_down |= matches!(ending, Ending::NotRevived | Ending::Hindered(..));
            let Some(status) = status_of(ending) else {
                continue;
            };
            if matches!(status, RestartStatus::Owed | RestartStatus::Withheld) {
                self.owed.push(service.name.clone());
            }
            self.restarts.push(Restart {
                service: service.name.clone(),
                status,
            });
        }
        for failure in outcome.failures {
            self.show_failure(node, failure, own_change);
        }
    }

    pub fn show_log(&mut self, node: &Node, lines: &[String]) {
        self.log = lines
            .iter()
            .map(|line| node.without_secrets(line))
            .collect();
    }

    fn show_failure(&mut self, node: &Node, failure: Failure, own_change: Option<u32>) {
        self.say(RESTART, &failure_finding(&failure));
        // The first failure is the change's own. A later one is that of the restored settings.
        if self.log.is_empty() {
            self.show_log(node, &failure.log);
        }
        match failure.rollback {
            RollbackOutcome::Done {
                reverted,
                kept_changes,
                ..
            } => {
                self.rolled_back = true;
                if own_change.is_none_or(|id| reverted.contains(&id)) {
                    self.taken_back = true;
                    self.changed.clear();
                    if !kept_changes.is_empty() {
                        self.diff.clear();
                        self.show_changes(node, &kept_changes);
                    }
                }
            }
            RollbackOutcome::Impossible(_) => self.still_down = true,
            RollbackOutcome::CouldNotWrite(_) => {
                self.rolled_back = true;
                self.still_down = true;
            }
        }
    }

    /// For a run that only looks.
    pub fn show_pending(&mut self, outcome: RestartOutcome) {
        for (service, ending) in &outcome.endings {
            let name = &service.name;
            let finding = match ending {
                Ending::Deferred(_) => {
                    let problem =
                        format!("{name} has a pending restart, or the health check after one");
                    Finding::change(problem, "finish that", Vec::new())
                }
                Ending::RollbackPlanned(ids) => Finding::change(
                    format!("{name} has failed on change {}", listed(ids)),
                    "roll it back",
                    Vec::new(),
                ),
                Ending::Hindered(why, ids) => Finding::note(hindered(service, why, ids), ""),
                _ => continue,
            };
            self.say(RESTART, &finding);
            self.owed.push(name.clone());
        }
        for failure in &outcome.failures {
            self.say(RESTART, &failure_finding(failure));
        }
    }
}

/// Nothing, for a service that is not running.
fn status_of(ending: &Ending) -> Option<RestartStatus> {
    Some(match ending {
        Ending::Done => RestartStatus::Done,
        Ending::Planned | Ending::RollbackPlanned(_) => RestartStatus::Planned,
        Ending::Skipped => RestartStatus::Skipped,
        Ending::Queued => RestartStatus::Queued,
        Ending::Deferred(_)
        | Ending::StillOnTrial(_)
        | Ending::Hindered(..)
        | Ending::Interrupted => RestartStatus::Owed,
        Ending::Withheld(_) => RestartStatus::Withheld,
        Ending::Failed | Ending::NotRevived => RestartStatus::Failed,
        Ending::LeftCrashing | Ending::LeftFailed | Ending::FailingAfterProof => return None,
    })
}

fn finding_of(service: &Service, ending: &Ending, own_change: Option<u32>) -> Option<Finding> {
    let Service { name, unit } = service;
    let or_undo = own_change
        .map(|id| format!(", or `hook undo {id}`"))
        .unwrap_or_default();
    let deferred = |why: &str| {
        Finding::note(
            format!("the restart of {name} is pending: {why}"),
            "run `hook repair`",
        )
    };
    Some(match ending {
        Ending::Done | Ending::Planned | Ending::Skipped | Ending::Queued | Ending::Failed => {
            return None;
        }
        Ending::Deferred(Delay::RestartsAreOff) => {
            deferred("restarts were turned off for this run")
        }
        Ending::Deferred(Delay::SparesApiServer) => deferred(
            "snaps refresh on many nodes at once, so a refresh never restarts an API server",
        ),
        Ending::Deferred(Delay::ApiServerFirst) => {
            deferred("it would dial the API server where that does not listen yet")
        }
        Ending::Deferred(Delay::NotRestarted(why)) => Finding::manual(
            format!("{name} was not restarted ({why}), so the change is in place but not in force"),
            format!("run `hook repair` to try again{or_undo}"),
        ),
        Ending::Withheld(harm) => Finding::manual(
            format!("the restart of {name} is withheld, because {harm}"),
            "correct that and run `hook repair`, or go ahead with --force",
        ),
        Ending::StillOnTrial(awaited) => Finding::manual(
            format!(
                "{name} is slow to start, and the change stays on trial: this run could not wait for {awaited}"
            ),
            "run `hook repair` to finish the check",
        ),
        Ending::Interrupted => Finding::manual(
            format!(
                "interrupted during the health check of {name}: the change is in place, but not proven"
            ),
            format!("run `hook repair` to finish the check{or_undo}"),
        ),
        Ending::RollbackPlanned(ids) => Finding::manual(
            format!("{name} has failed on change {}", listed(ids)),
            "run this without --dry-run to roll it back",
        ),
        Ending::LeftCrashing => Finding::note(
            format!("{name} is failing, and reads the new files at its next try"),
            "",
        ),
        Ending::LeftFailed => Finding::manual(
            format!("{name} has failed, and a service that is not running is never started"),
            format!("run `systemctl reset-failed {unit}; systemctl start {unit}`"),
        ),
        Ending::NotRevived => Finding::manual(
            format!("{name} has not come back on its last good settings"),
            "run `hook check`, which says why",
        ),
        Ending::Hindered(why, ids) => Finding::manual(
            hindered(service, why, ids),
            "run `hook check`, which says more, and `hook repair` once that is mended",
        ),
        Ending::FailingAfterProof => Finding::manual(
            format!(
                "{name} is failing. Our last change is not rolled back, as it has worked on it"
            ),
            "run `hook check`, which says why",
        ),
    })
}

fn hindered(service: &Service, why: &str, on_trial: &[u32]) -> String {
    let problem = format!("{} does not work, because {why}", service.name);
    if on_trial.is_empty() {
        return problem;
    }
    format!(
        "{problem}. That is no fault of change {}, which stays on trial",
        listed(on_trial)
    )
}

fn failure_finding(failure: &Failure) -> Finding {
    let result = match &failure.rollback {
        RollbackOutcome::Done {
            reverted,
            kept,
            protected,
            ..
        } => {
            let mut result = format!("change {} was rolled back", listed(reverted));
            if !kept.is_empty() {
                result += ", all but its fix of a fatal fault";
            }
            if !protected.is_empty() {
                result += &format!(
                    "; {} stays, as a protection that has been in force",
                    protected.join(" and ")
                );
            }
            result
        }
        RollbackOutcome::Impossible(why) => format!("it is left as it is, because {why}"),
        RollbackOutcome::CouldNotWrite(error) => {
            format!("the rollback failed, so `hook repair` must try it again: {error}")
        }
    };
    let name = &failure.service.name;
    Finding::manual(
        format!(
            "{name} was worse after its restart; {}; {result}",
            failure.what
        ),
        format!("see {}", failure.service.log_hint()),
    )
}

fn listed(ids: &[u32]) -> String {
    let ids: Vec<String> = ids.iter().map(u32::to_string).collect();
    ids.join(" and ")
}
