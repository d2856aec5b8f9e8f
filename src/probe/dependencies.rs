//! What the daemons cannot work without: the container runtime, and the datastore.

use super::sockets::{Greetings, Liveness, Socket};
use crate::kube::{Component, Minor};
use crate::node::Node;
use crate::syntax::args::{Value, items};

const FIRST_WITHOUT_DOCKER: Minor = Minor(24);
const FIRST_WITH_DEFAULT_RUNTIME: Minor = Minor(27);
const DEFAULT_RUNTIME: &str = "unix:///run/containerd/containerd.sock";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Dependency {
    #[strum(to_string = "the container runtime")]
    Runtime,
    /// etcd, or what stands in for it, such as k8s-dqlite.
    #[strum(to_string = "the datastore")]
    Datastore,
}

impl Dependency {
    /// The component that dials it.
    pub fn client(self) -> Component {
        match self {
            Self::Runtime => Component::Kubelet,
            Self::Datastore => Component::ApiServer,
        }
    }

    /// The client's setting that says where it is.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Runtime => "container-runtime-endpoint",
            Self::Datastore => "etcd-servers",
        }
    }

    /// Whether it answers where this node's settings say, within 2 s. Unknown on a node that does not need it.
    pub fn liveness(self, node: &Node) -> Liveness {
        Greetings::send(&self.sockets(node)).liveness()
    }

    /// Empty unless all of them are known.
    pub fn sockets(self, node: &Node) -> Vec<Socket> {
        let Some(urls) = self.urls(node) else {
            return Vec::new();
        };
        let sockets: Option<Vec<Socket>> = items(&urls).map(|url| self.socket(node, url)).collect();
        sockets.unwrap_or_default()
    }

    fn urls(self, node: &Node) -> Option<String> {
        if !node.files.disk.is_live() || !self.client().runs_on(node.role) {
            return None;
        }
        let client = node.daemon(self.client()).ok()?;
        let value = client.setting(self.setting()).value;
        if self == Self::Datastore {
            return value.known().map(String::from);
        }
        let may_use_docker = node.minor.is_some_and(|minor| minor < FIRST_WITHOUT_DOCKER);
        if may_use_docker && client.value("container-runtime").as_deref() != Some("remote") {
            return None;
        }
        match value {
            Value::Known(url) => Some(url),
            Value::Unset if node.minor >= Some(FIRST_WITH_DEFAULT_RUNTIME) => {
                Some(DEFAULT_RUNTIME.into())
            }
            _ => None,
        }
    }

    fn socket(self, node: &Node, url: &str) -> Option<Socket> {
        let path = match url.split_once("://") {
            Some(("unix" | "unixs", path)) => path,
            Some((_, server)) => return server.trim_end_matches('/').parse().ok().map(Socket::Tcp),
            None if self == Self::Runtime => url,
            None => return url.parse().ok().map(Socket::Tcp),
        };
        let client = node.find_daemon(self.client())?;
        Some(Socket::Unix(
            client.path_on_host(node.daemon_path(client, path)),
        ))
    }
}
