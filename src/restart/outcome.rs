//! What came of a run's restarts.

use super::Delay;
use crate::host::services::Service;
use crate::node::{FileChange, local_proxy};
use crate::plan::EditRecord;

#[derive(Default)]
pub struct RestartOutcome {
    /// Our own units and then the daemons, each by name, whichever ended first. A service that needed nothing is
    /// left out.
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
    /// It does not work, for another cause than these changes, which stay on trial.
    Hindered(String, Vec<u32>),
    Interrupted,
    /// It was crashing before the change, and reads the new files at its next try.
    LeftCrashing,
    /// It had failed before the change, and its supervisor has given up.
    LeftFailed,
    /// A restore was to bring it back, and has not.
    NotRevived,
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
        /// The names of the protections that stay.
        protected: Vec<String>,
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
        let place = self
            .endings
            .partition_point(|(known, _)| rank(known) < rank(service));
        self.endings.insert(place, (service.clone(), ending));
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

fn rank(service: &Service) -> (bool, &Service) {
    (!local_proxy::is_ours(service), service)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_the_endings_is_not_that_in_which_they_came() {
        let listed = ["nodehooks-address", "nodehooks-haproxy", "kubelet"];
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let mut outcome = RestartOutcome::default();
            for index in order {
                outcome.set(&Service::of_systemd(listed[index]), Ending::Failed);
            }
            outcome.set(&Service::of_systemd(listed[order[0]]), Ending::Done);
            let services = outcome.endings.iter().map(|(service, _)| &service.name);
            assert_eq!(services.collect::<Vec<_>>(), listed, "{order:?}");
        }
    }
}
