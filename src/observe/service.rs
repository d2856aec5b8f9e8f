//! What a supervisor, `/proc` and the logs show of one service or static pod.

use std::time::Duration;

use super::System;
use super::fatal_line::{self, FatalLine};
use super::state::{Failures, Presence};
use crate::host::clock::Uptime;
use crate::host::processes::{self, RunningProcess};
use crate::host::services::Service;
use crate::host::supervisor::{Activity, EndedProcess, Exit, ServiceStatus};

/// A process that has lived this long was no part of a crash loop.
pub(super) const LONG_LIFE: Duration = Duration::from_secs(180);
/// The kubelet waits up to five minutes before it starts a container again.
pub(super) const LOOP_MEMORY: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct ServiceSnapshot {
    /// As its supervisor tells it.
    pub status: ServiceStatus,
    pub presence: Presence,
    pub failures: Option<Failures>,
    pub process: Option<RunningProcess>,
    /// When its last process ended, if it has none now.
    pub ended: Option<Uptime>,
    /// Why its last process ended, or why it gets none.
    pub fatal_line: Option<FatalLine>,
    /// Whether its last process was killed from outside.
    pub was_killed: bool,
    /// Of a process that lives on, and does not answer.
    pub last_error: Option<FatalLine>,
    pub has_manifest: bool,
}

impl ServiceSnapshot {
    pub fn new(presence: Presence) -> Self {
        Self {
            status: ServiceStatus::new(Activity::Stopped, None),
            presence,
            failures: None,
            process: None,
            ended: None,
            fatal_line: None,
            was_killed: false,
            last_error: None,
            has_manifest: false,
        }
    }

    /// `edited` is when its settings last changed.
    pub(super) fn of_unit(
        system: &dyn System,
        service: &Service,
        status: &ServiceStatus,
        edited: Uptime,
    ) -> Self {
        let now = system.now().uptime;
        let process = status.pid.and_then(processes::with_id);
        let presence = match (status.activity, status.started) {
            (Activity::Stopped, Some(started)) if has_ended_unasked(system, service, started) => {
                Presence::Gone
            }
            (Activity::Stopped, _) => Presence::Stopped,
            (Activity::Between, _) => Presence::Due,
            (Activity::Crashed, _) => Presence::Retried,
            (Activity::Failed, _) => Presence::Gone,
            _ if process.as_ref().is_some_and(|it| it.is_frozen) => Presence::Frozen,
            (Activity::Running, Some(started)) => Presence::Alive {
                age: now.since(started),
            },
            (Activity::Running, None) => Presence::Unknown,
        };
        let mut unit = Self {
            status: status.clone(),
            process,
            ..Self::new(presence)
        };
        if matches!(presence, Presence::Retried | Presence::Gone) {
            unit.ended = status.ended;
            unit.was_killed = status.exit == Some(Exit::Killed);
            if status.signal.is_none() {
                unit.fatal_line = fatal_line::find(&unit.output(system, service));
            }
        } else if status.automatic_restarts > 0 && unit.may_be_in_a_loop() {
            unit.add_failures_of_unit(system, service, edited);
        }
        unit
    }

    pub(super) fn forget_failures(&mut self, presence: Presence) {
        *self = Self {
            status: self.status.clone(),
            ..Self::new(presence)
        };
    }

    /// Of its present or last start.
    fn output(&self, system: &dyn System, service: &Service) -> String {
        let start_id = self.status.start_id.as_deref();
        system.supervisor(service).output(service, start_id)
    }

    pub(super) fn read_last_error(&mut self, system: &dyn System, service: &Service) {
        if let Presence::Alive { .. } = self.presence {
            self.last_error = fatal_line::last_error(&self.output(system, service));
        }
    }

    /// Whether its process lives on after an error that it never gets over.
    pub fn has_given_up(&self) -> bool {
        self.last_error.as_ref().is_some_and(|line| line.is_certain)
    }

    pub fn last_lifetime(&self) -> Duration {
        match (self.status.started, self.ended) {
            (Some(started), Some(ended)) => ended.since(started),
            _ => Duration::MAX,
        }
    }

    /// Whether it would be dead even with all that it needs.
    pub fn has_own_fault(&self) -> bool {
        self.presence == Presence::Frozen
            || self
                .fatal_line
                .as_ref()
                .is_some_and(FatalLine::is_its_own_fault)
    }

    pub(super) fn may_be_in_a_loop(&self) -> bool {
        match self.presence {
            Presence::Due => true,
            Presence::Alive { age } => age < LONG_LIFE,
            _ => false,
        }
    }

    fn add_failures_of_unit(&mut self, system: &dyn System, service: &Service, edited: Uptime) {
        let supervisor = system.supervisor(service);
        let ended = supervisor
            .record(service, system.now().uptime.before(LOOP_MEMORY))
            .ended;
        let in_a_row = ended.iter().rev().take_while(|process| {
            process.exit != Exit::Stopped && process.ended.since(process.started) < LONG_LIFE
        });
        let count = in_a_row.count();
        let Some(last) = ended.last().filter(|_| count > 0) else {
            return;
        };
        if edited > last.ended && !self.may_be_its_own_write(edited) {
            return;
        }
        self.was_killed = last.exit == Exit::Killed;
        self.add_failures(
            count,
            last.ended.since(last.started),
            last_words_of(system, service, last),
        );
    }

    /// A start-up script may write the files again with the same bytes, which shows no edit.
    fn may_be_its_own_write(&self, written: Uptime) -> bool {
        let Some(started) = self.status.started else {
            return false;
        };
        let program = self.status.pid.and_then(processes::program_started);
        written >= started.just_before()
            && program.is_none_or(|program| written.just_before() <= program)
    }

    pub(super) fn add_failures(
        &mut self,
        count: usize,
        last_lifetime: Duration,
        last_words: Option<FatalLine>,
    ) {
        self.fatal_line = last_words;
        self.failures = Some(Failures {
            count,
            last_lifetime,
            were_waiting: self
                .fatal_line
                .as_ref()
                .is_some_and(FatalLine::is_about_a_server),
        });
    }
}

/// One that was killed had no time for any.
pub fn last_words_of(
    system: &dyn System,
    service: &Service,
    process: &EndedProcess,
) -> Option<FatalLine> {
    if process.exit == Exit::Killed {
        return None;
    }
    fatal_line::find(
        &system
            .supervisor(service)
            .output(service, process.start_id.as_deref()),
    )
}

/// systemd shows a process that has left with no error as it does one that it was told to stop.
fn has_ended_unasked(system: &dyn System, service: &Service, started: Uptime) -> bool {
    let since = started.before(Duration::from_secs(1));
    let record = system.supervisor(service).record(service, since);
    let last = record.ended.last();
    last.is_some_and(|process| process.exit == Exit::Clean)
}
