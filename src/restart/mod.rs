//! Restarts, the health gate and rollbacks. Start with `decide.rs`.
//!
//! `observe` looks at a service, `decide` chooses an action, and `execute` carries it out, round after round.

mod decide;
mod decisions;
mod evidence;
mod execute;
mod gate;
mod harm;
mod local_proxy;
mod observe;
mod outcome;
mod rollback;
mod running;
mod stages;
mod system;
#[cfg(test)]
mod tests;

pub use decide::{Delay, PROOF, RestartRules};
pub use decisions::preview;
pub use execute::Restarter;
pub use gate::baseline;
pub use local_proxy::load_stock_port_units;
pub use outcome::{Ending, Failure, RestartOutcome, RollbackOutcome};
pub use running::runs_on;
pub use system::{LiveSystem, Pause, System, catch_interrupts};
