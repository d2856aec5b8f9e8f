//! Restarts, the health gate and rollbacks.

pub mod decide;
pub mod execute;
mod gate;
mod local_proxy;
mod rollback;

pub use gate::catch_interrupts;
