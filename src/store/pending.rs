//! The record of a restart, from the write that calls for it until a process has proven the change.
//! `restart::decide` says what happens in each stage.

use serde::{Deserialize, Serialize};

use crate::host::clock::{Moment, Uptime};
use crate::host::services::Service;
use crate::probe::HealthCheck;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingRestart {
    pub service: Service,
    pub stage: Stage,
    /// A process that started after this has read the files as they are.
    pub since: Moment,
    /// The history entries that no process of this service has proven yet, oldest first.
    pub changes: Vec<UnprovenChange>,
    /// The failures of the processes that started up to then had other causes.
    pub excused: Uptime,
    pub answered_on: Option<AnsweredSettings>,
}

/// The service's settings when it last answered, which show someone else's later edit.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct AnsweredSettings {
    pub digest: String,
    /// The process that answered had started by then, and reads no later edit.
    pub at: Uptime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The files have changed. Whether the service was working then is not known.
    Unread,
    /// The service was working, and its restart was put off. Whoever restarts it begins the trial.
    Deferred,
    /// Its restart was decided. The new process has to answer as well as the old one did.
    OnTrial(Baseline),
    /// A change was rolled back, and the settings from before it are on trial.
    Restoring(Baseline),
    /// Nobody is watching any more, but an early failure still counts against the change.
    Unproven,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct UnprovenChange {
    pub id: u32,
    /// Processes that start after this count for it or against it.
    pub at: Uptime,
    /// Whether a process that had read it has been seen to work.
    #[serde(default)]
    pub answered: bool,
}

/// How a service was before its restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Baseline {
    /// The names of the checks that passed.
    pub healthy: Vec<String>,
    /// False if it was crashing already.
    pub stable: bool,
}

impl Baseline {
    /// Whether the service was down, and the change is to make it answer.
    pub fn is_of_a_revival(&self) -> bool {
        !self.stable
            && self
                .healthy
                .iter()
                .any(|check| HealthCheck::shows_life(check))
    }

    /// For a service that was known to run, though no probe was made.
    pub fn unwatched() -> Self {
        Self {
            healthy: Vec::new(),
            stable: true,
        }
    }
}

impl Stage {
    pub fn baseline(&self) -> Option<&Baseline> {
        match self {
            Self::OnTrial(baseline) | Self::Restoring(baseline) => Some(baseline),
            Self::Unread | Self::Deferred | Self::Unproven => None,
        }
    }
}

impl PendingRestart {
    pub fn new(service: &Service, now: &Moment) -> Self {
        Self {
            service: service.clone(),
            stage: Stage::Unread,
            since: now.clone(),
            changes: Vec::new(),
            excused: Uptime::default(),
            answered_on: None,
        }
    }

    /// As it stands in the present boot. Nothing, if a reboot has ended it: only a change that was meant to work, and
    /// that no process has answered on, stays on trial.
    pub fn in_boot(&self, now: &Moment) -> Option<Self> {
        let mut pending = self.clone();
        if self.since.boot == now.boot {
            return Some(pending);
        }
        pending.changes.retain(|change| !change.answered);
        pending.excused = Uptime::default();
        let was_working = match &self.stage {
            Stage::OnTrial(before) => before.stable,
            Stage::Deferred | Stage::Unproven => true,
            Stage::Unread | Stage::Restoring(_) => false,
        };
        let boot = now.boot_moment();
        pending.begin(self.stage.clone(), &boot);
        (was_working && !pending.changes.is_empty()).then_some(pending)
    }

    /// False for a change that was made to bring a dead service back, and for a rollback itself.
    pub fn may_be_rolled_back(&self) -> bool {
        !self.changes.is_empty() && self.stage.baseline().is_none_or(|before| before.stable)
    }

    /// Its files have changed again.
    pub fn note_write(&mut self, now: &Moment) {
        self.since = now.clone();
        self.stage = match &self.stage {
            Stage::Unread => Stage::Unread,
            Stage::Deferred | Stage::Unproven => Stage::Deferred,
            Stage::OnTrial(baseline) | Stage::Restoring(baseline) => {
                Stage::OnTrial(baseline.clone())
            }
        };
    }

    /// Its files have changed, to take these changes back.
    pub fn note_rollback(&mut self, now: &Moment, rolled_back: &[u32]) {
        if matches!(self.stage, Stage::Unread | Stage::Deferred) {
            // They stay listed beside their rollback, since the process may have read neither.
            self.since = now.clone();
            return;
        }
        self.changes
            .retain(|change| !rolled_back.contains(&change.id));
        let baseline = self
            .stage
            .baseline()
            .cloned()
            .unwrap_or_else(Baseline::unwatched);
        self.begin(Stage::Restoring(baseline), now);
    }

    /// A process that started at that time has been seen to work.
    pub fn note_answer(&mut self, started: Uptime) {
        for change in self.changes.iter_mut().filter(|change| change.at < started) {
            change.answered = true;
        }
    }

    /// Enters a stage in which only the processes from now on count.
    pub fn begin(&mut self, stage: Stage, now: &Moment) {
        self.stage = stage;
        self.since = now.clone();
        for change in &mut self.changes {
            change.at = now.uptime;
        }
    }

    /// The start of the time in which a process can have read any of its changes.
    pub fn earliest(&self) -> Uptime {
        let times = self.changes.iter().map(|change| change.at);
        times.fold(self.since.uptime, Uptime::min)
    }
}
