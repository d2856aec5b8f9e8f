//! Whether each daemon will start, judged from files alone. A check finds faults that need a person, and edits nothing.

mod certificates;
mod condition;
mod config_files;
mod conflicts;
mod container_runtime;
mod datastore;
mod distribution_files;
mod in_force;
mod kubelet_certificate;
pub mod live;
mod named_files;
mod names;
mod nearest;
mod pod_manifests;
mod pod_probes;
mod values;

pub use self::certificates::first_expiry;
pub use self::conflicts::listeners::{ClaimedPort, listeners};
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
    for check in CHECKS {
        let mut found = check.run(node);
        found.retain(|finding| finding.kind == FindingKind::Manual);
        faults.extend(found.into_iter().map(|finding| (check.id, finding)));
    }
    faults
}
