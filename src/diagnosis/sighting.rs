//! What systemd, `/proc` and the logs show of one service or static pod.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::fatal_line::{self, FatalLine};
use super::state::{Failures, Presence, START_TIME};
use crate::host::clock::Uptime;
use crate::host::processes::{self, RunningProcess};
use crate::host::services::Service;
use crate::host::supervisor::{
    Activity, ContainerLog, Exit, Supervisor, Systemd, UnitStatus, container_logs, journal,
};

/// A process that has lived this long was no part of a crash loop.
const LONG_LIFE: Duration = Duration::from_secs(180);
/// The kubelet waits up to five minutes before it starts a container again.
const LOOP_MEMORY: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Sighting {
    pub presence: Presence,
    pub failures: Option<Failures>,
    pub process: Option<RunningProcess>,
    /// When its present or last process started, by its supervisor.
    pub started: Option<Uptime>,
    /// Why its last process ended, or why it gets none.
    pub fatal_line: Option<FatalLine>,
    /// The signal that ended its last process.
    pub killed_by: Option<u32>,
    /// The output of its present or last start.
    pub log: Option<Log>,
}

#[derive(Clone)]
pub enum Log {
    Journal { start_id: String },
    Container(ContainerLog),
}

impl Log {
    pub fn output(&self) -> String {
        match self {
            Self::Journal { start_id } => journal::output_of_start(start_id),
            Self::Container(log) => log.output(),
        }
    }
}

/// The kubelet, as the supervisor of a pod.
pub struct PodSupervisor<'a> {
    pub service: &'a Service,
    pub sighting: &'a Sighting,
}

/// When the file's content or place last changed. A copy that keeps its old time counts too.
pub fn last_change(path: &Path) -> Option<Uptime> {
    let file = fs_err::metadata(path).ok()?;
    let changed = Duration::new(
        file.ctime().try_into().ok()?,
        file.ctime_nsec().try_into().ok()?,
    );
    Some(Uptime::of(SystemTime::UNIX_EPOCH + changed))
}

pub fn last_change_of_any(paths: &[PathBuf]) -> Uptime {
    let changes = paths.iter().filter_map(|path| last_change(path));
    changes.max().unwrap_or_default()
}

fn age_of(time: Uptime) -> Duration {
    Uptime::now().since(time)
}

impl Sighting {
    pub fn new(presence: Presence) -> Self {
        Self {
            presence,
            failures: None,
            process: None,
            started: None,
            fatal_line: None,
            killed_by: None,
            log: None,
        }
    }

    /// `edited` is when its settings last changed.
    pub fn of_unit(service: &Service, unit: &UnitStatus, edited: Uptime) -> Self {
        let status = &unit.status;
        let process = status.pid.and_then(processes::with_id);
        let presence = match (status.activity, status.started) {
            (Activity::Stopped, _) => Presence::Stopped,
            (Activity::Between, _) => Presence::Due,
            (Activity::Crashed, _) => Presence::Retried,
            (Activity::Failed, _) => Presence::Gone,
            _ if process.as_ref().is_some_and(|it| it.is_frozen) => Presence::Frozen,
            (Activity::Running, Some(started)) => Presence::Alive {
                age: age_of(started),
            },
            (Activity::Running, None) => Presence::Unknown,
        };
        let mut sighting = Self {
            process,
            started: status.started,
            log: status
                .start_id
                .clone()
                .map(|start_id| Log::Journal { start_id }),
            ..Self::new(presence)
        };
        if status.is_down() {
            sighting.killed_by = unit.killed_by;
            if unit.killed_by.is_none() {
                sighting.fatal_line = sighting
                    .log
                    .as_ref()
                    .and_then(|log| fatal_line::find(&log.output()));
            }
        } else if status.automatic_restarts > 0 && sighting.may_be_in_a_loop() {
            sighting.add_failures_of_unit(service, edited);
        }
        sighting
    }

    fn may_be_in_a_loop(&self) -> bool {
        match self.presence {
            Presence::Due => true,
            Presence::Alive { age } => age < LONG_LIFE,
            _ => false,
        }
    }

    fn add_failures_of_unit(&mut self, service: &Service, edited: Uptime) {
        let ended = Systemd.record(service, Uptime::ago(LOOP_MEMORY)).ended;
        let in_a_row = ended.iter().rev().take_while(|process| {
            process.exit != Exit::Stopped && process.ended.since(process.started) < LONG_LIFE
        });
        let count = in_a_row.count();
        // A start-up script may write the files too, so an edit counts only if it came after the failure.
        let Some(last) = ended.last().filter(|last| count > 0 && last.ended > edited) else {
            return;
        };
        let output = last.start_id.as_deref().map(journal::output_of_start);
        self.add_failures(
            count,
            last.ended.since(last.started),
            &output.unwrap_or_default(),
        );
    }

    fn add_failures(&mut self, count: usize, last_lifetime: Duration, last_output: &str) {
        self.fatal_line = fatal_line::find(last_output);
        self.failures = Some(Failures {
            count,
            last_lifetime,
            were_waiting: self
                .fatal_line
                .as_ref()
                .is_some_and(FatalLine::is_about_a_server),
        });
    }

    /// `name` is that of the pod, of its container and of its program.
    pub fn of_pod(name: &str, manifest: &Path, kubelet: &PodSupervisor) -> Self {
        let logs = container_logs(name);
        let process = processes::on_host_network(name)
            .into_iter()
            .max_by_key(|it| it.started);
        let Some(process) = process else {
            return Self::of_pod_without_process(name, manifest, logs.last(), kubelet);
        };
        let presence = if process.is_frozen {
            Presence::Frozen
        } else {
            Presence::Alive {
                age: age_of(process.started),
            }
        };
        let mut sighting = Self {
            started: Some(process.started),
            process: Some(process),
            log: logs.last().cloned().map(Log::Container),
            ..Self::new(presence)
        };
        if let [.., before, newest] = &logs[..]
            && sighting.may_be_in_a_loop()
            && before.path.parent() == newest.path.parent()
            && before.created > Uptime::ago(LOOP_MEMORY)
            && before.last_written.since(before.created) < LONG_LIFE
        {
            let count = newest.number().unwrap_or(1) as usize;
            sighting.add_failures(
                count,
                before.last_written.since(before.created),
                &before.output(),
            );
        }
        sighting
    }

    fn of_pod_without_process(
        name: &str,
        manifest: &Path,
        newest: Option<&ContainerLog>,
        kubelet: &PodSupervisor,
    ) -> Self {
        if kubelet.sighting.presence == Presence::Stopped {
            return Self::new(Presence::Stopped);
        }
        let Some(written) = last_change(manifest) else {
            return Self::new(Presence::Gone);
        };
        // A log from before the boot or the edit tells of another start than the one that is missing.
        let own_log = newest.filter(|log| log.created > written && !log.is_empty);
        let fatal_line = own_log.and_then(|log| fatal_line::find(&log.output()));
        let mut sighting = Self::new(Presence::Gone);
        sighting.log = own_log.cloned().map(Log::Container);
        sighting.started = own_log.map(|log| log.created);
        let since = written.max(kubelet.sighting.started.unwrap_or_default());
        let complaint = || {
            let output =
                journal::output_since(kubelet.service, since.max(Uptime::ago(LOOP_MEMORY)));
            fatal_line::about_pod(&output, name, manifest)
        };
        let may_be_replaced = age_of(written) < START_TIME;
        match own_log {
            // After an edit the old container may still be started, and is then told to end.
            Some(log) if fatal_line.is_some() || !may_be_replaced => {
                if log.number() > Some(0) {
                    sighting.presence = Presence::Retried;
                }
                sighting.fatal_line = fatal_line.or_else(complaint);
            }
            _ => {
                sighting.fatal_line = complaint();
                let is_early =
                    age_of(since) < START_TIME || kubelet.sighting.presence == Presence::Due;
                let kubelet_works = matches!(
                    kubelet.sighting.presence,
                    Presence::Alive { .. } | Presence::Due
                ) && kubelet.sighting.failures.is_none();
                if sighting.fatal_line.is_none() && is_early && kubelet_works {
                    sighting.presence = Presence::Due;
                }
            }
        }
        sighting
    }
}
