//! What was seen of the live node at one moment.

use std::time::Duration;

use super::host_facts::HostFacts;
use super::state::{DaemonState, Presence};
use super::workloads::WorkloadFacts;
use super::{OtherService, Outage, Reading, ServiceSnapshot};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::kube::{Component, Dependency};
use crate::probe::{Answers, HealthCheck, Liveness};

/// The most that a look waits to see whether a new process outlives the one before.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// The default is that of a node which nobody may look at.
#[derive(Default)]
pub struct Snapshot {
    pub now: Uptime,
    pub daemons: Vec<DaemonSnapshot>,
    pub services: Vec<OtherService>,
    pub answers: Answers,
    pub outages: Vec<Outage>,
    pub host: HostFacts,
    /// Only `hook check` reads them.
    pub workloads: WorkloadFacts,
    /// The kubelet's settings lead it to another folder than the one with the control plane's manifests.
    pub overlooks_manifests: bool,
    /// Why the supervisor could not be asked.
    pub error: Option<anyhow::Error>,
}

pub struct DaemonSnapshot {
    pub component: Component,
    pub service: Service,
    pub state: DaemonState,
    /// The same for all the daemons that share a process.
    pub supervised: ServiceSnapshot,
    /// Whether its process has read the files as they are.
    pub reading: Reading,
    /// Its files have had their present content since then, and perhaps for longer.
    pub edited: Uptime,
}

impl Snapshot {
    /// For whoever would act on it: with a supervisor that does not answer, it is better not to.
    pub fn of_a_supervised_node(mut self) -> anyhow::Result<Self> {
        self.error.take().map_or(Ok(self), Err)
    }

    pub fn daemon(&self, component: Component) -> Option<&DaemonSnapshot> {
        self.daemons.iter().find(|it| it.component == component)
    }

    pub fn daemons_of(&self, service: &Service) -> impl Iterator<Item = &DaemonSnapshot> {
        self.daemons.iter().filter(move |it| it.service == *service)
    }

    pub fn service(&self, service: &Service) -> Option<&ServiceSnapshot> {
        let daemon = self
            .daemons
            .iter()
            .find(|it| it.service == *service && it.is_wanted());
        let daemon = daemon.or(self.daemons.iter().find(|it| it.service == *service));
        Some(&daemon?.supervised)
    }

    pub fn state(&self, component: Component) -> DaemonState {
        self.daemon(component)
            .map_or(DaemonState::Unknown, |it| it.state)
    }

    pub fn outage(&self, dependency: Dependency) -> Option<&Outage> {
        self.outages.iter().find(|it| it.dependency == dependency)
    }

    /// Nothing, if the check cannot be made on this node.
    pub fn passes(&self, check: HealthCheck) -> Option<bool> {
        match check {
            HealthCheck::Answers(component)
                if self.state(component) == DaemonState::SwitchedOff =>
            {
                None
            }
            HealthCheck::Answers(component) => self.answers.of(component).passes(),
            HealthCheck::PodProbes(component) => self.answers.pod_probes.get(&component)?.passes(),
            HealthCheck::KubeletCredentials => self.answers.kubelet_access.passes(),
            HealthCheck::KubeletRunsPods => {
                let mut pods = self.daemons.iter().filter(|it| it.service.is_static_pod());
                pods.next()?;
                Some(!self.overlooks_manifests && self.missing_pods().next().is_none())
            }
            HealthCheck::ThroughProxy => self.answers.through_proxy.passes(),
        }
    }

    /// The first of these checks that shows something not to work. A server that turns our identity away may well.
    pub fn first_fault(&self, checks: &[HealthCheck]) -> Option<HealthCheck> {
        checks.iter().copied().find(|&check| match check {
            HealthCheck::Answers(component) => {
                self.passes(check).is_some() && self.answers.of(component).is_down()
            }
            HealthCheck::KubeletCredentials => self.answers.kubelet_access.is_down(),
            _ => self.passes(check) == Some(false),
        })
    }

    /// Those that have a manifest, and no process.
    pub fn missing_pods(&self) -> impl Iterator<Item = &DaemonSnapshot> {
        self.daemons.iter().filter(|it| {
            let pod = &it.supervised;
            pod.has_manifest && pod.process.is_none() && pod.presence != Presence::Unknown
        })
    }

    /// Whether it answers, and on the very settings that its files hold. If so, it outranks our tables.
    pub fn runs_on_its_files(&self, component: Component) -> bool {
        // A wrapper that is still waiting for something is "running" too.
        let answers = self.answers.of(component) == Liveness::Up;
        answers
            && self
                .daemon(component)
                .is_some_and(DaemonSnapshot::has_read_its_files)
    }

    /// Whether it answers, and may be doing so on this setting's present value.
    pub fn answers_on(&self, component: Component, setting: &str) -> bool {
        let has_read_it = |daemon: &DaemonSnapshot| match &daemon.reading {
            Reading::NoProcess => false,
            Reading::Other(unread) => !unread.iter().any(|it| it.is_to(setting)),
            Reading::Current | Reading::SeemsCurrent | Reading::Unknown(_) => true,
        };
        let answers = matches!(
            self.answers.of(component),
            Liveness::Up | Liveness::TurnsAway(_)
        );
        answers && self.daemon(component).is_some_and(has_read_it)
    }

    /// Whether a second look could tell more.
    pub(super) fn is_in_doubt(&self) -> bool {
        let is_in_doubt = |daemon: &DaemonSnapshot| {
            let kubelet_is_cut_off = daemon.component == Component::Kubelet
                && (self.answers.runtime.is_down() || self.answers.kubelet_access.is_down());
            daemon.state.should_run()
                && (daemon.state != DaemonState::Running || kubelet_is_cut_off)
        };
        self.daemons.iter().any(is_in_doubt) || self.services.iter().any(|it| it.state.is_dead())
    }

    pub(super) fn time_until_second_look(&self) -> Duration {
        let waits = self
            .daemons
            .iter()
            .filter_map(DaemonSnapshot::time_to_prove_itself);
        waits.max().unwrap_or_default()
    }
}

impl DaemonSnapshot {
    fn is_wanted(&self) -> bool {
        self.state != DaemonState::SwitchedOff
    }

    /// After an upgrade of its package, the process is not the version that the next start gets.
    pub fn has_read_its_files(&self) -> bool {
        let process = self.supervised.process.as_ref();
        self.reading == Reading::Current && !process.is_some_and(|it| it.program_was_replaced)
    }

    /// Whether one of its files was written after its last process had ended.
    pub fn was_written_since_it_ended(&self) -> bool {
        let ended = self.supervised.ended;
        ended.is_some_and(|ended| self.edited > ended)
    }

    fn time_to_prove_itself(&self) -> Option<Duration> {
        let (DaemonState::CrashLooping, Presence::Alive { age }) =
            (self.state, self.supervised.presence)
        else {
            return None;
        };
        let left = self.supervised.failures?.outlived_at().saturating_sub(age);
        (left <= LONGEST_WAIT).then_some(left)
    }
}
