//! Whether the cluster's API server uses the Node authorizer.

use super::Node;
use crate::kube::Component::ApiServer;
use crate::syntax::args::{Value, items};
use crate::syntax::yaml::Yaml;

impl Node {
    /// The profile answers where this node's own API server does not, as on a worker.
    pub fn has_node_authorizer(&self) -> bool {
        match self.authorizers() {
            Some(authorizers) => {
                let has = |wanted: &str| authorizers.iter().any(|name| name == wanted);
                // The Node authorizer never denies outright, so AlwaysAllow overrules it from any place.
                has("Node") && !has("AlwaysAllow")
            }
            None => self.profile.node_authorizer,
        }
    }

    fn authorizers(&self) -> Option<Vec<String>> {
        let apiserver = self.daemon(ApiServer).ok()?;
        if !ApiServer.runs_on(self.role) || apiserver.is_empty() {
            return None;
        }
        if let Some(path) = self.path_flag(ApiServer, "authorization-config") {
            let config = Yaml::parse(&path, &self.files.read(&path).ok()??).ok()?;
            let entries = config.at(&["authorizers"]).items().iter();
            let kinds = entries.filter_map(|entry| entry.at(&["type"]).text());
            return Some(kinds.map(str::to_owned).collect());
        }
        match apiserver.setting("authorization-mode").value {
            Value::Known(modes) => Some(items(&modes).map(str::to_owned).collect()),
            Value::Unset => Some(vec!["AlwaysAllow".into()]),
            Value::Unknown(_) => None,
        }
    }
}
