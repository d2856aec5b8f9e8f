//! What `/proc` and the logs show of a static pod.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::service::{LONG_LIFE, LOOP_MEMORY};
use super::state::{Presence, START_TIME};
use super::{DaemonSnapshot, FatalLine, ServiceSnapshot, fatal_line};
use crate::host::clock::Uptime;
use crate::host::processes::{self, RunningProcess};
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ContainerLog, ServiceStatus, container_logs, journal};
use crate::kube::Component;
use crate::node::{Daemon, Node};

/// The pods of a control plane start side by side, and one may give up on another before that is ready.
const BOOT_TIME: Duration = Duration::from_secs(120);

pub struct Pod<'a> {
    /// That of the pod, of its container and of its program.
    name: &'a str,
    manifest: &'a Path,
    /// As the manifest has them. Nothing, if they are not known.
    arguments: Option<Vec<&'a str>>,
}

/// The kubelet, as the supervisor of a pod.
pub struct PodSupervisor<'a> {
    node: &'a Node,
    service: &'a Service,
    supervised: &'a ServiceSnapshot,
    log_folder: PathBuf,
}

impl<'a> PodSupervisor<'a> {
    pub fn among(node: &'a Node, daemons: &'a [DaemonSnapshot]) -> Option<Self> {
        let kubelet = daemons
            .iter()
            .find(|it| it.component == Component::Kubelet)?;
        Some(Self {
            node,
            service: &kubelet.service,
            supervised: &kubelet.supervised,
            log_folder: node.pod_log_folder(),
        })
    }

    /// Only root sees a pod's process and its log.
    pub fn can_be_seen(&self) -> bool {
        rustix::process::geteuid().is_root() && self.supervised.presence != Presence::Unknown
    }

    fn works(&self) -> bool {
        self.supervised.failures.is_none()
            && matches!(
                self.supervised.presence,
                Presence::Alive { .. } | Presence::Due
            )
    }
}

impl<'a> Pod<'a> {
    pub fn of(daemon: &'a Daemon) -> Option<Self> {
        let arguments = daemon.manifest().and_then(|manifest| manifest.arguments());
        Some(Self {
            name: daemon.component.name(),
            manifest: &daemon.static_pod()?.manifest,
            arguments: arguments.map(|items| items.iter().map(|item| &*item.text).collect()),
        })
    }

    pub fn look(&self, kubelet: &PodSupervisor) -> ServiceSnapshot {
        let logs = container_logs(&kubelet.log_folder, self.name);
        let running = processes::on_host_network(self.name);
        let mut pod = match running.iter().max_by_key(|it| it.started) {
            Some(process) => with_process(process, &logs),
            None => self.without_process(&logs, kubelet),
        };
        pod.status = self.status(&logs, &running, kubelet);
        pod.has_manifest = self.manifest.exists();
        let was_waiting = pod
            .fatal_line
            .as_ref()
            .is_some_and(FatalLine::is_about_a_server);
        if was_waiting && age_of(processes::boot()) < BOOT_TIME {
            pod.failures = None;
            if pod.process.is_none() && kubelet.works() {
                pod.presence = Presence::Due;
            }
        }
        pod
    }

    fn status(
        &self,
        logs: &[ContainerLog],
        running: &[RunningProcess],
        kubelet: &PodSupervisor,
    ) -> ServiceStatus {
        let newest = logs.last();
        let mut status = ServiceStatus::new(Activity::Crashed, newest.map(|log| log.created));
        status.start_id = newest.map(|log| log.path.to_string_lossy().into_owned());
        status.automatic_restarts = newest.map_or(0, |log| restarts_before(log, logs));
        if let Some(process) = running.iter().find(|process| self.is_run_by(process)) {
            status.activity = Activity::Running;
            // The log's time where there is one, so that it compares with those of the ended containers.
            status.started = status.started.or(Some(process.started));
            status.pid = Some(process.pid);
        } else if !running.is_empty() {
            // However young it is, a process with other arguments comes from an older manifest.
            status.activity = Activity::Running;
            status.started = None;
        } else if newest.is_some_and(|log| log.is_empty) {
            status.activity = Activity::Between;
        }
        let of_kubelet = kubelet.supervised.status.activity;
        if !matches!(of_kubelet, Activity::Running | Activity::Between) {
            // Its container may live on, but nothing reads the manifest until the kubelet is back.
            status.activity = Activity::Stopped;
        }
        status
    }

    /// The kubelet fills in each `$(VARIABLE)`, so such a word may have become anything.
    fn is_run_by(&self, process: &RunningProcess) -> bool {
        let Some(written) = &self.arguments else {
            return true;
        };
        let given = &process.arguments[1..];
        let matches = |(given, word): (&String, &&str)| given == word || word.contains("$(");
        given.len() == written.len() && given.iter().zip(written).all(matches)
    }

    fn without_process(&self, logs: &[ContainerLog], kubelet: &PodSupervisor) -> ServiceSnapshot {
        if kubelet.supervised.presence == Presence::Stopped {
            return ServiceSnapshot::new(Presence::Stopped);
        }
        if !self.manifest.exists() {
            return ServiceSnapshot::new(Presence::Gone);
        }
        let written = kubelet.node.files.disk.last_change(self.manifest);
        let written = written.map(Uptime::of).unwrap_or_default();
        let since = written.max(kubelet.supervised.status.started.unwrap_or_default());
        let is_early = age_of(since) < START_TIME || kubelet.supervised.presence == Presence::Due;

        // A log from before the edit tells of another start than the one that is missing.
        let newest = logs.iter().rfind(|log| !log.is_empty);
        let own = newest
            .filter(|log| log.created > written)
            .map(|log| of_ended_container(log, logs));
        if let Some(own) = &own
            && own.fatal_line.as_ref().is_some_and(|line| line.is_certain)
        {
            return own.clone();
        }
        let output = journal::output_since(kubelet.service, since.max(Uptime::ago(LOOP_MEMORY)));
        if let Some(complaint) = fatal_line::about_pod(&output, self.name, self.manifest) {
            return ServiceSnapshot {
                fatal_line: Some(complaint),
                ..ServiceSnapshot::new(Presence::Gone)
            };
        }
        match (own, newest) {
            _ if kubelet.works() && is_early => ServiceSnapshot::new(Presence::Due),
            (Some(own), _) => own,
            // The manifest was only touched, or the kubelet has yet to run the new one.
            (None, Some(log)) if kubelet.works() && log.created > Uptime::ago(LOOP_MEMORY) => {
                ServiceSnapshot {
                    ended: Some(log.last_written),
                    ..of_ended_container(log, logs)
                }
            }
            (None, _) => ServiceSnapshot::new(Presence::Gone),
        }
    }
}

fn age_of(time: Uptime) -> Duration {
    Uptime::now().since(time)
}

/// In this boot. A container's own number goes on counting through a reboot, and the kubelet keeps only the last logs.
fn restarts_before(log: &ContainerLog, logs: &[ContainerLog]) -> u32 {
    let of_its_pod = logs
        .iter()
        .filter(|it| it.path.parent() == log.path.parent());
    let first = of_its_pod.filter_map(ContainerLog::number).min();
    log.number().unwrap_or(0).saturating_sub(first.unwrap_or(0))
}

fn with_process(process: &RunningProcess, logs: &[ContainerLog]) -> ServiceSnapshot {
    let presence = if process.is_frozen {
        Presence::Frozen
    } else {
        Presence::Alive {
            age: age_of(process.started),
        }
    };
    let mut pod = ServiceSnapshot {
        process: Some(process.clone()),
        ..ServiceSnapshot::new(presence)
    };
    if let [.., before, newest] = logs
        && pod.may_be_in_a_loop()
        && before.path.parent() == newest.path.parent()
        && before.created > Uptime::ago(LOOP_MEMORY)
        && before.last_written.since(before.created) < LONG_LIFE
    {
        let count = newest.number().unwrap_or(1) as usize;
        let lifetime = before.last_written.since(before.created);
        pod.add_failures(count, lifetime, fatal_line::find(&before.output()));
    }
    pod
}

fn of_ended_container(log: &ContainerLog, logs: &[ContainerLog]) -> ServiceSnapshot {
    let presence = match restarts_before(log, logs) {
        0 => Presence::Gone,
        _ => Presence::Retried,
    };
    ServiceSnapshot {
        fatal_line: fatal_line::find(&log.output()),
        ..ServiceSnapshot::new(presence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_known_by_its_arguments_whoever_names_its_program() {
        let pod = Pod {
            name: "kube-scheduler",
            manifest: Path::new(""),
            arguments: Some(vec!["--v=2", "--bind-address=$(POD_IP)"]),
        };
        let runs = |line: &str| {
            pod.is_run_by(&RunningProcess {
                pid: 1,
                arguments: line.split(' ').map(str::to_owned).collect(),
                started: Uptime(0),
                is_frozen: false,
                program_was_replaced: false,
            })
        };
        assert!(runs("/bin/kube-scheduler --v=2 --bind-address=10.0.0.1"));
        assert!(!runs("kube-scheduler --v=3 --bind-address=10.0.0.1"));
        assert!(!runs("kube-scheduler --v=2"));
    }
}
