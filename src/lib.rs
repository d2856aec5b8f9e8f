//! The entry points of the four nodehooks binaries. Their command lines are the interface; see the README.

mod backport;
mod checks;
mod commands;
mod diagnosis;
mod finding;
mod fixes;
mod host;
mod join;
mod judge;
mod kube;
mod node;
mod observe;
mod plan;
mod probe;
mod report;
mod restart;
mod run;
mod secrets;
mod standalone;
mod store;
mod syntax;
mod terminal;

pub use commands::{hook, install, join, refresh};

/// Property tests run the same cases every time. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn them into a fuzzer.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let default = Config::default();
    let rng_seed = if default.rng_seed == RngSeed::Random {
        RngSeed::Fixed(1)
    } else {
        default.rng_seed
    };
    Config {
        rng_seed,
        failure_persistence: None,
        ..default
    }
}
