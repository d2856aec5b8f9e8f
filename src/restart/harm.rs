//! A restart also activates whatever other people have edited since the last one. This finds what that would break.

use anyhow::Result;

use super::running::{StartedOn, runs_on};
use super::{RestartRules, System};
use crate::checks;
use crate::fixes::Finding;
use crate::host::supervisor::Activity;
use crate::kube::Component::{self, Kubelet, Proxy};
use crate::node::Node;
use crate::node::settings::Settings;

/// The faults that are sure to stop a daemon, each with its fix.
pub fn fatal_faults(node: &Node) -> Vec<(&'static str, Finding)> {
    let mut faults = checks::faults(node, &Settings::default());
    faults.retain(|(_, fault)| fault.fatal_to.is_some());
    faults
}

/// `next` has the files that a restart gives the components.
pub fn of_restart(
    system: &dyn System,
    rules: &RestartRules,
    started_on: &StartedOn,
    next: &Node,
    components: &[Component],
) -> Result<Option<String>> {
    if rules.force {
        return Ok(None);
    }
    if let Some(fault) = fatal_fault_ahead(system, started_on, next, components) {
        return Ok(Some(format!(
            "it would meet a fatal fault ({})",
            fault.located()
        )));
    }
    let running = &started_on.node;
    if rules.may_rename || next.naming_provider().is_some() {
        return Ok(None);
    }
    let Some(next_name) = name(next, Kubelet) else {
        return Ok(None);
    };
    let harm = if components.contains(&Kubelet) {
        "rename the running kubelet"
    } else if components.contains(&Proxy) && name(next, Proxy).as_ref() == Some(&next_name) {
        "move kube-proxy alone, ahead of the kubelet,"
    } else {
        return Ok(None);
    };
    Ok(match running_kubelet_name(system, running)? {
        Some(name) if name != next_name => {
            Some(format!("it would {harm} from {name:?} to {next_name:?}"))
        }
        _ => None,
    })
}

fn fatal_fault_ahead(
    system: &dyn System,
    started_on: &StartedOn,
    next: &Node,
    components: &[Component],
) -> Option<Finding> {
    for (id, fault) in fatal_faults(next) {
        let Some(component) = fault
            .fatal_to
            .filter(|component| components.contains(component))
        else {
            continue;
        };
        let runs_with_it = || {
            let has_it = fatal_faults(&started_on.node)
                .iter()
                .any(|(_, old)| old.fault == fault.fault);
            has_it && runs_on(system, &started_on.node, component, &started_on.replaced)
        };
        if !(checks::rests_on_tables(id) && runs_with_it()) {
            return Some(fault);
        }
    }
    None
}

fn name(node: &Node, component: Component) -> Option<String> {
    Some(node.name(component).ok()?.text)
}

fn running_kubelet_name(system: &dyn System, running: &Node) -> Result<Option<String>> {
    let Some((service, _)) = running
        .services()
        .find(|(_, components)| components.contains(&Kubelet))
    else {
        return Ok(None);
    };
    let status = system.supervisor(&service).status(&service)?;
    if status.activity == Activity::Stopped {
        return Ok(None);
    }
    // kubelite may tell nothing, but an edit of our own still shows in the files that it started with.
    Ok(system
        .running_kubelet_name(running, status.pid)
        .or_else(|| name(running, Kubelet)))
}

/// Whether any of the components will dial another API server than it does now.
pub fn is_redirected(running: &Node, next: &Node, components: &[Component]) -> bool {
    let server = |node: &Node, component| {
        let path = node.kubeconfig_path(component)?;
        Some(node.kubeconfig(&path).ok()??.server)
    };
    components
        .iter()
        .any(|&component| server(running, component) != server(next, component))
}
