//! A limit on this whole process, whatever it is stuck in.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// Left at the end for killing a child, and for the work that needs none.
const RESERVE: Duration = Duration::from_secs(2);
/// So that one hung child leaves some time for the next.
const LONGEST_CHILD: Duration = Duration::from_secs(4);

static CHILDREN_END: OnceLock<Instant> = OnceLock::new();

/// How long a child that starts now may run. Under a deadline it must be gone before this process is.
pub fn time_for_child(wanted: Duration) -> Duration {
    let Some(end) = CHILDREN_END.get() else {
        return wanted;
    };
    let left = end.saturating_duration_since(Instant::now());
    wanted.min(LONGEST_CHILD).min(left)
}

/// From now on, no child runs beyond this limit.
pub fn limit_children(limit: Duration) {
    CHILDREN_END.get_or_init(|| Instant::now() + limit);
}

/// Ends the process at its time, unless it is dropped before. It takes no thread.
pub struct Deadline {
    _timers: [Timer; 2],
}

impl Deadline {
    /// The process exits with 0. One that waits for a dead mount heeds only SIGKILL, and gets that a second later.
    pub fn after(limit: Duration) -> Result<Self> {
        limit_children(limit.saturating_sub(RESERVE));
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(signal_hook::consts::SIGALRM, 0, always)?;
        let exit = timer(Signal::SIGALRM, limit)?;
        let kill = timer(Signal::SIGKILL, limit + Duration::from_secs(1))?;
        Ok(Self {
            _timers: [exit, kill],
        })
    }
}

fn timer(signal: Signal, delay: Duration) -> Result<Timer> {
    let event = SigEvent::new(SigevNotify::SigevSignal {
        signal,
        si_value: 0,
    });
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event)?;
    timer.set(
        Expiration::OneShot(delay.into()),
        TimerSetTimeFlags::empty(),
    )?;
    Ok(timer)
}
