//! The health gate's probes: whether a new process answers as well as the old one did, and for how long it has.

use std::time::Duration;

use super::decide::{PROOF, STEADY};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::node::Node;
use crate::observe::Snapshot;
use crate::probe::HealthCheck;
use crate::store::pending::Baseline;

/// One failed probe is not a probe that stays worse.
const LASTING_SILENCE: Duration = Duration::from_secs(5);

/// `running` is the node with the files that the process started on, and the snapshot is of that.
pub fn baseline(
    running: &Node,
    snapshot: &Snapshot,
    service: &Service,
    status: &ServiceStatus,
) -> Baseline {
    let mut checks = HealthCheck::of_service(running, service);
    checks.retain(|check| snapshot.passes(*check) == Some(true));
    let answers = checks
        .iter()
        .any(|check| HealthCheck::shows_life(check.name()));
    Baseline {
        healthy: checks.iter().map(|check| check.name().into()).collect(),
        stable: answers || (status.activity == Activity::Running && status.is_steady(snapshot.now)),
    }
}

/// Whether a process of this age is more than slow.
pub fn stays_silent(age: Duration, lasting: Duration) -> bool {
    age >= PROOF && lasting >= LASTING_SILENCE
}

/// How one process has answered during this run.
pub struct Watch {
    pub process_started: Uptime,
    /// The check that fails, if one does.
    pub silent: Option<HealthCheck>,
    /// Since when it has been answering, or silent.
    since: Uptime,
}

impl Watch {
    pub fn lasting(&self, now: Uptime) -> Duration {
        now.since(self.since)
    }

    /// Takes the `earlier` watch further. Another process begins a new one.
    pub fn next(
        earlier: Option<Self>,
        process_started: Uptime,
        now: Uptime,
        silent: Option<HealthCheck>,
    ) -> Self {
        let same_process = earlier.filter(|watch| watch.process_started == process_started);
        // A process that answers counts again only at the end of its time.
        let same_process = match same_process {
            Some(watch) if watch.silent.is_none() && watch.lasting(now) < STEADY => return watch,
            other => other,
        };
        let since = match same_process {
            Some(watch) if watch.silent.is_some() == silent.is_some() => watch.since,
            _ => now,
        };
        Self {
            process_started,
            silent,
            since,
        }
    }
}

pub fn first_silent_check(
    node: &Node,
    snapshot: &Snapshot,
    service: &Service,
    baseline: &Baseline,
) -> Option<HealthCheck> {
    let passed_before =
        |check: &HealthCheck| baseline.healthy.iter().any(|name| name == check.name());
    let mut checks = HealthCheck::of_service(node, service)
        .into_iter()
        .filter(passed_before);
    checks.find(|check| snapshot.passes(*check) == Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_slow_start_nor_one_failed_probe_is_a_failure() {
        let is_one =
            |age, lasting| stays_silent(Duration::from_secs(age), Duration::from_secs(lasting));
        assert!(!is_one(65, 65) && !is_one(500, 0) && is_one(120, 5));
    }

    #[test]
    fn the_time_begins_again_with_another_process_or_another_answer() {
        let mut watch = None;
        // The process's start, the time, whether it answers, and for how long it has then been so.
        for (started, now, answers, lasting) in [
            (1, 10, false, 0),
            (1, 12, false, 2),
            (1, 13, true, 0),
            (1, 16, true, 3),
            (17, 18, true, 0),
            (17, 21, false, 0),
        ] {
            let now = Uptime(now * 1_000_000);
            let next = Watch::next(
                watch,
                Uptime(started),
                now,
                (!answers).then_some(HealthCheck::ThroughProxy),
            );
            assert_eq!(
                (next.silent.is_none(), next.lasting(now).as_secs()),
                (answers, lasting)
            );
            watch = Some(next);
        }
    }
}
