//! Whether a daemon is running on the very settings that its files hold. If so, it outranks our tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use super::System;
use crate::host::clock::Uptime;
use crate::host::processes;
use crate::host::supervisor::Activity;
use crate::kube::Component;
use crate::node::Node;

/// The node with each file as it was before the changes that a process has not read.
pub struct StartedOn {
    pub node: Node,
    /// Those files, each with when it had been written.
    pub replaced: BTreeMap<PathBuf, Option<SystemTime>>,
}

/// `replaced` is as in `StartedOn`.
pub fn runs_on(
    system: &dyn System,
    node: &Node,
    component: Component,
    replaced: &BTreeMap<PathBuf, Option<SystemTime>>,
) -> bool {
    let mut services = node.services().chain(node.static_pods());
    let Some((service, _)) = services.find(|(_, components)| components.contains(&component))
    else {
        return false;
    };
    let Ok(status) = system.supervisor(&service).status(&service) else {
        return false;
    };
    let (Activity::Running, Some(started), Ok(daemon)) =
        (status.activity, status.started, node.daemon(component))
    else {
        return false;
    };
    // After an upgrade of its package, the process is not the version that the next start gets.
    if status.pid.is_some_and(processes::program_was_replaced) {
        return false;
    }
    let mut paths = daemon.source_files();
    // The scheduler's config file gives it no settings that we read, but it is checked.
    if component == Component::Scheduler
        && let Some(config) = node.path_flag(component, "config")
    {
        if !node.files.disk.exists(&config) {
            return false;
        }
        paths.push(config);
    }
    for path in paths {
        let written = match (replaced.get(&path), node.files.disk.metadata(&path)) {
            (Some(written), _) => *written,
            (None, Ok(Some(metadata))) => metadata.modified().ok(),
            (None, Ok(None)) => continue,
            (None, Err(_)) => None,
        };
        if written.is_none_or(|written| Uptime::of(written) >= started) {
            return false;
        }
    }
    // A wrapper that is still waiting for something is "running" too.
    system.passes(node, &service, component.name()) == Some(true)
}
