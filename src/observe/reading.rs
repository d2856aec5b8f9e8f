//! Whether a process has read its files as they are now.
//!
//! A file that nothing has touched since the process began is the one that it read. That is all that times can show:
//! a later write may have left the same bytes. Then content decides, from a record of this process, from its command
//! line, or from the kubelet itself.

use std::path::{Path, PathBuf};

use super::running_settings::{in_config, in_flags, in_proxy_variables, own_arguments};
use super::{DaemonSnapshot, Observer};
use crate::host::clock::Uptime;
use crate::host::processes;
use crate::kube::Component;
use crate::node::{Daemon, Difference, Node};
use crate::probe::{Depth, Probe};
use crate::store::last_good::{self, Standard};

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    NoProcess,
    Current,
    /// No difference shows, but not every one would.
    SeemsCurrent,
    /// What the process has is `was`, and what the files have is `now`.
    Other(Vec<Difference>),
    /// With the reason.
    Unknown(String),
}

const NO_RECORD: &str = "no good start of this process is on record";

impl Reading {
    fn of(differences: Vec<Difference>, if_none: Self) -> Self {
        if differences.is_empty() {
            if_none
        } else {
            Self::Other(differences)
        }
    }
}

pub fn of(observer: &Observer, node: &Node, seen: &DaemonSnapshot, depth: Depth) -> Reading {
    let (component, supervised) = (seen.component, &seen.supervised);
    let process = supervised.process.as_ref();
    let started = supervised.status.started.or(process.map(|it| it.started));
    let (true, Some(started)) = (supervised.presence.has_process(), started) else {
        return Reading::NoProcess;
    };
    // A start-up script may edit the files before it runs the daemon.
    let of_program = process.and_then(|it| processes::program_started(it.pid));
    let read_at = of_program.unwrap_or_default().max(started);
    let is_untouched = |paths: &[PathBuf]| observer.system.last_write(node, paths) < read_at;
    let Some(daemon) = node.find_daemon(component) else {
        return Reading::NoProcess;
    };
    let arguments = process.and_then(|it| own_arguments(&it.arguments, component));
    let mut in_flags = match arguments {
        Some(arguments) if daemon.is_readable() => in_flags(node, daemon, arguments),
        _ => Vec::new(),
    };
    let is_unedited = seen.edited < read_at;
    if is_unedited && is_untouched(&folders_of(daemon, seen)) {
        // A wrapper may add flags of its own, and no file that gave them is gone.
        in_flags.retain(|difference| difference.now.is_some());
    }
    if let Some(process) = process.filter(|_| of_program.is_some()) {
        in_flags.extend(in_proxy_variables(node, component, process.pid));
    }
    if !in_flags.is_empty() {
        return Reading::Other(in_flags);
    }
    // The scheduler's config file gives it no settings that we read or record, but it is checked.
    if component == Component::Scheduler
        && !is_untouched(&Vec::from_iter(node.path_flag(component, "config")))
    {
        return Reading::SeemsCurrent;
    }
    if is_unedited {
        return Reading::Current;
    }
    if let Some(by_record) = by_record(observer, node, component, started) {
        return by_record;
    }
    if !daemon.is_readable() || daemon.is_static_pod() {
        return Reading::SeemsCurrent;
    }
    if arguments.is_none() || daemon.flags().any(|flag| flag.is_variable) {
        return Reading::Unknown(NO_RECORD.into());
    }
    let mut config: Vec<PathBuf> = daemon.config().paths().map(Path::to_owned).collect();
    config.extend(daemon.config().folders.iter().cloned());
    config.extend(
        node.own_environment_file(component)
            .filter(|path| path.exists()),
    );
    if is_untouched(&config) {
        return Reading::Current;
    }
    if component != Component::Kubelet || !matches!(depth, Depth::Quick | Depth::Thorough) {
        return Reading::Unknown(NO_RECORD.into());
    }
    match Probe(node).running_kubelet_config() {
        Ok(running) => Reading::of(in_config(daemon, &running), Reading::SeemsCurrent),
        Err(why) => Reading::Unknown(format!("{why:#}")),
    }
}

fn by_record(
    observer: &Observer,
    node: &Node,
    component: Component,
    started: Uptime,
) -> Option<Reading> {
    for standard in [Standard::Answered, Standard::Good] {
        let Some(record) = last_good::read(observer.store, node, component, standard) else {
            continue;
        };
        if record.is_of_process(started) {
            return Some(Reading::of(record.differences(node), Reading::Current));
        }
        // A snap's refresh sets the files' modes after its daemons have started.
        if record.revision != node.revision && record.has_files_of(node) {
            return Some(Reading::Current);
        }
    }
    None
}

/// A file that is deleted changes only its folder, as much else does.
fn folders_of(daemon: &Daemon, seen: &DaemonSnapshot) -> Vec<PathBuf> {
    let files = daemon.source_files();
    let mut folders: Vec<PathBuf> = files.iter().map(|file| file.with_file_name("")).collect();
    folders.push(format!("/etc/systemd/system/{}.d", seen.service.unit).into());
    folders
}
