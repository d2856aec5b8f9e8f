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
    /// Whether the service was down, and the change is to make it answer. A service that is crashing passes no check by
    /// itself, other than that of the kubelet's credentials.
    pub fn is_of_a_revival(&self) -> bool {
        let credentials = HealthCheck::KubeletCredentials.name();
        !self.stable && self.healthy.iter().any(|check| check != credentials)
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
        }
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
