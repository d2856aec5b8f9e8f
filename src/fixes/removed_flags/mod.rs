mod gates;

use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding};
use crate::kube::{self, Component, Minor};
use crate::node::{Assignment, Daemon, Node};
use crate::syntax::args::{Op, Value, items};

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

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut newest = kube::OLDEST;
    let mut unversioned = Vec::new();
    for daemon in context.daemons(node) {
        if let Some(place) = daemon.hidden_command() {
            let what = format!("the flags of {}", daemon.component);
            let why = "its container runs a shell or another program";
            found.push(Finding::unchecked(&what, why).at(place));
        }
        if !daemon.component.is_kubernetes() {
            continue;
        }
        let Some(minor) = node.minor_of(daemon.component) else {
            unversioned.push(daemon.component.name());
            continue;
        };
        newest = newest.max(minor);
        let mut rejected = flags(daemon, minor);
        rejected.extend(gates::in_flag(daemon, minor));
        rejected.extend(gates::in_config(daemon, minor));
        rejected.extend(removed_value(daemon, minor));
        for mut finding in rejected {
            if is_mended_by_upgrade(node, &finding) {
                let note = Finding::note(
                    &finding.problem,
                    "leave it, as the upgrade takes it out by itself",
                );
                found.push(Finding {
                    place: finding.place,
                    ..note.about(finding.fault)
                });
                continue;
            }
            if let Some(advice) = finding
                .place
                .as_ref()
                .and_then(|place| node.how_to_keep(&place.file))
            {
                finding.remedy += &format!("; {advice}");
            }
            found.push(finding.fatal(node, daemon.component));
        }
    }
    if !found.is_empty() && node.has_marker(node.profile.keep_flags_if.as_deref()) {
        for finding in &mut found {
            finding.needs = Attention::Person;
        }
    }
    if !unversioned.is_empty() {
        let why = format!(
            "the Kubernetes version of {} is unknown",
            unversioned.join(", ")
        );
        found.push(Finding {
            remedy: "give it with `hook check --track 1.N`".into(),
            ..Finding::unchecked("flags and gates", why)
        });
    }
    if newest > kube::NEWEST {
        let why = format!(
            "{newest} is newer than the tables, which are complete up to {}",
            kube::NEWEST
        );
        found.push(Finding::unchecked("every flag and gate", why));
    }
    found
}

/// The upgrade edits only the file that its own tool wrote, and only on the way to one version.
fn is_mended_by_upgrade(node: &Node, finding: &Finding) -> bool {
    let Fault::RemovedFlag {
        component: Component::Kubelet,
        flag,
    } = &finding.fault
    else {
        return false;
    };
    let is_ahead = |mended: &Minor| {
        node.installed_minor()
            .is_some_and(|installed| installed < *mended)
    };
    node.profile.upgrade_removes.get(flag).is_some_and(is_ahead)
        && finding
            .place
            .as_ref()
            .is_some_and(|it| it.file.ends_with("kubeadm-flags.env"))
}

/// A removal that changes behaviour says how, and waits for a watched run.
fn removal(problem: &str, component: Component, op: Op, effect: Option<&str>) -> Finding {
    let problem = format!("{problem}, so {component} does not start");
    let mut finding = Finding::edit(problem, component, op);
    if let Some(effect) = effect {
        finding.remedy += &format!(", after which {effect}");
        finding.needs = Attention::Setting;
    }
    finding
}

fn flags(daemon: &Daemon, minor: Minor) -> Vec<Finding> {
    let names = daemon.names().into_iter();
    names
        .filter_map(|name| removed_flag(daemon, name, minor))
        .collect()
}

fn removed_flag(daemon: &Daemon, name: &str, minor: Minor) -> Option<Finding> {
    let component = daemon.component;
    let row = kube::removal(component, name)?;
    if minor < row.rejected_from {
        return None;
    }
    let mut op = Op::remove(name);
    let mut first_edit = None;
    if let Some(new) = row.replacement {
        let new_value = daemon.written(new);
        // A new flag that is there but empty is not set, and the old one's value must not be lost to it.
        let is_empty = new_value.known() == Some("");
        if is_empty {
            first_edit = Some(Edit::Args(component, Op::remove(new)));
        }
        if is_empty || new_value == Value::Unset {
            op = Op::Rename(name.into(), new.into());
        }
    }
    let value = daemon.written(name);
    let effect = row.effect(value.known().unwrap_or("unknown"));
    let problem = format!(
        "Kubernetes {minor} rejects --{name} (removed in {})",
        row.rejected_from
    );
    let mut finding = removal(&problem, component, op, effect);
    if let Some(edit) = first_edit {
        finding.edits.insert(0, edit);
    }
    let fault = Fault::RemovedFlag {
        component,
        flag: name.into(),
    };
    Some(finding.about(fault).at(daemon.flag(name).origin))
}

/// A flag that is still there, with a value that is not.
fn removed_value(daemon: &Daemon, minor: Minor) -> Option<Finding> {
    match daemon.component {
        Component::Proxy => userspace_mode(daemon, minor),
        Component::ApiServer => pod_security_policy(daemon, minor),
        Component::Kubelet => in_tree_provider(daemon, minor),
        _ => None,
    }
}

fn gone(minor: Minor, what: &str, since: Minor) -> String {
    format!("Kubernetes {minor} has no {what} (removed in {since})")
}

fn userspace_mode(proxy: &Daemon, minor: Minor) -> Option<Finding> {
    const FLAG: &str = "proxy-mode";
    const REMOVED: Minor = Minor(26);
    let value = proxy.value(FLAG)?;
    if minor < REMOVED || value != "userspace" {
        return None;
    }
    let component = proxy.component;
    let problem = gone(minor, "--proxy-mode=userspace", REMOVED);
    let finding = removal(&problem, component, proxy.removal(FLAG), None);
    let fault = Fault::RemovedValue {
        component,
        flag: FLAG,
        value,
    };
    Some(finding.about(fault).at(proxy.origin(FLAG)))
}

fn pod_security_policy(apiserver: &Daemon, minor: Minor) -> Option<Finding> {
    const PLUGIN: &str = "PodSecurityPolicy";
    const REMOVED: Minor = Minor(25);
    let names_it = |assignment: Assignment| {
        matches!(
            assignment.name,
            "enable-admission-plugins" | "disable-admission-plugins"
        ) && items(assignment.value).any(|item| item == PLUGIN)
    };
    if minor < REMOVED || !apiserver.assignments().any(names_it) {
        return None;
    }
    let problem = gone(minor, "PodSecurityPolicy admission plugin", REMOVED)
        + ", so kube-apiserver does not start";
    let remedy = "move the policies to Pod Security admission, then take the plugin off \
        --enable-admission-plugins or --disable-admission-plugins";
    let fault = Fault::RemovedValue {
        component: apiserver.component,
        flag: "enable-admission-plugins",
        value: PLUGIN.into(),
    };
    let finding = Finding::manual(problem, remedy).about(fault);
    Some(finding.at(apiserver.origin_where(names_it)))
}

fn in_tree_provider(kubelet: &Daemon, minor: Minor) -> Option<Finding> {
    const FLAG: &str = "cloud-provider";
    let provider = kubelet.value(FLAG)?;
    let last = kube::last_minor_with_provider(&provider)?;
    if minor <= last {
        return None;
    }
    let what = format!("in-tree {provider} cloud provider");
    let problem = gone(minor, &what, Minor(last.0 + 1)) + ", so the kubelet does not start";
    let remedy =
        "install the provider's cloud-controller-manager, then set --cloud-provider=external";
    let fault = Fault::RemovedValue {
        component: kubelet.component,
        flag: FLAG,
        value: provider,
    };
    let finding = Finding::manual(problem, remedy).about(fault);
    Some(finding.at(kubelet.origin(FLAG)))
}
