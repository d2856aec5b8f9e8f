//! What else a person should know of an edit that is in the plan.

use std::collections::BTreeSet;

use super::Request;
use crate::finding::Purpose;
use crate::finding::{Edit, Finding};
use crate::fixes::FIXES;
use crate::node::Node;

/// Who will write back what a person or a patch sets. A built-in fix knows that already.
pub fn owner_notes(fix: &str, edits: &[Edit], before: &Node, after: &Node) -> Vec<Finding> {
    if fix == Request::JOIN || FIXES.iter().any(|built_in| built_in.id == fix) {
        return Vec::new();
    }
    let mut notes = Vec::new();
    for daemon in before.daemons() {
        let component = daemon.component;
        let edits_it = |edit: &Edit| matches!(edit, Edit::Args(edited, _) if *edited == component);
        if edits.iter().any(edits_it) {
            let sentences = before.owners_overruled(after, component).into_iter();
            notes.extend(sentences.map(|sentence| Finding::note(sentence, "")));
        }
    }
    notes
}

/// What the config files make of a finding's edits, unless its remedy says so already.
pub fn config_notes(finding: &Finding, before: &Node, after: &Node) -> Vec<Finding> {
    let mut sentences = BTreeSet::new();
    for edit in &finding.edits {
        match edit {
            Edit::Args(component, op) => {
                sentences.extend(before.config_notes(after, *component, op))
            }
            Edit::File {
                path,
                purpose: Purpose::ByHand | Purpose::SetField(_) | Purpose::RemoveField(_),
                ..
            } => {
                let is_a_pod = before
                    .daemons()
                    .filter_map(|it| it.static_pod())
                    .any(|pod| pod.manifest == *path);
                let writer = before.profile.pods_kept_by.as_ref().filter(|_| is_a_pod);
                sentences.extend(
                    writer
                        .map(|it| format!("{it}, so make the same edit there"))
                        .or(before.how_to_keep(path)),
                );
            }
            Edit::File { .. } | Edit::Service(_) => {}
        }
    }
    sentences.retain(|sentence| !finding.remedy.contains(sentence));
    sentences
        .into_iter()
        .map(|sentence| Finding::note(sentence, ""))
        .collect()
}
