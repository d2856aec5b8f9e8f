//! The finding for a runtime or a datastore that does not answer.

use std::time::Duration;

use super::sighting::Sighting;
use super::state::{DaemonState, Presence, START_TIME};
use super::{Examination, next_step, words};
use crate::fixes::Finding;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Systemd, journal};
use crate::kube::Component::Kubelet;
use crate::probe::{Dependency, Liveness, Socket, network};

/// The name of the datastore's static pod, its container and its program.
const DATASTORE_POD: &str = "etcd";
const RECENTLY: Duration = Duration::from_secs(30);

pub struct Outage {
    dependency: Dependency,
    sockets: Vec<Socket>,
    why: String,
    /// What should answer there, if it runs on this node and is known.
    pub server: Option<LocalServer>,
}

pub struct LocalServer {
    pub service: Service,
    pub sighting: Sighting,
}

impl Outage {
    pub fn of(dependency: Dependency, examination: &Examination) -> Option<Self> {
        let answers = &examination.seen.answers;
        let liveness = match dependency {
            Dependency::Runtime => &answers.runtime,
            Dependency::Datastore => &answers.datastore,
        };
        let Liveness::Down(why) = liveness else {
            return None;
        };
        let sockets = dependency.sockets(examination.node);
        Some(Self {
            dependency,
            server: local_server(dependency, &sockets, examination),
            sockets,
            why: why.clone(),
        })
    }

    pub fn presence(&self) -> Presence {
        self.server
            .as_ref()
            .map_or(Presence::Unknown, |it| it.sighting.presence)
    }

    fn is_starting(&self) -> bool {
        let has_failed = self
            .server
            .as_ref()
            .is_some_and(|it| it.sighting.failures.is_some());
        match self.presence() {
            Presence::Due => !has_failed,
            Presence::Alive { age } => !has_failed && age < START_TIME,
            _ => false,
        }
    }

    /// The kubelet may see a socket that we do not. One that has lost its runtime says so every second.
    fn is_outranked(&self, examination: &Examination) -> bool {
        let ([Socket::Unix(path)], Some(kubelet)) =
            (&self.sockets[..], examination.seen.daemon(Kubelet))
        else {
            return false;
        };
        let is_in_doubt = self.dependency == Dependency::Runtime
            && !path.exists()
            && matches!(self.presence(), Presence::Unknown | Presence::Alive { .. })
            && matches!(
                kubelet.state,
                DaemonState::Running | DaemonState::NotAnswering | DaemonState::Starting
            )
            && kubelet.sighting.failures.is_none();
        if !is_in_doubt {
            return false;
        }
        let output = journal::output_since(&kubelet.service, Uptime::ago(RECENTLY));
        !output.contains(&format!("dial unix {}", path.display()))
    }

    pub fn finding(&self, examination: &Examination) -> Finding {
        let node = examination.node;
        let client = self.dependency.client();
        let what = match self.dependency {
            Dependency::Runtime => "the container runtime",
            Dependency::Datastore => "the datastore (etcd or dqlite)",
        };
        let sockets: Vec<String> = self.sockets.iter().map(Socket::to_string).collect();
        let problem = format!(
            "{what} does not answer at {} ({})",
            sockets.join(", "),
            self.why
        );
        if self.is_starting() && !examination.seen.state(client).is_dead() {
            return Finding::note(
                format!("{problem}, but is starting"),
                "check again in a minute",
            );
        }
        if self.is_outranked(examination) {
            return Finding::note(
                format!("{problem}, but the kubelet runs and does not miss it"),
                "",
            );
        }
        let mut finding = Finding::manual(problem, "");
        finding.component = Some(client);
        let mut next = format!("start it, or correct --{}", self.dependency.setting());
        if let Some(LocalServer { service, sighting }) = &self.server {
            finding.details.push(format!(
                "{}: {}",
                service.name,
                words::of_presence(sighting)
            ));
            finding.details.extend(words::last_words(sighting));
            next = words::way_to_start(service, sighting);
        }
        let is_accounted_for =
            !matches!(self.presence(), Presence::Unknown | Presence::Alive { .. });
        if !is_accounted_for
            && let Some(client) = examination.seen.daemon(client)
            && let Some(line) = &client.sighting.fatal_line
            && line.is_about_a_server()
        {
            finding
                .details
                .push(format!("{}'s last words: {}", client.component, line.text));
        }
        let setting = self.dependency.setting();
        if let Ok(daemon) = node.daemon(client)
            && daemon.mentions(setting)
        {
            finding
                .details
                .push(format!("setting: {}: --{setting}", daemon.origin(setting)));
        }
        // The server may be well, and the setting wrong.
        if let Some(record) = examination.last_good(client)
            && let Some(seen) = examination.seen.daemon(client)
        {
            let differences = record.differences(node);
            let is_the_setting = |name: &str| {
                let name = name.replace('-', "").to_lowercase();
                name == setting.replace('-', "")
            };
            if differences.iter().any(|it| is_the_setting(&it.name)) {
                finding
                    .details
                    .extend(words::changes(&record, &differences));
                next = next_step::after_edit(&record, node, &seen.service);
            }
        }
        finding.details.push(format!("next: {next}"));
        finding
    }
}

fn local_server(
    dependency: Dependency,
    sockets: &[Socket],
    examination: &Examination,
) -> Option<LocalServer> {
    let profile = &examination.node.profile;
    if dependency == Dependency::Datastore
        && let Some(manifest) = &profile.datastore_manifest
        && manifest.exists()
    {
        return Some(LocalServer {
            service: Service::of_static_pod(DATASTORE_POD),
            sighting: Sighting::of_pod(DATASTORE_POD, manifest, &examination.seen.kubelet()?),
        });
    }
    let own = network::all_addresses().unwrap_or_default();
    let is_local = |socket: &&Socket| match socket {
        Socket::Unix(_) => true,
        Socket::Tcp(server) => {
            server.is_loopback() || server.address().is_some_and(|it| own.contains(&it))
        }
    };
    let local: Vec<String> = sockets
        .iter()
        .filter(is_local)
        .map(Socket::to_string)
        .collect();
    let is_behind = |end: &str| local.iter().any(|socket| socket.ends_with(end));
    let (_, name) = profile.served_by.iter().find(|(end, _)| is_behind(end))?;
    let service = profile.service(name);
    let unit = Systemd::statuses(std::slice::from_ref(&service))
        .ok()?
        .pop()?;
    if !unit.exists {
        return None;
    }
    let sighting = Sighting::of_unit(&service, &unit, Uptime::default());
    Some(LocalServer { service, sighting })
}
