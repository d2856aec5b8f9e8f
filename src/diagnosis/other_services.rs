//! The findings for the distribution's other services.

use super::{Diagnosis, words};
use crate::finding::{Fault, Finding, NextStep};
use crate::kube::Component::Kubelet;
use crate::node::{Node, worker_proxy};
use crate::observe::{DaemonState, OtherService};
use crate::syntax::Place;

fn finding(node: &Node, other: &OtherService, problem: String) -> Finding {
    Finding {
        details: Vec::from_iter(words::last_words(node, &other.supervised)),
        next: Some(NextStep::ByHand(words::way_to_start(
            &other.service,
            &other.supervised,
        ))),
        ..Finding::manual(problem, "").about(Fault::DeadService(other.service.name.clone()))
    }
}

fn is_worker_proxy(node: &Node, other: &OtherService) -> bool {
    let mut names = node.profile.worker_proxy.iter().flat_map(|it| &it.services);
    names.any(|name| node.profile.service(name) == other.service)
}

/// The worker proxy counts only where the kubelet misses it.
pub fn dead(diagnosis: &Diagnosis) -> Vec<Finding> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    let dead = snapshot
        .services
        .iter()
        .filter(|it| it.state.is_dead() && !is_worker_proxy(node, it) && !node.is_stopped());
    dead.map(|it| {
        finding(
            node,
            it,
            format!("{} is {}", it.service.name, it.state.words()),
        )
    })
    .collect()
}

/// Why a worker's own proxy leads its kubelet to no API server.
pub fn worker_proxy_fault(diagnosis: &Diagnosis) -> Option<Finding> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    if !snapshot.answers.kubelet_access.is_down() || !snapshot.state(Kubelet).should_run() {
        return None;
    }
    let proxy = worker_proxy::in_use(node)?;
    let services: Vec<&OtherService> = snapshot
        .services
        .iter()
        .filter(|it| is_worker_proxy(node, it))
        .collect();
    if let Some(first) = services
        .first()
        .filter(|_| services.iter().all(|it| it.state != DaemonState::Running))
    {
        let state = if first.state.is_dead() {
            first.state.words()
        } else {
            "not running"
        };
        let problem = format!(
            "{}, this worker's proxy, is {state}, so the kubelet reaches no API server",
            first.service.name
        );
        return Some(finding(node, first, problem));
    }
    let why = snapshot.host.behind_worker_proxy.fault()?;
    let servers = worker_proxy::servers(node, proxy).ok()??.join(", ");
    let problem = format!(
        "none of the API servers that this worker's proxy knows answers: {servers} ({why})"
    );
    let finding = Finding::manual(
        problem,
        "bring one of them back, or list a control plane that works in this file",
    );
    Some(
        finding
            .about(Fault::WorkerProxyWithoutServers)
            .at(Place::file(&proxy.servers)),
    )
}
