//! Time since the boot, which systemd uses too. Setting the wall clock does not disturb it.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Microseconds since the boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Uptime(pub u64);

impl Uptime {
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Monotonic);
        Self(time.tv_sec.cast_unsigned() * 1_000_000 + time.tv_nsec.cast_unsigned() / 1000)
    }

    pub fn ago(age: Duration) -> Self {
        Self::now().before(age)
    }

    pub fn before(self, time: Duration) -> Self {
        let microseconds = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        Self(self.0.saturating_sub(microseconds))
    }

    /// By the wall clock as it was set when this was first asked, so that one time always gives one answer.
    pub fn of(time: SystemTime) -> Self {
        static BOOT: LazyLock<SystemTime> =
            LazyLock::new(|| SystemTime::now() - Duration::from_micros(Uptime::now().0));
        let since_boot = time.duration_since(*BOOT).unwrap_or_default();
        Self(u64::try_from(since_boot.as_micros()).unwrap_or(u64::MAX))
    }

    /// Zero, if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// With room for the error of a time that comes from the wall clock.
    pub fn just_before(self) -> Self {
        Self(self.0.saturating_sub(50_000))
    }

    /// Seconds since 1970, by the wall clock as it is set now.
    pub fn unix_seconds(self) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.saturating_sub(Self::now().since(self)).as_secs()
    }
}

/// An uptime, with the boot that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Moment {
    pub boot: String,
    #[serde(rename = "microseconds")]
    pub uptime: Uptime,
}

impl Moment {
    /// When its boot began.
    pub fn boot_moment(&self) -> Self {
        let mut boot = self.clone();
        boot.uptime = Uptime::default();
        // In a container, init starts long after the clock did.
        if *self.boot == Self::now().boot {
            boot.uptime = super::processes::boot();
        }
        boot
    }

    pub fn now() -> Self {
        let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self {
            boot: boot.trim().into(),
            uptime: Uptime::now(),
        }
    }
}
