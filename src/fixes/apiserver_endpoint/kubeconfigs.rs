//! The kubeconfigs that must move with a listener, and those that did not.

use anyhow::Result;

use super::advertised;
use super::checks::Facts;
use crate::finding::{Edit, Fault, Finding, Purpose};
use crate::fixes::Context;
use crate::node::{Endpoint, Kubeconfig, Node};
use crate::probe::network;

pub fn move_server(kubeconfig: &Kubeconfig, server: Endpoint) -> Result<Edit> {
    let bytes = kubeconfig.with_server(&server)?;
    Ok(Edit::write(
        &kubeconfig.path,
        bytes,
        Purpose::FollowServer(server),
    ))
}

/// The kubeconfigs that point at this API server, each with where it must point after the move.
pub fn followers(node: &Node, facts: &Facts) -> Result<Vec<(Kubeconfig, Endpoint)>> {
    let mut moved = Vec::new();
    for path in node.kubeconfig_paths() {
        if let Some(kubeconfig) = node.kubeconfig(&path)?
            && let Some(new) = after_move(node, facts, &kubeconfig.server)
            && new != kubeconfig.server
        {
            moved.push((kubeconfig, new));
        }
    }
    Ok(moved)
}

/// Where `old` will be, if it is this node's API server.
fn after_move(node: &Node, facts: &Facts, old: &Endpoint) -> Option<Endpoint> {
    if old.port != node.apiserver_port() && old.port != node.profile.apiserver_port {
        return None;
    }
    let is_own_address = old
        .address()
        .is_some_and(|address| facts.own.contains(&address));
    let is_own_name = node
        .hostname
        .as_ref()
        .is_some_and(|name| name.eq_ignore_ascii_case(&old.host));
    if old.is_loopback() || is_own_address || is_own_name {
        return Some(Endpoint::new(&old.host, facts.port));
    }
    if old.address()? == advertised(node)? {
        return Some(Endpoint::new(facts.address?, facts.port));
    }
    None
}

/// Kubeconfigs that dial loopback on another port than `listener` has.
pub fn left_behind(node: &Node, context: &Context, port: u16, listener: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for path in node.kubeconfig_paths() {
        let Ok(Some(kubeconfig)) = node.kubeconfig(&path) else {
            continue;
        };
        let old = &kubeconfig.server;
        if !old.is_loopback() || old.port == port || is_load_balancer(node, context, old.port) {
            continue;
        }
        let problem = format!("this kubeconfig dials {old}, but {listener} listens on port {port}");
        let finding = match move_server(&kubeconfig, Endpoint::new(&old.host, port)) {
            Ok(edit) => Finding::change(problem, format!("point it at port {port}"), vec![edit]),
            Err(why) => Finding::manual(problem, why),
        };
        let fault = Fault::KubeconfigLeftBehind {
            kubeconfig: path,
            dials: old.clone(),
            listener_port: port,
        };
        found.push(finding.about(fault).at(kubeconfig.place()));
    }
    found
}

/// Something that listens on a port of its own is somebody's load balancer.
fn is_load_balancer(node: &Node, context: &Context, port: u16) -> bool {
    port != node.profile.apiserver_port && context.may_probe && !network::port_is_free(port)
}
