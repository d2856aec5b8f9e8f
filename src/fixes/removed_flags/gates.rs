//! The feature gates that a version rejects.

use std::collections::BTreeMap;

use super::removal;
use crate::fixes::{Fault, Finding, FindingKind};
use crate::kube::{self, Component, Minor};
use crate::node::{Daemon, Node, Setting};
use crate::syntax::args::{Op, Place, Value, item_key, items};

const FLAG: &str = "feature-gates";
/// The tables begin here, so a gate first seen in this version may be older.
const OLDEST_IN_TABLES: Minor = Minor(20);

pub fn in_flag(daemon: &Daemon, minor: Minor) -> Vec<Finding> {
    let list = match daemon.written(FLAG) {
        Value::Known(list) => list,
        Value::Unset => return Vec::new(),
        Value::Unknown(_) => {
            let finding = Finding::unchecked("the feature gates", "their list cannot be known");
            return vec![finding.at(daemon.origin(FLAG))];
        }
    };
    let mut found = Vec::new();
    // The daemon parses every item, also one that a later item overrides.
    let lists = daemon
        .assignments()
        .filter(|assignment| assignment.name == FLAG);
    let malformed: BTreeMap<&str, &str> = lists
        .flat_map(|assignment| items(assignment.value))
        .filter(|item| kube::parse_bool(value_of(item)).is_none())
        .map(|item| (item_key(item), item))
        .collect();
    let mut origins = None;
    for item in items(&list) {
        let key = item_key(item);
        let value = value_of(malformed.get(key).unwrap_or(&item));
        if let Some(finding) = judge(daemon.component, key, value, minor) {
            let origins = origins.get_or_insert_with(|| origins_by_key(daemon));
            let origin = origins.remove(key).unwrap_or_else(|| daemon.origin(FLAG));
            found.push(finding.at(origin));
        }
    }
    found
}

fn value_of(item: &str) -> &str {
    item.split_once('=').map_or("", |(_, value)| value.trim())
}

/// The line that has the last word on each gate.
fn origins_by_key(daemon: &Daemon) -> BTreeMap<&str, Place> {
    let mut origins = BTreeMap::new();
    for (assignment, origin) in daemon.assignments().zip(daemon.origins()) {
        if assignment.name == FLAG {
            for item in items(assignment.value) {
                origins.insert(item_key(item), origin.clone());
            }
        }
    }
    origins
}

/// These stop the kubelet too, but kubeadm writes the file anew from a ConfigMap, so the fix is not on the node.
pub fn in_kubelet_config(node: &Node, minor: Minor) -> Vec<Finding> {
    let gates = match node.kubelet_config_gates() {
        Ok(gates) => gates,
        Err(why) => {
            let path = node.kubelet_config_path().unwrap_or_default();
            return vec![Finding::manual(why, "").about(Fault::UnreadableFile(path))];
        }
    };
    let mut found = Vec::new();
    for Setting {
        name,
        value,
        origin,
    } in gates
    {
        let value = value.known().unwrap_or_default();
        if let Some(mut finding) = judge(Component::Kubelet, &name, value, minor) {
            finding.kind = FindingKind::Manual;
            finding.edits.clear();
            finding.remedy = format!(
                "take {name} out of featureGates here, and on kubeadm in the kubelet-config ConfigMap"
            );
            found.push(finding.at(origin).fatal(node, Component::Kubelet));
        }
    }
    found
}

fn judge(component: Component, key: &str, value: &str, minor: Minor) -> Option<Finding> {
    let name = key.strip_prefix("kube:").unwrap_or(key);
    let Some(row) = kube::gate(name) else {
        return not_boolean(component, name, value);
    };
    let gate = name.to_owned();
    // What taking the gate out would change.
    let effect = match row.final_value {
        Some(last) if kube::parse_bool(value) == Some(last) => None,
        Some(true) => Some("the feature is on"),
        Some(false) => Some("the feature is off"),
        None => Some("the setting is gone"),
    };
    let remove = |problem: String| {
        let op = Op::RemoveItem(FLAG.into(), key.into());
        removal(&problem, component, op, effect)
    };

    if let Some(since) = row.removed_from
        && since <= minor
    {
        let problem = format!("Kubernetes {minor} rejects the gate {name} (removed in {since})");
        return Some(remove(problem).about(Fault::RemovedGate { component, gate }));
    }
    if let Some(since) = row.locked_from
        && since <= minor
        && effect.is_some()
    {
        let problem = format!("Kubernetes {minor} rejects {name}={value} (locked in {since})");
        return Some(remove(problem).about(Fault::LockedGate { component, gate }));
    }
    if row.first_seen > minor.max(OLDEST_IN_TABLES) {
        let problem = format!(
            "the gate {name} came in {}, so {component} {minor} does not know it",
            row.first_seen
        );
        // Off is what a version without the feature does anyway.
        if kube::parse_bool(value) == Some(false) {
            let op = Op::RemoveItem(FLAG.into(), key.into());
            let finding = Finding::edit(problem, component, op);
            return Some(finding.about(Fault::TooNewGate { component, gate }));
        }
        let remedy = "remove the gate, or return to the newer version";
        return Some(Finding::manual(problem, remedy).about(Fault::TooNewGate { component, gate }));
    }
    not_boolean(component, name, value)
}

fn not_boolean(component: Component, name: &str, value: &str) -> Option<Finding> {
    if kube::parse_bool(value).is_some() {
        return None;
    }
    let problem =
        format!("the gate {name} is neither true nor false, so {component} does not start");
    let remedy = format!("write {name}=true or {name}=false");
    let gate = name.to_owned();
    Some(Finding::manual(problem, remedy).about(Fault::GateNotBoolean { component, gate }))
}
