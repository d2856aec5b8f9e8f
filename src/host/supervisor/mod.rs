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
pub use self::systemd::{Systemd, UnitStatus, systemctl};
use super::clock::Uptime;
use super::services::Service;

pub trait Supervisor {
    fn status(&self, service: &Service) -> Result<ServiceStatus>;

    /// The processes that were started after `since`, and have ended.
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord;

    fn restart(&self, services: &[Service], if_down: IfDown) -> Result<()>;

    /// What the daemon itself said last in that start, with secrets hidden.
    fn log(&self, service: &Service, start_id: Option<&str>) -> Vec<String>;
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
    /// Names that start to `Supervisor::log`.
    pub start_id: Option<String>,
    pub pid: Option<u32>,
    /// How often the supervisor has had to start it again since someone last started it.
    pub automatic_restarts: u32,
}

impl ServiceStatus {
    pub fn new(activity: Activity, started: Option<Uptime>) -> Self {
        Self {
            activity,
            started,
            start_id: None,
            pid: None,
            automatic_restarts: 0,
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
    Failed,
}
