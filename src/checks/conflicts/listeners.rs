//! Who listens where: two listeners on one port, and an API server that its local clients cannot reach.

use std::net::IpAddr;

use crate::checks::condition::Condition;
use crate::checks::in_force::InForce;
use crate::finding::Finding;
use crate::kube::{Component, go};
use crate::node::Node;
use crate::syntax::Place;
use crate::syntax::args::{Value, items};

/// Where a daemon would listen at its next start.
pub struct ClaimedPort {
    pub component: Component,
    pub address: IpAddr,
    pub port: u16,
    /// The setting that gives the port, as it is written.
    pub setting: String,
    pub place: Place,
}

pub fn listeners(node: &Node) -> Vec<ClaimedPort> {
    let daemons = InForce::all(node);
    let mut ports: Vec<ListeningPort> = daemons.iter().flat_map(ListeningPort::all).collect();
    ports.retain(|it| it.port != 0 && it.owner.component().runs_on(node.role));
    let listener = |it: &ListeningPort| ClaimedPort {
        component: it.owner.component(),
        address: it.address,
        port: it.port,
        setting: it.owner.spelled(it.name),
        place: it.owner.place(it.name),
    };
    ports.iter().map(listener).collect()
}

struct ListeningPort<'a> {
    owner: &'a InForce<'a>,
    /// The setting that gives the port.
    name: &'static str,
    address: IpAddr,
    port: u16,
}

impl<'a> ListeningPort<'a> {
    fn all(owner: &'a InForce<'a>) -> Vec<Self> {
        let secure = |port| Self::at(owner, ("secure-port", port), ("bind-address", "0.0.0.0"));
        let listeners = match owner.component() {
            Component::ApiServer => vec![secure("6443")],
            Component::ControllerManager => vec![secure("10257")],
            Component::Scheduler => vec![secure("10259")],
            Component::Kubelet if !Condition::all_hold("enable-server(true)=true", owner) => vec![],
            Component::Kubelet => {
                let has_config = owner.daemon.config().main.is_some();
                let read_only = if has_config { "0" } else { "10255" };
                vec![
                    Self::at(owner, ("port", "10250"), ("address", "0.0.0.0")),
                    Self::at(owner, ("read-only-port", read_only), ("address", "0.0.0.0")),
                    Self::at(
                        owner,
                        ("healthz-port", "10248"),
                        ("healthz-bind-address", "127.0.0.1"),
                    ),
                ]
            }
            Component::Proxy => vec![
                Self::of_proxy(owner, "metrics-bind-address", "127.0.0.1:10249"),
                Self::of_proxy(owner, "healthz-bind-address", "0.0.0.0:10256"),
            ],
            Component::Etcd => return Self::of_etcd(owner),
            Component::Containerd | Component::Dqlite => Vec::new(),
        };
        listeners.into_iter().flatten().collect()
    }

    /// Each pair is a setting with its default.
    fn at(
        owner: &'a InForce<'a>,
        port: (&'static str, &str),
        address: (&str, &str),
    ) -> Option<Self> {
        Some(Self {
            owner,
            name: port.0,
            address: go::ip(&owner.known_or(address.0, address.1)?)?,
            port: go::int(&owner.known_or(port.0, port.1)?, 32)?
                .try_into()
                .ok()?,
        })
    }

    fn of_proxy(owner: &'a InForce<'a>, name: &'static str, default: &str) -> Option<Self> {
        let text = owner.known_or(name, default)?;
        let (address, port) = go::host_and_port(&text)?;
        Some(Self {
            owner,
            name,
            address: go::ip(address)?,
            port: port.parse().ok()?,
        })
    }

    fn of_etcd(owner: &'a InForce<'a>) -> Vec<Self> {
        let mut ports: Vec<Self> = Vec::new();
        for (name, default) in [
            ("listen-client-urls", "http://localhost:2379"),
            ("listen-peer-urls", "http://localhost:2380"),
            ("listen-metrics-urls", ""),
        ] {
            for url in
                items(&owner.known_or(name, default).unwrap_or_default()).filter_map(go::server_url)
            {
                ports.extend(url.address().map(|address| Self {
                    owner,
                    name,
                    address,
                    port: url.port,
                }));
            }
        }
        // It serves http and https on one socket.
        ports.dedup_by_key(|it| (it.name, it.address, it.port));
        ports
    }

    /// A daemon stays up without its health or metrics listener.
    fn is_needed(&self) -> bool {
        matches!(self.name, "secure-port" | "port" | "read-only-port")
            || self.owner.component() == Component::Etcd
    }

    fn answers_at(&self, address: IpAddr) -> bool {
        self.address.is_unspecified() || self.address == address
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.port != 0
            && self.port == other.port
            && (self.answers_at(other.address) || other.answers_at(self.address))
            && !std::ptr::eq(self, other)
    }
}

pub fn on_one_port(daemons: &[InForce]) -> Vec<Finding> {
    let listeners: Vec<ListeningPort> = daemons.iter().flat_map(ListeningPort::all).collect();
    let mut found = Vec::new();
    for listener in &listeners {
        let ListeningPort {
            owner, name, port, ..
        } = *listener;
        if !listener.is_needed() || owner.value(name) == Value::Unset {
            continue;
        }
        let Some(other) = listeners.iter().find(|other| listener.clashes_with(other)) else {
            continue;
        };
        let problem = format!(
            "{} has {}, which is also the port of {}'s {}, so one of them cannot listen",
            owner.component(),
            owner.with_value(name, &owner.known(name).unwrap_or_default()),
            other.owner.component(),
            other.owner.spelled(other.name)
        );
        let finding = Finding::manual(problem, "give each a port of its own");
        found.push(owner.fatal(finding, name, "port", &port.to_string()));
    }
    found
}

/// A kubeconfig that dials the API server's port on this node, at an address that it does not bind.
pub fn out_of_reach(apiserver: &InForce) -> Option<Finding> {
    const BIND: &str = "bind-address";
    let listener = ListeningPort::all(apiserver).pop()?;
    if listener.address.is_unspecified() {
        return None;
    }
    let node = apiserver.node;
    let advertised = apiserver.known("advertise-address");
    let advertised = advertised.as_deref().and_then(go::ip);
    for path in node.kubeconfig_paths() {
        let Ok(Some(kubeconfig)) = node.kubeconfig(&path) else {
            continue;
        };
        let server = &kubeconfig.server;
        let Some(dialled) = server.address() else {
            continue;
        };
        // Elsewhere the advertised address may be a load balancer's.
        let is_own = Some(dialled) == advertised && apiserver.daemon.advertises_own_address();
        if (dialled.is_loopback() || is_own)
            && server.port == listener.port
            && !listener.answers_at(dialled)
        {
            let problem = format!(
                "kube-apiserver listens only on --{BIND}={}, but {} dials {server}",
                listener.address,
                path.display()
            );
            let remedy = "bind 0.0.0.0, or point the kubeconfigs at the address that is bound";
            // Where the stock kubeconfigs dial another address, someone has put a balancer on this one.
            if !is_own && apiserver.daemon.advertises_own_address() {
                let remedy = format!("unless a balancer listens there, {remedy}");
                return Some(Finding::note(problem, remedy).at(apiserver.place(BIND)));
            }
            let address = listener.address.to_string();
            return Some(apiserver.fatal(
                Finding::manual(problem, remedy),
                BIND,
                "reach",
                &address,
            ));
        }
    }
    None
}
