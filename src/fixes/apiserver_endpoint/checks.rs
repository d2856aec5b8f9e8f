//! Whether an advertise address and port are safe on this node.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::{IpAdd, IpNet};

use super::{advertised, stock_port};
use crate::finding::{Fault, Finding};
use crate::fixes::Context;
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::kube::Role;
use crate::node::{Certificate, Daemon, Node, local_proxy, worker_proxy};
use crate::probe::network;
use crate::syntax::args::{Op, items};

/// Each component's ports: the flag that moves one, and its default.
const PORTS: [(Component, &str, u16); 7] = [
    (Kubelet, "port", 10250),
    (Kubelet, "healthz-port", 10248),
    (Kubelet, "read-only-port", 10255),
    (Proxy, "metrics-port", 10249),
    (Proxy, "healthz-port", 10256),
    (ControllerManager, "secure-port", 10257),
    (Scheduler, "secure-port", 10259),
];

const ETCD_PORTS: [u16; 2] = [2379, 2380];

pub struct Facts<'a> {
    node: &'a Node,
    live: bool,
    /// What the settings ask for, or else what the API server has now.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub own: Vec<IpAddr>,
    host_networks: Vec<IpNet>,
}

/// Without probes, the files are the only witnesses of the node's addresses.
pub fn own_addresses(node: &Node, context: &Context) -> Result<Vec<IpAddr>> {
    if context.may_probe {
        return network::own_addresses();
    }
    let node_ip = node.flag(Kubelet, "node-ip").unwrap_or_default();
    let mut addresses: Vec<IpAddr> = items(&node_ip)
        .filter_map(|text| text.parse().ok())
        .collect();
    if let Ok(certificate) = Certificate::read(node, &node.profile.kubelet_certificate) {
        addresses.extend(certificate.addresses);
    }
    if node
        .find_daemon(ApiServer)
        .is_some_and(Daemon::advertises_own_address)
    {
        addresses.extend(advertised(node));
    }
    Ok(addresses)
}

/// A refusal unless the serving certificate covers a name that will be dialled.
pub fn uncovered(node: &Node, name: &str, consequence: &str) -> Result<Option<Finding>> {
    let (certificate, path) = node.serving_certificate()?;
    if certificate.covers(name) {
        return Ok(None);
    }
    let problem = format!(
        "the certificate {} does not cover {name}, {consequence}",
        path.display()
    );
    let remedy = format!("issue the certificate again with {name} among its names");
    let fault = Fault::NameNotCovered(name.into());
    Ok(Some(Finding::refusal(problem, remedy).about(fault)))
}

fn refuse(setting: &'static str, problem: &str, remedy: &str) -> Finding {
    Finding::refusal(problem, remedy).about(Fault::SettingRefused(setting))
}

impl<'a> Facts<'a> {
    pub fn gather(node: &'a Node, context: &Context) -> Result<Self> {
        let settings = &context.settings.apiserver;
        let (address, port) = match node.role {
            Role::ControlPlane => {
                // Settings that cannot be read must not pass for defaults.
                node.daemon(ApiServer)?;
                (advertised(node), node.apiserver_port())
            }
            Role::Worker => (None, node.profile.apiserver_port),
        };
        let mut facts = Self {
            node,
            live: context.may_probe,
            address: settings.advertise_address.or(address),
            port: settings.port.unwrap_or(port),
            own: own_addresses(node, context)?,
            host_networks: Vec::new(),
        };
        if facts.live {
            facts.host_networks = network::host_networks()?;
        }
        Ok(facts)
    }

    pub fn flag_changes(&self) -> Vec<Op> {
        let mut changes = Vec::new();
        if let Some(address) = self.address
            && Some(address) != advertised(self.node)
        {
            changes.push(Op::set("advertise-address", &address.to_string()));
        }
        if self.port != self.node.apiserver_port() {
            changes.push(Op::set("secure-port", &self.port.to_string()));
        }
        changes
    }

    /// Why a static pod is left for a person to move. Nothing, for an API server that we may move.
    pub fn why_the_pod_stays(&self, context: &Context) -> Option<&'static str> {
        let apiserver = self.node.find_daemon(ApiServer)?;
        if !apiserver.is_static_pod() {
            return None;
        }
        if apiserver.hidden_command().is_some() {
            return Some("its container runs a shell or another program");
        }
        if context.settings.apiserver.wants_proxy() {
            return Some("its probes would ask the local proxy, and not the pod");
        }
        let address = self.address?;
        if !self.own.contains(&address) && Some(address) != advertised(self.node) {
            return Some("its probes would ask an address that is not this node's");
        }
        None
    }

    /// Whether this node's own API server will answer at the address and port.
    pub fn answers_locally(&self) -> bool {
        let node = self.node;
        let bound = node
            .flag(ApiServer, "bind-address")
            .and_then(|address| address.parse::<IpAddr>().ok());
        node.role == Role::ControlPlane
            && (!node.is_static_pod(ApiServer) || node.apiserver_port() == self.port)
            && bound.is_none_or(|bound| bound.is_unspecified() || Some(bound) == self.address)
    }

    /// Why the settings cannot be followed.
    pub fn refusal(&self, context: &Context) -> Option<Finding> {
        const ADDRESS: &str = "apiserver.advertise-address";
        const BACKENDS: &str = "apiserver.backends";
        let settings = &context.settings.apiserver;
        if settings.wants_proxy() && settings.advertise_address.is_none() {
            let problem = "apiserver.backends needs an address for the proxy to listen on";
            let remedy = "set apiserver.advertise-address, such as 172.20.0.1";
            return Some(refuse(BACKENDS, problem, remedy));
        }
        if let Some(address) = settings.advertise_address
            && let Some(why) = self.bad_address(address)
        {
            let problem = format!("{ADDRESS} {address} {why}");
            let remedy = "choose an address of this node, or one that no network uses";
            return Some(refuse(ADDRESS, &problem, remedy));
        }
        if let Some(why) = self.bad_port(context) {
            let problem = format!("apiserver.port {} {why}", self.port);
            return Some(refuse("apiserver.port", &problem, "choose another port"));
        }
        for backend in settings.backends.iter().flatten() {
            if backend.address() == self.address && backend.port == self.port {
                let problem = format!("{BACKENDS} holds {backend}, which is the proxy itself");
                let remedy = "list the API servers by their own addresses";
                return Some(refuse(BACKENDS, &problem, remedy));
            }
        }
        if !context.force
            && let Some(address) = self.new_foreign_address()
        {
            let problem = format!(
                "{address} is not this node's address; every worker's stock proxy copies the kubernetes endpoints \
                 within 30 s, so advertising it strands each worker that cannot reach it yet"
            );
            let remedy = "give every worker apiserver.backends first, then run `hook repair --force` here, with the \
                setting in config.toml";
            return Some(refuse(ADDRESS, &problem, remedy));
        }
        None
    }

    /// The address that we would have the API server advertise, if it is new and not this node's.
    fn new_foreign_address(&self) -> Option<IpAddr> {
        if self.node.role == Role::Worker || self.node.is_static_pod(ApiServer) {
            return None;
        }
        let address = self.address?;
        if self.own.contains(&address) || Some(address) == advertised(self.node) {
            return None;
        }
        Some(address)
    }

    fn networks(&self, component: Component, flag: &str) -> Vec<IpNet> {
        items(&self.node.flag(component, flag).unwrap_or_default())
            .filter_map(|text| text.parse().ok())
            .collect()
    }

    fn service_networks(&self) -> Vec<IpNet> {
        self.networks(ApiServer, "service-cluster-ip-range")
    }

    /// What pods dial.
    pub fn cluster_ip(&self) -> Option<IpAddr> {
        Some(match self.service_networks().first()?.network() {
            IpAddr::V4(network) => network.saturating_add(1).into(),
            IpAddr::V6(network) => network.saturating_add(1).into(),
        })
    }

    fn bad_address(&self, address: IpAddr) -> Option<String> {
        if let Some(kind) = special_kind(address) {
            return Some(format!(
                "is {kind}, which Kubernetes does not put in the endpoints"
            ));
        }
        let services = self.service_networks();
        // A worker's copy of the API server's file is not the cluster's, so its family proves nothing.
        if self.node.role == Role::ControlPlane
            && let Some(first) = services.first()
            && first.addr().is_ipv4() != address.is_ipv4()
        {
            return Some(format!(
                "is not of the family of the first service network, {first}"
            ));
        }
        let mut pods = self.networks(Proxy, "cluster-cidr");
        pods.extend(self.networks(ControllerManager, "cluster-cidr"));
        let mut taken = vec![("service", &services), ("pod", &pods)];
        if !self.own.contains(&address) {
            taken.push(("host", &self.host_networks));
        }
        for (kind, networks) in taken {
            if let Some(network) = networks.iter().find(|network| network.contains(&address)) {
                return Some(format!("lies in the {kind} network {network}"));
            }
        }
        None
    }

    fn bad_port(&self, context: &Context) -> Option<String> {
        let node = self.node;
        let is_apiservers = node.role == Role::ControlPlane && node.apiserver_port() == self.port;
        let is_proxys =
            local_proxy::listener(node).is_some_and(|listener| listener.port == self.port);
        let is_forwarded =
            self.port == node.profile.apiserver_port && stock_port::is_forwarded(node);
        if is_apiservers || is_proxys {
            return None;
        }
        if let Some(owner) = self.port_owner(context) {
            return Some(format!("belongs to {owner}"));
        }
        let range = node
            .flag(ApiServer, "service-node-port-range")
            .unwrap_or("30000-32767".into());
        if let Some((low, high)) = range.split_once('-')
            && let (Ok(low), Ok(high)) = (low.parse(), high.parse())
            && (low..=high).contains(&self.port)
        {
            return Some(format!("lies in the NodePort range {range}"));
        }
        if self.live && !is_forwarded && !network::port_is_free(self.port) {
            return Some("is in use on this node".into());
        }
        None
    }

    fn port_owner(&self, context: &Context) -> Option<&str> {
        let node = self.node;
        for (component, flag, default) in PORTS {
            let moved = node
                .flag(component, flag)
                .and_then(|port| port.parse().ok());
            if moved.unwrap_or(default) == self.port {
                return Some(component.name());
            }
        }
        if ETCD_PORTS.contains(&self.port) {
            return Some("etcd");
        }
        for (name, &port) in &node.profile.other_ports {
            if port == self.port {
                return Some(name);
            }
        }
        if node.role == Role::Worker
            && context.settings.apiserver.wants_proxy()
            && worker_proxy::port(node).is_ok_and(|port| port == Some(self.port))
        {
            return Some("the distribution's own worker proxy");
        }
        None
    }
}

/// What the address is, if it is no ordinary host's.
fn special_kind(address: IpAddr) -> Option<&'static str> {
    match address.to_canonical() {
        canonical if canonical.is_loopback() => Some("a loopback address"),
        IpAddr::V4(v4) if v4.is_link_local() => Some("a link-local address"),
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Some("a link-local address"),
        canonical if canonical.is_multicast() => Some("a multicast address"),
        IpAddr::V4(v4) if v4.is_broadcast() => Some("no host's address"),
        canonical if canonical.is_unspecified() => Some("no host's address"),
        _ => None,
    }
}
