//! Questions to the running node. Each has a short time limit, and none is asked under `--root` or `--pre-start`.

mod api;
mod clients;
mod connection;
mod cri;
mod datastore;
mod dependencies;
mod haproxy;
mod health;
mod health_check;
mod http;
mod kubelet;
mod leader;
pub mod network;
mod node_object;
mod round;
mod sockets;
mod tls;
mod tunnel;

pub use api::{Access, SERVICE_PATCH_COMMAND, affinity_patch};

pub use clients::{ClientAnswers, ClientRound};
pub use haproxy::haproxy_accepts;
pub use health_check::HealthCheck;
pub use http::NoReply;
pub use kubelet::Reached;
pub use node_object::{NodeCondition, NodeObject};
pub use round::{Answers, Depth};
pub use sockets::{Asked, Liveness, Socket};

use crate::node::Node;

/// A live node that may be asked.
#[derive(Clone, Copy)]
pub struct Probe<'a>(pub &'a Node);
