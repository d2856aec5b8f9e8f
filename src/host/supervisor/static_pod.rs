//! The kubelet, as the supervisor of static pods. It needs no client for the runtime: the pod's process is in
//! `/proc`, and each start of its container has a log file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::last_words::ends_in_a_dump;
use super::{EndedProcess, Exit, IfDown, ProcessRecord, Supervisor};
use crate::host::clock::Uptime;
use crate::host::processes;
use crate::host::services::Service;

/// Of a long log, only the end is read.
const LOG_TAIL: u64 = 256 << 10;
const LOG_TAIL_WITH_A_DUMP: u64 = 16 << 20;
/// A pod's usual grace period.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

pub struct StaticPods {
    /// Each version of a manifest has a folder here, and each start of its container a numbered file.
    pub log_folder: PathBuf,
}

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
    fn record(&self, pod: &Service, since: Uptime) -> ProcessRecord {
        // In this order, so that a container that starts in between is not taken for one that has ended.
        let logs = container_logs(&self.log_folder, &pod.name);
        let is_running = !processes::on_host_network(&pod.name).is_empty();
        ProcessRecord {
            ended: ended_containers(&logs, is_running, since),
            // The kubelet deletes the logs of all but the last containers.
            is_complete: false,
        }
    }

    /// For an edit that is not to the manifest. The kubelet starts a new container when the process has ended.
    fn restart(&self, pods: &[Service], _: IfDown) -> Result<()> {
        for pod in pods {
            for process in processes::on_host_network(&pod.name) {
                processes::end(&process, TIME_TO_STOP);
            }
        }
        Ok(())
    }

    fn output(&self, pod: &Service, start_id: Option<&str>) -> String {
        let newest = || Some(container_logs(&self.log_folder, &pod.name).pop()?.path);
        let path = start_id.map(PathBuf::from).or_else(newest);
        path.as_deref().map(output_of).unwrap_or_default()
    }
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
        output_of(&self.path)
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

/// Those of this boot, oldest first.
pub fn container_logs(folder: &Path, container: &str) -> Vec<ContainerLog> {
    let entries = |folder: PathBuf| fs_err::read_dir(folder).into_iter().flatten().flatten();
    let prefix = format!("kube-system_{container}-");
    let mut logs = Vec::new();
    for pod in entries(folder.into()) {
        if pod.file_name().to_string_lossy().starts_with(&prefix) {
            logs.extend(
                entries(pod.path().join(container))
                    .filter_map(|file| ContainerLog::read(file.path())),
            );
        }
    }
    let boot = processes::boot();
    logs.retain(|log| log.last_written > boot);
    logs.sort_by_cached_key(|log| log.created);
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

fn output_of(path: &Path) -> String {
    let read = |most| output_in(&tail(path, most).unwrap_or_default());
    let output = read(LOG_TAIL);
    if ends_in_a_dump(&output) {
        return read(LOG_TAIL_WITH_A_DUMP);
    }
    output
}

fn tail(path: &Path, most: u64) -> std::io::Result<String> {
    use std::io::{Read, Seek, SeekFrom};
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The runtime writes `TIME STREAM F TEXT`, with `P` in place of `F` where the line goes on. Docker writes JSON.
fn output_in(log: &str) -> String {
    let mut output = String::new();
    for line in log.lines() {
        if let Ok(entry) = serde_json::from_str::<Value>(line) {
            output += entry["log"].as_str().unwrap_or_default();
        } else if let [_, _, tag, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] {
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
    fn the_runtimes_prefixes_are_left_out() {
        let log = "2026-01-02T03:04:05Z stderr P Error: unknown \n2026-01-02T03:04:05Z stderr F flag: --a\n";
        assert_eq!(output_in(log), "Error: unknown flag: --a\n");
        let of_docker = r#"{"log":"Error: unknown flag: --a\n","stream":"stderr","time":"2026-01-02T03:04:05Z"}"#;
        assert_eq!(output_in(of_docker), "Error: unknown flag: --a\n");
    }
}
