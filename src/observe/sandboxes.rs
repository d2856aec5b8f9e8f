//! The pods whose sandbox the kubelet keeps failing to make.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::host::Disk;
use crate::host::clock::Uptime;
use crate::host::supervisor::journal;
use crate::secrets;

const MEMORY: Duration = Duration::from_secs(120);
/// The kubelet tries again every 10 to 15 s, and an attempt may wait 30 s for a registry.
const STILL_FAILING_SECONDS: f64 = 50.0;
const LONGEST_ERROR: usize = 400;

#[derive(Debug, PartialEq)]
pub struct FailingSandbox {
    /// As `namespace/name`.
    pub pod: String,
    /// With secrets hidden.
    pub error: String,
    /// Whether any container on the node has started since its first failure.
    pub have_others_started: bool,
}

/// Times are in seconds since 1970.
#[derive(Default)]
struct Attempts<'a> {
    times: Vec<f64>,
    last_line: &'a str,
}

pub fn failing(unit: &str, log_folder: &Path) -> Result<Vec<FailingSandbox>> {
    let lines = journal::timed_output_since(unit, Uptime::ago(MEMORY))?;
    if !lines.iter().any(|(_, line)| pod_in(line).is_some()) {
        return Ok(Vec::new());
    }
    Ok(failing_in(
        &lines,
        &container_starts(log_folder),
        seconds(SystemTime::now()),
    ))
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// Each by its log, which is at NAMESPACE_NAME_UID/CONTAINER/N.log.
fn container_starts(folder: &Path) -> Vec<(f64, PathBuf)> {
    let list = |folder: PathBuf| Disk::new(None).list(&folder).unwrap_or_default();
    let start = |log: PathBuf| {
        let file = fs_err::metadata(&log).ok()?;
        Some((seconds(file.created().or(file.modified()).ok()?), log))
    };
    list(folder.into())
        .into_iter()
        .flat_map(list)
        .flat_map(list)
        .filter_map(start)
        .collect()
}

/// `name_namespace(uid)`, which every version writes after the name of the step.
fn pod_in(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("Error syncing pod")?;
    let (_, rest) = rest.split_once("CreatePodSandbox")?;
    rest.split('"')
        .find(|part| part.contains('('))?
        .split(')')
        .next()
}

fn failing_in(lines: &[(f64, String)], starts: &[(f64, PathBuf)], now: f64) -> Vec<FailingSandbox> {
    let mut by_pod: BTreeMap<&str, Attempts> = BTreeMap::new();
    for (time, line) in lines {
        if let Some(pod) = pod_in(line) {
            let attempts = by_pod.entry(pod).or_default();
            attempts.times.push(*time);
            attempts.last_line = line;
        }
    }
    let mut failing = Vec::new();
    for (pod, attempts) in by_pod {
        let (Some((name, uid)), [first, .., last]) = (pod.split_once('('), &attempts.times[..])
        else {
            continue;
        };
        let has_started = starts
            .iter()
            .any(|(time, log)| time > last && log.to_string_lossy().contains(uid));
        if has_started || now - last > STILL_FAILING_SECONDS {
            continue;
        }
        let (name, namespace) = name.split_once('_').unwrap_or((name, ""));
        failing.push(FailingSandbox {
            pod: format!("{namespace}/{name}"),
            error: error_in(attempts.last_line),
            have_others_started: starts.iter().any(|(time, _)| time > first),
        });
    }
    failing
}

/// Without the wrappers that only repeat the pod's name.
fn error_in(line: &str) -> String {
    let line = line.replace('\\', "");
    let line = line.split(" pod=\"").next().unwrap_or_default();
    let (_, error) = line
        .split_once("desc = ")
        .or(line.rsplit_once(")\": "))
        .unwrap_or(("", line));
    secrets::text(error.trim_end_matches('"'))
        .chars()
        .take(LONGEST_ERROR)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"E1231 00:00:01.0 36 pod_workers.go:1301] "Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" for \"web_shop(1-2)\" with CreatePodSandboxError: \"Failed to create sandbox for pod \\\"web_shop(1-2)\\\": rpc error: code = Unknown desc = no image \\\"a\\\" here\"" pod="shop/web" podUID="1-2""#;

    #[test]
    fn a_failure_counts_while_it_is_repeated_and_goes_on() {
        let failing = |times: &[f64], start: (f64, &str)| {
            let lines: Vec<_> = times.iter().map(|time| (*time, LINE.to_owned())).collect();
            failing_in(&lines, &[(start.0, start.1.into())], 100.0)
        };
        let expected = |have_others_started| {
            [FailingSandbox {
                pod: "shop/web".into(),
                error: "no image \"a\" here".into(),
                have_others_started,
            }]
        };
        assert_eq!(failing(&[70.0, 90.0], (60.0, "a_b_3")), expected(false));
        assert_eq!(failing(&[70.0, 90.0], (80.0, "a_b_3")), expected(true));
        assert_eq!(failing(&[90.0], (60.0, "a_b_3")), []);
        assert_eq!(failing(&[10.0, 20.0], (5.0, "a_b_3")), []);
        assert_eq!(failing(&[70.0, 90.0], (95.0, "shop_web_1-2")), []);
    }
}
