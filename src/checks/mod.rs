//! Whether each daemon will start, judged from files alone. A check finds faults that need a person, and edits nothing.

mod certificates;
pub mod checkpoints;
mod condition;
mod config_files;
mod conflicts;
mod container_runtime;
mod datastore;
mod distribution_files;
mod in_force;
mod kernel;
mod kubelet_certificate;
pub mod live;
mod named_files;
mod names;
mod nearest;
mod next_boot;
mod pod_manifests;
pub mod pod_network;
mod pod_probes;
pub mod proxy;
mod values;

pub use self::certificates::first_expiry;
pub use self::config_files::types::misfit;
pub use self::conflicts::listeners::{ClaimedPort, listeners};
pub use self::in_force::has_track;
pub use self::nearest::nearest;
pub use self::next_boot::refuses_swap;
use crate::finding::{Fault, Finding, FindingKind};
use crate::node::Node;

pub const CHECKS: &[Check] = &[
    names::CHECK,
    values::CHECK,
    conflicts::CHECK,
    config_files::CHECK,
    named_files::CHECK,
    certificates::CHECK,
    container_runtime::CHECK,
    datastore::CHECK,
    pod_manifests::CHECK,
    pod_probes::CHECK,
    distribution_files::CHECK,
    checkpoints::CHECK,
    kernel::CHECK,
    next_boot::CHECK,
    pod_network::CHECK,
    proxy::CHECK,
];

pub struct Check {
    pub id: &'static str,
    pub summary: &'static str,
    /// For `hook fixes ID`.
    pub explanation: &'static str,
    pub basis: Basis,
    pub find: fn(&Node) -> Vec<Finding>,
}

/// What a check's findings rest on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Our tables of what each version accepts. A daemon that is running on the same settings outranks them.
    Tables,
    /// The state of other files, which may have changed since the daemon started.
    Files,
    /// What the Node and its pods need. Only `hook check` looks, so these never fail a repair or withhold a restart.
    Workloads,
}

/// Nothing for a fix.
pub fn basis_of(id: &str) -> Option<Basis> {
    Some(CHECKS.iter().find(|check| check.id == id)?.basis)
}

pub fn rests_on_tables(id: &str) -> bool {
    basis_of(id) == Some(Basis::Tables)
}

impl Check {
    /// As `run`, with each cause named once.
    pub fn report(&self, node: &Node) -> Vec<Finding> {
        if self.id == named_files::CHECK.id {
            return named_files::once_for_each_file(self.run(node));
        }
        self.run(node)
    }

    pub fn run(&self, node: &Node) -> Vec<Finding> {
        if !node.is_set_up() {
            return Vec::new();
        }
        let mut found = (self.find)(node);
        found.retain(|finding| !is_accepted_by_this_build(node, &finding.fault));
        found
    }
}

fn is_accepted_by_this_build(node: &Node, fault: &Fault) -> bool {
    let Fault::BadSetting {
        component,
        setting,
        value,
        ..
    } = fault
    else {
        return false;
    };
    node.profile.accepts.iter().any(|accepted| {
        let has_value = accepted.values.is_empty() || accepted.values.contains(value);
        let is_on_track = node
            .installed_minor()
            .is_none_or(|minor| accepted.tracks.contains(minor));
        accepted.component == *component && accepted.flag == *setting && has_value && is_on_track
    })
}

/// Every fault that the checks see, whichever of them are skipped.
pub fn faults(node: &Node) -> Vec<(&'static str, Finding)> {
    let mut faults = Vec::new();
    for check in CHECKS
        .iter()
        .filter(|check| check.basis != Basis::Workloads)
    {
        let mut found = check.run(node);
        found.retain(|finding| finding.kind == FindingKind::Manual);
        faults.extend(found.into_iter().map(|finding| (check.id, finding)));
    }
    faults
}
