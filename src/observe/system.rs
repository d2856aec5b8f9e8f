//! All that is asked of the running node, so that a script can take its place in tests.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::own_units::OwnUnits;
use crate::host::Host;
use crate::host::clock::{Moment, Uptime};
use crate::host::progress::{self, Waiting};
use crate::host::services::Service;
use crate::host::supervisor::{ServiceStatus, Snapd, StaticPods, Supervisor, Systemd};
use crate::node::{Node, local_proxy};
use crate::probe::{Answers, Depth, Probe};

pub trait System {
    fn supervisor(&self, service: &Service) -> &dyn Supervisor;

    /// Not for a static pod, whose status only a snapshot can tell.
    fn status(&self, service: &Service) -> Result<ServiceStatus>;

    /// Of the daemons' own services.
    fn statuses(&self, services: &[Service]) -> Result<Vec<ServiceStatus>> {
        services.iter().map(|it| self.status(it)).collect()
    }

    /// Sends the questions, and gives what waits for their answers.
    fn ask(&self, node: &Node, depth: Depth) -> Box<dyn FnOnce() -> Answers>;

    /// When one of these was last written, replaced or deleted. A copy that keeps its old time counts too.
    fn last_write(&self, node: &Node, paths: &[PathBuf]) -> Uptime;

    fn running_kubelet_name(&self, node: &Node, pid: Option<u32>) -> Option<String>;

    fn now(&self) -> Moment;

    /// Lets a moment pass.
    fn pause(&self, waiting_for: &str) -> Pause;
}

#[derive(PartialEq, Eq)]
pub enum Pause {
    Passed,
    Interrupted,
}

pub struct LiveSystem {
    snapd: Option<Snapd>,
    local_proxy: OwnUnits,
    static_pods: StaticPods,
    waiting: RefCell<Option<Waiting>>,
}

impl LiveSystem {
    pub fn new(host: &Host, node: &Node) -> Self {
        let profile = &node.profile;
        Self {
            static_pods: StaticPods {
                log_folder: node.pod_log_folder(),
            },
            waiting: RefCell::default(),
            snapd: Snapd::is_needed(host, profile.snap.as_deref()).then(Snapd::default),
            local_proxy: OwnUnits::new(host.disk.clone()),
        }
    }

    pub fn has_only_snapctl(&self) -> bool {
        self.snapd.is_some()
    }
}

impl System for LiveSystem {
    fn supervisor(&self, service: &Service) -> &dyn Supervisor {
        if local_proxy::is_ours(service) {
            return &self.local_proxy;
        }
        if service.is_static_pod() {
            return &self.static_pods;
        }
        match &self.snapd {
            Some(snapd) => snapd,
            None => &Systemd,
        }
    }

    fn status(&self, service: &Service) -> Result<ServiceStatus> {
        match &self.snapd {
            _ if local_proxy::is_ours(service) => self.local_proxy.status(service),
            Some(snapd) => snapd.status(service),
            None => Systemd::status(service),
        }
    }

    fn statuses(&self, services: &[Service]) -> Result<Vec<ServiceStatus>> {
        match &self.snapd {
            Some(snapd) => services.iter().map(|it| snapd.status(it)).collect(),
            None => Systemd::statuses(services),
        }
    }

    fn ask(&self, node: &Node, depth: Depth) -> Box<dyn FnOnce() -> Answers> {
        let round = Probe(node).ask_all(depth);
        Box::new(|| round.wait())
    }

    fn last_write(&self, node: &Node, paths: &[PathBuf]) -> Uptime {
        let times = paths
            .iter()
            .filter_map(|path| node.files.disk.last_change(path));
        times.map(Uptime::of).max().unwrap_or_default()
    }

    fn running_kubelet_name(&self, node: &Node, pid: Option<u32>) -> Option<String> {
        Probe(node).running_kubelet_name(pid)
    }

    fn now(&self) -> Moment {
        Moment::now()
    }

    fn pause(&self, waiting_for: &str) -> Pause {
        if INTERRUPTED.load(Ordering::Relaxed) {
            return Pause::Interrupted;
        }
        let mut waiting = self.waiting.borrow_mut();
        if waiting.as_ref().is_none_or(|it| it.what != waiting_for) {
            *waiting = Some(progress::waiting_for(waiting_for));
        }
        std::thread::sleep(Duration::from_millis(200));
        Pause::Passed
    }
}

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From here on, Ctrl-C and SIGTERM end a health wait, and no longer the process. A hang-up ends neither: the change
/// under watch may be what cut the connection.
pub fn catch_interrupts() -> std::io::Result<()> {
    INTERRUPTED.store(false, Ordering::Relaxed);
    signal_hook::flag::register(SIGHUP, Arc::default())?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}
