//! The sockets at which the daemons dial the container runtime and the datastore.

use super::sockets::{Greeting, Greetings};
use super::{Liveness, Probe, Socket};
use crate::kube::Component::Containerd;
use crate::kube::Dependency;
use crate::node::worker_proxy;
use crate::syntax::args::items;

impl Probe<'_> {
    /// Whether it answers where this node's settings say, within 2 s. Unknown on a node that does not need it.
    pub fn liveness_of(self, dependency: Dependency) -> Liveness {
        self.greet(dependency).liveness()
    }

    pub(super) fn greet(self, dependency: Dependency) -> Greetings {
        let is_containerd =
            dependency == Dependency::Runtime && self.0.find_daemon(Containerd).is_some();
        let greeting = if is_containerd {
            Greeting::AskForCri
        } else {
            Greeting::Knock
        };
        Greetings::send(&self.sockets_of(dependency), greeting)
    }

    /// Up if any API server that the worker proxy knows is.
    pub fn behind_worker_proxy(self) -> Liveness {
        let servers = worker_proxy::in_use(self.0)
            .and_then(|proxy| worker_proxy::servers(self.0, proxy).ok()?);
        let sockets: Option<Vec<Socket>> = servers
            .iter()
            .flatten()
            .map(|it| it.parse().ok().map(Socket::Tcp))
            .collect();
        Greetings::send(&sockets.unwrap_or_default(), Greeting::Knock).liveness()
    }

    /// Empty unless all of them are known.
    pub fn sockets_of(self, dependency: Dependency) -> Vec<Socket> {
        let urls = self
            .0
            .endpoint_of(dependency)
            .filter(|_| self.0.files.disk.is_live())
            .unwrap_or_default();
        let sockets: Option<Vec<Socket>> = items(&urls)
            .map(|url| self.socket(dependency, url))
            .collect();
        sockets.unwrap_or_default()
    }

    fn socket(self, dependency: Dependency, url: &str) -> Option<Socket> {
        let path = match url.split_once("://") {
            Some(("unix" | "unixs", path)) => path,
            Some((_, server)) => return server.trim_end_matches('/').parse().ok().map(Socket::Tcp),
            None if dependency == Dependency::Runtime => url,
            None => return url.parse().ok().map(Socket::Tcp),
        };
        let client = self.0.find_daemon(dependency.client())?;
        Some(Socket::Unix(
            client.path_on_host(self.0.daemon_path(client, path)),
        ))
    }
}
