//! Gives each dead daemon to the finding that explains it, and a finding of its own only if none does.

use std::path::Path;

use super::culprit::Culprit;
use super::dependency::Outage;
use super::fatal_line::FatalLine;
use super::seen::SeenDaemon;
use super::sighting::Sighting;
use super::state::{DaemonState, Presence};
use super::{Examination, NamedFinding, address, unread};
use crate::checks::live;
use crate::fixes::{Fault, Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::node::Daemon;
use crate::probe::{Dependency, Liveness};
use crate::store::State;
use crate::syntax::args::Value;

const EFFECTS: &str = "effects: ";

pub struct Causes<'a> {
    examination: &'a Examination<'a>,
    pub findings: Vec<NamedFinding>,
    /// For each thing that others need, the index of the finding that says why it is out.
    runtime: Option<usize>,
    datastore: Option<usize>,
    kubelet: Option<usize>,
    apiserver: Option<usize>,
    /// The findings that have a daemon's lines already.
    described: Vec<usize>,
}

impl<'a> Causes<'a> {
    pub fn new(examination: &'a Examination<'a>, mut findings: Vec<NamedFinding>) -> Self {
        // A daemon that the distribution has switched off needs no arguments.
        if examination.seen.state(Proxy) == DaemonState::SwitchedOff {
            findings.retain(|(_, finding)| finding.fault != Fault::DamagedSource(Proxy));
        }
        Self {
            examination,
            findings,
            runtime: None,
            datastore: None,
            kubelet: None,
            apiserver: None,
            described: Vec::new(),
        }
    }

    fn wants(&self, id: &str) -> bool {
        (self.examination.wants)(id)
    }

    fn push(&mut self, id: &str, finding: Finding) -> usize {
        self.findings.push((id.into(), finding));
        self.findings.len() - 1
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
        let all = address::lost(self.examination);
        for lost in &all {
            let node_ip = Fault::AbsentNodeIp(lost.address.to_string());
            self.findings
                .retain(|(_, finding)| finding.fault != node_ip);
        }
        let local = self.examination.node.local_apiserver().ok();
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
        let seen = &self.examination.seen;
        self.add_runtime();
        // A snap's kubelet waits for the API server, and a static pod needs the kubelet.
        let kubelet_is_first = self.examination.node.is_static_pod(ApiServer);
        if kubelet_is_first {
            self.add_daemon(Kubelet);
            self.add_unread_manifests();
        }
        if seen.state(ApiServer).should_run() && seen.state(ApiServer) != DaemonState::Running {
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
        for finding in unread::settings(self.examination, state) {
            if !self
                .findings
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
        let Some(outage) = Outage::of(Dependency::Runtime, self.examination) else {
            return;
        };
        // systemd also stops a kubelet whose unit requires a runtime that has failed.
        let has_failed = matches!(outage.presence(), Presence::Gone | Presence::Retried);
        if !self.examination.seen.state(Kubelet).should_run() && !has_failed {
            return;
        }
        let names_it =
            |(id, finding): &NamedFinding| id == "container-runtime" && finding.fatal_to.is_some();
        self.runtime = self.findings.iter().position(names_it);
        if self.runtime.is_none() {
            self.runtime = Some(self.push(live::RUNTIME, outage.finding(self.examination)));
        }
    }

    /// A kubelet that looks for its static pods elsewhere runs none of them.
    fn add_unread_manifests(&mut self) {
        const SETTING: &str = "pod-manifest-path";
        let Examination { node, seen, .. } = self.examination;
        let pod = node.find_daemon(ApiServer).and_then(Daemon::static_pod);
        let (Ok(kubelet), Some(pod)) = (node.daemon(Kubelet), pod) else {
            return;
        };
        let is_missing =
            |it: &SeenDaemon| it.service.is_static_pod() && it.sighting.presence == Presence::Gone;
        let is_in_doubt =
            seen.state(Kubelet) == DaemonState::Running && seen.daemons.iter().any(is_missing);
        let setting = kubelet.setting(SETTING);
        if !self.wants(live::DAEMONS) || !is_in_doubt || matches!(setting.value, Value::Unknown(_))
        {
            return;
        }
        let folder = pod.manifest.with_file_name("");
        let read = node.path_flag(Kubelet, SETTING);
        let real = |path: &Path| std::fs::canonicalize(path).ok();
        if read.as_deref().and_then(real) == real(&folder) {
            return;
        }
        let shown = read.map_or("not set".into(), |path| path.display().to_string());
        let problem = format!(
            "the kubelet does not read {}, as staticPodPath is {shown}",
            folder.display()
        );
        let finding = Finding::manual(problem, "set it to that folder, and restart the kubelet");
        self.kubelet = Some(self.push(
            live::DAEMONS,
            finding.at(setting.origin).if_read(node, Kubelet),
        ));
    }

    fn add_datastore(&mut self) {
        if !self.wants(live::DATASTORE) {
            return;
        }
        let Some(outage) = Outage::of(Dependency::Datastore, self.examination) else {
            return;
        };
        if let Some(server) = &outage.server
            && server.service.is_static_pod()
            && !has_own_fault(&server.sighting)
        {
            self.datastore = self.datastore.or(self.runtime).or(self.kubelet);
        }
        match self.datastore {
            Some(cause) => self.add_effect(cause, "the datastore is down"),
            None => {
                self.datastore = Some(self.push(live::DATASTORE, outage.finding(self.examination)))
            }
        }
    }

    /// The kubelet's `/healthz` passes while its Node is not ready.
    fn add_cut_off_kubelet(&mut self) {
        let Examination { node, seen, .. } = self.examination;
        let (Liveness::Down(why), Ok(Some(kubeconfig))) =
            (&seen.answers.kubelet_access, node.kubelet_kubeconfig())
        else {
            return;
        };
        let own_server_is_out = seen
            .daemon(ApiServer)
            .is_some_and(|it| it.state != DaemonState::Running);
        let is_alive = matches!(
            seen.state(Kubelet),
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
        self.apiserver = self.findings.iter().position(names_it);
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
        let Some(culprit) = Culprit::of(self.examination, component) else {
            return;
        };
        let state = culprit.state();
        let cause = match (self.predicted_cause(&culprit), self.outage_behind(&culprit)) {
            (Some(index), _) if !self.described.contains(&index) => {
                let lines = culprit.lines(Some(&self.findings[index].1));
                let details = &mut self.findings[index].1.details;
                details.push(state);
                details.extend(lines);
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
                finding.details = culprit.lines(None);
                finding.place = culprit.blamed.as_ref().map(|blamed| blamed.place.clone());
                if culprit.is_known {
                    finding.component = Some(culprit.daemon.component);
                }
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
            let suspects = if culprit.is_known {
                &[culprit.daemon.component]
            } else {
                &culprit.components[..]
            };
            let is_damage = |component| finding.fault == Fault::DamagedSource(component);
            is_open(finding)
                && suspects
                    .iter()
                    .any(|it| finding.stops(*it) || is_damage(*it))
        };
        let place = culprit.blamed.as_ref().map(|blamed| &blamed.place);
        let findings = || self.findings.iter().map(|(_, finding)| finding);
        findings()
            .position(|finding| stops_it(finding) && finding.place.as_ref() == place)
            .or_else(|| findings().position(stops_it))
    }

    /// The finding for something that it needs.
    fn outage_behind(&self, culprit: &Culprit) -> Option<usize> {
        let daemon = culprit.daemon;
        if has_own_fault(&daemon.sighting) {
            let line = daemon.sighting.fatal_line.as_ref()?;
            let is_about_runtime = line.text.to_lowercase().contains("runtime");
            return if is_about_runtime { self.runtime } else { None };
        }
        let has = |component| culprit.components.contains(&component);
        let lacks_its_pod = daemon.service.is_static_pod() && daemon.sighting.process.is_none();
        let mut needs = Vec::new();
        if has(ApiServer) {
            needs.push(self.datastore);
        }
        if has(Kubelet) || lacks_its_pod {
            needs.push(self.runtime);
        }
        if lacks_its_pod {
            needs.push(self.kubelet);
        }
        if daemon.sighting.fatal_line.is_some() || !lacks_its_pod {
            needs.push(self.apiserver);
        }
        let is_a_fault = |index: &usize| is_open(&self.findings[*index].1);
        needs.into_iter().flatten().find(is_a_fault)
    }

    fn add_effect(&mut self, cause: usize, effect: &str) {
        let details = &mut self.findings[cause].1.details;
        if let Some(effects) = details.iter_mut().find(|line| line.starts_with(EFFECTS)) {
            *effects += &format!(", {effect}");
            return;
        }
        let next = details.iter().position(|line| line.starts_with("next: "));
        details.insert(next.unwrap_or(details.len()), format!("{EFFECTS}{effect}"));
    }
}

fn is_open(finding: &Finding) -> bool {
    matches!(finding.kind, FindingKind::Fixable | FindingKind::Manual)
}

/// Whether it would be dead even with all that it needs.
fn has_own_fault(sighting: &Sighting) -> bool {
    let is_its_own = |line: &FatalLine| line.is_certain && !line.is_about_a_server();
    sighting.presence == Presence::Frozen || sighting.fatal_line.as_ref().is_some_and(is_its_own)
}
