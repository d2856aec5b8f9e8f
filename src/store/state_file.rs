//! `state.json` as it is stored.

use serde::{Deserialize, Serialize};

use super::State;
use super::pending::{AnsweredSettings, Baseline, PendingRestart, Stage, UnprovenChange};
use crate::host::clock::{Moment, Uptime};
use crate::host::services::Service;
use crate::plan::Hold;

#[derive(Default, Deserialize, Serialize)]
pub struct StateFile {
    holds: Vec<Hold>,
    owed: Vec<StoredRestart>,
    /// Apart from `owed`, because these need no restart and no health check.
    #[serde(default)]
    unproven: Vec<StoredRestart>,
}

#[derive(Deserialize, Serialize)]
struct StoredRestart {
    service: Service,
    since: Moment,
    changes: Vec<UnprovenChange>,
    /// Present once a restart has begun.
    baseline: Option<Baseline>,
    #[serde(default)]
    deferred: bool,
    #[serde(default)]
    restoring: bool,
    #[serde(default)]
    excused: Uptime,
    #[serde(default)]
    answered_on: Option<AnsweredSettings>,
}

impl StoredRestart {
    fn stage(&self) -> Stage {
        match self.baseline.clone() {
            Some(baseline) if self.restoring => Stage::Restoring(baseline),
            Some(baseline) => Stage::OnTrial(baseline),
            None if self.deferred => Stage::Deferred,
            None => Stage::Unread,
        }
    }

    fn in_stage(self, stage: Stage) -> PendingRestart {
        PendingRestart {
            service: self.service,
            stage,
            since: self.since,
            changes: self.changes,
            excused: self.excused,
            answered_on: self.answered_on,
        }
    }
}

impl From<StateFile> for State {
    fn from(file: StateFile) -> Self {
        let mut pending = Vec::new();
        for stored in file.owed {
            let stage = stored.stage();
            pending.push(stored.in_stage(stage));
        }
        for stored in file.unproven {
            pending.push(stored.in_stage(Stage::Unproven));
        }
        Self {
            holds: file.holds,
            pending,
        }
    }
}

impl From<&State> for StateFile {
    fn from(state: &State) -> Self {
        let mut file = Self {
            holds: state.holds.clone(),
            ..Self::default()
        };
        for pending in &state.pending {
            let stored = StoredRestart {
                service: pending.service.clone(),
                since: pending.since.clone(),
                changes: pending.changes.clone(),
                baseline: pending.stage.baseline().cloned(),
                excused: pending.excused,
                answered_on: pending.answered_on.clone(),
                deferred: pending.stage == Stage::Deferred,
                restoring: matches!(pending.stage, Stage::Restoring(_)),
            };
            if pending.stage == Stage::Unproven {
                file.unproven.push(stored);
            } else {
                file.owed.push(stored);
            }
        }
        file
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> State {
        serde_json::from_str::<StateFile>(json).unwrap().into()
    }

    #[test]
    fn an_interrupted_restart_of_the_first_release_is_on_trial() {
        let state = read(include_str!(
            "../../tests/fixtures/format-1/state/state.json"
        ));
        let pending = &state.pending[0];
        assert_eq!(
            pending.stage.baseline().unwrap().healthy,
            ["kubelet", "kube-proxy"]
        );
        assert!(matches!(pending.stage, Stage::OnTrial(_)));
        assert_eq!(
            (pending.changes[0].id, pending.earliest()),
            (2, Uptime(5_000_000))
        );
    }

    #[test]
    fn every_stage_is_read_back() {
        let mut state = read(include_str!(
            "../../tests/fixtures/format-1/state/state.json"
        ));
        for stage in [
            Stage::Unread,
            Stage::Deferred,
            Stage::OnTrial(Baseline::default()),
            Stage::Restoring(Baseline::default()),
            Stage::Unproven,
        ] {
            state.pending[0].stage = stage;
            let json = serde_json::to_string(&StateFile::from(&state)).unwrap();
            assert_eq!(read(&json).pending, state.pending);
        }
    }
}
