//! The health gate's probes: whether a new process answers as well as the old one did, and for how long it has.

use std::time::Duration;

use super::System;
use super::decide::STEADY;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::node::Node;
use crate::probe::HealthCheck;
use crate::store::pending::Baseline;

/// `running` is the node with the files that the process started on.
pub fn baseline(
    system: &dyn System,
    running: &Node,
    service: &Service,
    status: &ServiceStatus,
) -> Baseline {
    let mut healthy = Vec::new();
    for check in system.checks(running, service) {
        if system.passes(running, service, check) == Some(true) {
            healthy.push(check.to_owned());
        }
    }
    // The credentials work whether or not the kubelet runs.
    let answers = healthy
        .iter()
        .any(|check| check != HealthCheck::KubeletCredentials.name());
    Baseline {
        healthy,
        stable: answers
            || (status.activity == Activity::Running && status.is_steady(system.now().uptime)),
    }
}

/// How one process has answered during this run.
pub struct Watch {
    pub process_started: Uptime,
    /// The check that fails, if one does.
    pub silent: Option<String>,
    /// Since when it has been answering, or silent.
    since: Uptime,
}

impl Watch {
    pub fn lasting(&self, now: Uptime) -> Duration {
        now.since(self.since)
    }

    /// Takes the `earlier` watch further. Another process begins a new one.
    pub fn probe(
        earlier: Option<Self>,
        process_started: Uptime,
        now: Uptime,
        first_silent_check: impl FnOnce() -> Option<String>,
    ) -> Self {
        let same_process = earlier.filter(|watch| watch.process_started == process_started);
        // A process that answers is asked again only at the end of its time.
        let same_process = match same_process {
            Some(watch) if watch.silent.is_none() && watch.lasting(now) < STEADY => return watch,
            other => other,
        };
        let silent = first_silent_check();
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
    system: &dyn System,
    node: &Node,
    service: &Service,
    baseline: &Baseline,
) -> Option<String> {
    let fails = |check: &&String| system.passes(node, service, check) == Some(false);
    baseline.healthy.iter().find(fails).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let next = Watch::probe(watch, Uptime(started), now, || (!answers).then(String::new));
            assert_eq!(
                (next.silent.is_none(), next.lasting(now).as_secs()),
                (answers, lasting)
            );
            watch = Some(next);
        }
    }
}
