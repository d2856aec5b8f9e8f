//! Whatever starts a service, and can tell how it is.

pub mod journal;
mod last_words;
#[cfg(test)]
pub mod scripted;
mod snapd;
mod static_pod;
mod systemd;

use std::time::Duration;

use anyhow::Result;

pub use self::last_words::own_lines;
pub use self::snapd::Snapd;
pub use self::static_pod::{ContainerLog, StaticPods, container_logs};
pub use self::systemd::{Systemd, systemctl};
use super::clock::Uptime;
use super::services::Service;

pub trait Supervisor {
    /// The processes that were started after `since`, and have ended.
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord;

    fn restart(&self, services: &[Service], if_down: IfDown) -> Result<()>;

    /// The end of what that start printed. Without a start, the end of what the service did.
    fn output(&self, service: &Service, start_id: Option<&str>) -> String;

    /// What the daemon itself said last in that start, with secrets hidden.
    fn log(&self, service: &Service, start_id: Option<&str>) -> Vec<String> {
        last_words::last_words(&self.output(service, start_id))
    }
}

/// What a restart does to a service that is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfDown {
    Leave,
    Start,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// It is being stopped or started. Its next process has yet to read its files.
    Between,
    /// It has ended by itself, and is waiting to be started again.
    Crashed,
    /// It has failed, and its supervisor has given up.
    Failed,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct ServiceStatus {
    pub activity: Activity,
    /// When its present or last process started. Not every supervisor tells.
    pub started: Option<Uptime>,
    /// Names that start to `Supervisor::output`.
    pub start_id: Option<String>,
    pub pid: Option<u32>,
    /// How often the supervisor has had to start it again since someone last started it.
    pub automatic_restarts: u32,
    /// When its last process ended.
    pub ended: Option<Uptime>,
    /// How it did, while the service is down because of that.
    pub exit: Option<Exit>,
    /// The signal that ended it, unless it raised that itself.
    pub signal: Option<u32>,
    /// Whether its last process exited with status 0, even if that was too often for its supervisor.
    pub has_left_cleanly: bool,
    pub unit: UnitState,
}

#[derive(Clone, Debug)]
pub struct UnitState {
    pub exists: bool,
    pub is_enabled: bool,
    /// systemd has not loaded the unit as it is on disk.
    pub needs_reload: bool,
    /// Whether a stop ends all that its process has started.
    pub stop_ends_children: bool,
}

impl ServiceStatus {
    pub fn new(activity: Activity, started: Option<Uptime>) -> Self {
        Self {
            activity,
            started,
            start_id: None,
            pid: None,
            automatic_restarts: 0,
            ended: None,
            exit: None,
            signal: None,
            has_left_cleanly: false,
            unit: UnitState {
                exists: true,
                is_enabled: true,
                needs_reload: false,
                stop_ends_children: false,
            },
        }
    }

    pub fn is_down(&self) -> bool {
        matches!(self.activity, Activity::Crashed | Activity::Failed)
    }

    /// For a supervisor that keeps no record: the last process, if it started after `since` and is down now.
    pub fn as_record(&self, since: Uptime) -> ProcessRecord {
        let mut record = ProcessRecord::default();
        if let Some(started) = self.started
            && started > since
            && self.is_down()
        {
            record.ended.push(EndedProcess {
                started,
                ended: started,
                exit: Exit::Failed,
                start_id: self.start_id.clone(),
            });
        }
        record
    }

    /// False for a process that is only the latest of a crash loop.
    pub fn is_steady(&self, now: Uptime) -> bool {
        let is_young = self
            .started
            .is_none_or(|started| now.since(started) < Duration::from_secs(60));
        self.automatic_restarts == 0 || !is_young
    }
}

#[derive(Default)]
pub struct ProcessRecord {
    /// Oldest first.
    pub ended: Vec<EndedProcess>,
    /// False if the earliest processes may be missing.
    pub is_complete: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedProcess {
    pub started: Uptime,
    pub ended: Uptime,
    pub exit: Exit,
    pub start_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Someone asked the supervisor to stop or restart it.
    Stopped,
    /// It ended with no error, by itself or on a plain `kill`.
    Clean,
    /// By itself, or by a limit of its own.
    Failed,
    /// By another process, or by the kernel for want of memory that others may have used.
    Killed,
}

impl Exit {
    /// Go raises these itself when it crashes: ILL, TRAP, ABRT, BUS, FPE and SEGV.
    const OWN_SIGNALS: [u32; 6] = [4, 5, 6, 7, 8, 11];

    fn is_from_outside(signal: u32) -> bool {
        !Self::OWN_SIGNALS.contains(&signal)
    }

    /// `result` is systemd's word for why a unit has failed.
    fn of_failure(result: &str, signal: Option<u32>, has_memory_limit: bool) -> Self {
        match result {
            "signal" if signal.is_none_or(Self::is_from_outside) => Self::Killed,
            "oom-kill" if !has_memory_limit => Self::Killed,
            _ => Self::Failed,
        }
    }
}
