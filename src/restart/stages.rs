//! The stage that each action leads to. It is saved before the action is carried out.

use super::decide::{Action, Health, Process};
use crate::host::clock::Moment;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::store::pending::{Baseline, PendingRestart, Stage};

/// For a first restart, with how the old process is doing.
pub fn begin_trial(pending: &mut PendingRestart, baseline: Baseline, status: &ServiceStatus) {
    if baseline.stable
        && let Some(started) = status.started
    {
        pending.note_answer(started);
    }
    pending.stage = Stage::OnTrial(baseline);
}

/// Nothing, if the restart is no longer pending.
pub fn after(
    action: &Action,
    mut pending: PendingRestart,
    process: &Process,
    status: &ServiceStatus,
    now: &Moment,
) -> Option<PendingRestart> {
    match action {
        Action::Settle | Action::LeaveDown | Action::ReportLateFailure | Action::GiveUp => {
            return None;
        }
        Action::Wait | Action::Leave | Action::Suspend(_) | Action::QueueRestart => {}
        Action::Restart(_) => pending.begin(pending.stage.clone(), now),
        Action::Defer(_) | Action::Withhold(_) => {
            let was_working = status.is_steady(now.uptime);
            if was_working && pending.stage == Stage::Unread {
                pending.stage = Stage::Deferred;
            }
        }
        Action::RollBack => {
            // It has failed on the change, so from here on it is ours to bring back.
            if pending.stage == Stage::Deferred {
                pending.stage = Stage::OnTrial(Baseline::unwatched());
            }
        }
        Action::Release => {
            if pending.changes.is_empty() {
                return None;
            }
            let mut from = now.clone();
            if let (Activity::Running, Some(started)) = (status.activity, status.started) {
                from.uptime = started.just_before();
            }
            pending.begin(Stage::Unproven, &from);
            if let Process::New(Health::Answering(_)) = process {
                pending.note_answer(now.uptime);
            }
        }
    }
    Some(pending)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::clock::Uptime;
    use crate::host::services::Service;
    use crate::restart::Delay;
    use crate::store::pending::UnprovenChange;

    const STARTED: Uptime = Uptime(5_000_000);

    fn next(action: Action, stage: Stage, automatic_restarts: u32) -> Option<PendingRestart> {
        let now = Moment {
            boot: String::new(),
            uptime: Uptime(9_000_000),
        };
        let pending = PendingRestart {
            stage,
            changes: vec![UnprovenChange {
                id: 1,
                at: Uptime(0),
                answered: false,
            }],
            ..PendingRestart::new(&Service::of_systemd("kubelet"), &now)
        };
        let status = ServiceStatus {
            automatic_restarts,
            ..ServiceStatus::new(Activity::Running, Some(STARTED))
        };
        after(
            &action,
            pending,
            &Process::New(Health::NotAsked),
            &status,
            &now,
        )
    }

    #[test]
    fn only_a_service_that_was_working_is_put_on_trial_by_someone_elses_start() {
        let defer = || Action::Defer(Delay::RestartsAreOff);
        assert_eq!(
            next(defer(), Stage::Unread, 0).unwrap().stage,
            Stage::Deferred
        );
        assert_eq!(
            next(defer(), Stage::Unread, 3).unwrap().stage,
            Stage::Unread
        );
    }

    #[test]
    fn after_a_release_the_running_process_still_counts() {
        let released = next(Action::Release, Stage::Deferred, 0).unwrap();
        assert_eq!(released.stage, Stage::Unproven);
        assert_eq!(released.earliest(), STARTED.just_before());
        assert!(!released.changes[0].answered);
    }
}
