//! The fixes. Each looks at a node and proposes edits; none writes.

mod apiserver_endpoint;
mod args_syntax;
mod finding;
mod identity;
pub mod join;
mod local_apiserver;
mod node_address;
mod node_name;
mod patch;
pub mod patches;
mod removed_flags;
mod revision_paths;
mod session_affinity;

use std::path::{Path, PathBuf};

pub use apiserver_endpoint::endpoints_mismatch;
pub use finding::{Attention, Edit, Finding, FindingKind, ServicePatch, edited};
pub use identity::EditId;
pub use patch::Patch;

use crate::node::Node;
use crate::node::settings::Settings;
use crate::probe::Probe;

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

    fn probe<'n>(&self, node: &'n Node) -> Option<Probe<'n>> {
        self.may_probe.then_some(Probe(node))
    }
}

const NO_PROBES: &str = "nothing is probed under --root or --pre-start";

/// Every fault that the files show, whichever fixes are skipped or held.
pub fn faults(node: &Node, settings: &Settings) -> Vec<(&'static str, Finding)> {
    let context = Context::offline(settings);
    let found = FIXES.iter().flat_map(|fix| {
        (fix.find)(node, &context)
            .into_iter()
            .map(|finding| (fix.id, finding))
    });
    found
        .filter(|(_, finding)| matches!(finding.kind, FindingKind::Fixable | FindingKind::Manual))
        .collect()
}

/// The faults that `after` has and `before` has not.
pub fn new_faults(
    before: &Node,
    after: &Node,
    settings: &Settings,
) -> Vec<(&'static str, Finding)> {
    let old = faults(before, settings);
    let mut new = faults(after, settings);
    new.retain(|(_, fault)| !old.iter().any(|(_, old)| old.problem == fault.problem));
    new
}
