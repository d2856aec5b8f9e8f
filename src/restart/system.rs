//! All that the restart machine asks of the running node, so that a script can take its place in tests.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::local_proxy::OwnUnits;
use crate::host::Host;
use crate::host::clock::Moment;
use crate::host::progress::{self, Waiting};
use crate::host::services::Service;
use crate::host::supervisor::{Snapd, StaticPods, Supervisor, Systemd};
use crate::kube::Component;
use crate::node::{Node, local_proxy};
use crate::probe::{self, HealthCheck, Probe};

const PROXY_CHECK: &str = "apiserver-through-proxy";

pub trait System {
    fn supervisor(&self, service: &Service) -> &dyn Supervisor;

    /// The names of the service's health checks.
    fn checks(&self, node: &Node, service: &Service) -> Vec<&'static str>;

    /// Nothing, if the node's settings turn that check off.
    fn passes(&self, node: &Node, service: &Service, check: &str) -> Option<bool>;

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
    static_pods: Option<StaticPods>,
    waiting: RefCell<Option<Waiting>>,
}

impl LiveSystem {
    pub fn new(host: &Host, node: &Node) -> Self {
        let profile = &node.profile;
        Self {
            static_pods: static_pods(node),
            waiting: RefCell::default(),
            snapd: Snapd::is_needed(host, profile.snap.as_deref()).then(Snapd::default),
            local_proxy: OwnUnits::new(host.disk.clone()),
        }
    }

    pub fn has_only_snapctl(&self) -> bool {
        self.snapd.is_some()
    }
}

fn static_pods(node: &Node) -> Option<StaticPods> {
    let (kubelet, _) = node
        .services()
        .find(|(_, components)| components.contains(&Component::Kubelet))?;
    let node = node.clone();
    let read_command = move |pod: &Service| {
        let node = node.read_again().ok()?;
        let component = *node.components_of(pod).first()?;
        Some(node.daemon(component).ok()?.pod_command())
    };
    Some(StaticPods {
        kubelet,
        read_command: Box::new(move |pod| read_command(pod).unwrap_or_default()),
    })
}

impl System for LiveSystem {
    fn supervisor(&self, service: &Service) -> &dyn Supervisor {
        if local_proxy::is_ours(service) {
            return &self.local_proxy;
        }
        if service.is_static_pod()
            && let Some(kubelet) = &self.static_pods
        {
            return kubelet;
        }
        match &self.snapd {
            Some(snapd) => snapd,
            None => &Systemd,
        }
    }

    fn checks(&self, node: &Node, service: &Service) -> Vec<&'static str> {
        if *service == local_proxy::haproxy_service() {
            return vec![PROXY_CHECK];
        }
        HealthCheck::all_of(&node.components_of(service))
            .map(HealthCheck::name)
            .collect()
    }

    fn passes(&self, node: &Node, service: &Service, name: &str) -> Option<bool> {
        if name == PROXY_CHECK {
            let listener = local_proxy::listener(node)?;
            return Some(probe::passes_through(Probe(node), &listener));
        }
        let components = node.components_of(service);
        let check = HealthCheck::all_of(&components).find(|check| check.name() == name)?;
        Probe(node).passes(check)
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
