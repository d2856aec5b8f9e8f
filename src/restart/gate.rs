//! The health gate: after a restart the process must be new, stay up, and answer as well as it did before.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::host::services::{Activity, Manager, Moment, Service, ServiceStatus};
use crate::node::{Node, local_proxy};
use crate::probe::{self, Check, Probe};
use crate::store::state::Baseline;

/// How long a service must stay up once it answers.
const SETTLE: Duration = Duration::from_secs(3);
const PROXY_CHECK: &str = "apiserver-through-proxy";

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From here on, Ctrl-C and SIGTERM end a health wait, and no longer the process. A hang-up ends neither: the change
/// under watch may be what cut the connection.
pub fn catch_interrupts() -> std::io::Result<()> {
    INTERRUPTED.store(false, Ordering::Relaxed);
    signal_hook::flag::register(SIGHUP, Arc::default())?;
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| signal_hook::flag::register(signal, INTERRUPTED.clone()).map(drop))
}

pub enum GateResult {
    Healthy,
    Worse(Service, String),
    Interrupted,
}

/// The checks of a service that are `wanted`, each with its result. One that the flags have turned off is left out.
fn results(
    node: &Node,
    service: &Service,
    wanted: impl Fn(&str) -> bool,
) -> Vec<(&'static str, bool)> {
    if *service == local_proxy::haproxy_service() {
        let listener = local_proxy::listener(node).filter(|_| wanted(PROXY_CHECK));
        return Vec::from_iter(
            listener.map(|listener| (PROXY_CHECK, probe::passes_through(Probe(node), &listener))),
        );
    }
    let components = node.components_of(service);
    let checks = Check::all_of(&components).filter(|check| wanted(check.name()));
    checks
        .filter_map(|check| Some((check.name(), Probe(node).passes(check)?)))
        .collect()
}

pub fn baseline(node: &Node, service: &Service, status: &ServiceStatus) -> Baseline {
    let passed = results(node, service, |_| true)
        .into_iter()
        .filter(|(_, passed)| *passed);
    let healthy: Vec<String> = passed.map(|(name, _)| name.to_owned()).collect();
    let young = status
        .age()
        .is_some_and(|age| age < Duration::from_secs(60));
    // The credentials work whether or not the kubelet runs.
    let answers = healthy
        .iter()
        .any(|name| name != Check::KubeletCredentials.name());
    Baseline {
        stable: answers || status.crashes == 0 || !young,
        healthy,
    }
}

pub struct Watch<'a> {
    pub service: &'a Service,
    pub baseline: &'a Baseline,
    /// Its process must have started after this. A reload keeps the old one.
    pub new_since: Option<&'a Moment>,
}

/// Waits until the answer is known, or `patience` runs out.
pub fn wait(node: &Node, manager: Manager, watches: &[Watch], patience: Duration) -> GateResult {
    let begun = Instant::now();
    let mut first_starts = vec![None; watches.len()];
    let mut answering_since: Option<Instant> = None;
    let kind = 'waiting: loop {
        let mut silent = None;
        let settled = answering_since.is_some_and(|since| since.elapsed() >= SETTLE);
        for (watch, first_start) in watches.iter().zip(&mut first_starts) {
            match stays_up(node, manager, watch, first_start) {
                Err(why) => break 'waiting GateResult::Worse(watch.service.clone(), why),
                Ok(true) if answering_since.is_none() || settled => {
                    let results = results(node, watch.service, |name| {
                        watch.baseline.healthy.iter().any(|was| was == name)
                    });
                    silent = silent.or(results
                        .into_iter()
                        .find(|(_, passed)| !passed)
                        .map(|(name, _)| (watch.service, name)));
                }
                Ok(_) => {}
            }
        }
        match silent {
            None if settled || watches.is_empty() => break GateResult::Healthy,
            _ if INTERRUPTED.load(Ordering::Relaxed) => break GateResult::Interrupted,
            None => answering_since = answering_since.or(Some(Instant::now())),
            Some((service, check)) if begun.elapsed() >= patience => {
                let why = format!(
                    "{check} answered before the restart, and did not within {} s after it",
                    patience.as_secs()
                );
                break GateResult::Worse(service.clone(), why);
            }
            Some(_) => answering_since = None,
        }
        let doing = silent.map_or("checking that it stays up".into(), |(_, check)| {
            format!("waiting for {check}")
        });
        progress(&format!(
            "Restarted; {doing} ({} s)",
            begun.elapsed().as_secs()
        ));
        std::thread::sleep(Duration::from_millis(200));
    };
    progress("");
    kind
}

/// Whether its last process is still the one from before our restart.
fn is_old(status: &ServiceStatus, restarted: Option<&Moment>) -> bool {
    restarted.is_some_and(|since| status.started.is_some() && !since.precedes_start(status))
}

/// Whether a person has stopped it: just before our restart, which left it so, or with the distribution's own command.
pub fn is_left_stopped(node: &Node, status: &ServiceStatus, restarted: Option<&Moment>) -> bool {
    status.activity == Activity::Stopped
        && (is_old(status, restarted) || node.has_marker(node.profile.stopped_if.as_deref()))
}

/// False for a service that is left stopped.
fn stays_up(
    node: &Node,
    manager: Manager,
    watch: &Watch,
    first_start: &mut Option<u64>,
) -> Result<bool, String> {
    let status = manager
        .status(watch.service)
        .map_err(|error| format!("{error:#}"))?;
    match status.activity {
        _ if is_left_stopped(node, &status, watch.new_since) => Ok(false),
        _ if !watch.baseline.stable => Ok(true),
        Activity::Running if is_old(&status, watch.new_since) => {
            Err("its old process is still running".into())
        }
        Activity::Running
            if *first_start.get_or_insert(status.started.unwrap_or(0))
                == status.started.unwrap_or(0) =>
        {
            Ok(true)
        }
        _ => Err("it did not stay up".into()),
    }
}

fn progress(text: &str) {
    let mut terminal = std::io::stderr();
    if terminal.is_terminal() {
        // A terminal that has gone away is no reason to stop watching.
        let _ = write!(terminal, "\r\x1b[K{text}");
    }
}
