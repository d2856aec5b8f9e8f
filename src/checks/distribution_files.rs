//! The files that a distribution adds around the daemons: static pods' manifests, a worker's proxy, kubelite's flags.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::host::is_hidden;
use crate::kube::{self, Component, Role};
use crate::node::{Node, worker_proxy};
use crate::syntax::Place;
use crate::syntax::yaml::Yaml;

pub const CHECK: Check = Check {
    id: "distribution-files",
    summary: "Find faults in the distribution's own files",
    explanation: "The kubelet reads every file in its folder of manifests whose name does not begin with a dot, so a \
        backup there competes with the real manifest. A snap's worker reaches the API servers through a proxy, \
        which needs its list of them. MicroK8s' args/kubelite takes only kubelite's own flags, and none of a \
        component's.",
    basis: Basis::Files,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let mut found = second_manifests(node);
    found.extend(missing_server_list(node));
    found.extend(misplaced_flags(node));
    found
}

fn fault(setting: impl ToString, rule: &'static str) -> Fault {
    Fault::of_setting(Component::Kubelet, setting, rule)
}

/// As `namespace/name`.
fn pod_name(node: &Node, path: &Path) -> Option<String> {
    let pod = Yaml::parse(path, &node.files.peek(path).ok()??).ok()?;
    if pod.at(&["kind"]).text() != Some("Pod") {
        return None;
    }
    let namespace = pod
        .at(&["metadata", "namespace"])
        .text()
        .unwrap_or("default");
    Some(format!(
        "{namespace}/{}",
        pod.at(&["metadata", "name"]).text()?
    ))
}

fn second_manifests(node: &Node) -> Vec<Finding> {
    let pods = node.daemons().filter_map(|daemon| daemon.static_pod());
    let stock: Vec<&PathBuf> = pods.map(|pod| &pod.manifest).collect();
    let folder = node.path_flag(Component::Kubelet, "pod-manifest-path");
    let Some(folder) = folder.or_else(|| Some(stock.first()?.parent()?.to_owned())) else {
        return Vec::new();
    };
    let mut paths = node.files.disk.list(&folder).unwrap_or_default();
    paths.retain(|path| !is_hidden(path));
    // A copy's name is usually the longer one.
    paths.sort_by_key(|path| (!stock.contains(&path), path.as_os_str().len()));
    let mut originals: Vec<(String, &PathBuf)> = Vec::new();
    let mut found = Vec::new();
    for path in &paths {
        let Some(name) = pod_name(node, path) else {
            continue;
        };
        let Some((_, original)) = originals.iter().find(|(other, _)| *other == name) else {
            originals.push((name, path));
            continue;
        };
        let problem = format!(
            "this is a second manifest of the pod {name}, beside {}, so the kubelet may run either",
            original.display()
        );
        let remedy = format!("move it out of {}", folder.display());
        let finding =
            Finding::manual(problem, remedy).about(fault(path.display(), "second manifest"));
        found.push(finding.at(Place::file(path)));
    }
    found
}

fn missing_server_list(node: &Node) -> Option<Finding> {
    let proxy = node.profile.worker_proxy.as_ref()?;
    if node.role != Role::Worker || !matches!(node.files.peek(&proxy.servers), Ok(None)) {
        return None;
    }
    let port = worker_proxy::port(node).ok()??;
    let server = node.kubelet_kubeconfig().ok()??.server;
    if !server.is_loopback() || server.port != port {
        return None;
    }
    let problem = format!(
        "the worker proxy's list of API servers is missing, so nothing answers the kubelet at {server}"
    );
    let remedy = format!(
        "copy it from another worker, or write it with a control plane's HOST:PORT under {}",
        proxy.servers_key
    );
    let finding = Finding::manual(problem, remedy).about(fault(proxy.servers.display(), "missing"));
    Some(finding.at(Place::file(&proxy.servers)))
}

fn misplaced_flags(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for (flag, place) in node.foreign_index_flags() {
        let mut homes = Vec::new();
        for &component in Component::value_variants() {
            let minor = node.minor.unwrap_or(kube::NEWEST);
            if kube::flag_type(component, &flag, minor).is_some() {
                homes.push(format!("args/{component}"));
            }
        }
        let remedy = match homes[..] {
            [] => "correct its name, or delete it".into(),
            _ => format!("move it to {}", homes.join(" or ")),
        };
        let problem =
            format!("kubelite has no flag --{flag}, so it exits, and every component with it");
        let finding = Finding::manual(problem, remedy).about(fault(flag, "not kubelite's"));
        found.push(finding.at(place).fatal(node, Component::Kubelet));
    }
    found
}
