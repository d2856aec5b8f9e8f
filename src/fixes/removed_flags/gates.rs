//! The feature gates that a version rejects.

use std::collections::BTreeMap;

use super::removal;
use crate::finding::{Attention, Fault, Finding, FindingKind};
use crate::kube::{self, Component, Minor};
use crate::node::{ConfigGate, Daemon};
use crate::syntax::Place;
use crate::syntax::args::{Op, Value, item_key, items};

const FLAG: &str = "feature-gates";
/// From here the kubelet checks the gates of each file by itself, before a drop-in or a flag can override them.
const CHECKS_EACH_FILE: Minor = Minor(32);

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
    let mut malformed = BTreeMap::new();
    for item in lists.flat_map(|assignment| items(assignment.value)) {
        if kube::parse_bool(value_of(item)).is_none() {
            malformed.insert(item_key(item), item);
        }
    }
    let mut origins = None;
    for item in items(&list) {
        let key = item_key(item);
        let value = value_of(malformed.get(key).unwrap_or(&item));
        let verdict = if daemon.ignores_flag(FLAG) {
            not_boolean(daemon.component, key, value)
        } else {
            rejection(daemon, key, value, minor)
        };
        if let Some(mut finding) = verdict {
            if finding.kind == FindingKind::Manual
                && matches!(finding.fault, Fault::TooNewGate { .. })
                && daemon.config().gates().iter().any(|gate| gate.name == key)
            {
                finding.remedy = too_new_remedy("--feature-gates and featureGates");
            }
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

/// The rejected gates of the config files, less those that `in_flag` finds, whose fix takes them out here too.
pub fn in_config(daemon: &Daemon, minor: Minor) -> Vec<Finding> {
    let component = daemon.component;
    let gates = daemon.config().gates();
    if gates.is_empty() {
        return Vec::new();
    }
    let flag = daemon.written(FLAG);
    let mut in_flag = BTreeMap::new();
    if !daemon.ignores_flag(FLAG) {
        for item in items(flag.known().unwrap_or_default()) {
            in_flag.insert(item_key(item), value_of(item));
        }
    }
    let mut found = Vec::new();
    let mut by_name: BTreeMap<&str, Vec<(bool, Place)>> = BTreeMap::new();
    for ConfigGate { name, on, origin } in gates {
        match on {
            Some(on) => by_name.entry(name).or_default().push((on, origin)),
            None => {
                let Some(mut finding) = not_boolean(component, name, "") else {
                    continue;
                };
                finding.remedy = format!("write `{name}: true` or `{name}: false`, without quotes");
                found.push(finding.at(origin));
            }
        }
    }
    for (name, mut given) in by_name {
        let verdict = |(on, origin): (bool, Place)| {
            let mut finding = rejection(daemon, name, &on.to_string(), minor)?;
            finding.remedy = finding.remedy.replace("--feature-gates", "featureGates");
            Some(finding.at(origin))
        };
        if let Some(value) = in_flag.get(name) {
            if rejection(daemon, name, value, minor).is_some() {
                continue;
            }
        } else if let Some(finding) = given.pop().and_then(verdict) {
            found.push(finding);
            continue;
        }
        if component == Component::Kubelet && minor >= CHECKS_EACH_FILE {
            found.extend(given.into_iter().find_map(verdict).map(overridden));
        }
    }
    found
}

/// The value in force is the one that the gate is locked to, so taking the gate out changes no behaviour.
fn overridden(mut finding: Finding) -> Finding {
    if finding.kind == FindingKind::Fixable {
        finding.problem += ", though a drop-in or a flag overrides it";
        finding.remedy = "remove the gate".into();
        finding.needs = Attention::Unattended;
    }
    finding
}

/// The version whose locks hold: that of `--emulated-version`, if it is given. Nothing, if it cannot be known.
fn version_of_locks(daemon: &Daemon, minor: Minor) -> Option<Minor> {
    match daemon.written("emulated-version") {
        Value::Unset => Some(minor),
        Value::Unknown(_) => None,
        Value::Known(list) => {
            let emulated =
                items(&list).find_map(|item| item.trim_start_matches("kube=").parse().ok());
            Some(emulated.unwrap_or(minor))
        }
    }
}

fn rejection(daemon: &Daemon, key: &str, value: &str, minor: Minor) -> Option<Finding> {
    let component = daemon.component;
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
        && Some(since) <= version_of_locks(daemon, minor)
        && effect.is_some()
    {
        let problem = format!("Kubernetes {minor} rejects {name}={value} (locked in {since})");
        return Some(remove(problem).about(Fault::LockedGate { component, gate }));
    }
    if row.first_seen > minor.max(kube::OLDEST) {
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
        let remedy = too_new_remedy("--feature-gates");
        return Some(Finding::manual(problem, remedy).about(Fault::TooNewGate { component, gate }));
    }
    not_boolean(component, name, value)
}

fn too_new_remedy(settings: &str) -> String {
    format!("remove the gate from {settings}, or return to the newer version")
}

fn not_boolean(component: Component, name: &str, value: &str) -> Option<Finding> {
    if kube::parse_bool(value).is_some() {
        return None;
    }
    let problem =
        format!("the gate {name} is neither true nor false, so {component} does not start");
    let remedy = format!("write {name}=true or {name}=false in --{FLAG}");
    let gate = name.to_owned();
    Some(Finding::manual(problem, remedy).about(Fault::GateNotBoolean { component, gate }))
}
