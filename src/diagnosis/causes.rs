//! Gives each dead daemon to the finding that explains it, and a finding of its own only if none does.

use super::blame::{self, Blamed};
use super::dependency::Outage;
use super::fatal_line::FatalLine;
use super::seen::SeenDaemon;
use super::sighting::Sighting;
use super::state::{DaemonState, Presence};
use super::{Examination, NamedFinding, address, unread, words};
use crate::checks::live;
use crate::fixes::{Fault, Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::probe::{Dependency, Liveness};
use crate::store::State;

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

/// The dead daemon to speak of. Where one process runs several, it is the one that ended them all.
struct Culprit<'a> {
    daemon: &'a SeenDaemon,
    /// Itself and the dead ones that share its process.
    components: Vec<Component>,
    is_known: bool,
    blamed: Option<Blamed>,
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
        let Some(culprit) = self.culprit(component) else {
            return;
        };
        let state = self.state_of(&culprit);
        let cause = match (self.predicted_cause(&culprit), self.outage_behind(&culprit)) {
            (Some(index), _) if !self.described.contains(&index) => {
                let lines = self.lines(&culprit, Some(&self.findings[index].1));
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
                finding.details = self.lines(&culprit, None);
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

    /// Nothing, unless the component is dead and its process has not been spoken of.
    fn culprit(&self, component: Component) -> Option<Culprit<'a>> {
        let Examination { node, seen, .. } = self.examination;
        let daemon = seen.daemon(component).filter(|it| it.state.is_dead())?;
        let shares_it = |it: &&SeenDaemon| it.service == daemon.service && it.state.is_dead();
        let dead: Vec<&SeenDaemon> = seen.daemons.iter().filter(shares_it).collect();
        let components: Vec<Component> = dead.iter().map(|it| it.component).collect();
        let order = [ApiServer, Kubelet, Proxy, ControllerManager, Scheduler];
        if order.into_iter().find(|it| components.contains(it)) != Some(component) {
            return None;
        }
        let mut culprit = Culprit {
            daemon,
            is_known: components.len() == 1,
            components,
            blamed: None,
        };
        let Some(line) = &daemon.sighting.fatal_line else {
            return Some(culprit);
        };
        let named = dead.iter().find(|it| Some(it.component) == line.component);
        if let Some(named) = named {
            culprit.daemon = named;
            culprit.is_known = true;
        }
        let suspects = if culprit.is_known {
            vec![culprit.daemon]
        } else {
            dead
        };
        for suspect in suspects {
            let blamed = node
                .daemon(suspect.component)
                .ok()
                .and_then(|it| blame::setting(it, &line.text));
            let evidence = |blamed: &Option<Blamed>| blamed.as_ref().map(|it| it.evidence);
            if evidence(&blamed) > evidence(&culprit.blamed) {
                culprit.daemon = suspect;
                culprit.is_known = true;
                culprit.blamed = blamed;
            }
        }
        Some(culprit)
    }

    fn state_of(&self, culprit: &Culprit) -> String {
        let SeenDaemon {
            component,
            service,
            state,
            sighting,
        } = culprit.daemon;
        let shares_a_process = self.examination.node.components_of(service).len() > 1;
        let mut words = match (shares_a_process, culprit.is_known) {
            (false, _) => format!("{component} is {}", state.words()),
            (true, true) => format!(
                "{} is {} because of {component}",
                service.name,
                state.words()
            ),
            (true, false) => format!("{} is {}", service.name, state.words()),
        };
        if sighting.presence == Presence::Frozen {
            words += ": its process is frozen by a stop signal";
        } else if *state == DaemonState::NotAnswering
            && let Liveness::Down(why) = self.examination.seen.answers.of(*component)
        {
            words += &format!(" ({why})");
        }
        words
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

    /// Its last words, their setting, what has changed, and what to run. `cause` is the finding that they go under.
    fn lines(&self, culprit: &Culprit, cause: Option<&Finding>) -> Vec<String> {
        let node = self.examination.node;
        let SeenDaemon {
            component,
            service,
            sighting,
            ..
        } = culprit.daemon;
        let mut lines = Vec::from_iter(words::last_words(sighting));
        if let Some(Blamed { place, setting, .. }) = &culprit.blamed {
            lines.push(format!("setting: {place}: {setting}"));
        }
        let mut edited = None;
        let mut changes =
            vec!["changed since its last good start: unknown, as none is on record".to_owned()];
        let others = culprit.components.iter().filter(|it| *it != component);
        for &candidate in [component].into_iter().chain(others) {
            let Some(record) = self.examination.last_good(candidate) else {
                continue;
            };
            let differences = record.differences(node);
            changes = words::changes(&record, &differences);
            if !differences.is_empty() {
                edited = Some(candidate);
                break;
            }
        }
        lines.extend(changes);

        let is_explained = cause.is_some() || culprit.blamed.is_some();
        let may_be_corrected = cause.is_none() && culprit.daemon.was_edited_since_it_ended(node);
        if may_be_corrected {
            lines.push("its files have been edited since that start".into());
        }
        let next = match edited {
            _ if may_be_corrected => format!(
                "systemctl reset-failed {0}; systemctl restart {0}",
                service.unit
            ),
            _ if sighting.presence == Presence::Frozen => words::way_to_start(service, sighting),
            _ if cause.is_some_and(|it| it.kind == FindingKind::Fixable) => "hook repair".into(),
            Some(component) => format!("hook restore {component}"),
            None if !is_explained => words::way_to_start(service, sighting),
            None if service.is_static_pod() => {
                "correct that, then hook check; the kubelet starts the pod by itself".into()
            }
            None => format!("correct that, then systemctl restart {}", service.unit),
        };
        lines.push(format!("next: {next}"));
        lines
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
