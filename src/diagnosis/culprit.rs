//! One dead process, and what there is to say about it.

use super::cause::{Cause, Hindrance, Need, Outside};
use super::{Diagnosis, next_step, words};
use crate::finding::{Finding, FindingKind, NextStep};
use crate::kube::{Component, Dependency};
use crate::observe::{DaemonSnapshot, DaemonState, Presence};

/// What tells why a daemon is dead.
#[derive(Clone, Copy, PartialEq)]
pub enum Explained {
    /// One from the files, under which its lines go.
    ByTheFinding,
    OnlyByItself,
}

/// The dead daemon to speak of. Where one process runs several, it is the one that ended them all.
pub struct Culprit<'a> {
    diagnosis: &'a Diagnosis<'a>,
    pub daemon: &'a DaemonSnapshot,
    /// Itself and the dead ones that share its process.
    pub components: Vec<Component>,
    pub cause: Cause,
}

impl<'a> Culprit<'a> {
    /// Nothing, unless the component is dead and its process has not been spoken of.
    pub fn of(diagnosis: &'a Diagnosis<'a>, component: Component) -> Option<Self> {
        let Diagnosis { node, snapshot, .. } = diagnosis;
        let service = &snapshot.daemon(component)?.service;
        let mut components = node.in_start_order(service);
        components.retain(|it| snapshot.state(*it).is_dead());
        if components.first() != Some(&component) {
            return None;
        }
        let cause = diagnosis.cause_now(service)?;
        let named = cause.component.filter(|it| components.contains(it));
        Some(Self {
            diagnosis,
            daemon: snapshot.daemon(named.unwrap_or(component))?,
            components,
            cause,
        })
    }

    pub fn state(&self) -> String {
        let DaemonSnapshot {
            component,
            service,
            state,
            supervised,
            ..
        } = self.daemon;
        let shares_a_process = self.diagnosis.node.components_of(service).len() > 1;
        let (name, state_words) = (&service.name, state.words());
        let mut words = match (shares_a_process, self.cause.component) {
            (false, _) => format!("{component} is {state_words}"),
            (true, Some(culprit)) => format!("{name} is {state_words} because of {culprit}"),
            (true, None) => format!("{name} is {state_words}"),
        };
        if supervised.presence == Presence::Frozen {
            words += ": its process is frozen by a stop signal";
        } else if *state == DaemonState::NotAnswering
            && let Some(why) = self.diagnosis.snapshot.answers.of(*component).fault()
        {
            words += &format!(" ({why})");
        }
        words
    }

    /// Adds its last words, their setting, what has changed, and what to run.
    pub fn describe(&self, finding: &mut Finding, explained: Explained) {
        let DaemonSnapshot {
            service,
            supervised,
            ..
        } = self.daemon;
        let stands_alone = explained == Explained::OnlyByItself;
        let lines = &mut finding.details;
        lines.extend(words::last_words(self.diagnosis.node, supervised));
        let may_be_corrected = stands_alone && self.may_be_corrected();
        if let Some(blamed) = &self.cause.blamed
            && !may_be_corrected
        {
            lines.push(format!("setting: {}: {}", blamed.place, blamed.shown));
        }
        let (changes, way_back) = self.changes();
        lines.extend(changes);
        if may_be_corrected {
            lines.push("its files have been edited since that start".into());
        }
        // The files that were checked are then not what the daemon is started with.
        if supervised.status.unit.needs_reload && stands_alone {
            lines.push("systemd has not loaded its unit as it is on disk".into());
            lines.push(format!(
                "try first: systemctl daemon-reload; systemctl restart {}",
                service.unit
            ));
        }

        let unit = &service.unit;
        let next = match way_back {
            None if self.cause.outside == Some(Outside::Met(Hindrance::DamagedData)) => {
                format!(
                    "its data is damaged, which no restart cures; follow {}",
                    words::recovery_guide(self.diagnosis.node)
                )
            }
            // While its API server is down, a kubelet may not start a pod that it has had before.
            _ if may_be_corrected && service.is_static_pod() => {
                "systemctl restart kubelet, as it has started no container from this manifest"
                    .into()
            }
            _ if may_be_corrected => {
                format!("systemctl reset-failed {unit}; systemctl restart {unit}")
            }
            _ if supervised.presence == Presence::Frozen => {
                words::way_to_start(service, supervised)
            }
            _ if finding.kind == FindingKind::Fixable => "hook repair".into(),
            Some(way_back) => {
                finding.next = Some(way_back);
                return;
            }
            None => self.way_forward(stands_alone),
        };
        finding.next = Some(NextStep::ByHand(next));
    }

    fn way_forward(&self, stands_alone: bool) -> String {
        let DaemonSnapshot {
            service,
            supervised,
            ..
        } = self.daemon;
        match self.cause.outside {
            Some(Outside::Lacks(Need::Dependency(Dependency::Datastore))) => {
                "look at the datastore (etcd or dqlite), which may have lost its quorum".into()
            }
            Some(Outside::Met(Hindrance::NoQuorum)) => {
                format!(
                    "bring back its cluster's other members; if most are lost for good, follow {}",
                    words::recovery_guide(self.diagnosis.node)
                )
            }
            Some(Outside::Met(Hindrance::Machine(_))) if stands_alone => {
                words::way_to_start(service, supervised)
            }
            _ if stands_alone && self.cause.blamed.is_none() => {
                words::way_to_start(service, supervised)
            }
            _ if service.is_static_pod() => {
                "correct that; the kubelet starts the pod by itself".into()
            }
            _ => format!("correct that, then systemctl restart {}", service.unit),
        }
    }

    /// A file that still holds the very value that its last words quote has only been written again.
    fn may_be_corrected(&self) -> bool {
        let mut sharers = self.diagnosis.snapshot.daemons_of(&self.daemon.service);
        let blamed = self.cause.blamed.as_ref();
        sharers.any(DaemonSnapshot::was_written_since_it_ended)
            && blamed.is_none_or(|it| it.weight.quoted_length == 0)
    }

    /// What has changed since its last good start and, if the cause points at that, the way back.
    fn changes(&self) -> (Vec<String>, Option<NextStep>) {
        let own = self.daemon.component;
        let mut changes =
            vec!["changed since its last good start: unknown; `hook diff` says why".to_owned()];
        let others = self.components.iter().filter(|it| **it != own);
        for &candidate in [&own].into_iter().chain(others) {
            let Some(record) = self.diagnosis.records.good(candidate) else {
                continue;
            };
            let differences = record.differences(self.diagnosis.node);
            changes = words::changes(record, &differences);
            if !differences.is_empty() {
                return (
                    changes,
                    next_step::way_back(self.diagnosis, &self.cause, record),
                );
            }
        }
        (changes, None)
    }
}
