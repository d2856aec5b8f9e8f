//! The distribution's own proxy, through which a snap's worker reaches the API servers.

use std::rc::Rc;

use anyhow::Result;

use super::Node;
use super::profile::WorkerProxy;
use crate::kube::Role;
use crate::syntax::args::{Args, ArgsFile, Dialect, Syntax};
use crate::syntax::yaml::Yaml;

/// The port that it listens on, if it is set up.
pub fn port(node: &Node) -> Result<Option<u16>> {
    let Some(proxy) = &node.profile.worker_proxy else {
        return Ok(None);
    };
    let Some(bytes) = node.files.read(&proxy.listener)? else {
        return Ok(None);
    };
    if let Some(flag) = proxy.listener_key.strip_prefix("--") {
        let syntax = Rc::new(Syntax::plain(Dialect::Bash));
        let file = ArgsFile::parse(proxy.listener.clone(), syntax, bytes);
        let args = Args { files: vec![file] };
        return Ok(match args.value(flag) {
            Some(address) => port_of(&address),
            None => Some(node.profile.apiserver_port),
        });
    }
    let config = Yaml::parse(&proxy.listener, &bytes)?;
    let address = config.at(&keys(&proxy.listener_key)).text();
    Ok(address.and_then(port_of))
}

/// The API servers that it knows, as they are written. Nothing, on a worker that joined before there was a proxy.
pub fn servers(node: &Node, proxy: &WorkerProxy) -> Result<Option<Vec<String>>> {
    let Some(bytes) = node.files.read(&proxy.servers)? else {
        return Ok(None);
    };
    let config = Yaml::parse(&proxy.servers, &bytes)?;
    let address = |item: &Yaml| {
        item.text()
            .or(item.at(&["address"]).text())
            .unwrap_or_default()
            .to_owned()
    };
    Ok(Some(
        config
            .at(&keys(&proxy.servers_key))
            .items()
            .iter()
            .map(address)
            .collect(),
    ))
}

/// The proxy, if this is a worker whose kubelet dials it.
pub fn in_use(node: &Node) -> Option<&WorkerProxy> {
    let proxy = node
        .profile
        .worker_proxy
        .as_ref()
        .filter(|_| node.role == Role::Worker)?;
    let server = node.kubelet_kubeconfig().ok()??.server;
    (server.is_loopback() && Some(server.port) == port(node).ok()?).then_some(proxy)
}

fn port_of(address: &str) -> Option<u16> {
    let (_, port) = address.rsplit_once(':')?;
    port.parse().ok()
}

fn keys(dotted: &str) -> Vec<&str> {
    dotted.split('.').collect()
}
