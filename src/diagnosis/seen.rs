//! One look at all the daemons: the questions go out first, and the supervisors are read while they are under way.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::sighting::{PodSupervisor, Sighting, last_change_of_any};
use super::state::{DaemonState, Presence, START_TIME, state_of};
use crate::host::clock::Uptime;
use crate::host::ports;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, Systemd, UnitStatus};
use crate::kube::Component;
use crate::node::{Daemon, DamageKind, Node};
use crate::probe::{Answers, ApiQuestions, Depth, Liveness, Probe};
use crate::restart::{LiveSystem, System};

/// The most that the check waits to see whether a new process outlives the one before.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A start-up script that has nothing to start ends within this time.
const SCRIPT_TIME: Duration = Duration::from_secs(2);

pub struct Seen {
    pub daemons: Vec<SeenDaemon>,
    pub answers: Answers,
    /// Why the supervisor could not be asked.
    pub error: Option<anyhow::Error>,
}

pub struct SeenDaemon {
    pub component: Component,
    pub service: Service,
    pub state: DaemonState,
    pub sighting: Sighting,
}

impl Seen {
    /// Nothing is called dead on one look, as the machine may only have been busy.
    pub fn look(node: &Node, system: &LiveSystem, asked: Option<ApiQuestions>) -> Self {
        let asked = asked.unwrap_or_else(|| Probe(node).ask_api(Depth::Quick));
        let first = Self::look_once(node, system, asked);
        if first.is_plain() {
            return first;
        }
        let waits = first
            .daemons
            .iter()
            .filter_map(SeenDaemon::time_to_prove_itself);
        std::thread::sleep(waits.max().unwrap_or_default());
        Self::look_once(node, system, Probe(node).ask_api(Depth::Thorough))
    }

    fn is_plain(&self) -> bool {
        let is_down = |answer: &Liveness| matches!(answer, Liveness::Down(_));
        let is_in_doubt = |daemon: &SeenDaemon| {
            let kubelet_is_cut_off = daemon.component == Component::Kubelet
                && (is_down(&self.answers.runtime) || is_down(&self.answers.kubelet_access));
            daemon.state.should_run()
                && (daemon.state != DaemonState::Running || kubelet_is_cut_off)
        };
        !self.daemons.iter().any(is_in_doubt)
    }

    pub fn daemon(&self, component: Component) -> Option<&SeenDaemon> {
        self.daemons.iter().find(|it| it.component == component)
    }

    pub fn state(&self, component: Component) -> DaemonState {
        self.daemon(component)
            .map_or(DaemonState::Unknown, |it| it.state)
    }

    pub fn kubelet(&self) -> Option<PodSupervisor<'_>> {
        let kubelet = self.daemon(Component::Kubelet)?;
        Some(PodSupervisor {
            service: &kubelet.service,
            sighting: &kubelet.sighting,
        })
    }

    fn look_once(node: &Node, system: &LiveSystem, asked: ApiQuestions) -> Self {
        let round = Probe(node).ask_the_rest(asked);

        let (mut daemons, error) = services(node, system);
        let pods = pods(node, &daemons);
        daemons.extend(pods);
        daemons.sort_by_key(|daemon| daemon.component);

        let answers = round.wait();
        let awaits_setup = node.awaits_setup();
        for daemon in &mut daemons {
            let mut answer = answers.of(daemon.component);
            if daemon.listens_elsewhere(node, &answer) {
                answer = Liveness::Unknown;
            }
            let sighting = &mut daemon.sighting;
            // Something other than the kubelet may run it.
            if daemon.service.is_static_pod()
                && sighting.process.is_none()
                && answer == Liveness::Up
            {
                *sighting = Sighting::new(Presence::Unknown);
            }
            daemon.state = state_of(sighting.presence, sighting.failures, &answer);
            if awaits_setup && daemon.state != DaemonState::Running {
                daemon.state = DaemonState::AwaitingSetup;
            }
        }
        Self {
            daemons,
            answers,
            error,
        }
    }
}

impl SeenDaemon {
    fn new(component: Component, service: &Service, sighting: Sighting) -> Self {
        Self {
            component,
            service: service.clone(),
            state: DaemonState::Unknown,
            sighting,
        }
    }

    fn time_to_prove_itself(&self) -> Option<Duration> {
        let (DaemonState::CrashLooping, Presence::Alive { age }) =
            (self.state, self.sighting.presence)
        else {
            return None;
        };
        let left = self.sighting.failures?.outlived_at().saturating_sub(age);
        (left <= LONGEST_WAIT).then_some(left)
    }

    /// Whether one of its sources has changed since its process started.
    pub fn has_newer_sources(&self, node: &Node) -> bool {
        let edited = last_edit(node, &[self.component]);
        self.sighting
            .started
            .is_some_and(|started| edited > started)
    }

    /// Whether one of its sources has changed since its last process ended.
    pub fn was_edited_since_it_ended(&self, node: &Node) -> bool {
        let edited = last_edit(node, &node.components_of(&self.service));
        self.sighting.ended.is_some_and(|ended| edited > ended)
    }

    /// As `has_newer_sources`, or one may be gone. That changes only its folder, as much else does.
    pub fn may_have_other_sources(&self, node: &Node) -> bool {
        let files = node.find_daemon(self.component).map(Daemon::source_files);
        let folder_of = |file: &PathBuf| file.with_file_name("");
        let mut folders: Vec<PathBuf> = files.iter().flatten().map(folder_of).collect();
        folders.push(format!("/etc/systemd/system/{}.d", self.service.unit).into());
        let changed = last_change_of_any(&folders);
        self.has_newer_sources(node)
            || self
                .sighting
                .started
                .is_some_and(|started| changed > started)
    }

    /// It cannot answer at an address that it has yet to read.
    fn listens_elsewhere(&self, node: &Node, answer: &Liveness) -> bool {
        let (Presence::Alive { age }, Some(process)) =
            (self.sighting.presence, &self.sighting.process)
        else {
            return false;
        };
        let is_refused = matches!(answer, Liveness::Down(why) if why.contains("refused"));
        if !is_refused || age < START_TIME || !self.has_newer_sources(node) {
            return false;
        }
        ports::open()
            .iter()
            .any(|port| port.is_held_by(process.pid))
    }
}

fn services(node: &Node, system: &LiveSystem) -> (Vec<SeenDaemon>, Option<anyhow::Error>) {
    let services: Vec<Service> = node.services().map(|(service, _)| service).collect();
    let units = unit_statuses(system, &services);
    let mut daemons = Vec::new();
    for (index, (service, components)) in node.services().enumerate() {
        let unit = units.as_ref().ok().map(|units| &units[index]);
        let sighting = match unit {
            Some(unit) => Sighting::of_unit(&service, unit, last_edit(node, &components)),
            None => Sighting::new(Presence::Unknown),
        };
        for component in components {
            let mut daemon = SeenDaemon::new(component, &service, sighting.clone());
            if is_switched_off(node, &daemon, unit) {
                daemon.sighting = Sighting::new(Presence::SwitchedOff);
            }
            daemons.push(daemon);
        }
    }
    (daemons, units.err())
}

fn unit_statuses(system: &LiveSystem, services: &[Service]) -> Result<Vec<UnitStatus>> {
    if !system.has_only_snapctl() {
        return Systemd::statuses(services);
    }
    let status = |service| {
        Ok(UnitStatus {
            status: system.supervisor(service).status(service)?,
            exists: true,
            is_enabled: true,
            needs_reload: false,
            ended: None,
            killed_by: None,
        })
    };
    services.iter().map(status).collect()
}

fn last_edit(node: &Node, components: &[Component]) -> Uptime {
    let daemons = components
        .iter()
        .filter_map(|component| node.find_daemon(*component));
    let files: Vec<_> = daemons.flat_map(|daemon| daemon.source_files()).collect();
    last_change_of_any(&files)
}

/// A distribution whose network needs no kube-proxy disables its service, or gives it no arguments.
fn is_switched_off(node: &Node, daemon: &SeenDaemon, unit: Option<&UnitStatus>) -> bool {
    if node.is_switched_off_in_index(daemon.component) {
        return true;
    }
    let has_own_service = node.components_of(&daemon.service) == [Component::Proxy];
    if !has_own_service {
        return false;
    }
    if unit.is_none_or(|unit| unit.status.activity != Activity::Stopped) {
        return false;
    }
    let damage = node
        .find_daemon(Component::Proxy)
        .and_then(|proxy| proxy.read_failure());
    let lacks_args = damage.is_some_and(|damage| damage.kind == DamageKind::Missing);
    let has_left =
        daemon.sighting.presence == Presence::Gone && daemon.sighting.last_lifetime() < SCRIPT_TIME;
    lacks_args || has_left || unit.is_some_and(|unit| !unit.is_enabled)
}

fn pods(node: &Node, services: &[SeenDaemon]) -> Vec<SeenDaemon> {
    let Some(kubelet) = services
        .iter()
        .find(|it| it.component == Component::Kubelet)
    else {
        return Vec::new();
    };
    let kubelet = PodSupervisor {
        service: &kubelet.service,
        sighting: &kubelet.sighting,
    };
    // Only root sees a pod's process and its log.
    let can_see =
        rustix::process::geteuid().is_root() && kubelet.sighting.presence != Presence::Unknown;
    let mut pods = Vec::new();
    for (service, components) in node.static_pods() {
        let pod = node
            .find_daemon(components[0])
            .and_then(|daemon| daemon.static_pod());
        let sighting = match pod {
            Some(pod) if can_see => Sighting::of_pod(&service.name, &pod.manifest, &kubelet),
            _ => Sighting::new(Presence::Unknown),
        };
        pods.push(SeenDaemon::new(components[0], &service, sighting));
    }
    pods
}
