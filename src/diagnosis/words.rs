//! Puts what was seen into the lines of a finding.

use super::cause::Hindrance;
use crate::finding::Finding;
use crate::host::services::Service;
use crate::kube::Component;
use crate::node::{Difference, Node};
use crate::observe::{DaemonSnapshot, DaemonState, Presence, ServiceSnapshot, Snapshot};
use crate::probe::Liveness;
use crate::store::last_good::LastGood;

const MOST_CHANGES: usize = 5;

pub fn of_presence(supervised: &ServiceSnapshot) -> &'static str {
    match supervised.presence {
        Presence::Unknown => "its state is unknown",
        Presence::Stopped | Presence::SwitchedOff => "stopped",
        Presence::Retried => "crash-looping",
        Presence::Due | Presence::Alive { .. } if supervised.failures.is_some() => "crash-looping",
        Presence::Due => "starting",
        Presence::Gone => "down",
        Presence::Frozen => "frozen by a stop signal",
        Presence::Alive { .. } => "its process is running",
    }
}

/// Why it ended or, for a process that lives on, its last error.
pub fn last_words(node: &Node, supervised: &ServiceSnapshot) -> Option<String> {
    if let Some(signal) = supervised.status.signal {
        return Some(format!(
            "ended by: signal {signal}, from the kernel's out-of-memory killer or another process"
        ));
    }
    if let Some(line) = &supervised.fatal_line {
        return Some(format!("last words: {}", node.without_secrets(&line.text)));
    }
    if supervised.was_killed {
        return Some("ended by: a signal from outside".into());
    }
    let line = supervised.last_error.as_ref()?;
    Some(format!("last error: {}", node.without_secrets(&line.text)))
}

pub fn recovery_guide(node: &Node) -> &str {
    node.profile
        .recovery_guide
        .as_deref()
        .unwrap_or("the distribution's procedure for recovering its datastore")
}

pub fn changes(record: &LastGood, differences: &[Difference]) -> Vec<String> {
    let lead = format!("changed since its last good start ({}):", record.time);
    if differences.is_empty() {
        return vec![format!("{lead} none of its settings")];
    }
    let shown = differences.iter().take(MOST_CHANGES);
    let mut lines = vec![lead];
    lines.extend(shown.map(|difference| format!("  {}", difference.with_place())));
    if differences.len() > MOST_CHANGES {
        let more = differences.len() - MOST_CHANGES;
        lines.push(format!("  and {more} more, which `hook diff` shows"));
    }
    lines
}

/// The command that brings it back, or that tells more.
pub fn way_to_start(service: &Service, supervised: &ServiceSnapshot) -> String {
    let unit = &service.unit;
    let line = supervised.fatal_line.as_ref();
    if let Some(Hindrance::Machine(step)) = line.and_then(Hindrance::said_by)
        && !service.is_static_pod()
    {
        return format!("{step}, then systemctl restart {unit}");
    }
    match (supervised.presence, &supervised.process) {
        (Presence::Frozen, Some(process)) => format!("kill -CONT {}", process.pid),
        _ if service.is_static_pod() => match &supervised.status.start_id {
            Some(log) if supervised.presence != Presence::Gone || line.is_some() => {
                format!("tail -n 50 {log}")
            }
            _ => format!("journalctl -u kubelet | grep {}", service.name),
        },
        (Presence::Stopped, _) => format!("systemctl start {unit}"),
        _ if supervised.status.signal.is_some() => format!("systemctl restart {unit}"),
        _ => format!("journalctl -u {unit} -n 50, then systemctl restart {unit}"),
    }
}

/// One for each state that is no fault, with all the daemons in it.
pub fn notes(snapshot: &Snapshot) -> Vec<Finding> {
    let mut notes = Vec::new();
    for (state, words, remedy) in [
        (
            DaemonState::Starting,
            "starting, and not answering yet",
            "check again in a minute",
        ),
        (
            DaemonState::Stopped,
            "stopped on purpose, masked or not started yet",
            "",
        ),
        (
            DaemonState::AwaitingSetup,
            "waiting for `kubeadm init`, a bootstrap or a join",
            "",
        ),
        (
            DaemonState::SwitchedOff,
            "switched off by the distribution",
            "",
        ),
    ] {
        let daemons: Vec<&DaemonSnapshot> = snapshot
            .daemons
            .iter()
            .filter(|it| it.state == state)
            .collect();
        if daemons.is_empty() {
            continue;
        }
        let mut note = Finding::note(format!("{} {words}", subject(&daemons)), remedy);
        if let [daemon] = daemons[..] {
            note.component = Some(daemon.component);
        }
        notes.push(note);
    }
    if snapshot
        .daemons
        .iter()
        .any(|it| it.state == DaemonState::Unknown)
    {
        notes.push(match &snapshot.error {
            Some(error) => Finding::unchecked("the daemons", error),
            None => Finding::unchecked("the daemons", "only root can see them all"),
        });
    }
    if let Liveness::CannotAsk(why) = &snapshot.answers.kubelet_access
        && snapshot.state(Component::Kubelet) == DaemonState::Running
    {
        notes.push(Finding::unchecked(
            "whether the kubelet reaches its API server",
            why,
        ));
    }
    notes.extend(unsupervised_pods(snapshot));
    notes
}

fn unsupervised_pods(snapshot: &Snapshot) -> Option<Finding> {
    let kubelet = snapshot.state(Component::Kubelet);
    let lives_on =
        |it: &&DaemonSnapshot| it.service.is_static_pod() && it.state == DaemonState::Running;
    let pods: Vec<&DaemonSnapshot> = snapshot.daemons.iter().filter(lives_on).collect();
    if pods.is_empty() || !(kubelet.is_dead() || kubelet == DaemonState::Stopped) {
        return None;
    }
    let problem = format!(
        "{} still running, but without the kubelet no static pod is restarted or gets an edit",
        subject(&pods)
    );
    Some(Finding::note(problem, ""))
}

/// "kubelet is", or "kubelet and kube-proxy are".
fn subject(daemons: &[&DaemonSnapshot]) -> String {
    let names: Vec<&str> = daemons.iter().map(|it| it.component.name()).collect();
    match &names[..] {
        [others @ .., last] if !others.is_empty() => {
            format!("{} and {last} are", others.join(", "))
        }
        _ => format!("{} is", names.concat()),
    }
}
