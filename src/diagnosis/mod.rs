//! Why a live node is down, from its files, a snapshot and its records. Nothing here looks at the node itself.
//!
//! `cause` says why one service does not work, and `evidence` whether that points at an edit. `findings` is what
//! `hook check` makes of both, so a rollback or a restore acts on the very cause that the check prints.

mod address;
mod blame;
mod cause;
mod culprit;
mod dependency;
mod evidence;
mod findings;
mod machine;
mod next_step;
mod node_status;
mod other_services;
mod pods;
mod protected;
#[cfg(test)]
mod tests;
mod unread;
mod words;
mod working;

pub use self::cause::{Cause, Need, Outside, Symptom};
pub use self::evidence::{EditedSetting, Evidence, Suspect};
use self::findings::Findings;
pub use self::next_step::is_restorable;
use crate::checks::live;
use crate::finding::Finding;
use crate::kube::Component;
use crate::node::Node;
use crate::observe::Snapshot;
use crate::store::State;
use crate::store::last_good::Records;

/// With the id of its fix or check.
type NamedFinding = (String, Finding);

pub struct Diagnosis<'a> {
    pub node: &'a Node,
    pub snapshot: &'a Snapshot,
    pub records: &'a Records,
}

impl Diagnosis<'_> {
    /// The findings from the files, together with those from the live node. `wants` tells whether this run includes
    /// the check with that id.
    pub fn explain(
        &self,
        from_files: Vec<NamedFinding>,
        state: &State,
        wants: &dyn Fn(&str) -> bool,
    ) -> Vec<NamedFinding> {
        let mut findings = Findings::new(self, from_files, wants);
        if !self.node.awaits_setup() && !findings.add_dead_loopback() {
            findings.drop_guesses();
            findings.add_changed_address();
            findings.add(live::SWAP, &|| machine::swap(self));
            findings.add(live::RESERVATIONS, &|| machine::reservations(self));
            findings.add(live::PORTS, &|| machine::held_ports(self));
            findings.add(live::INOTIFY, &|| {
                Vec::from_iter(pods::used_up_inotify(self))
            });
            findings.add_dead();
            findings.add_cut_off_daemons();
            findings.add_node_and_pods();
            findings.add(live::DAEMONS, &|| other_services::dead(self));
            findings.add_unread(state);
        }
        findings.add(live::DAEMONS, &|| words::notes(self.snapshot));
        findings.all
    }

    /// Whether the setting is known not to be as it was when the daemon last worked.
    fn is_edited(&self, component: Component, setting: &str) -> bool {
        let mut differences = self
            .records
            .of(component)
            .flat_map(|it| it.differences(self.node));
        differences.any(|difference| difference.is_to(setting))
    }
}
