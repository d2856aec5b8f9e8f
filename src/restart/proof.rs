//! What a supervisor's timestamps say about a change: that it is proven, or that a process failed on it.

use std::time::Duration;

use super::decide::PROOF;
use crate::host::clock::Uptime;
use crate::host::supervisor::{Activity, EndedProcess, Exit, ProcessRecord, ServiceStatus};
use crate::store::pending::{PendingRestart, Stage, UnprovenChange};

/// A process that nobody has asked may be running and useless, so it stays on trial for longer. But not for ever: a
/// probe that fails next week says nothing about today's change.
const PROOF_WITHOUT_A_PROBE: Duration = Duration::from_secs(3600);

pub struct Processes {
    pub status: ServiceStatus,
    pub record: ProcessRecord,
    pub now: Uptime,
}

impl Processes {
    /// When the process that runs now started.
    pub fn running_since(&self) -> Option<Uptime> {
        match self.status.activity {
            Activity::Running => self.status.started,
            _ => None,
        }
    }

    /// Whether the files as they are now are proven.
    pub fn proves_all(&self, pending: &PendingRestart) -> bool {
        self.proves(
            pending,
            pending.since.uptime,
            pending.stage == Stage::Unproven,
        )
    }

    pub fn unproven_changes(&self, pending: &PendingRestart) -> Vec<UnprovenChange> {
        let mut changes = pending.changes.clone();
        changes.retain(|change| {
            !self.proves(
                pending,
                change.at,
                change.answered || pending.stage == Stage::Unproven,
            )
        });
        changes
    }

    fn proves(&self, pending: &PendingRestart, written: Uptime, is_known_to_be_read: bool) -> bool {
        let needed = match pending.stage.baseline() {
            Some(_) => PROOF_WITHOUT_A_PROBE,
            None => PROOF,
        };
        if self
            .running_since()
            .is_some_and(|started| started > written && self.now.since(started) >= needed)
        {
            return true;
        }
        let ended = self
            .record
            .ended
            .iter()
            .filter(|process| process.started > written);
        if ended
            .clone()
            .any(|process| process.ended.since(process.started) >= PROOF)
        {
            return true;
        }
        if self.record.is_complete {
            return false;
        }
        // Where the record has room for a process that ran long, the change gets the benefit of the doubt.
        let starts = ended
            .map(|process| process.started)
            .chain(self.status.started);
        match starts.filter(|started| *started > written).min() {
            Some(first_known) => first_known.since(written) >= PROOF,
            None => is_known_to_be_read && self.now.since(written) >= PROOF,
        }
    }

    /// Those that failed on an unproven change. One that was killed from outside has not.
    fn failures(&self, pending: &PendingRestart) -> Vec<&EndedProcess> {
        let since = pending.earliest();
        let ended_by = |exit| -> Vec<&EndedProcess> {
            let all = self.record.ended.iter();
            all.filter(|process| process.started > since && process.exit == exit)
                .collect()
        };
        let (failed, mut clean) = (ended_by(Exit::Failed), ended_by(Exit::Clean));
        if !failed.is_empty() {
            return failed;
        }
        // One clean exit may be someone's `kill`. But a new daemon that quits for good, or again and again, has failed.
        let is_awaited = pending.stage.baseline().is_some();
        let quit_for_good = self.status.activity == Activity::Stopped
            && self
                .record
                .ended
                .last()
                .is_some_and(|last| last.exit == Exit::Clean);
        if is_awaited && (quit_for_good || clean.len() > 1) {
            return Vec::from_iter(clean.pop());
        }
        Vec::new()
    }

    /// The first failure that has no excuse yet, and the last. A day's crash loop has too many to read them all.
    pub fn failures_to_judge(&self, pending: &PendingRestart) -> Vec<&EndedProcess> {
        let failures = self.failures(pending);
        let first = failures
            .iter()
            .find(|process| process.started > pending.excused);
        let mut chosen: Vec<&EndedProcess> =
            first.into_iter().chain(failures.last()).copied().collect();
        chosen.dedup();
        chosen
    }

    pub fn was_last_killed(&self, pending: &PendingRestart) -> bool {
        let last = self.record.ended.last();
        last.is_some_and(|process| {
            process.exit == Exit::Killed && process.started > pending.since.uptime
        })
    }

    pub fn has_failed_since(&self, written: Uptime) -> bool {
        let mut ended = self.record.ended.iter();
        ended.any(|process| process.started > written && process.exit != Exit::Stopped)
    }
}

/// The changes to take back if the process that started then is worse. Those that an earlier process answered on are
/// spared while there are others.
pub fn suspects(pending: &PendingRestart, started: Uptime) -> Vec<UnprovenChange> {
    let mut read: Vec<_> = pending
        .changes
        .iter()
        .filter(|change| change.at < started)
        .collect();
    if read.iter().any(|change| !change.answered) {
        read.retain(|change| !change.answered);
    }
    read.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::clock::Moment;
    use crate::host::services::Service;
    use crate::store::pending::Baseline;

    fn second(number: u64) -> Uptime {
        Uptime(number * 1_000_000)
    }

    /// Change 1, written in second 1000.
    fn pending(stage: Stage) -> PendingRestart {
        PendingRestart {
            service: Service::of_systemd("kubelet"),
            stage,
            since: Moment {
                boot: String::new(),
                uptime: second(1000),
            },
            changes: vec![UnprovenChange {
                id: 1,
                at: second(1000),
                answered: false,
            }],
            excused: Uptime::default(),
            answered_on: None,
        }
    }

    fn processes(ended: &[(u64, u64, Exit)], running_since: Option<u64>, now: u64) -> Processes {
        let process = |&(started, ended, exit): &(u64, u64, Exit)| EndedProcess {
            started: second(started),
            ended: second(ended),
            exit,
            start_id: None,
        };
        let activity = if running_since.is_some() {
            Activity::Running
        } else {
            Activity::Between
        };
        Processes {
            status: ServiceStatus::new(activity, running_since.map(second)),
            record: ProcessRecord {
                ended: ended.iter().map(process).collect(),
                is_complete: true,
            },
            now: second(now),
        }
    }

    #[test]
    fn two_minutes_of_one_process_prove_a_change() {
        for (processes, proven) in [
            (processes(&[], Some(1001), 1120), false),
            (processes(&[], Some(1001), 1121), true),
            (processes(&[(1001, 1121, Exit::Failed)], None, 1122), true),
            (
                processes(
                    &[(1001, 1061, Exit::Failed), (1062, 1122, Exit::Failed)],
                    None,
                    9000,
                ),
                false,
            ),
            (
                processes(&[(1001, 1100, Exit::Stopped)], Some(1101), 1200),
                false,
            ),
            // It was stopped for a long time.
            (processes(&[(8000, 8001, Exit::Failed)], None, 9000), false),
        ] {
            let pending = pending(Stage::Unproven);
            assert_eq!(
                processes.proves_all(&pending),
                proven,
                "{:?}",
                processes.record.ended
            );
            assert_eq!(processes.unproven_changes(&pending).is_empty(), proven);
        }
    }

    #[test]
    fn a_gap_in_the_record_counts_for_the_change() {
        for (mut processes, proven) in [
            (processes(&[(8000, 8001, Exit::Failed)], None, 9000), true),
            (processes(&[], None, 9000), true),
            (processes(&[(1050, 1051, Exit::Failed)], None, 9000), false),
        ] {
            processes.record.is_complete = false;
            assert_eq!(processes.proves_all(&pending(Stage::Unproven)), proven);
        }
    }

    #[test]
    fn a_process_from_before_the_change_proves_nothing() {
        let old = processes(&[], Some(10), 9000);
        assert!(!old.proves_all(&pending(Stage::Deferred)));
    }

    #[test]
    fn a_process_that_never_answered_stays_on_trial_for_an_hour() {
        for (now, proven) in [(1200, false), (4601, true)] {
            let pending = pending(Stage::OnTrial(Baseline::default()));
            assert_eq!(processes(&[], Some(1001), now).proves_all(&pending), proven);
        }
    }

    #[test]
    fn only_a_process_that_read_the_change_and_ended_by_itself_has_failed() {
        let on_trial = pending(Stage::OnTrial(Baseline::default()));
        for (ended, failed) in [
            (&[(1001, 1007, Exit::Failed)][..], true),
            (&[(1001, 1007, Exit::Killed)], false),
            (&[(900, 1007, Exit::Failed)], false),
            (
                &[(1001, 1002, Exit::Stopped), (1003, 1004, Exit::Stopped)],
                false,
            ),
            (&[(1001, 1002, Exit::Clean)], false),
            (
                &[(1001, 1002, Exit::Clean), (1003, 1004, Exit::Clean)],
                true,
            ),
        ] {
            assert_eq!(
                !processes(ended, Some(1010), 1011)
                    .failures_to_judge(&on_trial)
                    .is_empty(),
                failed,
                "{ended:?}"
            );
        }
    }

    #[test]
    fn the_newest_changes_are_suspected_first() {
        let mut pending = pending(Stage::Unproven);
        pending.changes[0].answered = true;
        pending.changes.push(UnprovenChange {
            id: 2,
            at: second(1010),
            answered: false,
        });
        let ids_at = |time| Vec::from_iter(suspects(&pending, second(time)).iter().map(|it| it.id));
        assert_eq!(ids_at(1011), [2]);
        assert_eq!(ids_at(1005), [1]);
    }
}
