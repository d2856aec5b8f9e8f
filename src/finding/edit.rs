//! The edits that a fix can propose.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::kube::Component;
use crate::node::{Content, Endpoint, Node};
use crate::syntax::args::Op;

#[derive(Clone, Debug)]
pub enum Edit {
    /// To a daemon's settings, wherever they are stored.
    Args(Component, Op),
    /// Writes, creates or deletes a whole file.
    File {
        path: PathBuf,
        content: Content,
        purpose: Purpose,
    },
    Service(ServicePatch),
}

/// What tells an edit of a whole file from others to the same file. Its content cannot: a kubeconfig's also changes
/// with each new certificate.
#[derive(Clone, Debug)]
pub enum Purpose {
    /// A kubeconfig follows the server that it dials to another address or port.
    FollowServer(Endpoint),
    /// The kubelet's kubeconfig goes to another API server.
    SwitchKubeletServer(Endpoint),
    PointAtCurrentRevision,
    SetUpLocalProxy(LocalProxy),
    RemoveLocalProxy,
    /// To where the API server listens.
    ForwardStockPort(SocketAddr),
    ReleaseStockPort,
    RestoreFromBeforeJoin,
    RestoreLastGood,
    /// A person has edited it in `hook edit`.
    ByHand,
    /// With the field's path.
    SetField(String),
    RemoveField(String),
}

/// The advertise address on lo, and what listens there.
#[derive(Clone, Debug)]
pub struct LocalProxy {
    pub address: IpAddr,
    /// None where the node's own API server answers.
    pub haproxy: Option<Haproxy>,
}

#[derive(Clone, Debug)]
pub struct Haproxy {
    pub port: u16,
    pub backends: Vec<Endpoint>,
}

/// A merge patch to Service default/kubernetes, and the one that reverses it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ServicePatch {
    pub forward: String,
    pub backward: String,
}

impl Edit {
    pub fn write(path: impl Into<PathBuf>, bytes: Vec<u8>, purpose: Purpose) -> Self {
        Self::File {
            path: path.into(),
            content: Some(bytes.into()),
            purpose,
        }
    }

    fn op(&self) -> Option<&Op> {
        match self {
            Self::Args(_, op) => Some(op),
            Self::File { .. } | Self::Service(_) => None,
        }
    }

    /// For people, in the imperative. Nothing is compared or stored by this text.
    pub fn describe(&self) -> String {
        match self {
            Self::Args(component, op) => format!("{op} for {component}"),
            Self::File { path, purpose, .. } => format!("{purpose} ({})", path.display()),
            Self::Service(_) => "set sessionAffinity to None on Service default/kubernetes".into(),
        }
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FollowServer(server) => write!(f, "point it at {}", server.url()),
            Self::SwitchKubeletServer(server) => write!(f, "point the kubelet at {}", server.url()),
            Self::PointAtCurrentRevision => write!(f, "point the file's paths at current"),
            Self::SetUpLocalProxy(LocalProxy { address, haproxy }) => {
                write!(f, "put {address} on lo")?;
                if let Some(Haproxy { port, backends }) = haproxy {
                    let backends: Vec<String> = backends.iter().map(Endpoint::to_string).collect();
                    write!(
                        f,
                        ", with HAProxy on port {port} in front of {}",
                        backends.join(", ")
                    )?;
                }
                Ok(())
            }
            Self::ForwardStockPort(to) => write!(f, "forward the stock port to {to}"),
            Self::RemoveLocalProxy | Self::ReleaseStockPort => write!(f, "delete it"),
            Self::RestoreFromBeforeJoin => write!(f, "restore the file from before the join"),
            Self::ByHand => write!(f, "write your edit"),
            Self::SetField(path) => write!(f, "set {path}"),
            Self::RemoveField(path) => write!(f, "remove {path}"),
            Self::RestoreLastGood => write!(f, "put back the last good settings"),
        }
    }
}

/// The node as it would be after all of these edits.
pub fn edited(node: &Node, edits: &[Edit]) -> Result<Node> {
    let mut node = node.clone();
    let are_to_one_daemon = |one: &Edit, next: &Edit| match (one, next) {
        (Edit::Args(component, _), Edit::Args(next, _)) => component == next,
        _ => false,
    };
    for run in edits.chunk_by(are_to_one_daemon) {
        match &run[0] {
            Edit::Args(component, _) => {
                let ops: Vec<Op> = run.iter().filter_map(Edit::op).cloned().collect();
                node.edit_args_by_all(*component, &ops)?;
            }
            Edit::File { path, content, .. } => node.replace_file(path, content.clone())?,
            Edit::Service(_) => {}
        }
    }
    Ok(node)
}
