//! Takes snapshots: the questions go out first, and the supervisors are read while they are under way.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::host_facts::HostFacts;
use super::pod::{Pod, PodSupervisor};
use super::state::{DaemonState, Presence, START_TIME, state_of};
use super::workloads::WorkloadFacts;
use super::{
    DaemonSnapshot, Outage, Reading, ServiceSnapshot, Snapshot, System, other_services, reading,
};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::host::{ports, processes};
use crate::kube::Component::{self, Containerd};
use crate::node::{Content, Daemon, DamageKind, Node};
use crate::probe::{Answers, Depth, Liveness};
use crate::store::Store;
use crate::syntax::args::Value;

/// A start-up script that has nothing to start ends within this time.
const SCRIPT_TIME: Duration = Duration::from_secs(2);

pub struct Observer<'a> {
    pub system: &'a dyn System,
    pub store: &'a Store,
    /// Each daemon's files as they were last seen, and since when they had been so. A file that is written again with
    /// the same bytes has not been edited.
    contents: RefCell<BTreeMap<Component, (Vec<Content>, Uptime)>>,
}

impl<'a> Observer<'a> {
    pub fn new(system: &'a dyn System, store: &'a Store) -> Self {
        Self {
            system,
            store,
            contents: RefCell::default(),
        }
    }

    /// Nothing is called dead on one look, as the machine may only have been busy.
    pub fn look_twice(&self, node: &Node) -> Snapshot {
        let first = self.look(node, Depth::Quick);
        if !first.is_in_doubt() {
            return first;
        }
        std::thread::sleep(first.time_until_second_look());
        self.look(node, Depth::Thorough)
    }

    pub fn look(&self, node: &Node, depth: Depth) -> Snapshot {
        let questions = self.system.ask(node, depth);
        let others = other_services::of(node);
        let mut services: Vec<Service> = node.services().map(|(service, _)| service).collect();
        let daemon_count = services.len();
        services.extend(others.iter().cloned());
        let statuses = self.system.statuses(&services);
        let mut daemons = self.services(node, statuses.as_deref().ok());
        let of_others = statuses
            .as_ref()
            .map_or(&[][..], |all| &all[daemon_count..]);
        let services = other_services::look(self.system, others, of_others);
        daemons.extend(self.pods(node, &daemons));
        daemons.sort_by_cached_key(|daemon| daemon.component);
        let answers = questions();
        for daemon in &mut daemons {
            self.complete(node, daemon, &answers, depth);
        }
        let mut snapshot = Snapshot {
            now: self.system.now().uptime,
            daemons,
            answers,
            outages: Vec::new(),
            host: HostFacts::default(),
            workloads: WorkloadFacts::default(),
            overlooks_manifests: overlooks_manifests(node),
            services,
            error: statuses.err(),
        };
        if depth != Depth::Gate {
            snapshot.outages = Outage::all(self.system, node, &snapshot);
        }
        if node.files.disk.is_live() && matches!(depth, Depth::Quick | Depth::Thorough) {
            snapshot.host = HostFacts::read(node, &snapshot);
        }
        snapshot
    }

    /// Our own units are no daemons, and so in no snapshot.
    pub fn status(&self, snapshot: &Snapshot, service: &Service) -> anyhow::Result<ServiceStatus> {
        match snapshot.service(service) {
            Some(supervised) => Ok(supervised.status.clone()),
            None => self.system.status(service),
        }
    }

    fn complete(&self, node: &Node, daemon: &mut DaemonSnapshot, answers: &Answers, depth: Depth) {
        let mut answer = answers.of(daemon.component);
        daemon.reading = reading::of(self, node, daemon, depth);
        if listens_elsewhere(daemon, &answer) {
            answer = Liveness::Unknown;
        }
        let supervised = &mut daemon.supervised;
        // Something other than its usual supervisor may run it.
        let may_be_anothers = daemon.service.is_static_pod()
            || (!daemon.component.is_kubernetes() && supervised.presence == Presence::Stopped);
        if may_be_anothers && supervised.process.is_none() && answer == Liveness::Up {
            supervised.forget_failures(Presence::Unknown);
        }
        daemon.state = state_of(supervised.presence, supervised.failures, &answer);
        if daemon.component == Containerd && answer.is_down() {
            supervised.read_last_error(self.system, &daemon.service);
            if supervised.has_given_up() {
                daemon.state = DaemonState::NotAnswering;
            }
        }
        if daemon.state != DaemonState::Running && node.awaits_setup() {
            daemon.state = DaemonState::AwaitingSetup;
        }
        if depth == Depth::Thorough && daemon.state == DaemonState::NotAnswering {
            supervised.read_last_error(self.system, &daemon.service);
        }
    }

    fn edited(&self, node: &Node, component: Component) -> Uptime {
        let paths = node.files_of(component).ok();
        let read = |path| node.files.read(path).ok().flatten();
        let content: Vec<Content> = paths.iter().flatten().map(|path| read(path)).collect();
        let mut contents = self.contents.borrow_mut();
        if let Some((known, since)) = contents.get(&component)
            && *known == content
        {
            return *since;
        }
        let written = self.system.last_write(node, &node.watched_paths(component));
        contents.insert(component, (content, written));
        written
    }

    fn daemon(
        &self,
        node: &Node,
        component: Component,
        service: &Service,
        supervised: ServiceSnapshot,
    ) -> DaemonSnapshot {
        DaemonSnapshot {
            component,
            service: service.clone(),
            state: DaemonState::Unknown,
            supervised,
            reading: Reading::NoProcess,
            edited: self.edited(node, component),
        }
    }

    fn services(&self, node: &Node, statuses: Option<&[ServiceStatus]>) -> Vec<DaemonSnapshot> {
        let mut daemons = Vec::new();
        for (index, (service, components)) in node.services().enumerate() {
            let edits = components.iter().map(|it| self.edited(node, *it));
            let edited = edits.max().unwrap_or_default();
            let supervised = match statuses {
                Some(statuses) => {
                    ServiceSnapshot::of_unit(self.system, &service, &statuses[index], edited)
                }
                None => ServiceSnapshot::new(Presence::Unknown),
            };
            for component in components {
                let mut daemon = self.daemon(node, component, &service, supervised.clone());
                if is_switched_off(node, &daemon) {
                    daemon.supervised.forget_failures(Presence::SwitchedOff);
                }
                if was_ahead_of_the_runtime(&daemon.supervised) {
                    let presence = daemon.supervised.presence;
                    daemon
                        .supervised
                        .forget_failures(if presence == Presence::Retried {
                            Presence::Due
                        } else {
                            presence
                        });
                }
                daemons.push(daemon);
            }
        }
        daemons
    }

    fn pods(&self, node: &Node, services: &[DaemonSnapshot]) -> Vec<DaemonSnapshot> {
        let Some(kubelet) = PodSupervisor::among(node, services) else {
            return Vec::new();
        };
        let mut pods = Vec::new();
        for (service, components) in node.static_pods() {
            let supervised = match node.find_daemon(components[0]).and_then(Pod::of) {
                Some(pod) if kubelet.can_be_seen() => pod.look(&kubelet),
                _ => ServiceSnapshot::new(Presence::Unknown),
            };
            pods.push(self.daemon(node, components[0], &service, supervised));
        }
        pods
    }
}

/// At a boot the kubelet may reach containerd before that has read its state, and then exits once.
fn was_ahead_of_the_runtime(supervised: &ServiceSnapshot) -> bool {
    let is_too_early = supervised
        .fatal_line
        .as_ref()
        .is_some_and(|it| it.text.contains("not initialized yet"));
    is_too_early && Uptime::now().since(processes::boot()) < 2 * START_TIME
}

/// It cannot answer at an address that it has yet to read.
fn listens_elsewhere(daemon: &DaemonSnapshot, answer: &Liveness) -> bool {
    let supervised = &daemon.supervised;
    let (Presence::Alive { age }, Some(process)) = (supervised.presence, &supervised.process)
    else {
        return false;
    };
    let is_refused = matches!(answer, Liveness::Down(why) if why.contains("refused"));
    if !is_refused || age < START_TIME || daemon.reading == Reading::Current {
        return false;
    }
    let open = ports::open();
    open.iter().any(|port| port.is_held_by(process.pid))
}

/// A distribution whose network needs no kube-proxy disables its service, or gives it no arguments.
fn is_switched_off(node: &Node, daemon: &DaemonSnapshot) -> bool {
    let supervised = &daemon.supervised;
    let has_own_service = node.components_of(&daemon.service) == [Component::Proxy];
    let is_stopped =
        supervised.status.activity == Activity::Stopped && supervised.presence != Presence::Unknown;
    if !has_own_service || !is_stopped {
        return false;
    }
    let damage = node
        .find_daemon(Component::Proxy)
        .and_then(|proxy| proxy.read_failure());
    let lacks_args = damage.is_some_and(|damage| damage.kind == DamageKind::Missing);
    let has_left =
        supervised.presence == Presence::Gone && supervised.last_lifetime() < SCRIPT_TIME;
    lacks_args || has_left || !supervised.status.unit.is_enabled
}

fn overlooks_manifests(node: &Node) -> bool {
    let pod = node.daemons().find_map(Daemon::static_pod);
    let (Ok(kubelet), Some(pod)) = (node.daemon(Component::Kubelet), pod) else {
        return false;
    };
    let is_known = kubelet.config().faults.is_empty()
        && !matches!(
            kubelet.setting(Node::POD_FOLDER_FLAG).value,
            Value::Unknown(_)
        );
    let real = |path: &Path| node.files.disk.resolve(path).ok();
    let read = node.path_flag(Component::Kubelet, Node::POD_FOLDER_FLAG);
    is_known && read.as_deref().and_then(real) != real(&pod.manifest.with_file_name(""))
}
