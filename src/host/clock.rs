//! Time since the boot, which systemd uses too. Setting the wall clock does not disturb it.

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

    /// Zero, if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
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
    pub fn now() -> Self {
        let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self {
            boot: boot.trim().into(),
            uptime: Uptime::now(),
        }
    }
}
