//! What came of a run's restarts.

use super::Delay;
use crate::host::services::Service;
use crate::node::FileChange;
use crate::plan::EditRecord;

#[derive(Default)]
pub struct RestartOutcome {
    /// A service that needed nothing is left out.
    pub endings: Vec<(Service, Ending)>,
    pub failures: Vec<Failure>,
    /// What cut the run short. The change stays, and so do its pending restarts.
    pub error: Option<anyhow::Error>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// A dry run would restart it, or finish its health check.
    Planned,
    /// A dry run would roll back these changes.
    RollbackPlanned(Vec<u32>),
    /// It would be needed, but the node is a file tree under `--root`.
    Skipped,
    Queued,
    Deferred(Delay),
    Withheld(String),
    /// This run's time ran out before this check answered.
    StillOnTrial(String),
    Interrupted,
    /// It was crashing before the change, and reads the new files at its next try.
    LeftCrashing,
    /// It had failed before the change, and its supervisor has given up.
    LeftFailed,
    FailingAfterProof,
    /// It was worse after the change.
    Failed,
}

/// A service that was worse after a change.
pub struct Failure {
    pub service: Service,
    pub what: String,
    pub log: Vec<String>,
    pub rollback: RollbackOutcome,
}

pub enum RollbackOutcome {
    Done {
        reverted: Vec<u32>,
        /// The edits that stay because they fix a fatal fault, and what they do to the files.
        kept: Vec<EditRecord>,
        kept_changes: Vec<FileChange>,
    },
    /// With the reason.
    Impossible(String),
    /// With the error. The next run tries again.
    CouldNotWrite(String),
}

impl RestartOutcome {
    /// Takes the place of an earlier ending of that service.
    pub fn set(&mut self, service: &Service, ending: Ending) {
        self.forget(service);
        self.endings.push((service.clone(), ending));
    }

    pub(super) fn forget(&mut self, service: &Service) {
        self.endings.retain(|(known, _)| known != service);
    }

    /// If the change with this id was rolled back, those of its edits that stay all the same.
    pub fn kept_of(&self, id: u32) -> Option<&[EditRecord]> {
        self.failures
            .iter()
            .find_map(|failure| match &failure.rollback {
                RollbackOutcome::Done { reverted, kept, .. } if reverted.contains(&id) => {
                    Some(&kept[..])
                }
                _ => None,
            })
    }
}
