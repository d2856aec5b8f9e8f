//! Everything that writes: the node's files, the journal, the history, the state and the wiring.

pub mod cluster;
mod durable;
mod folder;
pub mod history;
pub mod state;
pub mod transaction;
pub mod wiring;

pub use durable::replace;
pub use folder::{Lock, Store};
pub use state::State;
