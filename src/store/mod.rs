//! Everything that writes: the node's files, the journal, the history, the state and the wiring.

mod durable;
mod folder;
pub mod history;
mod kubelet_version;
pub mod last_good;
pub mod pending;
mod recorded_settings;
pub mod recovery;
mod state;
mod state_file;
mod swap;
pub mod transaction;
mod watch_units;
pub mod wiring;

pub use durable::replace;
pub use folder::{Lock, Store};
pub use state::State;
