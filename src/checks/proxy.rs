//! A proxy that takes a daemon's requests to its API server.

use std::net::IpAddr;

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::Component;
use crate::node::{Endpoint, HttpProxy, Node};

pub const CHECK: Check = Check {
    id: "proxy",
    summary: "Find a proxy between a daemon and its API server",
    explanation: "With HTTPS_PROXY a daemon sends its API server's requests to that proxy too, unless NO_PROXY covers \
        the address. From files alone that is a finding only for a private address. On a live node the request is tried.",
    basis: Basis::Workloads,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let mut found: Vec<Finding> = Vec::new();
    for component in node.daemons().map(|it| it.component) {
        if node
            .environment_of(component)
            .proxy_variable("HTTPS_PROXY")
            .is_some()
            && let Some(kubeconfig) = node.client_kubeconfig(component)
            && kubeconfig.server.address().is_some_and(is_private)
            && let Some(proxy) = node.proxy_for(component, &kubeconfig.server)
            && found
                .iter()
                .all(|it| it.place.as_ref() != Some(&proxy.place))
        {
            found.push(finding(node, component, &kubeconfig.server, &proxy));
        }
    }
    found
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

pub fn finding(node: &Node, component: Component, server: &Endpoint, proxy: &HttpProxy) -> Finding {
    let problem = format!(
        "{} sends {component}'s requests for its API server at {server} to a proxy, as NO_PROXY does not cover that",
        proxy.variable
    );
    let remedy = format!(
        "add {} to NO_PROXY there, and restart {component}",
        server.host
    );
    Finding::manual(problem, remedy)
        .about(Fault::ProxyInTheWay(component))
        .at(proxy.place.clone())
        .if_read(node, component)
}
