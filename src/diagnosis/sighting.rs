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
    /// When its last process ended, if it has none now.
    pub ended: Option<Uptime>,
    /// Why its last process ended, or why it gets none.
    pub fatal_line: Option<FatalLine>,
    /// The signal that ended its last process.
    pub killed_by: Option<u32>,
    /// The output of its present or last start.
    pub log: Option<Log>,
    /// systemd has not loaded its unit as it is on disk.
    pub needs_reload: bool,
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

/// systemd shows a process that has left with no error as it does one that it was told to stop.
fn has_ended_unasked(service: &Service, started: Uptime) -> bool {
    let record = journal::record(service, started).unwrap_or_default();
    record
        .ended
        .last()
        .is_some_and(|process| process.exit == Exit::Clean)
}

impl Sighting {
    pub fn new(presence: Presence) -> Self {
        Self {
            presence,
            failures: None,
            process: None,
            started: None,
            ended: None,
            fatal_line: None,
            killed_by: None,
            log: None,
            needs_reload: false,
        }
    }

    /// `edited` is when its settings last changed.
    pub fn of_unit(service: &Service, unit: &UnitStatus, edited: Uptime) -> Self {
        let status = &unit.status;
        let process = status.pid.and_then(processes::with_id);
        let presence = match (status.activity, status.started) {
            (Activity::Stopped, Some(started)) if has_ended_unasked(service, started) => {
                Presence::Gone
            }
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
            needs_reload: unit.needs_reload,
            ..Self::new(presence)
        };
        if matches!(presence, Presence::Retried | Presence::Gone) {
            sighting.ended = unit.ended;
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

    pub fn last_lifetime(&self) -> Duration {
        match (self.started, self.ended) {
            (Some(started), Some(ended)) => ended.since(started),
            _ => Duration::MAX,
        }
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
            return Self::of_pod_without_process(
                name,
                manifest,
                logs.iter().rfind(|log| !log.is_empty),
                kubelet,
            );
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
        let kubelet_works = kubelet.sighting.failures.is_none()
            && matches!(
                kubelet.sighting.presence,
                Presence::Alive { .. } | Presence::Due
            );
        let since = written.max(kubelet.sighting.started.unwrap_or_default());
        let is_early = age_of(since) < START_TIME || kubelet.sighting.presence == Presence::Due;

        // A log from before the boot or the edit tells of another start than the one that is missing.
        let own = newest
            .filter(|log| log.created > written)
            .map(Self::of_ended_container);
        if let Some(own) = &own
            && own.fatal_line.as_ref().is_some_and(|line| line.is_certain)
        {
            return own.clone();
        }
        let output = journal::output_since(kubelet.service, since.max(Uptime::ago(LOOP_MEMORY)));
        if let Some(complaint) = fatal_line::about_pod(&output, name, manifest) {
            return Self {
                fatal_line: Some(complaint),
                ..Self::new(Presence::Gone)
            };
        }
        match (own, newest) {
            _ if kubelet_works && is_early => Self::new(Presence::Due),
            (Some(own), _) => own,
            // The manifest was only touched, or the kubelet has yet to run the new one.
            (None, Some(log)) if kubelet_works && log.created > Uptime::ago(LOOP_MEMORY) => Self {
                ended: Some(log.last_written),
                ..Self::of_ended_container(log)
            },
            (None, _) => Self::new(Presence::Gone),
        }
    }

    fn of_ended_container(log: &ContainerLog) -> Self {
        let presence = match log.number() {
            Some(1..) => Presence::Retried,
            _ => Presence::Gone,
        };
        Self {
            started: Some(log.created),
            fatal_line: fatal_line::find(&log.output()),
            log: Some(Log::Container(log.clone())),
            ..Self::new(presence)
        }
    }
}
