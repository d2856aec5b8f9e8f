//! The finding for a runtime or a datastore that does not answer.

use super::sighting::Sighting;
use super::state::{Presence, START_TIME};
use super::{Examination, words};
use crate::fixes::Finding;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::Systemd;
use crate::probe::{Dependency, Liveness, Socket};

/// The name of the datastore's static pod, its container and its program.
const DATASTORE_POD: &str = "etcd";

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
        let setting = self.dependency.setting();
        if let Ok(daemon) = node.daemon(client)
            && daemon.mentions(setting)
        {
            finding
                .details
                .push(format!("setting: {}: --{setting}", daemon.origin(setting)));
        }
        // The server may be well, and the setting wrong.
        if let Some(record) = examination.last_good(client) {
            let differences = record.differences(node);
            let is_the_setting = |name: &str| {
                let name = name.replace('-', "").to_lowercase();
                name == setting.replace('-', "")
            };
            if differences.iter().any(|it| is_the_setting(&it.name)) {
                finding
                    .details
                    .extend(words::changes(&record, &differences));
                next = format!("hook restore {client}");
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
    let is_behind = |end: &str| {
        sockets
            .iter()
            .any(|socket| socket.to_string().ends_with(end))
    };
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
