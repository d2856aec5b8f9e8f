//! Whether each daemon will start, judged from files alone. A check finds faults that need a person, and edits nothing.

mod certificates;
mod condition;
mod config_files;
mod conflicts;
mod container_runtime;
mod distribution_files;
mod in_force;
pub mod live;
mod named_files;
mod names;
mod nearest;
mod pod_manifests;
mod pod_probes;
mod values;

pub use self::certificates::first_expiry;
pub use self::conflicts::listeners::{ClaimedPort, listeners};
use crate::fixes::{self, Fault, Finding, FindingKind};
use crate::node::Node;
use crate::node::settings::Settings;

pub const CHECKS: &[Check] = &[
    names::CHECK,
    values::CHECK,
    conflicts::CHECK,
    config_files::CHECK,
    named_files::CHECK,
    certificates::CHECK,
    container_runtime::CHECK,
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

/// A fault, with the id of the fix or check that finds it.
pub type Found = (&'static str, Finding);

pub fn rests_on_tables(id: &str) -> bool {
    CHECKS
        .iter()
        .any(|check| check.id == id && check.basis == Basis::Tables)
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
        accepted.component == *component && accepted.flag == *setting && has_value
    })
}

fn checked_faults(node: &Node) -> Vec<Found> {
    let mut faults = Vec::new();
    for check in CHECKS {
        let found = check
            .run(node)
            .into_iter()
            .filter(|finding| finding.kind == FindingKind::Manual);
        faults.extend(found.map(|finding| (check.id, finding)));
    }
    faults
}

/// Every fault that the fixes and the checks see in the files, whichever of them are skipped.
pub fn faults(node: &Node, settings: &Settings) -> Vec<Found> {
    let mut faults = fixes::faults(node, settings);
    faults.extend(checked_faults(node));
    faults
}

/// The faults that `after` has and `before` has not.
pub fn new_faults(before: &Node, after: &Node, settings: &Settings) -> Vec<Found> {
    fixes::only_new(faults(before, settings), faults(after, settings))
}

/// The fatal faults that the checks see in `after`, and not in `before`.
pub fn brought_in(before: &Node, after: &Node) -> Vec<Found> {
    let mut faults = checked_faults(after);
    faults.retain(|(_, fault)| fault.fatal_to.is_some());
    if faults.is_empty() {
        return faults;
    }
    fixes::only_new(checked_faults(before), faults)
}
