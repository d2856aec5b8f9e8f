//! A snap worker's kubeconfigs dial the distribution's own proxy, whatever `--secure-port` says.

use super::left_behind;
use crate::finding::{Fault, Finding};
use crate::fixes::Context;
use crate::node::{Node, worker_proxy};
use crate::syntax::Place;

pub fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let Some(proxy) = &node.profile.worker_proxy else {
        return Vec::new();
    };
    let unreadable = |why, path| vec![Finding::manual(why, "").about(Fault::UnreadableFile(path))];
    let servers = match worker_proxy::servers(node, proxy) {
        Ok(Some(servers)) => servers.len(),
        // A worker that joined before there was a proxy dials the API server itself.
        Ok(None) => return Vec::new(),
        Err(why) => return unreadable(why, proxy.servers.clone()),
    };
    let mut found = match worker_proxy::port(node) {
        Ok(Some(port)) => left_behind(node, context, port, "the worker proxy"),
        Ok(None) => Vec::new(),
        Err(why) => return unreadable(why, proxy.listener.clone()),
    };
    if servers == 0 {
        let problem = "the worker proxy has no servers, so it exits and this node cannot reach the API server";
        let remedy = format!(
            "add a control plane's HOST:PORT under {}",
            proxy.servers_key
        );
        let finding = Finding::manual(problem, remedy).about(Fault::WorkerProxyWithoutServers);
        found.push(finding.at(Place::file(&proxy.servers)));
    }
    found
}

/// For a control plane that is about to leave its port. A worker's proxy asks for the endpoints through the servers that
/// it already knows, and only the stock port stays open behind a move.
pub fn stranded_by_a_move(node: &Node) -> Option<Finding> {
    let proxy = node.profile.worker_proxy.as_ref()?;
    let old_port = node.apiserver_port();
    let stock_port = node.profile.apiserver_port;
    if old_port == stock_port {
        return None;
    }
    let problem = format!(
        "a worker's stock proxy that knows only port {old_port} loses the cluster once the last API server has left it"
    );
    let remedy = format!(
        "on each such worker, put HOST:{stock_port} in {} and restart that proxy",
        proxy.servers.display()
    );
    Some(Finding::note(problem, remedy))
}
