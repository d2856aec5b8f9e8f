//! What the kubelet keeps failing at: a pod's sandbox, its containers, or its own lease.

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
    /// As `namespace/name` or, in an old log, by its uid.
    pub pod: String,
    /// With secrets hidden.
    pub error: String,
    /// Whether any container on the node has started since its first failure.
    pub have_others_started: bool,
}

#[derive(Default)]
pub struct KubeletLog {
    pub failing_sandboxes: Vec<FailingSandbox>,
    /// Why the API server keeps refusing its heartbeat.
    pub refused_lease: Option<String>,
    /// Whether the kernel has refused to run a container's program.
    pub has_denied_program: bool,
}

/// Times are in seconds since 1970.
#[derive(Default)]
struct Attempts<'a> {
    times: Vec<f64>,
    last_line: &'a str,
}

pub fn read(unit: &str, log_folder: &Path) -> Result<KubeletLog> {
    let lines = journal::timed_output_since(unit, Uptime::ago(MEMORY))?;
    let now = seconds(SystemTime::now());
    let has_failures = lines.iter().any(|(_, line)| pod_in(line).is_some());
    let starts = if has_failures {
        container_starts(log_folder)
    } else {
        Vec::new()
    };
    Ok(KubeletLog {
        failing_sandboxes: failing_in(&lines, &starts, now),
        refused_lease: refused_lease(&lines, now),
        has_denied_program: lines.iter().any(|(_, line)| {
            line.contains("RunContainerError") && line.contains("permission denied")
        }),
    })
}

/// The kubelet tries every 10 s. An API server that is only away or busy says none of these words.
fn refused_lease(lines: &[(f64, String)], now: f64) -> Option<String> {
    let is_refusal = |line: &str| {
        ["webhook", "forbidden", "denied", "database space"]
            .iter()
            .any(|it| line.contains(it))
    };
    let mut refusals = lines
        .iter()
        .filter(|(_, line)| line.contains("Failed to update lease") && is_refusal(line));
    let ((first, _), (last, line)) = (refusals.next()?, refusals.next_back()?);
    (last - first > 25.0 && now - last < 15.0)
        .then(|| error_in(line.split_once("err=\"").map_or(line, |(_, it)| it)))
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

/// Its uid. A network that could not be set up may not be torn down either, and the kubelet then repeats only that.
fn pod_in(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("Error syncing pod")?;
    let of_network = || {
        rest.split_once("KillPodSandbox")
            .filter(|_| rest.contains("destroy network"))
    };
    let (_, rest) = rest.split_once("CreatePodSandbox").or_else(of_network)?;
    // As `name_namespace(uid)`, or alone.
    let pod = rest.split('"').nth(2)?.trim_end_matches(['\\', ')']);
    pod.rsplit('(').next()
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
    for (uid, attempts) in by_pod {
        let [first, .., last] = &attempts.times[..] else {
            continue;
        };
        let has_started = starts
            .iter()
            .any(|(time, log)| time > last && log.to_string_lossy().contains(uid));
        if has_started || now - last > STILL_FAILING_SECONDS {
            continue;
        }
        let named = attempts
            .last_line
            .split_once(" pod=\"")
            .and_then(|(_, rest)| rest.split('"').next());
        failing.push(FailingSandbox {
            pod: named.unwrap_or(uid).into(),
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
    fn a_network_that_cannot_be_torn_down_counts_for_its_pod() {
        let line = r#""Error syncing pod, skipping" err="failed to \"KillPodSandbox\" for \"1-2\" with KillPodSandboxError: \"failed to destroy network\"""#;
        assert_eq!([pod_in(line), pod_in(LINE)], [Some("1-2"); 2]);
    }

    #[test]
    fn a_lease_counts_once_it_has_been_refused_for_a_while() {
        let refused = |error: &str, times: [f64; 2]| {
            refused_lease(
                &times.map(|it| (it, format!("\"Failed to update lease\" err=\"{error}\""))),
                100.0,
            )
        };
        assert_eq!(
            refused("failed calling webhook", [60.0, 95.0]).unwrap(),
            "failed calling webhook"
        );
        assert_eq!(refused("failed calling webhook", [90.0, 95.0]), None);
        assert_eq!(refused("failed calling webhook", [10.0, 60.0]), None);
        assert_eq!(refused("connection refused", [60.0, 95.0]), None);
    }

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
