//! From what was seen of a daemon to its state.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::probe::Liveness;

/// How long a new process may take to answer.
pub const START_TIME: Duration = Duration::from_secs(60);
/// A process that fails sooner than this, and whose successor does not answer either, did not fail by accident.
const SHORT_LIFE: Duration = Duration::from_secs(30);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DaemonState {
    Running,
    Starting,
    Stopped,
    AwaitingSetup,
    SwitchedOff,
    Down,
    CrashLooping,
    NotAnswering,
    Unknown,
}

impl DaemonState {
    pub fn words(self) -> &'static str {
        match self {
            Self::AwaitingSetup => "awaiting setup",
            Self::SwitchedOff => "switched off",
            Self::NotAnswering => "not answering",
            other => other.into(),
        }
    }

    pub fn is_dead(self) -> bool {
        matches!(self, Self::Down | Self::CrashLooping | Self::NotAnswering)
    }

    pub fn should_run(self) -> bool {
        self.is_dead() || matches!(self, Self::Running | Self::Starting)
    }
}

/// What the supervisor and `/proc` show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Unknown,
    Stopped,
    SwitchedOff,
    /// It has no process yet, and gets one soon.
    Due,
    /// It has ended, and is started again after a pause.
    Retried,
    /// It has no process, and none is on its way.
    Gone,
    Frozen,
    Alive {
        age: Duration,
    },
}

impl Presence {
    pub fn has_process(self) -> bool {
        matches!(self, Self::Alive { .. } | Self::Frozen)
    }
}

/// The processes that failed in a row, up to the present one and on the present settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failures {
    pub count: usize,
    pub last_lifetime: Duration,
    /// Whether the last one gave up on another server. An answer now shows that the server is back.
    pub were_waiting: bool,
}

impl Failures {
    /// The age at which a process has got past what ended the one before.
    pub fn outlived_at(self) -> Duration {
        self.last_lifetime * 3 / 2 + Duration::from_secs(2)
    }

    /// A daemon may answer for a moment in each round of a crash loop.
    fn go_on(self, age: Duration, answer: &Liveness) -> bool {
        if age >= self.outlived_at() {
            // On a busy machine one round takes much longer than another.
            return answer.is_down() && self.count > 1 && !self.were_waiting && age < START_TIME;
        }
        if answer.is_down() {
            return self.count > 1 || self.last_lifetime < SHORT_LIFE;
        }
        self.count > 1 && !self.were_waiting
    }
}

pub fn state_of(presence: Presence, failures: Option<Failures>, answer: &Liveness) -> DaemonState {
    let loops = |age| failures.is_some_and(|failures| failures.go_on(age, answer));
    match presence {
        Presence::Unknown if *answer == Liveness::Up => DaemonState::Running,
        Presence::Unknown => DaemonState::Unknown,
        Presence::Stopped => DaemonState::Stopped,
        Presence::SwitchedOff => DaemonState::SwitchedOff,
        Presence::Due if loops(Duration::ZERO) => DaemonState::CrashLooping,
        Presence::Due => DaemonState::Starting,
        Presence::Retried => DaemonState::CrashLooping,
        Presence::Gone => DaemonState::Down,
        Presence::Frozen => DaemonState::NotAnswering,
        Presence::Alive { age } if loops(age) => DaemonState::CrashLooping,
        Presence::Alive { .. } if !answer.is_down() => DaemonState::Running,
        Presence::Alive { age } if age < START_TIME => DaemonState::Starting,
        Presence::Alive { .. } => DaemonState::NotAnswering,
    }
}

#[cfg(test)]
mod tests {
    use super::DaemonState::{CrashLooping, NotAnswering, Running, Starting};
    use super::*;

    fn alive(seconds: u64) -> Presence {
        Presence::Alive {
            age: Duration::from_secs(seconds),
        }
    }

    fn failed(count: usize, seconds: u64) -> Failures {
        Failures {
            count,
            last_lifetime: Duration::from_secs(seconds),
            were_waiting: false,
        }
    }

    fn silent() -> Liveness {
        Liveness::Down("connection refused".into())
    }

    #[test]
    fn a_new_process_has_time_to_answer() {
        assert_eq!(state_of(alive(59), None, &silent()), Starting);
        assert_eq!(state_of(alive(60), None, &silent()), NotAnswering);
        assert_eq!(state_of(Presence::Due, None, &silent()), Starting);
        assert_eq!(state_of(Presence::Frozen, None, &silent()), NotAnswering);
        assert_eq!(state_of(alive(600), None, &Liveness::Unknown), Running);
    }

    #[test]
    fn a_loop_is_seen_in_each_of_its_phases() {
        let failures = Some(failed(3, 4));
        for presence in [Presence::Due, Presence::Retried, alive(3), alive(30)] {
            assert_eq!(state_of(presence, failures, &silent()), CrashLooping);
        }
        assert_eq!(state_of(alive(3), failures, &Liveness::Up), CrashLooping);
    }

    #[test]
    fn a_loop_that_is_over_is_no_alarm() {
        assert_eq!(
            state_of(alive(8), Some(failed(3, 4)), &Liveness::Up),
            Running
        );
        assert_eq!(
            state_of(alive(1), Some(failed(1, 4)), &Liveness::Up),
            Running
        );
        assert_eq!(state_of(alive(1), Some(failed(1, 90)), &silent()), Starting);
        let for_the_datastore = Failures {
            were_waiting: true,
            ..failed(5, 20)
        };
        assert_eq!(
            state_of(alive(5), Some(for_the_datastore), &Liveness::Up),
            Running
        );
    }

    #[test]
    fn without_a_supervisor_only_an_answer_counts() {
        assert_eq!(state_of(Presence::Unknown, None, &Liveness::Up), Running);
        assert_eq!(
            state_of(Presence::Unknown, None, &silent()),
            DaemonState::Unknown
        );
    }
}
