//! Whether the kubelet has a runtime to talk to, and whether containerd's config lets it serve the kubelet.

mod cgroup_driver;
mod config;
mod hosts;
mod values;

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::Component::{Containerd, Kubelet};
use crate::kube::Dependency;
use crate::node::Extent;
use crate::node::containerd::{self, ContainerdConfig};
use crate::node::unit_files;
use crate::node::{
    DEFAULT_RUNTIME, Daemon, FIRST_WITH_DEFAULT_RUNTIME, FIRST_WITHOUT_DOCKER, Node, is_enabled,
    socket_path,
};
use crate::syntax::Place;
use crate::syntax::args::Value;

pub const CHECK: Check = Check {
    id: "container-runtime",
    summary: "Find a container runtime that the kubelet cannot use",
    explanation: "From 1.24 to 1.26 the kubelet has no default runtime, and exits without an endpoint. Where its \
        endpoint is containerd's, containerd's config and its imports must have a version that it knows, leave the \
        CRI plugin on, name a runtime and a snapshotter that exist, and have no registry settings that exclude each \
        other. It must have the kubelet's cgroup driver, unless containerd 2 tells a kubelet from 1.31 its own. Each \
        hosts.toml must parse, and no second containerd may have the same paths.",
    basis: Basis::Tables,
    find,
};

const ENDPOINT: &str = "container-runtime-endpoint";

fn find(node: &Node) -> Vec<Finding> {
    if node.awaits_setup() {
        return Vec::new();
    }
    if node.extent != Extent::Whole {
        return node
            .daemon(Containerd)
            .map(|daemon| in_config(node, daemon))
            .unwrap_or_default();
    }
    let mut found = Vec::from_iter(missing_endpoint(node));
    found.extend(second_containerd(node));
    if let Ok(daemon) = node.daemon(Containerd)
        && daemon.config().faults.is_empty()
        && node
            .endpoint_of(Dependency::Runtime)
            .is_some_and(|it| is_served_by(daemon, &it))
    {
        found.extend(in_config(node, daemon));
    }
    found
}

fn is_served_by(daemon: &Daemon, endpoint: &str) -> bool {
    !daemon.has_sources()
        && daemon
            .config()
            .documents
            .iter()
            .all(|it| it.entry(&["grpc", "address"]).is_none())
        || containerd::paths(daemon).socket == socket_path(endpoint)
}

/// What holds for every release that could be the installed one. The rest could not be checked.
fn in_config(node: &Node, daemon: &Daemon) -> Vec<Finding> {
    let faults =
        |config| Vec::from_iter(config::faults(node, config).into_iter().map(|it| it.fault));
    let possible = ContainerdConfig::possible(node, daemon, faults);
    let mut found: Vec<Finding> = Vec::new();
    for config in &possible {
        for finding in config::faults(node, *config) {
            if found
                .iter()
                .any(|it| it.fault == finding.fault && it.place == finding.place)
            {
                continue;
            }
            if possible
                .iter()
                .all(|other| faults(*other).contains(&finding.fault))
            {
                found.push(finding);
                continue;
            }
            let why = format!(
                "its version is unknown, and with {} {}",
                config.release, finding.problem
            );
            found.push(Finding {
                place: finding.place,
                ..Finding::unchecked("containerd's config", why).about(finding.fault)
            });
        }
    }
    found.extend(hosts::faults(node, possible[0]));
    found
}

fn missing_endpoint(node: &Node) -> Option<Finding> {
    let kubelet = node.daemon(Kubelet).ok()?;
    let minor = node.minor.filter(|minor| *minor >= FIRST_WITHOUT_DOCKER)?;
    // Without either of these, we evidently do not see its whole command.
    let is_whole = ["kubeconfig", "config"]
        .iter()
        .any(|flag| kubelet.written(flag) != Value::Unset);
    let setting = kubelet.flag(ENDPOINT);
    let is_missing = match setting.value {
        Value::Unset => is_whole && minor < FIRST_WITH_DEFAULT_RUNTIME,
        Value::Known(endpoint) => endpoint.is_empty(),
        Value::Unknown(_) => false,
    };
    let problem = format!("the kubelet has no --{ENDPOINT}, and no default for it, so it exits");
    let remedy =
        format!("name the runtime's socket, such as --{ENDPOINT}=unix://{DEFAULT_RUNTIME}");
    let finding =
        Finding::manual(problem, remedy).about(Fault::of_setting(Kubelet, ENDPOINT, "absent"));
    is_missing.then(|| finding.at(setting.origin).fatal(node, Kubelet))
}

/// Whichever starts second takes the other's socket, or waits for its database for ever.
fn second_containerd(node: &Node) -> Option<Finding> {
    let other = node.machines_own_containerd().filter(Daemon::is_readable)?;
    let socket = socket_path(&node.endpoint_of(Dependency::Runtime)?);
    let service = node
        .profile
        .services_of_dependencies()
        .find(|it| it.name.ends_with(Containerd.name()))?;
    let has_unit = unit_files(&node.files, &service.unit).is_ok_and(|files| !files.is_empty());
    if has_unit && !is_enabled(&node.files, &service.unit) {
        return None;
    }
    let theirs = containerd::paths(&other);
    let shared = match node
        .find_daemon(Containerd)
        .filter(|it| it.has_sources())
        .map(containerd::paths)
    {
        Some(own) if own.socket == theirs.socket => own.socket,
        Some(own) if own.root == theirs.root => own.root,
        Some(own) if own.state == theirs.state => own.state,
        None if socket == theirs.socket
            && node.profile.containerd.iter().any(|it| it.socket == socket) =>
        {
            socket
        }
        _ => return None,
    };
    let problem = format!(
        "containerd.service starts a second containerd on {}, which {} uses too, so pods fail after a boot",
        shared.display(),
        service.name
    );
    let remedy =
        "run `systemctl disable --now containerd docker`, or give one of the two other paths";
    let finding = Finding::manual(problem, remedy).about(Fault::of_setting(
        Containerd,
        shared.display(),
        "second",
    ));
    Some(
        finding
            .at(Place::file(other.source_files().first()?))
            .if_read(node, Containerd),
    )
}
