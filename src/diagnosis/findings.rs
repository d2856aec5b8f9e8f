//! Gives each dead daemon to the finding that explains it, and a finding of its own only if none does.

use std::collections::BTreeMap;

use super::cause::{Need, Outside};
use super::culprit::{Culprit, Explained};
use super::working;
use super::{Diagnosis, NamedFinding, address, dependency, next_step, other_services, unread};
use crate::checks::live;
use crate::finding::{Fault, Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, Kubelet, Proxy};
use crate::kube::Dependency;
use crate::node::{Daemon, Node};
use crate::observe::{DaemonState, Presence};
use crate::store::State;

pub const RUNTIME: Need = Need::Dependency(Dependency::Runtime);
pub const DATASTORE: Need = Need::Dependency(Dependency::Datastore);
pub const KUBELET: Need = Need::Daemon(Kubelet);
pub const APISERVER: Need = Need::Daemon(ApiServer);

pub struct Findings<'a> {
    pub diagnosis: &'a Diagnosis<'a>,
    wants: &'a dyn Fn(&str) -> bool,
    pub all: Vec<NamedFinding>,
    /// For each thing that others need, the index of the finding that says why it is out.
    causes: BTreeMap<Need, usize>,
    /// The findings that have a daemon's lines already.
    described: Vec<usize>,
}

impl<'a> Findings<'a> {
    pub fn new(
        diagnosis: &'a Diagnosis<'a>,
        mut findings: Vec<NamedFinding>,
        wants: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        // A daemon that the distribution has switched off needs no arguments.
        if diagnosis.snapshot.state(Proxy) == DaemonState::SwitchedOff {
            findings.retain(|(_, finding)| finding.fault != Fault::DamagedSource(Proxy));
        }
        Self {
            diagnosis,
            wants,
            all: findings,
            causes: BTreeMap::new(),
            described: Vec::new(),
        }
    }

    pub fn wants(&self, id: &str) -> bool {
        (self.wants)(id)
    }

    pub fn push(&mut self, id: &str, finding: Finding) -> usize {
        self.all.push((id.into(), finding));
        self.all.len() - 1
    }

    pub fn add(&mut self, id: &str, find: &dyn Fn() -> Vec<Finding>) {
        if self.wants(id) {
            for finding in find() {
                self.push(id, finding);
            }
        }
    }

    /// It removes findings, so it comes before all that keeps an index.
    pub fn add_changed_address(&mut self) {
        if !self.wants(live::ADDRESS) {
            return;
        }
        let all = address::lost(self.diagnosis);
        for lost in &all {
            let node_ip = Fault::AbsentNodeIp(lost.address.to_string());
            self.all.retain(|(_, finding)| finding.fault != node_ip);
        }
        let local = self.diagnosis.node.local_apiserver().ok();
        for lost in all {
            let index = self.push(live::ADDRESS, lost.finding);
            if lost.stops_datastore {
                self.causes.insert(DATASTORE, index);
            }
            if local.as_ref().and_then(|local| local.address()) == Some(lost.address) {
                self.causes.insert(APISERVER, index);
            }
        }
    }

    /// Each comes after all that it needs.
    pub fn add_dead(&mut self) {
        let Diagnosis { node, snapshot, .. } = self.diagnosis;
        self.add_dependency(Dependency::Runtime);
        // A snap's kubelet waits for the API server, and a static pod needs the kubelet.
        let kubelet_is_first = node.static_pods().next().is_some();
        if kubelet_is_first {
            self.add_daemon(Kubelet);
            self.add_unread_manifests();
        }
        if self.wants(live::DATASTORE)
            && let Some(finding) = dependency::lack_of_space(self.diagnosis)
        {
            let index = self.push(live::DATASTORE, finding);
            self.causes.extend(
                snapshot
                    .answers
                    .has_space_alarm
                    .then_some((DATASTORE, index)),
            );
        }
        self.add_dependency(Dependency::Datastore);
        self.add_daemon(ApiServer);
        self.add_cut_off_kubelet();
        let is_left = |it: &Component| {
            it.is_kubernetes() && *it != ApiServer && !(kubelet_is_first && *it == Kubelet)
        };
        Component::all()
            .filter(is_left)
            .for_each(|component| self.add_daemon(component));
    }

    pub fn add_unread(&mut self, state: &State) {
        if !self.wants(live::UNREAD) {
            return;
        }
        for finding in unread::settings(self.diagnosis, state) {
            if !self
                .all
                .iter()
                .any(|(_, other)| unread::is_told_by(other, &finding))
            {
                self.push(live::UNREAD, finding);
            }
        }
    }

    fn add_dependency(&mut self, dependency: Dependency) {
        let Diagnosis { node, snapshot, .. } = self.diagnosis;
        let need = Need::Dependency(dependency);
        if let Some(server) = node.server_of(dependency) {
            self.add_daemon(server.component);
        }
        let Some(outage) = snapshot
            .outage(dependency)
            .filter(|_| self.wants(id_of(need)))
        else {
            return;
        };
        let client = snapshot.state(dependency.client());
        let is_missed = match dependency {
            // systemd also stops a kubelet whose unit requires a runtime that has failed.
            Dependency::Runtime => {
                client.should_run()
                    || matches!(outage.presence(), Presence::Gone | Presence::Retried)
            }
            Dependency::Datastore => client.should_run() && client != DaemonState::Running,
        };
        if !is_missed || self.causes.contains_key(&need) {
            return;
        }
        let lacks_its_pod = outage
            .server
            .as_ref()
            .is_some_and(|(service, it)| service.is_static_pod() && !it.has_own_fault());
        let index = match self
            .causes
            .get(&RUNTIME)
            .or(self.causes.get(&KUBELET))
            .filter(|_| lacks_its_pod)
        {
            Some(&index) => index,
            None => self.push(id_of(need), dependency::finding(self.diagnosis, outage)),
        };
        self.causes.insert(need, index);
    }

    /// A kubelet that looks for its static pods elsewhere runs none of them.
    fn add_unread_manifests(&mut self) {
        let Diagnosis {
            node,
            snapshot,
            records,
        } = self.diagnosis;
        let pod = node.daemons().find_map(Daemon::static_pod);
        let (Ok(kubelet), Some(pod)) = (node.daemon(Kubelet), pod) else {
            return;
        };
        let has_stopped_them = snapshot.state(Kubelet) == DaemonState::Running
            && snapshot.missing_pods().next().is_some();
        if !self.wants(live::DAEMONS) || !snapshot.overlooks_manifests || !has_stopped_them {
            return;
        }
        let folder = pod.manifest.with_file_name("");
        let read = node.path_flag(Kubelet, Node::POD_FOLDER_FLAG);
        let shown = read.map_or("not set".into(), |path| path.display().to_string());
        let problem = format!(
            "the kubelet does not read {}, as staticPodPath is {shown}",
            folder.display()
        );
        let mut finding =
            Finding::manual(problem, "set it to that folder, and restart the kubelet");
        if let (Some(record), Some(seen)) = (records.good(Kubelet), snapshot.daemon(Kubelet))
            && self.diagnosis.is_edited(Kubelet, Node::POD_FOLDER_FLAG)
        {
            finding.next = Some(next_step::after_edit(record, node, &seen.service));
        }
        let finding = finding
            .at(kubelet.origin(Node::POD_FOLDER_FLAG))
            .if_read(node, Kubelet);
        let index = self.push(live::DAEMONS, finding);
        self.causes.insert(KUBELET, index);
    }

    /// The kubelet's `/healthz` passes while its Node is not ready.
    fn add_cut_off_kubelet(&mut self) {
        let Diagnosis { node, snapshot, .. } = self.diagnosis;
        let (Some(why), Ok(Some(kubeconfig))) = (
            snapshot.answers.kubelet_access.fault(),
            node.kubelet_kubeconfig(),
        ) else {
            return;
        };
        let own_server_is_out = snapshot
            .daemon(ApiServer)
            .is_some_and(|it| it.state != DaemonState::Running);
        let is_alive = matches!(
            snapshot.state(Kubelet),
            DaemonState::Running | DaemonState::NotAnswering
        );
        let of_proxy = other_services::worker_proxy_fault(self.diagnosis);
        if !self.wants(live::DAEMONS) || own_server_is_out || !(is_alive || of_proxy.is_some()) {
            return;
        }
        let names_it = |(id, finding): &NamedFinding| {
            let is_about_credentials = matches!(id.as_str(), "certificates" | "named-files")
                && finding.component == Some(Kubelet);
            let is_about_the_way = matches!(
                finding.fault,
                Fault::UnreachableSharedServer
                    | Fault::KubeconfigLeftBehind { .. }
                    | Fault::WorkerProxyWithoutServers
            );
            is_open(finding) && (is_about_credentials || is_about_the_way)
        };
        if let Some(index) = self.all.iter().position(names_it) {
            self.causes.insert(APISERVER, index);
            return;
        }
        let finding = working::cut_off(node, Kubelet, &kubeconfig, &why);
        let index = self.push(
            live::DAEMONS,
            of_proxy.unwrap_or(finding).if_read(node, Kubelet),
        );
        self.causes.insert(APISERVER, index);
    }

    fn add_daemon(&mut self, component: Component) {
        let id = id_of(Need::of(component));
        if !self.wants(id) {
            return;
        }
        let Some(culprit) = Culprit::of(self.diagnosis, component) else {
            return;
        };
        let state = culprit.state();
        let cause = match (self.predicted_cause(&culprit), self.outage_behind(&culprit)) {
            (Some(index), _) if !self.described.contains(&index) => {
                let finding = &mut self.all[index].1;
                finding.details.push(state);
                culprit.describe(finding, Explained::ByTheFinding);
                self.described.push(index);
                index
            }
            (Some(index), _) | (None, Some(index)) => {
                let daemon = culprit.daemon;
                self.add_effect(
                    index,
                    &format!("{} is {}", daemon.service.name, daemon.state.words()),
                );
                index
            }
            (None, None) => {
                let mut finding =
                    Finding::manual(&state, "").about(Fault::DeadDaemon(culprit.daemon.component));
                if let Some(outage) = component
                    .serves_as()
                    .and_then(|it| self.diagnosis.snapshot.outage(it))
                {
                    finding.problem = dependency::problem(outage);
                    finding.details.push(state);
                }
                culprit.describe(&mut finding, Explained::OnlyByItself);
                finding.place = culprit.cause.blamed.as_ref().map(|it| it.place.clone());
                finding.component = culprit.cause.component;
                self.push(id, finding)
            }
        };
        self.causes
            .extend(culprit.components.iter().map(|it| (Need::of(*it), cause)));
    }

    /// A finding that says that it exits. The one at the blamed setting is best.
    fn predicted_cause(&self, culprit: &Culprit) -> Option<usize> {
        let stops_it = |finding: &Finding| {
            let suspects = match &culprit.cause.component {
                Some(component) => std::slice::from_ref(component),
                None => &culprit.components[..],
            };
            let is_damage = |component| finding.fault == Fault::DamagedSource(component);
            is_open(finding)
                && suspects
                    .iter()
                    .any(|it| finding.stops(*it) || is_damage(*it))
        };
        let place = culprit.cause.blamed.as_ref().map(|blamed| &blamed.place);
        let findings = || self.all.iter().map(|(_, finding)| finding);
        findings()
            .position(|finding| stops_it(finding) && finding.place.as_ref() == place)
            .or_else(|| findings().position(stops_it))
    }

    /// The finding for something that it needs.
    fn outage_behind(&self, culprit: &Culprit) -> Option<usize> {
        let need = match culprit.cause.outside {
            Some(Outside::Lacks(need)) => need,
            // A finding on its address or its space may have come first.
            _ if culprit.daemon.component.is_datastore() => DATASTORE,
            _ => return None,
        };
        self.cause_of(need)
    }

    /// The finding that says why it is out.
    pub fn cause_of(&self, need: Need) -> Option<usize> {
        self.causes
            .get(&need)
            .copied()
            .filter(|index| is_open(&self.all[*index].1))
    }

    pub fn add_effect(&mut self, cause: usize, effect: &str) {
        self.all[cause].1.effects.push(effect.into());
    }
}

/// That of the check which reports on it.
fn id_of(need: Need) -> &'static str {
    match need {
        RUNTIME => live::RUNTIME,
        DATASTORE => live::DATASTORE,
        Need::Daemon(_) => live::DAEMONS,
    }
}

pub fn is_open(finding: &Finding) -> bool {
    matches!(finding.kind, FindingKind::Fixable | FindingKind::Manual)
}
