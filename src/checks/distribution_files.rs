//! The files that a distribution adds around the daemons: static pods' manifests, a worker's proxy, kubelite's flags.

use std::path::{Path, PathBuf};

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::host::is_hidden;
use crate::kube::{self, Component, Role};
use crate::node::{Node, worker_proxy};
use crate::syntax::Place;
use crate::syntax::unit::is_variable_name;
use crate::syntax::yaml::Yaml;

pub const CHECK: Check = Check {
    id: "distribution-files",
    summary: "Find faults in the distribution's own files",
    explanation: "The kubelet reads every file in its folder of manifests whose name does not begin with a dot, so a \
        backup there competes with the real manifest. A snap's worker reaches the API servers through a proxy, \
        which needs its list of them. MicroK8s' args/kubelite takes only kubelite's own flags, and none of a \
        component's, and its low-memory guard keeps a control plane from starting. A snap's NAME-env files are read by the shell.",
    basis: Basis::Files,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let mut found = second_manifests(node);
    found.extend(missing_server_list(node));
    found.extend(misplaced_flags(node));
    found.extend(low_memory_guard(node));
    found.extend(
        node.daemons()
            .filter_map(|daemon| shell_mistake(node, daemon.component)),
    );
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
    paths.sort_by_cached_key(|path| (!stock.contains(&path), path.as_os_str().len()));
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
    let proxy = node
        .profile
        .worker_proxy
        .as_ref()
        .filter(|it| matches!(node.files.peek(&it.servers), Ok(None)))?;
    worker_proxy::in_use(node)?;
    let server = node.kubelet_kubeconfig().ok()??.server;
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

fn low_memory_guard(node: &Node) -> Option<Finding> {
    let lock = node.profile.low_memory_if.as_deref()?;
    if node.role == Role::Worker || !node.has_marker(Some(lock)) {
        return None;
    }
    let problem = format!(
        "the low-memory guard of {} is on, so the control plane exits without starting",
        node.profile.name
    );
    let remedy =
        "give the machine more memory, then run `microk8s start --disable-low-memory-guard`";
    let finding = Finding::manual(problem, remedy).about(fault(lock.display(), "low memory"));
    Some(
        finding
            .at(Place::file(lock))
            .fatal(node, Component::ApiServer),
    )
}

/// A wrapper runs the daemon's own environment file, and ends at the first line that fails.
fn shell_mistake(node: &Node, component: Component) -> Option<Finding> {
    let path = node.own_environment_file(component)?;
    let bytes = node.files.read(&path).ok()??;
    let text = String::from_utf8_lossy(&bytes);
    let lines = || {
        (1..)
            .zip(
                text.lines()
                    .map(|line| line.split(" #").next().unwrap_or_default().trim()),
            )
            .filter(|(_, it)| !it.starts_with('#'))
    };
    let has_odd_quotes = |line: &str| line.matches('"').count() % 2 == 1;
    let has_space = |line: &str| {
        let (name, value) = line
            .trim_start_matches("export ")
            .split_once('=')
            .unwrap_or_default();
        let is_bare = !value.contains(['"', '\'', '$']);
        is_variable_name(name.trim_end())
            && (name.ends_with(' ')
                || (is_bare && (value.starts_with(' ') || value.contains(", "))))
    };
    let (line, what) = match lines().find(|(_, line)| has_space(line)) {
        Some((line, _)) => (
            line,
            "a space outside quotes makes a command of this assignment",
        ),
        None if lines().filter(|(_, line)| has_odd_quotes(line)).count() % 2 == 0 => return None,
        None => (
            lines().find(|(_, line)| has_odd_quotes(line))?.0,
            "a quote is never closed",
        ),
    };
    let finding = Finding::manual(
        format!("{what}, so {component} does not start"),
        "write it as NAME=\"value\"",
    );
    let finding = finding.about(Fault::of_setting(component, path.display(), "shell"));
    Some(
        finding
            .at(Place {
                file: path,
                line: Some(line),
            })
            .fatal(node, component),
    )
}

fn misplaced_flags(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for (flag, place) in node.foreign_index_flags() {
        let mut homes = Vec::new();
        for component in Component::all().filter(|it| it.is_kubernetes()) {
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
