use std::collections::BTreeSet;

use anyhow::Result;

use super::{Attention, Context, Edit, Finding, FindingKind, Fix};
use crate::kube::{self, Component, Minor, Role};
use crate::node::Node;
use crate::syntax::args::{Args, Op, Place, Value, item_key, items};
use crate::syntax::yaml::Yaml;

pub const FIX: Fix = Fix {
    id: "removed-flags",
    summary: "Take out flags and feature gates that this version rejects",
    explanation: "Kubernetes refuses to start with a flag or a feature gate that it has dropped, and under kubelite \
        one bad flag stops all five components. The fix removes or renames a flag, and removes a gate, on the \
        versions that reject it. Hooks do the harmless part. What weakens a protection or changes behaviour waits \
        for `hook repair`. `hook check --track 1.N` shows what an upgrade would meet.",
    needs: Attention::Unattended,
    find,
};

const GATES: &str = "feature-gates";

fn find(node: &Node, _: &Context) -> Vec<Finding> {
    let Some(minor) = node.minor else {
        return vec![Finding::unchecked(
            "flags and gates",
            "the Kubernetes version is unknown",
        )];
    };
    let mut found = Vec::new();
    for (component, args) in node.readable_args() {
        let all = flags(component, args, minor)
            .chain(gates(component, args, minor))
            .chain(values(component, args, minor));
        found.extend(all.map(|finding| finding.fatal(node, component)));
    }
    found.extend(
        gates_in_kubelet_config(node, minor).unwrap_or_else(|why| vec![Finding::manual(why, "")]),
    );
    if !found.is_empty() && node.has_marker(node.profile.keep_flags_if.as_deref()) {
        found
            .iter_mut()
            .for_each(|finding| finding.needs = Attention::Person);
    }
    let is_foreseen = node.version.as_deref().and_then(Minor::of_release) != node.minor;
    if is_foreseen && node.role == Role::ControlPlane && node.profile.apiserver_manifest.is_some() {
        found.push(Finding::unchecked(
            "the static pods' flags",
            "kubeadm writes them anew; go through your extraArgs",
        ));
    }
    if minor > kube::NEWEST {
        let why = format!(
            "{minor} is newer than the tables, which are complete up to {}",
            kube::NEWEST
        );
        found.push(Finding::unchecked("every flag and gate", why));
    }
    found
}

/// A removal that changes behaviour says how, and waits for a watched run.
fn removal(problem: String, component: Component, op: Op, effect: Option<String>) -> Finding {
    let finding = Finding::edit(
        format!("{problem}, so {component} does not start"),
        component,
        op,
    );
    match effect {
        Some(effect) => {
            let remedy = format!("{}, after which {effect}", finding.remedy);
            Finding { remedy, ..finding }.needing(Attention::Setting)
        }
        None => finding,
    }
}

fn flags(component: Component, args: &Args, minor: Minor) -> impl Iterator<Item = Finding> {
    let mut seen = BTreeSet::new();
    args.flags()
        .map(|flag| flag.name.as_str())
        .filter_map(move |name| {
            let row = kube::removal(component, name)
                .filter(|row| row.rejected_from <= minor && seen.insert(name))?;
            // A new flag that is there but empty is not set, and the old one's value must not be lost to it.
            let empty = row
                .replacement
                .filter(|new| args.written(new).known() == Some(""));
            let op = match row.replacement {
                Some(new) if empty.is_some() || args.written(new) == Value::Unset => {
                    Op::Rename(name.into(), new.into())
                }
                _ => Op::remove(name),
            };
            let effect = row
                .effect(args.written(name).known().unwrap_or("unknown"))
                .map(str::to_owned);
            let problem = format!(
                "Kubernetes {minor} rejects --{name} (removed in {})",
                row.rejected_from
            );
            let mut finding = removal(problem, component, op, effect).at(args.place(name));
            finding
                .edits
                .splice(..0, empty.map(|new| Edit::Args(component, Op::remove(new))));
            Some(finding)
        })
}

fn gates(component: Component, args: &Args, minor: Minor) -> impl Iterator<Item = Finding> {
    let mut found = Vec::new();
    match args.written(GATES) {
        Value::Unset => {}
        Value::Unknown(_) => found.push(
            Finding::unchecked("the feature gates", "their list cannot be known")
                .at(args.place(GATES)),
        ),
        Value::Known(list) => found.extend(items(&list).filter_map(|item| {
            let (key, value) = (
                item_key(item),
                item.split_once('=').map_or("", |(_, value)| value.trim()),
            );
            let finding = gate(component, key, value, minor)?;
            Some(finding.at(args.place_where(|flag| {
                flag.name == GATES && items(flag.value()).any(|i| item_key(i) == key)
            })))
        })),
    }
    found.into_iter()
}

fn gate(component: Component, key: &str, value: &str, minor: Minor) -> Option<Finding> {
    let name = key.strip_prefix("kube:").unwrap_or(key);
    let gate = kube::gate(name)?;
    let against = gate.final_value.is_none() || kube::parse_bool(value) != gate.final_value;
    let reached = |since: Option<Minor>| since.filter(|&since| since <= minor);
    let problem = match (reached(gate.removed_from), reached(gate.locked_from)) {
        (Some(since), _) => {
            format!("Kubernetes {minor} rejects the gate {name} (removed in {since})")
        }
        (_, Some(since)) if against => {
            format!("Kubernetes {minor} rejects {name}={value} (locked in {since})")
        }
        // The tables begin at 1.20, so a gate first seen there may be older.
        _ if gate.first_seen > minor.max(Minor(20)) => {
            let problem = format!(
                "the gate {name} came in {}, so {component} {minor} does not know it",
                gate.first_seen
            );
            return Some(Finding::manual(
                problem,
                "remove the gate, or return to the newer version",
            ));
        }
        _ if kube::parse_bool(value).is_none() => {
            let problem =
                format!("the gate {name} is neither true nor false, so {component} does not start");
            return Some(Finding::manual(
                problem,
                format!("write {name}=true or {name}=false"),
            ));
        }
        _ => return None,
    };
    let effect = against.then(|| match gate.final_value {
        Some(on) => format!("the feature is {}", if on { "on" } else { "off" }),
        None => "the setting is gone".into(),
    });
    Some(removal(
        problem,
        component,
        Op::RemoveItem(GATES.into(), key.into()),
        effect,
    ))
}

fn values(component: Component, args: &Args, minor: Minor) -> Option<Finding> {
    let gone =
        |what: &str, since: Minor| format!("Kubernetes {minor} has no {what} (removed in {since})");
    match component {
        Component::Proxy if minor >= Minor(26) && args.value("proxy-mode")? == "userspace" => {
            let problem = gone("--proxy-mode=userspace", Minor(26));
            Some(
                removal(problem, component, Op::remove("proxy-mode"), None)
                    .at(args.place("proxy-mode")),
            )
        }
        Component::ApiServer if minor >= Minor(25) => {
            let names_it = |flag: &crate::syntax::args::Flag| {
                flag.name.ends_with("able-admission-plugins")
                    && items(flag.value()).any(|item| item == "PodSecurityPolicy")
            };
            args.flags().any(names_it).then(|| {
                let problem =
                    gone("PodSecurityPolicy admission plugin", Minor(25)) + ", so kube-apiserver does not start";
                let remedy = "move the policies to Pod Security admission, then take the plugin off the list";
                Finding::manual(problem, remedy).at(args.place_where(names_it))
            })
        }
        Component::Kubelet => {
            let provider = args.value("cloud-provider")?;
            let Minor(last) =
                kube::last_minor_with_provider(&provider).filter(|&last| last < minor)?;
            let problem = gone(
                &format!("in-tree {provider} cloud provider"),
                Minor(last + 1),
            );
            let remedy = "install the provider's cloud-controller-manager, then set --cloud-provider=external";
            Some(
                Finding::manual(problem + ", so the kubelet does not start", remedy)
                    .at(args.place("cloud-provider")),
            )
        }
        _ => None,
    }
}

/// These stop the kubelet too, but kubeadm writes the file anew from a ConfigMap, so the cure is not on the node.
fn gates_in_kubelet_config(node: &Node, minor: Minor) -> Result<Vec<Finding>> {
    let Some(path) = node
        .path_flag(Component::Kubelet, "config")
        .or(node.profile.kubelet_config.clone())
    else {
        return Ok(Vec::new());
    };
    let Some(bytes) = node.files.read(&path)? else {
        return Ok(Vec::new());
    };
    let config = Yaml::parse(&path, &bytes)?;
    let found = config.at(&["featureGates"]).entries().filter_map(|(name, value)| {
        let value = value.scalar()?;
        // YAML has more ways than Go to spell a boolean.
        let text = match value.text.to_lowercase().as_str() {
            "yes" | "y" | "on" => "true",
            "no" | "n" | "off" => "false",
            _ => &value.text,
        };
        let finding = gate(Component::Kubelet, name, text, minor)?;
        let remedy = format!("take {name} out of featureGates here, and on kubeadm in the kubelet-config ConfigMap");
        let manual = Finding { kind: FindingKind::Manual, remedy, edits: Vec::new(), ..finding };
        Some(manual.at(Place::at(&path, &bytes, value.span.start)).fatal(node, Component::Kubelet))
    });
    Ok(found.collect())
}
