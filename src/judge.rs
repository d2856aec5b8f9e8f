//! What is wrong with a node's files, and what an edit brings in. This stands before every write and every restart.

use std::collections::VecDeque;

use crate::finding::Finding;
use crate::node::Node;
use crate::node::settings::Settings;
use crate::{checks, fixes};

/// A fault, with the id of the fix or check that finds it.
pub type Found = (&'static str, Finding);

/// All the faults of the node after an edit, whichever fixes and checks are skipped or held.
#[derive(Default)]
pub struct Verdict {
    pub brought_in: Vec<Found>,
    /// Those that it had before, too.
    pub standing: Vec<Found>,
}

pub fn judge(before: &Node, after: &Node) -> Verdict {
    judge_under(&Settings::default(), before, after)
}

/// As `judge`, where it is also a fault not to follow these settings of ours.
pub fn judge_under(settings: &Settings, before: &Node, after: &Node) -> Verdict {
    let mut verdict = Verdict::default();
    let now = faults(after, settings);
    if now.is_empty() {
        return verdict;
    }
    // Both lists are in the same order, so the match is usually the first that is left.
    let mut old = VecDeque::from(faults(before, settings));
    for (id, finding) in now {
        let is_same = |(old_id, old): &Found| *old_id == id && old.fault == finding.fault;
        // Each old one matches once, so a second fault of a kind is new.
        match old.iter().position(is_same).and_then(|at| old.remove(at)) {
            Some(_) => verdict.standing.push((id, finding)),
            None => verdict.brought_in.push((id, finding)),
        }
    }
    verdict
}

fn faults(node: &Node, settings: &Settings) -> Vec<Found> {
    let mut faults = fixes::faults(node, settings);
    faults.extend(checks::faults(node));
    faults
}

/// Those that are sure to stop a daemon, however long they have stood.
pub fn fatal_faults(node: &Node) -> Vec<Found> {
    let mut faults = faults(node, &Settings::default());
    faults.retain(|(_, fault)| fault.fatal_to.is_some());
    faults
}

impl Verdict {
    /// The faults that the edit brings in, and that stop a daemon.
    pub fn fatal(self) -> impl Iterator<Item = Found> {
        let faults = self.brought_in.into_iter();
        faults.filter(|(_, fault)| fault.fatal_to.is_some())
    }

    /// Why a fix would take the edit back.
    pub fn contradiction(&self) -> Option<String> {
        let (fix, fault) = self
            .brought_in
            .iter()
            .find(|(id, _)| checks::basis_of(id).is_none())?;
        Some(format!("it contradicts the fix {fix}: {}", fault.problem))
    }

    /// For a way back to settings that a daemon has run on, which outranks our tables.
    pub fn fatal_beyond_tables(self) -> Option<Finding> {
        let (_, fault) = self.fatal().find(|(id, _)| !checks::rests_on_tables(id))?;
        Some(fault)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::finding::{Edit, Fault, edited};
    use crate::kube::Component::Kubelet;
    use crate::node::tests::Machine;
    use crate::syntax::args::Op;

    const KUBELET_FILE: &str = "/var/snap/microk8s/current/args/kubelet";

    fn with_kubelet(node: &Node, text: &str) -> Node {
        let mut node = node.clone();
        node.replace_file(Path::new(KUBELET_FILE), Some(text.as_bytes().into()))
            .unwrap();
        node
    }

    fn brought_in(before: &Node, after: &Node) -> Vec<Fault> {
        let new = judge(before, after).brought_in.into_iter();
        new.map(|(_, finding)| finding.fault).collect()
    }

    #[test]
    fn a_fault_is_new_by_its_kind_and_subject() {
        let machine = Machine::snap("microk8s", "/var/snap/microk8s/current/args");
        let before = with_kubelet(&machine.node("microk8s"), "--network-plugin=cni\n");

        let moved = with_kubelet(&before, "--v=0\n--network-plugin=kubenet\n");
        assert_eq!(brought_in(&before, &moved), []);

        let worse = edited(
            &before,
            &[Edit::Args(Kubelet, Op::set("cni-bin-dir", "/a"))],
        )
        .unwrap();
        let fault = Fault::RemovedFlag {
            component: Kubelet,
            flag: "cni-bin-dir".into(),
        };
        assert_eq!(brought_in(&before, &worse), [fault]);
    }

    #[test]
    fn a_second_fault_of_the_same_kind_is_new() {
        let machine = Machine::snap("microk8s", "/var/snap/microk8s/current/args");
        let one = with_kubelet(&machine.node("microk8s"), "--v=2\nstray\n");
        let two = with_kubelet(&one, "--v=2\nstray\n--max-pods=9\nstray\n");
        assert_eq!(brought_in(&one, &two), [Fault::FatalAmbiguity(Kubelet)]);
        assert_eq!(brought_in(&two, &one), []);
    }
}
