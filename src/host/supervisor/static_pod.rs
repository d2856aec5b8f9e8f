//! The kubelet, as the supervisor of static pods. It needs no client for the runtime: the pod's process is in
//! `/proc`, and each start of its container has a log file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::last_words::last_words;
use super::{
    Activity, EndedProcess, Exit, IfDown, ProcessRecord, ServiceStatus, Supervisor, Systemd,
};
use crate::host::clock::Uptime;
use crate::host::processes;
use crate::host::services::Service;

/// Each version of a manifest has a folder here, and each start of its container a numbered file.
const POD_LOGS: &str = "/var/log/pods";
/// Of a long log, only the end is read.
const LOG_TAIL: u64 = 256 << 10;

pub struct StaticPods {
    pub kubelet: Service,
    pub read_command: Box<ReadCommand>,
}

/// Gives the command that a pod's manifest has now.
type ReadCommand = dyn Fn(&Service) -> Vec<String>;

#[derive(Clone, Debug)]
pub struct ContainerLog {
    pub path: PathBuf,
    pub created: Uptime,
    /// Its folder's, which outlasts the logs of the pod's first containers.
    pod_created: Uptime,
    pub last_written: Uptime,
    pub is_empty: bool,
}

impl Supervisor for StaticPods {
    fn status(&self, pod: &Service) -> Result<ServiceStatus> {
        if !matches!(
            Systemd.status(&self.kubelet)?.activity,
            Activity::Running | Activity::Between
        ) {
            // Its container may live on, but nothing reads the manifest until the kubelet is back.
            return Ok(ServiceStatus::new(Activity::Stopped, None));
        }
        let logs = container_logs(&pod.name);
        let newest = logs.last();
        let mut status = ServiceStatus::new(Activity::Crashed, newest.map(|log| log.created));
        status.start_id = newest.map(|log| log.path.to_string_lossy().into_owned());
        status.automatic_restarts = newest.and_then(ContainerLog::number).unwrap_or(0);

        let command = (self.read_command)(pod);
        let running = processes::on_host_network(&pod.name);
        if let Some(process) = running
            .iter()
            .find(|process| runs(&process.arguments, &command))
        {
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
        Ok(status)
    }

    fn record(&self, pod: &Service, since: Uptime) -> ProcessRecord {
        // In this order, so that a container that starts in between is not taken for one that has ended.
        let logs = container_logs(&pod.name);
        let is_running = !processes::on_host_network(&pod.name).is_empty();
        ProcessRecord {
            ended: ended_containers(&logs, is_running, since),
            // The kubelet deletes the logs of all but the last containers.
            is_complete: false,
        }
    }

    /// The write to the manifest was the restart.
    fn restart(&self, _: &[Service], _: IfDown) -> Result<()> {
        Ok(())
    }

    fn log(&self, _: &Service, start_id: Option<&str>) -> Vec<String> {
        let text = start_id.and_then(|path| tail(Path::new(path)).ok());
        last_words(&output_in(&text.unwrap_or_default()))
    }
}

/// The kubelet fills in each `$(VARIABLE)`, so such a word may have become anything.
fn runs(arguments: &[String], command: &[String]) -> bool {
    let matches = |(argument, word): (&String, &String)| argument == word || word.contains("$(");
    arguments.len() == command.len() && arguments.iter().zip(command).skip(1).all(matches)
}

impl ContainerLog {
    fn read(path: PathBuf) -> Option<Self> {
        let metadata = fs_err::metadata(&path).ok()?;
        let last_written = metadata.modified().ok()?;
        let created = metadata.created().unwrap_or(last_written);
        let folder = fs_err::metadata(path.parent()?).ok()?;
        let log = Self {
            path,
            created: Uptime::of(created),
            pod_created: Uptime::of(folder.created().unwrap_or(created)),
            last_written: Uptime::of(last_written),
            is_empty: metadata.len() == 0,
        };
        // Rotated logs have longer names.
        log.number().is_some().then_some(log)
    }

    /// The end of what the container printed.
    pub fn output(&self) -> String {
        output_in(&tail(&self.path).unwrap_or_default())
    }

    /// How many containers its pod had before it.
    pub fn number(&self) -> Option<u32> {
        self.path
            .file_name()?
            .to_str()?
            .strip_suffix(".log")?
            .parse()
            .ok()
    }
}

/// Oldest first.
pub fn container_logs(container: &str) -> Vec<ContainerLog> {
    let entries = |folder: PathBuf| fs_err::read_dir(folder).into_iter().flatten().flatten();
    let prefix = format!("kube-system_{container}-");
    let mut logs = Vec::new();
    for pod in entries(POD_LOGS.into()) {
        if pod.file_name().to_string_lossy().starts_with(&prefix) {
            logs.extend(
                entries(pod.path().join(container))
                    .filter_map(|file| ContainerLog::read(file.path())),
            );
        }
    }
    logs.sort_by_key(|log| log.created);
    logs
}

fn ended_containers(logs: &[ContainerLog], is_running: bool, since: Uptime) -> Vec<EndedProcess> {
    // Until the kubelet notices an edit, it goes on starting containers from the manifest before.
    let last_sign = |log: &&ContainerLog| {
        let times = [log.created, log.pod_created].into_iter();
        times.filter(|time| *time <= since).max()
    };
    let earlier = logs.iter().filter(|log| last_sign(log).is_some());
    let earlier_pod = earlier.max_by_key(last_sign).map(|log| log.path.parent());
    let mut ended = Vec::new();
    for (index, log) in logs.iter().enumerate() {
        if log.created <= since || Some(log.path.parent()) == earlier_pod {
            continue;
        }
        let exit = match logs.get(index + 1) {
            Some(next) if next.path.parent() == log.path.parent() => Exit::Failed,
            // The kubelet has replaced the pod.
            Some(_) => Exit::Stopped,
            // The runtime makes the file a moment before the process.
            None if is_running || log.is_empty => continue,
            None => Exit::Failed,
        };
        ended.push(EndedProcess {
            started: log.created,
            ended: log.last_written.max(log.created),
            exit,
            start_id: Some(log.path.to_string_lossy().into_owned()),
        });
    }
    ended
}

fn tail(path: &Path) -> std::io::Result<String> {
    use std::io::{Read, Seek, SeekFrom};
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(LOG_TAIL),
    ))?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The runtime writes `TIME STREAM F TEXT`, with `P` in place of `F` where the line goes on.
fn output_in(log: &str) -> String {
    let mut output = String::new();
    for line in log.lines() {
        if let [_, _, tag, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            output += text;
            if tag == "F" {
                output.push('\n');
            }
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(path: &str, is_empty: bool) -> ContainerLog {
        ContainerLog {
            path: path.into(),
            created: Uptime(1),
            pod_created: Uptime(1),
            last_written: Uptime(2),
            is_empty,
        }
    }

    fn exits(logs: &[ContainerLog], is_running: bool) -> Vec<Exit> {
        ended_containers(logs, is_running, Uptime(0))
            .iter()
            .map(|container| container.exit)
            .collect()
    }

    #[test]
    fn a_replaced_pod_was_stopped_and_a_replaced_container_has_failed() {
        let logs = [
            log("old/0.log", false),
            log("new/0.log", false),
            log("new/1.log", false),
        ];
        assert_eq!(exits(&logs, true), [Exit::Stopped, Exit::Failed]);
        assert_eq!(
            exits(&logs, false),
            [Exit::Stopped, Exit::Failed, Exit::Failed]
        );
    }

    #[test]
    fn a_late_container_of_the_manifest_before_does_not_count() {
        let late = ContainerLog {
            created: Uptime(9),
            ..log("old/1.log", false)
        };
        assert_eq!(
            ended_containers(&[log("old/0.log", false), late], false, Uptime(5)),
            []
        );
    }

    #[test]
    fn nor_does_it_once_the_kubelet_has_deleted_its_pods_earlier_logs() {
        let late = ContainerLog {
            created: Uptime(9),
            pod_created: Uptime(3),
            ..log("bad/1.log", false)
        };
        assert_eq!(
            ended_containers(&[log("good/0.log", false), late], false, Uptime(5)),
            []
        );
    }

    #[test]
    fn a_container_that_is_being_started_has_not_failed() {
        assert_eq!(exits(&[log("new/0.log", true)], false), []);
    }

    #[test]
    fn a_process_is_known_by_its_arguments() {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let command = words("kube-scheduler --v=2 --bind-address=$(POD_IP)");
        assert!(runs(
            &words("/bin/kube-scheduler --v=2 --bind-address=10.0.0.1"),
            &command
        ));
        assert!(!runs(
            &words("kube-scheduler --v=3 --bind-address=10.0.0.1"),
            &command
        ));
        assert!(!runs(&words("kube-scheduler --v=2"), &command));
    }

    #[test]
    fn the_runtimes_prefixes_are_left_out() {
        let log = "2026-01-02T03:04:05Z stderr P Error: unknown \n2026-01-02T03:04:05Z stderr F flag: --a\n";
        assert_eq!(output_in(log), "Error: unknown flag: --a\n");
    }
}
