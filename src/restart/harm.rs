//! A restart also activates whatever other people have edited since the last one. This finds what that would break.

use anyhow::Result;

use super::RestartRules;
use super::assess::Assessor;
use crate::checks;
use crate::finding::Finding;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::judge::{Verdict, judge};
use crate::kube::Component::{self, Containerd, Kubelet, Proxy};
use crate::node::Node;
use crate::observe::Observer;
use crate::probe::{Depth, Probe};

/// `running` has the files that the components' process started on.
pub fn of_restart(
    assessor: &Assessor,
    running: &Node,
    components: &[Component],
    status: &ServiceStatus,
) -> Result<Option<String>> {
    let next = &assessor.next;
    if let Some(fault) = fatal_fault_ahead(assessor, running, components)? {
        return Ok(Some(format!(
            "it would meet a fatal fault ({})",
            fault.located()
        )));
    }
    if status.activity == Activity::Running {
        if components.contains(&Containerd) && status.unit.stop_ends_children {
            return Ok(Some(
                "it would end every running pod, as the unit's KillMode= is not process".into(),
            ));
        }
        if components.iter().any(|it| it.is_datastore()) {
            return Ok(Probe(running).quorum_at_risk());
        }
    }
    if assessor.rules.may_rename || next.naming_provider().is_some() {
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
    Ok(match running_kubelet_name(assessor, running)? {
        Some(name) if name != next_name => {
            Some(format!("it would {harm} from {name:?} to {next_name:?}"))
        }
        _ => None,
    })
}

/// For a restart on the files as they are.
pub fn of_plain_restart(
    observer: &Observer,
    rules: RestartRules,
    node: &Node,
    service: &Service,
    status: &ServiceStatus,
) -> Result<Option<String>> {
    of_restart(
        &Assessor::new(observer, rules, node),
        node,
        &node.components_of(service),
        status,
    )
}

fn fatal_fault_ahead(
    assessor: &Assessor,
    running: &Node,
    components: &[Component],
) -> Result<Option<Finding>> {
    let Verdict {
        brought_in,
        standing,
    } = judge(running, &assessor.next);
    let stopped = |fault: &Finding| fault.fatal_to.filter(|it| components.contains(it));
    if let Some((_, fault)) = brought_in
        .into_iter()
        .find(|(_, fault)| stopped(fault).is_some())
    {
        return Ok(Some(fault));
    }
    for (id, fault) in standing {
        let Some(component) = stopped(&fault) else {
            continue;
        };
        let is_outranked = checks::rests_on_tables(id)
            && assessor
                .look(running, Depth::Gate)?
                .runs_on_its_files(component);
        if !is_outranked {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

fn name(node: &Node, component: Component) -> Option<String> {
    Some(node.name(component).ok()?.text)
}

fn running_kubelet_name(assessor: &Assessor, running: &Node) -> Result<Option<String>> {
    let system = assessor.observer.system;
    let Some((service, _)) = running
        .services()
        .find(|(_, components)| components.contains(&Kubelet))
    else {
        return Ok(None);
    };
    let status = system.status(&service)?;
    if status.activity == Activity::Stopped {
        return Ok(None);
    }
    // kubelite may tell nothing, but an edit of our own still shows in the files that it started with.
    Ok(system
        .running_kubelet_name(running, status.pid)
        .or_else(|| name(running, Kubelet)))
}
