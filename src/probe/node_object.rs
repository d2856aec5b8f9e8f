//! What the API server holds about this node.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::http::Reply;
use super::leader;

#[derive(Clone, Debug, Default)]
pub enum NodeObject {
    /// It could not be read.
    #[default]
    Unknown,
    Missing,
    Found {
        conditions: Vec<NodeCondition>,
        is_cordoned: bool,
        created: Option<SystemTime>,
    },
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct NodeCondition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    #[serde(skip_serializing)]
    pub message: String,
}

impl NodeCondition {
    pub const READY: &str = "Ready";

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

impl NodeObject {
    pub(super) fn in_reply(reply: &Reply) -> Self {
        let object: Json = serde_json::from_str(&reply.body).unwrap_or_default();
        if reply.status == 404 && object["details"]["kind"] == "nodes" {
            return Self::Missing;
        }
        match Vec::deserialize(&object["status"]["conditions"]) {
            Ok(conditions) if object["kind"] == "Node" => Self::Found {
                conditions,
                is_cordoned: object["spec"]["unschedulable"] == true,
                created: leader::time(&object["metadata"]["creationTimestamp"]),
            },
            _ => Self::Unknown,
        }
    }

    pub fn conditions(&self) -> &[NodeCondition] {
        match self {
            Self::Found { conditions, .. } => conditions,
            Self::Unknown | Self::Missing => &[],
        }
    }

    /// Nothing, if it could not be read.
    pub fn is_ready(&self) -> Option<bool> {
        let is_ready = self
            .conditions()
            .iter()
            .any(|it| it.name == NodeCondition::READY && it.holds());
        (!matches!(self, Self::Unknown)).then_some(is_ready)
    }
}
