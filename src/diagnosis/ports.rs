//! A port that a daemon needs, and that another process holds.

use super::Examination;
use super::seen::SeenDaemon;
use super::state::DaemonState;
use crate::checks::{ClaimedPort, listeners};
use crate::fixes::Finding;
use crate::host::ports::{self, OpenPort, PortHolder};
use crate::probe::Liveness;

pub fn held(examination: &Examination) -> Vec<Finding> {
    let Examination { node, seen, .. } = examination;
    // One that runs on its present settings has its ports, unless it was a stranger there who seemed to answer.
    let is_kubelet_cut_off = matches!(seen.answers.kubelet_access, Liveness::Down(_));
    let is_in_doubt = |daemon: &&SeenDaemon| match daemon.state {
        DaemonState::Running => is_kubelet_cut_off || daemon.has_newer_sources(node),
        state => state.should_run(),
    };
    let in_doubt: Vec<&SeenDaemon> = seen.daemons.iter().filter(is_in_doubt).collect();
    if in_doubt.is_empty() {
        return Vec::new();
    }
    let open = ports::open();
    let mut found = Vec::new();
    for listener in listeners(node) {
        let Some(daemon) = in_doubt
            .iter()
            .find(|it| it.component == listener.component)
        else {
            continue;
        };
        let rivals = open
            .iter()
            .filter(|port| is_in_the_way(port, &listener, daemon));
        let mut holders = rivals.filter_map(OpenPort::holder);
        let Some(holder) = holders.find(|holder| !belongs_to(holder, daemon)) else {
            continue;
        };
        let problem = format!(
            "{} (process {}) holds port {}, so {} cannot listen there",
            holder.name, holder.pid, listener.port, listener.component
        );
        let remedy = format!(
            "stop that process, which `systemctl status {}` shows, or change {}",
            holder.pid, listener.setting
        );
        let finding = Finding::manual(problem, remedy).at(listener.place);
        found.push(finding.fatal(node, listener.component));
    }
    found
}

fn is_in_the_way(port: &OpenPort, listener: &ClaimedPort, daemon: &SeenDaemon) -> bool {
    let address = port.at.ip();
    let overlaps = address == listener.address
        || address.is_unspecified()
        || listener.address.is_unspecified();
    let own_process = daemon.sighting.process.as_ref();
    port.at.port() == listener.port
        && overlaps
        && !own_process.is_some_and(|process| port.is_held_by(process.pid))
}

/// A crash loop may have started its next process since we looked.
fn belongs_to(holder: &PortHolder, daemon: &SeenDaemon) -> bool {
    if daemon.service.is_static_pod() {
        return daemon.service.name.starts_with(&holder.name);
    }
    holder
        .control_groups
        .contains(&format!("/{}", daemon.service.unit))
}
