//! A runtime or a datastore that does not answer, and what should have.

use std::time::Duration;

use super::state::{DaemonState, Presence, START_TIME};
use super::{ServiceSnapshot, Snapshot, System};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::journal;
use crate::kube::Component::Kubelet;
use crate::kube::Dependency;
use crate::node::Node;
use crate::probe::{Probe, Socket, network};

const RECENTLY: Duration = Duration::from_secs(30);

pub struct Outage {
    pub dependency: Dependency,
    pub sockets: Vec<Socket>,
    pub why: String,
    /// What should answer there, if it runs on this node and is known.
    pub server: Option<(Service, ServiceSnapshot)>,
    /// The kubelet may see a socket that we do not.
    pub is_outranked: bool,
}

impl Outage {
    pub(super) fn all(system: &dyn System, node: &Node, snapshot: &Snapshot) -> Vec<Self> {
        let mut outages = Vec::new();
        for dependency in Dependency::ALL {
            let Some(why) = snapshot.answers.of_dependency(dependency).fault() else {
                continue;
            };
            let sockets = Probe(node).sockets_of(dependency);
            let mut server = local_server(system, node, snapshot, dependency, &sockets);
            if let Some((service, supervised)) = &mut server {
                supervised.read_last_error(system, service);
            }
            let mut outage = Self {
                dependency,
                sockets,
                why,
                server,
                is_outranked: false,
            };
            outage.is_outranked = outage.is_not_missed(snapshot);
            outages.push(outage);
        }
        outages
    }

    pub fn presence(&self) -> Presence {
        let server = self.server.as_ref();
        server.map_or(Presence::Unknown, |(_, it)| it.presence)
    }

    pub fn is_starting(&self) -> bool {
        let server = self.server.as_ref();
        let has_failed = server.is_some_and(|(_, it)| it.failures.is_some());
        match self.presence() {
            Presence::Due => !has_failed,
            Presence::Alive { age } => !has_failed && age < START_TIME,
            _ => false,
        }
    }

    /// A kubelet that has lost its runtime says so every second.
    fn is_not_missed(&self, snapshot: &Snapshot) -> bool {
        let ([Socket::Unix(path)], Some(kubelet)) = (&self.sockets[..], snapshot.daemon(Kubelet))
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
            && kubelet.supervised.failures.is_none();
        if !is_in_doubt {
            return false;
        }
        let output = journal::output_since(&kubelet.service, Uptime::ago(RECENTLY));
        !output.contains(&format!("dial unix {}", path.display()))
    }
}

fn local_server(
    system: &dyn System,
    node: &Node,
    snapshot: &Snapshot,
    dependency: Dependency,
    sockets: &[Socket],
) -> Option<(Service, ServiceSnapshot)> {
    let is_local = |socket: &&Socket| match socket {
        Socket::Unix(_) => true,
        Socket::Tcp(server) => network::is_this_machine(server),
    };
    let local: Vec<String> = sockets
        .iter()
        .filter(is_local)
        .map(Socket::to_string)
        .collect();
    if let Some(daemon) = node
        .server_of(dependency)
        .and_then(|it| snapshot.daemon(it.component))
        && !local.is_empty()
    {
        return Some((daemon.service.clone(), daemon.supervised.clone()));
    }
    let is_behind = |end: &str| local.iter().any(|socket| socket.ends_with(end));
    let (_, name) = node
        .profile
        .served_by
        .iter()
        .find(|(end, _)| is_behind(end))?;
    let service = node.profile.service(name);
    let status = system.status(&service).ok().filter(|it| it.unit.exists)?;
    let supervised = ServiceSnapshot::of_unit(system, &service, &status, Uptime::default());
    Some((service, supervised))
}
