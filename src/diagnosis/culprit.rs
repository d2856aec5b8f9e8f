//! One dead process, and what there is to say about it.

use super::blame::{self, Blamed};
use super::seen::SeenDaemon;
use super::state::{DaemonState, Presence};
use super::{Examination, next_step, words};
use crate::fixes::{Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::probe::Liveness;

/// The dead daemon to speak of. Where one process runs several, it is the one that ended them all.
pub struct Culprit<'a> {
    examination: &'a Examination<'a>,
    pub daemon: &'a SeenDaemon,
    /// Itself and the dead ones that share its process.
    pub components: Vec<Component>,
    /// False if nothing tells which of them it was.
    pub is_known: bool,
    pub blamed: Option<Blamed>,
}

impl<'a> Culprit<'a> {
    /// Nothing, unless the component is dead and its process has not been spoken of.
    pub fn of(examination: &'a Examination<'a>, component: Component) -> Option<Self> {
        let Examination { node, seen, .. } = examination;
        let daemon = seen.daemon(component).filter(|it| it.state.is_dead())?;
        let shares_it = |it: &&SeenDaemon| it.service == daemon.service && it.state.is_dead();
        let dead: Vec<&SeenDaemon> = seen.daemons.iter().filter(shares_it).collect();
        let components: Vec<Component> = dead.iter().map(|it| it.component).collect();
        let order = [ApiServer, Kubelet, Proxy, ControllerManager, Scheduler];
        if order.into_iter().find(|it| components.contains(it)) != Some(component) {
            return None;
        }
        let mut culprit = Self {
            examination,
            daemon,
            is_known: components.len() == 1,
            components,
            blamed: None,
        };
        let Some(line) = &daemon.sighting.fatal_line else {
            return Some(culprit);
        };
        let named = dead.iter().find(|it| Some(it.component) == line.component);
        if let Some(named) = named {
            culprit.daemon = named;
            culprit.is_known = true;
        }
        let suspects = if culprit.is_known {
            vec![culprit.daemon]
        } else {
            dead
        };
        for suspect in suspects {
            let blamed = node
                .daemon(suspect.component)
                .ok()
                .and_then(|it| blame::setting(it, &line.text));
            let evidence = |blamed: &Option<Blamed>| blamed.as_ref().map(|it| it.evidence);
            if evidence(&blamed) > evidence(&culprit.blamed) {
                culprit.daemon = suspect;
                culprit.is_known = true;
                culprit.blamed = blamed;
            }
        }
        Some(culprit)
    }

    pub fn state(&self) -> String {
        let SeenDaemon {
            component,
            service,
            state,
            sighting,
        } = self.daemon;
        let shares_a_process = self.examination.node.components_of(service).len() > 1;
        let mut words = match (shares_a_process, self.is_known) {
            (false, _) => format!("{component} is {}", state.words()),
            (true, true) => format!(
                "{} is {} because of {component}",
                service.name,
                state.words()
            ),
            (true, false) => format!("{} is {}", service.name, state.words()),
        };
        if sighting.presence == Presence::Frozen {
            words += ": its process is frozen by a stop signal";
        } else if *state == DaemonState::NotAnswering
            && let Liveness::Down(why) = self.examination.seen.answers.of(*component)
        {
            words += &format!(" ({why})");
        }
        words
    }

    /// Its last words, their setting, what has changed, and what to run. `cause` is the finding that they go under.
    pub fn lines(&self, cause: Option<&Finding>) -> Vec<String> {
        let node = self.examination.node;
        let SeenDaemon {
            component,
            service,
            sighting,
            ..
        } = self.daemon;
        let mut lines = Vec::from_iter(words::last_words(sighting));
        let may_be_corrected = cause.is_none() && self.daemon.was_edited_since_it_ended(node);
        if let Some(Blamed { place, setting, .. }) = &self.blamed
            && !may_be_corrected
        {
            lines.push(format!("setting: {place}: {setting}"));
        }
        let mut edited = None;
        let mut changes =
            vec!["changed since its last good start: unknown; `hook diff` says why".to_owned()];
        let others = self.components.iter().filter(|it| *it != component);
        for &candidate in [component].into_iter().chain(others) {
            let Some(record) = self.examination.last_good(candidate) else {
                continue;
            };
            let differences = record.differences(node);
            changes = words::changes(&record, &differences);
            if !differences.is_empty() {
                edited = Some(next_step::after_edit(&record, node, service));
                break;
            }
        }
        lines.extend(changes);

        let is_explained = cause.is_some() || self.blamed.is_some();
        if may_be_corrected {
            lines.push("its files have been edited since that start".into());
        }
        // The files that were checked are then not what the daemon is started with.
        if sighting.needs_reload && cause.is_none() {
            lines.push("systemd has not loaded its unit as it is on disk".into());
            lines.push(format!(
                "try first: systemctl daemon-reload; systemctl restart {}",
                service.unit
            ));
        }
        let next = match edited {
            // While its API server is down, a kubelet may not start a pod that it has had before.
            _ if may_be_corrected && service.is_static_pod() => {
                "systemctl restart kubelet, as it has started no container from this manifest"
                    .into()
            }
            _ if may_be_corrected => format!(
                "systemctl reset-failed {0}; systemctl restart {0}",
                service.unit
            ),
            _ if sighting.presence == Presence::Frozen => words::way_to_start(service, sighting),
            _ if cause.is_some_and(|it| it.kind == FindingKind::Fixable) => "hook repair".into(),
            Some(way_back) => way_back,
            None if !is_explained => words::way_to_start(service, sighting),
            None if service.is_static_pod() => {
                "correct that; the kubelet starts the pod by itself".into()
            }
            None => format!("correct that, then systemctl restart {}", service.unit),
        };
        lines.push(format!("next: {next}"));
        lines
    }
}
