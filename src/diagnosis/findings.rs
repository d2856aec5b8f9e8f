//! Gives each dead daemon to the finding that explains it, and a finding of its own only if none does.

use super::cause::{Need, Outside};
use super::culprit::{Culprit, Explained};
use super::{Diagnosis, NamedFinding, address, dependency, next_step, unread};
use crate::checks::live;
use crate::finding::{Fault, Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::node::{Daemon, Node};
use crate::observe::{DaemonState, Presence};
use crate::probe::Dependency;
use crate::store::State;

pub struct Findings<'a> {
    diagnosis: &'a Diagnosis<'a>,
    wants: &'a dyn Fn(&str) -> bool,
    pub all: Vec<NamedFinding>,
    /// For each thing that others need, the index of the finding that says why it is out.
    runtime: Option<usize>,
    datastore: Option<usize>,
    kubelet: Option<usize>,
    apiserver: Option<usize>,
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
            runtime: None,
            datastore: None,
            kubelet: None,
            apiserver: None,
            described: Vec::new(),
        }
    }

    fn wants(&self, id: &str) -> bool {
        (self.wants)(id)
    }

    fn push(&mut self, id: &str, finding: Finding) -> usize {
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
                self.datastore = Some(index);
            }
            if local.as_ref().and_then(|local| local.address()) == Some(lost.address) {
                self.apiserver = Some(index);
            }
        }
    }

    /// Each comes after all that it needs.
    pub fn add_dead(&mut self) {
        let snapshot = &self.diagnosis.snapshot;
        self.add_runtime();
        // A snap's kubelet waits for the API server, and a static pod needs the kubelet.
        let kubelet_is_first = self.diagnosis.node.is_static_pod(ApiServer);
        if kubelet_is_first {
            self.add_daemon(Kubelet);
            self.add_unread_manifests();
        }
        if snapshot.state(ApiServer).should_run()
            && snapshot.state(ApiServer) != DaemonState::Running
        {
            self.add_datastore();
        }
        self.add_daemon(ApiServer);
        self.add_cut_off_kubelet();
        if !kubelet_is_first {
            self.add_daemon(Kubelet);
        }
        for component in [Proxy, ControllerManager, Scheduler] {
            self.add_daemon(component);
        }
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

    fn add_runtime(&mut self) {
        if !self.wants(live::RUNTIME) {
            return;
        }
        let Some(outage) = self.diagnosis.snapshot.outage(Dependency::Runtime) else {
            return;
        };
        // systemd also stops a kubelet whose unit requires a runtime that has failed.
        let has_failed = matches!(outage.presence(), Presence::Gone | Presence::Retried);
        if !self.diagnosis.snapshot.state(Kubelet).should_run() && !has_failed {
            return;
        }
        let names_it =
            |(id, finding): &NamedFinding| id == "container-runtime" && finding.fatal_to.is_some();
        self.runtime = self.all.iter().position(names_it);
        if self.runtime.is_none() {
            self.runtime =
                Some(self.push(live::RUNTIME, dependency::finding(self.diagnosis, outage)));
        }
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
        self.kubelet = Some(
            self.push(
                live::DAEMONS,
                finding
                    .at(kubelet.origin(Node::POD_FOLDER_FLAG))
                    .if_read(node, Kubelet),
            ),
        );
    }

    fn add_datastore(&mut self) {
        if !self.wants(live::DATASTORE) {
            return;
        }
        let Some(outage) = self.diagnosis.snapshot.outage(Dependency::Datastore) else {
            return;
        };
        if let Some((service, supervised)) = &outage.server
            && service.is_static_pod()
            && !supervised.has_own_fault()
        {
            self.datastore = self.datastore.or(self.runtime).or(self.kubelet);
        }
        match self.datastore {
            Some(cause) => self.add_effect(cause, "the datastore is down"),
            None => {
                self.datastore =
                    Some(self.push(live::DATASTORE, dependency::finding(self.diagnosis, outage)))
            }
        }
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
        if !self.wants(live::DAEMONS) || own_server_is_out || !is_alive {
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
        self.apiserver = self.all.iter().position(names_it);
        if self.apiserver.is_some() {
            return;
        }
        let problem = format!(
            "the kubelet cannot use its API server at {}: {why}",
            kubeconfig.server
        );
        let remedy =
            "bring that server back, or correct the address or the credentials in this file";
        let finding = Finding::manual(problem, remedy).at(kubeconfig.place());
        self.apiserver = Some(self.push(live::DAEMONS, finding.if_read(node, Kubelet)));
    }

    fn add_daemon(&mut self, component: Component) {
        if !self.wants(live::DAEMONS) {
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
                let mut finding = Finding::manual(state, "");
                culprit.describe(&mut finding, Explained::OnlyByItself);
                finding.place = culprit.cause.blamed.as_ref().map(|it| it.place.clone());
                finding.component = culprit.cause.component;
                self.push(live::DAEMONS, finding)
            }
        };
        if culprit.components.contains(&Kubelet) {
            self.kubelet = Some(cause);
        }
        if culprit.components.contains(&ApiServer) {
            self.apiserver = Some(cause);
        }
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
        let Some(Outside::Lacks(need)) = culprit.cause.outside else {
            return None;
        };
        let index = match need {
            Need::Dependency(Dependency::Runtime) => self.runtime,
            Need::Dependency(Dependency::Datastore) => self.datastore,
            Need::Daemon(Kubelet) => self.kubelet,
            Need::Daemon(_) => self.apiserver,
        };
        index.filter(|index| is_open(&self.all[*index].1))
    }

    fn add_effect(&mut self, cause: usize, effect: &str) {
        self.all[cause].1.effects.push(effect.into());
    }
}

fn is_open(finding: &Finding) -> bool {
    matches!(finding.kind, FindingKind::Fixable | FindingKind::Manual)
}
