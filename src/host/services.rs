//! Services, through systemctl or, where that is out of reach, snapctl.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Host, command};
use crate::secrets;

const QUERY_SECONDS: u64 = 10;
/// snapd's units get 30 s to stop.
const RESTART_SECONDS: u64 = 40;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Service {
    /// As its manager names it: `microk8s.daemon-kubelite`, `kubelet`.
    pub name: String,
    pub unit: String,
}

impl Service {
    pub fn of_systemd(name: &str) -> Self {
        Self {
            name: name.into(),
            unit: format!("{name}.service"),
        }
    }

    pub fn of_snap(snap: &str, app: &str) -> Self {
        Self {
            name: format!("{snap}.{app}"),
            unit: format!("snap.{snap}.{app}.service"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// Its pre-start commands are running, so it has yet to read its files.
    Starting,
    /// It is waiting to be started again.
    Crashed,
    /// systemd has given up on it.
    Failed,
    Stopped,
}

#[derive(Clone, Copy, Debug)]
pub struct ServiceStatus {
    pub activity: Activity,
    /// When its process started, on the clock of `Moment`. snapctl does not tell.
    pub started: Option<u64>,
    pub pid: Option<u32>,
    /// How often systemd has had to start it again.
    pub crashes: u32,
}

impl ServiceStatus {
    pub fn age(&self) -> Option<Duration> {
        self.started.map(|started| {
            Duration::from_micros(Moment::now().microseconds.saturating_sub(started))
        })
    }
}

/// A time that is comparable with a service's start, whatever happens to the wall clock.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Moment {
    boot: String,
    pub microseconds: u64,
}

impl Moment {
    pub fn now() -> Self {
        let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_default()
            .trim()
            .to_owned();
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        Self {
            boot,
            microseconds: time.tv_sec.cast_unsigned() * 1_000_000
                + time.tv_nsec.cast_unsigned() / 1000,
        }
    }

    pub fn is_this_boot(&self) -> bool {
        self.boot == Self::now().boot
    }

    pub fn precedes_start(&self, status: &ServiceStatus) -> bool {
        status
            .started
            .is_some_and(|started| started > self.microseconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Systemctl,
    Snapctl,
}

impl Manager {
    /// systemctl acts at once and tells a new process from an old one, so snapctl is the last resort. It can only
    /// name the services of the snap that it runs in.
    pub fn choose(host: &Host, distribution_snap: Option<&str>) -> Self {
        let inside = host
            .snap
            .as_ref()
            .filter(|snap| Some(snap.name.as_str()) == distribution_snap);
        match inside {
            Some(snap) if snap.strict || command::on_path("systemctl").is_none() => Self::Snapctl,
            _ => Self::Systemctl,
        }
    }

    pub fn status(self, service: &Service) -> Result<ServiceStatus> {
        if self == Self::Snapctl {
            let table = command::read("snapctl", &["services", &service.name], QUERY_SECONDS)?;
            let running = table
                .lines()
                .skip(1)
                .any(|row| row.split_whitespace().nth(2) == Some("active"));
            let activity = if running {
                Activity::Running
            } else {
                Activity::Stopped
            };
            return Ok(ServiceStatus {
                activity,
                started: None,
                pid: None,
                crashes: 0,
            });
        }
        let properties =
            "--property=ActiveState,SubState,MainPID,ExecMainStartTimestampMonotonic,NRestarts";
        let shown = command::read(
            "systemctl",
            &["show", properties, &service.unit],
            QUERY_SECONDS,
        )?;
        let field = |name: &str| {
            shown
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let activity = match (
            field("ActiveState").context("systemctl show gave no state")?,
            field("SubState"),
        ) {
            ("active" | "reloading" | "refreshing", _)
            | ("activating", Some("start" | "start-post")) => Activity::Running,
            ("activating", Some("start-pre" | "condition")) => Activity::Starting,
            ("activating", _) => Activity::Crashed,
            ("failed", _) => Activity::Failed,
            _ => Activity::Stopped,
        };
        Ok(ServiceStatus {
            activity,
            started: field("ExecMainStartTimestampMonotonic")
                .and_then(|n| n.parse().ok())
                .filter(|&n| n > 0),
            pid: field("MainPID")
                .and_then(|n| n.parse().ok())
                .filter(|&n| n > 0),
            crashes: field("NRestarts").and_then(|n| n.parse().ok()).unwrap_or(0),
        })
    }

    /// Restarts services that were seen running. With `revive`, also those that have died since.
    pub fn restart(self, services: &[&Service], revive: bool) -> Result<()> {
        if self == Self::Snapctl {
            let names: Vec<&str> = services
                .iter()
                .map(|service| service.name.as_str())
                .collect();
            return command::read(
                "snapctl",
                &[&["restart"], &names[..]].concat(),
                RESTART_SECONDS,
            )
            .map(drop);
        }
        let units: Vec<&str> = services
            .iter()
            .map(|service| service.unit.as_str())
            .collect();
        // Clears the count towards systemd's start limit, past which a restart leaves the service down.
        command::run(
            "systemctl",
            &[&["reset-failed"], &units[..]].concat(),
            QUERY_SECONDS,
        )?;
        systemctl(
            &[
                &[if revive { "restart" } else { "try-restart" }],
                &units[..],
            ]
            .concat(),
        )
    }
}

pub fn systemctl(arguments: &[&str]) -> Result<()> {
    command::read("systemctl", arguments, RESTART_SECONDS).map(drop)
}

/// The end of a service's log, with secrets hidden, or nothing if the journal is out of reach.
pub fn last_log_lines(service: &Service) -> Vec<String> {
    let arguments = [
        "--unit",
        &service.unit,
        "--lines=15",
        "--output=cat",
        "--no-pager",
        "--quiet",
    ];
    let log = command::read("journalctl", &arguments, QUERY_SECONDS).unwrap_or_default();
    secrets::text(&log)
        .lines()
        .map(|line| line.chars().take(300).collect())
        .collect()
}
