//! Restarts, the health gate and rollbacks. Start with `decide.rs`.
//!
//! `assess` reads a snapshot, `decide` chooses an action, and `execute` carries it out, round after round.

mod assess;
mod decide;
mod decisions;
mod execute;
mod gate;
mod harm;
mod outcome;
mod proof;
mod rollback;
mod stages;
#[cfg(test)]
mod tests;
mod trouble;

pub use decide::STEADY;
pub use decide::{Delay, PROOF, RestartRules};
pub use decisions::preview;
pub use execute::Restarter;
pub use gate::baseline;
pub use harm::of_plain_restart;
pub use outcome::{Ending, Failure, RestartOutcome, RollbackOutcome};
