//! A limit on this whole process, whatever it is stuck in.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// Ends the process at its time, unless it is dropped before. It takes no thread.
pub struct Deadline {
    _timers: [Timer; 2],
}

impl Deadline {
    /// The process exits with 0. One that waits for a dead mount heeds only SIGKILL, and gets that a second later.
    pub fn after(limit: Duration) -> Result<Self> {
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
