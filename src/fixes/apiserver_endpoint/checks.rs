//! Whether an advertise address and port are safe on this node.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::{IpAdd, IpNet};

use super::{advertised, worker};
use crate::fixes::{Context, Finding};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::kube::Role;
use crate::node::settings::ApiServer as Settings;
use crate::node::{Certificate, Node, local_proxy};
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
    let certified = Certificate::read(node, &node.profile.kubelet_certificate)
        .map(|certificate| certificate.addresses);
    let flag = node.flag(Kubelet, "node-ip").unwrap_or_default();
    let kubeadm = advertised(node).filter(|_| node.profile.apiserver_manifest.is_some());
    Ok(items(&flag)
        .filter_map(|text| text.parse().ok())
        .chain(certified.unwrap_or_default())
        .chain(kubeadm)
        .collect())
}

impl<'a> Facts<'a> {
    pub fn gather(node: &'a Node, context: &Context) -> Result<Self> {
        let settings = &context.settings.apiserver;
        let serves = node.role == Role::ControlPlane;
        if serves {
            node.args(ApiServer)?;
        }
        Ok(Self {
            node,
            live: context.may_probe,
            address: settings
                .advertise_address
                .or(advertised(node).filter(|_| serves)),
            port: settings.port.unwrap_or(if serves {
                node.apiserver_port()
            } else {
                node.profile.apiserver_port
            }),
            own: own_addresses(node, context)?,
            host_networks: if context.may_probe {
                network::host_networks()?
            } else {
                Vec::new()
            },
        })
    }

    pub fn flag_changes(&self) -> Vec<Op> {
        let address = self
            .address
            .filter(|&address| Some(address) != advertised(self.node));
        let address = address.map(|address| Op::set("advertise-address", &address.to_string()));
        let port = (self.port != self.node.apiserver_port())
            .then(|| Op::set("secure-port", &self.port.to_string()));
        address.into_iter().chain(port).collect()
    }

    /// Whether this node's own API server will answer at the address and port.
    pub fn answers_locally(&self) -> bool {
        let node = self.node;
        let bound = node
            .flag(ApiServer, "bind-address")
            .and_then(|address| address.parse::<IpAddr>().ok());
        node.role == Role::ControlPlane
            && (node.args.contains_key(&ApiServer) || node.apiserver_port() == self.port)
            && bound.is_none_or(|bound| bound.is_unspecified() || Some(bound) == self.address)
    }

    pub fn refusal(&self, settings: &Settings, proxied: bool, force: bool) -> Option<Finding> {
        if proxied && settings.advertise_address.is_none() {
            let problem = "apiserver.backends needs an address for the proxy to listen on";
            return Some(Finding::refusal(
                problem,
                "set apiserver.advertise-address, such as 172.20.0.1",
            ));
        }
        if let Some((address, why)) = settings
            .advertise_address
            .and_then(|a| Some((a, self.bad_address(a)?)))
        {
            let problem = format!("apiserver.advertise-address {address} {why}");
            return Some(Finding::refusal(
                problem,
                "choose an address of this node, or one that no network uses",
            ));
        }
        if let Some(why) = self.bad_port(proxied) {
            return Some(Finding::refusal(
                format!("apiserver.port {} {why}", self.port),
                "choose another port",
            ));
        }
        let mut backends = settings.backends.iter().flatten();
        if let Some(backend) =
            backends.find(|backend| backend.address() == self.address && backend.port == self.port)
        {
            let problem = format!("apiserver.backends holds {backend}, which is the proxy itself");
            return Some(Finding::refusal(
                problem,
                "list the API servers by their own addresses",
            ));
        }
        let edits_flag =
            self.node.role == Role::ControlPlane && self.node.args.contains_key(&ApiServer);
        let foreign = self.address.filter(|address| {
            !self.own.contains(address) && Some(*address) != advertised(self.node)
        });
        foreign.filter(|_| edits_flag && !force).map(|address| {
            let problem = format!(
                "{address} is not this node's address; every worker's stock proxy copies the kubernetes endpoints \
                 within 30 s, so advertising it strands each worker that cannot reach it yet"
            );
            let remedy = "give every worker apiserver.backends first, then run `hook repair --force` here, with the \
                setting in config.toml";
            Finding::refusal(problem, remedy)
        })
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
        let (link_local, broadcast) = match address.to_canonical() {
            IpAddr::V4(address) => (address.is_link_local(), address.is_broadcast()),
            IpAddr::V6(address) => (address.is_unicast_link_local(), false),
        };
        let kinds = [
            (address.to_canonical().is_loopback(), "a loopback address"),
            (link_local, "a link-local address"),
            (address.is_multicast(), "a multicast address"),
            (address.is_unspecified() || broadcast, "no host's address"),
        ];
        if let Some((_, kind)) = kinds.iter().find(|(is, _)| *is) {
            return Some(format!(
                "is {kind}, which Kubernetes does not put in the endpoints"
            ));
        }
        let services = self.service_networks();
        // A worker's copy of the API server's file is not the cluster's, so its family proves nothing.
        let first = services
            .first()
            .filter(|_| self.node.role == Role::ControlPlane);
        if let Some(first) = first.filter(|first| first.addr().is_ipv4() != address.is_ipv4()) {
            return Some(format!(
                "is not of the family of the first service network, {first}"
            ));
        }
        let pods = [Proxy, ControllerManager]
            .map(|component| self.networks(component, "cluster-cidr"))
            .concat();
        let hosts = if self.own.contains(&address) {
            Vec::new()
        } else {
            self.host_networks.clone()
        };
        [("service", services), ("pod", pods), ("host", hosts)]
            .into_iter()
            .find_map(|(kind, networks)| {
                let network = networks
                    .into_iter()
                    .find(|network| network.contains(&address))?;
                Some(format!("lies in the {kind} network {network}"))
            })
    }

    fn bad_port(&self, proxied: bool) -> Option<String> {
        let node = self.node;
        let held = node.role == Role::ControlPlane && node.apiserver_port() == self.port;
        if held || local_proxy::listener(node).is_some_and(|listener| listener.port == self.port) {
            return None;
        }
        let moved = |component, flag| {
            node.flag(component, flag)
                .and_then(|port| port.parse().ok())
        };
        let components = PORTS.map(|(component, flag, default)| {
            (component.name(), moved(component, flag).unwrap_or(default))
        });
        let others = node
            .profile
            .other_ports
            .iter()
            .map(|(name, &port)| (name.as_str(), port));
        let stock_proxy = worker::proxy_port(node)
            .ok()
            .flatten()
            .filter(|_| proxied && node.role == Role::Worker);
        let mut owners = (components
            .into_iter()
            .chain([("etcd", 2379), ("etcd", 2380)])
            .chain(others))
        .chain(stock_proxy.map(|port| ("the distribution's own worker proxy", port)));
        if let Some((owner, _)) = owners.find(|&(_, port)| port == self.port) {
            return Some(format!("belongs to {owner}"));
        }
        let range = node
            .flag(ApiServer, "service-node-port-range")
            .unwrap_or("30000-32767".into());
        let bounds = range
            .split_once('-')
            .and_then(|(low, high)| Some(low.parse().ok()?..=high.parse().ok()?));
        if bounds.is_some_and(|bounds| bounds.contains(&self.port)) {
            return Some(format!("lies in the NodePort range {range}"));
        }
        (self.live && !network::port_is_free(self.port)).then(|| "is in use on this node".into())
    }

    /// A refusal unless the serving certificate covers a name that clients will dial.
    pub fn uncovered(&self, name: &str) -> Result<Option<Finding>> {
        let (certificate, path) = self.node.serving_certificate()?;
        Ok((!certificate.covers(name)).then(|| {
            let problem = format!(
                "the certificate {} does not cover {name}, which clients will dial",
                path.display()
            );
            Finding::refusal(
                problem,
                format!("issue the certificate again with {name} among its names"),
            )
        }))
    }
}
