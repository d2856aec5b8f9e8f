//! The machine that we run on: its files, its programs and its supervisors.

pub mod clock;
pub mod command;
pub mod deadline;
mod disk;
mod own_name;
pub mod ports;
pub mod processes;
pub mod progress;
pub mod services;
mod snap;
pub mod supervisor;

use std::path::PathBuf;

pub use disk::{Disk, LARGEST_FILE, is_hidden, is_run_time_path, read_limited};
pub use own_name::{own_name, with_own_name};
pub use snap::{OWN_SNAP, Snap};

pub struct Host {
    pub disk: Disk,
    /// The snap that this process runs in.
    pub snap: Option<Snap>,
}

impl Host {
    pub fn new(root: Option<PathBuf>) -> Self {
        let snap = if root.is_none() {
            Snap::from_environment()
        } else {
            None
        };
        Self {
            disk: Disk::new(root),
            snap,
        }
    }

    /// The folder of settings, patches and profiles.
    pub fn config_folder(&self) -> PathBuf {
        self.confined_folder()
            .unwrap_or_else(|| "/etc/nodehooks".into())
    }

    /// The folder of the lock, the journal, the history and the log.
    pub fn state_folder(&self) -> PathBuf {
        self.confined_folder()
            .unwrap_or_else(|| "/var/lib/nodehooks".into())
    }

    fn confined_folder(&self) -> Option<PathBuf> {
        self.snap
            .as_ref()
            .filter(|snap| snap.strict)
            .map(|snap| snap.common.join("nodehooks"))
    }
}
