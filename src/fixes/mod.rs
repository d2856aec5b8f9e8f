//! The fixes. Each looks at a node and proposes edits; none writes.

mod apiserver_endpoint;
mod args_syntax;
mod copies;
mod footprint;
mod local_apiserver;
mod node_address;
mod node_name;
mod patch;
pub mod patches;
mod removed_flags;
mod revision_paths;
mod session_affinity;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use crate::finding::{Attention, Fault, Finding, FindingKind};
use crate::node::settings::Settings;
use crate::node::{Daemon, Node};
use crate::probe::Probe;

pub use apiserver_endpoint::endpoints_mismatch;
pub use patch::Patch;

/// In the order in which they run. Each sees the node as the earlier ones leave it.
pub const FIXES: [Fix; 8] = [
    args_syntax::FIX,
    revision_paths::FIX,
    removed_flags::FIX,
    node_name::FIX,
    apiserver_endpoint::FIX,
    local_apiserver::FIX,
    node_address::FIX,
    session_affinity::FIX,
];

pub struct Fix {
    pub id: &'static str,
    pub summary: &'static str,
    /// For `hook fixes ID`.
    pub explanation: &'static str,
    /// The least attention under which any of its changes is made.
    pub needs: Attention,
    pub find: fn(&Node, &Context) -> Vec<Finding>,
}

/// What a fix may know besides the node.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub force: bool,
    pub may_probe: bool,
    /// Whether anyone will read the findings. Before a start nobody does, so only what leads to an edit is worth work.
    pub reports: bool,
    /// Finds the newest copy of a file in our history.
    pub saved_copy: &'a dyn Fn(&Path) -> Option<PathBuf>,
}

impl<'a> Context<'a> {
    /// For judging a node by its files alone.
    pub fn offline(settings: &'a Settings) -> Self {
        Self {
            settings,
            force: false,
            may_probe: false,
            reports: true,
            saved_copy: &|_| None,
        }
    }

    /// The daemons that are worth a look. A run that reports nothing comes before the start of none of the others.
    fn daemons<'n>(&self, node: &'n Node) -> Vec<&'n Daemon> {
        let mut daemons: Vec<&Daemon> = node.daemons().collect();
        daemons.retain(|daemon| {
            self.reports || (daemon.component.is_kubernetes() && !daemon.is_static_pod())
        });
        daemons
    }

    fn probe<'n>(&self, node: &'n Node) -> Option<Probe<'n>> {
        if self.may_probe {
            Some(Probe(node))
        } else {
            None
        }
    }
}

/// Every fault that the files show, whichever fixes are skipped or held.
pub fn faults(node: &Node, settings: &Settings) -> Vec<(&'static str, Finding)> {
    let context = Context::offline(settings);
    let mut faults = Vec::new();
    for fix in &FIXES {
        for finding in (fix.find)(node, &context) {
            if matches!(finding.kind, FindingKind::Fixable | FindingKind::Manual) {
                debug_assert_ne!(finding.fault, Fault::Unclassified, "{}", finding.problem);
                faults.push((fix.id, finding));
            }
        }
    }
    faults
}
