//! A snap worker's kubeconfigs dial the distribution's own proxy, whatever `--secure-port` says.

use super::left_behind;
use crate::fixes::{Context, Fault, Finding};
use crate::node::{Node, worker_proxy};
use crate::syntax::args::Place;

pub fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let Some(proxy) = &node.profile.worker_proxy else {
        return Vec::new();
    };
    let unreadable = |why, path| vec![Finding::manual(why, "").about(Fault::UnreadableFile(path))];
    let servers = match worker_proxy::server_count(node, proxy) {
        Ok(Some(servers)) => servers,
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
