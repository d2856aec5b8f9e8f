//! A running process whose settings differ from its files, so that its next start is a surprise.

use super::Diagnosis;
use crate::finding::{Fault, Finding};
use crate::kube::Component;
use crate::node::Difference;
use crate::observe::{DaemonSnapshot, DaemonState, Reading, START_TIME};
use crate::store::State;
use crate::store::pending::Stage;

const MOST_SHOWN: usize = 5;
const LONGEST_UPGRADE: std::time::Duration = std::time::Duration::from_secs(3600);

pub fn settings(diagnosis: &Diagnosis, state: &State) -> Vec<Finding> {
    let mut found = Vec::new();
    for seen in &diagnosis.snapshot.daemons {
        // Our own pending restart has its own finding.
        let is_pending = state
            .pending
            .iter()
            .any(|it| it.service == seen.service && it.stage != Stage::Unproven);
        if seen.state != DaemonState::Running || is_pending {
            continue;
        }
        let finding = match &seen.reading {
            Reading::NoProcess | Reading::Current | Reading::SeemsCurrent => continue,
            Reading::Other(differences) => finding(diagnosis, seen, differences),
            Reading::Unknown(why) => {
                let what = format!(
                    "whether {} has read the last edit of its files",
                    seen.component
                );
                Finding::unchecked(&what, why)
            }
        };
        found.push(finding.if_read(diagnosis.node, seen.component));
    }
    found
}

fn finding(diagnosis: &Diagnosis, seen: &DaemonSnapshot, differences: &[Difference]) -> Finding {
    let DaemonSnapshot {
        component, service, ..
    } = seen;
    let problem =
        format!("{component} is running on other settings than its files give its next start");
    let kubelet_works = diagnosis.snapshot.state(Component::Kubelet) == DaemonState::Running;
    let mut finding = if is_amid_an_upgrade(diagnosis, seen) {
        Finding::note(
            problem,
            "finish the upgrade, which ends with a restart of the kubelet",
        )
    } else if !service.is_static_pod() {
        let remedy = format!(
            "take the edit back, or run `systemctl daemon-reload; systemctl restart {}` while you watch",
            service.unit
        );
        Finding::manual(problem, remedy)
    } else if kubelet_works && diagnosis.snapshot.now.since(seen.edited) < START_TIME {
        Finding::note(
            problem,
            "check again in a minute, when the kubelet has replaced the pod",
        )
    } else {
        Finding::manual(
            problem,
            "take the edit back, or have the kubelet read the manifest",
        )
    };
    finding.place = differences.iter().find_map(|it| it.place.clone());
    finding.details = differences
        .iter()
        .take(MOST_SHOWN)
        .map(Difference::with_place)
        .collect();
    if differences.len() > MOST_SHOWN {
        finding
            .details
            .push(format!("and {} more", differences.len() - MOST_SHOWN));
    }
    finding
}

/// kubeadm writes the kubelet's files anew, and leaves its package and its restart to the operator.
fn is_amid_an_upgrade(diagnosis: &Diagnosis, seen: &DaemonSnapshot) -> bool {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    let is_recent = snapshot.now.since(seen.edited) < LONGEST_UPGRADE;
    let is_behind = node
        .minor
        .zip(diagnosis.apiserver_minor())
        .is_some_and(|(kubelet, apiserver)| kubelet < apiserver);
    let has_new_program = seen
        .supervised
        .process
        .as_ref()
        .is_some_and(|it| it.program_was_replaced);
    seen.component == Component::Kubelet
        && node.profile.upgrade_command.is_some()
        && is_recent
        && (is_behind || has_new_program)
}

/// Whether another finding tells of this edit already.
pub fn is_told_by(other: &Finding, unread: &Finding) -> bool {
    let is_rename = other.fault == Fault::PendingRename && other.place == unread.place;
    is_rename
        || unread
            .component
            .is_some_and(|it| other.stops(it) && other.place == unread.place)
}
