//! What each kind of run may do. The less a run is watched, the less that is.

use std::time::Duration;

use crate::finding::Attention;

/// Who started the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trigger {
    #[default]
    Person,
    SnapSet,
    Install,
    Join,
    Refresh,
    PreStart,
    /// The unit that follows a daemon's start.
    Watch,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The fixes that it may apply.
    pub attention: Attention,
    pub restarts: MayRestart,
    pub runs_in: RunsIn,
    pub if_damaged: IfDamaged,
    /// How long it waits for another run to end.
    pub lock_wait: Duration,
    /// How long it waits for a restarted service to answer. After that the change stays on trial.
    pub gate_wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MayRestart {
    Anything,
    /// Snaps refresh on many nodes at once, and the API servers must not all go down together.
    NoApiServer,
    /// A service that is failing, or whose change was rolled back. Any other restart waits for whoever put it off.
    OnlyToRecover,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunsIn {
    Command,
    /// A join may give the kubelet its own name back.
    Join,
    /// In a hook of the distribution's snap, snapctl only queues a restart.
    SnapHook,
    /// A daemon is waiting, and nobody reads the report: no probes, and nothing written unless there is work.
    Start,
    /// It looks again and again, so it logs only what it did.
    Background,
}

/// What to do when our own settings or state cannot be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfDamaged {
    Stop,
    /// A daemon is about to start, so still fix what is sure to stop it.
    FixFatalFaults,
}

impl Trigger {
    /// A snap's hooks wait less, because two waits and two restarts must fit into snapd's five minutes. A person
    /// waits long enough to see a process prove itself or stay silent.
    #[rustfmt::skip]
    pub fn rules(self) -> Rules {
        use Attention::{Person, Setting, Unattended};
        use IfDamaged::{FixFatalFaults, Stop};
        use MayRestart::{Anything, NoApiServer, Nothing, OnlyToRecover};
        use RunsIn::{Background, Command, Join, SnapHook, Start};

        let (attention, restarts, runs_in, if_damaged, lock_seconds, gate_seconds) = match self {
            Self::Person   => (Person,     Anything,      Command,    Stop,           300, 300),
            Self::SnapSet  => (Setting,    Anything,      Command,    Stop,           15,  60),
            Self::Install  => (Unattended, Anything,      SnapHook,   Stop,           15,  60),
            Self::Join     => (Unattended, Anything,      Join,       Stop,           300, 300),
            Self::Refresh  => (Unattended, NoApiServer,   SnapHook,   FixFatalFaults, 15,  60),
            Self::PreStart => (Unattended, Nothing,       Start,      FixFatalFaults, 2,   0),
            Self::Watch    => (Unattended, OnlyToRecover, Background, Stop,           0,   8),
        };
        Rules {
            attention,
            restarts,
            runs_in,
            if_damaged,
            lock_wait: Duration::from_secs(lock_seconds),
            gate_wait: Duration::from_secs(gate_seconds),
        }
    }
}

impl Rules {
    /// A person's command ignores `mode = "audit"`, and lifts the holds of the fixes that it names.
    pub fn is_a_persons(self) -> bool {
        self.attention == Attention::Person
    }

    pub fn is_before_a_start(self) -> bool {
        self.runs_in == RunsIn::Start
    }
}
