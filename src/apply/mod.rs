//! Everything that changes the machine: files, state, services and wiring.

mod durable;
mod gate;
pub mod history;
mod local_proxy;
pub mod restart;
mod rollback;
mod state;
mod store;
pub mod survey;
pub mod transaction;
pub mod wiring;

pub use durable::replace;
pub use gate::catch_interrupts;
pub use state::State;
pub use store::{Lock, Store};
