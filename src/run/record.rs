//! Records each daemon's settings once it has been healthy on them, and only as its process read them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::diagnosis::runs_on_other_flags;
use crate::host::clock::Uptime;
use crate::host::processes;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::kube::Component;
use crate::node::Node;
use crate::probe::{HealthCheck, Probe};
use crate::restart::System;
use crate::store::Store;
use crate::store::last_good::{self, LastGood, Lookup};

const HEALTHY_FOR: Duration = Duration::from_secs(30);
const BETWEEN_PROBES: Duration = Duration::from_secs(5);
/// A daemon has read its config files this long after its start.
const READING_TIME: Duration = Duration::from_secs(2);
/// A process that is not healthy by then is given up on.
pub const PATIENCE: Duration = Duration::from_secs(600);
/// The kubelet can take 35 s to notice an edit to a manifest, and the old container as long to stop.
const POD_DELAY: Duration = Duration::from_secs(120);

/// Whether there is something to wait for. The greatest counts for the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Done,
    /// Its supervisor may start it again.
    Failing,
    Waiting,
}

#[derive(Default)]
pub struct Recorder {
    candidates: BTreeMap<Component, UnprovenRecord>,
    /// The start of each process of which that has been said.
    given_up: BTreeMap<Component, Option<Uptime>>,
}

/// The settings that a running process has read.
struct UnprovenRecord {
    started: Uptime,
    record: LastGood,
    copied: Uptime,
    asked: Uptime,
    answering_since: Option<Uptime>,
}

/// One service as it is now.
pub struct ServiceNow<'a> {
    pub service: &'a Service,
    pub components: &'a [Component],
    pub status: &'a ServiceStatus,
}

/// For a run that cannot wait: records the daemons that have been running long enough, and answer now.
pub fn record_now(system: &dyn System, store: &Store, node: &Node) {
    let mut recorder = Recorder::default();
    for (service, components) in node.services().chain(node.static_pods()) {
        let Ok(status) = system.supervisor(&service).status(&service) else {
            continue;
        };
        let age = status.started.map(|started| Uptime::now().since(started));
        if age.is_some_and(|age| age >= HEALTHY_FOR) {
            let sighting = ServiceNow {
                service: &service,
                components: &components,
                status: &status,
            };
            recorder.advance(store, node, &sighting);
        }
    }
}

impl Recorder {
    pub fn advance(&mut self, store: &Store, node: &Node, seen: &ServiceNow) -> Progress {
        let mut progress = Progress::Done;
        for &component in seen.components {
            match self.advance_one(store, node, seen, component) {
                Ok(of_component) => progress = progress.max(of_component),
                Err(error) => {
                    if self.given_up.insert(component, seen.status.started)
                        != Some(seen.status.started)
                    {
                        log::info!("{component} is not recorded: {error:#}");
                    }
                }
            }
        }
        progress
    }

    fn advance_one(
        &mut self,
        store: &Store,
        node: &Node,
        seen: &ServiceNow,
        component: Component,
    ) -> Result<Progress> {
        let earlier = self.candidates.remove(&component);
        let status = seen.status;
        let (Activity::Running, Some(started)) = (status.activity, status.started) else {
            return Ok(without_a_process(status.activity));
        };
        let now = Uptime::now();
        let (recorded, is_void) = match last_good::look_up(store, node, component) {
            Lookup::Found(record) => (Some(*record), false),
            Lookup::Void(_) => (None, true),
            Lookup::Unreadable(_) | Lookup::Absent => (None, false),
        };
        if recorded
            .as_ref()
            .is_some_and(|it| it.is_of_process(started))
        {
            return Ok(Progress::Done);
        }
        let wait_for = |what: &str| {
            ensure!(now.since(started) < PATIENCE, "still waiting for {what}");
            Ok(Progress::Waiting)
        };
        // A join replaces the files one by one, and a record from its middle could undo it.
        if store.has_join() || node.is_joining() {
            return wait_for("the join to end");
        }
        // A record from then would name no cluster, and take the place of one that does.
        if is_void && !matches!(node.kubelet_kubeconfig(), Ok(Some(_))) {
            return wait_for("the kubelet's kubeconfig");
        }
        let earlier = earlier.filter(|candidate| candidate.started == started);
        let is_first_look = earlier.is_none();
        let answers = || Probe(node).passes(HealthCheck::Answers(component)) != Some(false);
        let current = LastGood::of(node, component, started)?;
        let Some(mut candidate) = what_it_read(earlier, recorded, current, node, seen, started)
        else {
            let awaits_pod =
                seen.service.is_static_pod() && now.since(node.last_edit(component)) < POD_DELAY;
            if awaits_pod {
                return Ok(Progress::Waiting);
            }
            // A wrapper that is still waiting will run the daemon on the files as they are.
            ensure!(!answers(), "it has not read the last edit of its files");
            return wait_for("it to answer");
        };

        let has_lasted = |since: Uptime| now.since(since) >= HEALTHY_FOR;
        if candidate.answering_since.is_none_or(has_lasted)
            || now.since(candidate.asked) >= BETWEEN_PROBES
        {
            let since = if is_first_look && has_lasted(started) {
                started
            } else {
                candidate.answering_since.unwrap_or(now)
            };
            candidate.answering_since = answers().then_some(since);
            candidate.asked = now;
        }
        if !candidate.answering_since.is_some_and(has_lasted) {
            self.candidates.insert(component, candidate);
            return wait_for("it to be healthy");
        }
        if seen.components.contains(&Component::ControllerManager)
            && !Probe(node).controller_manager_leads_or_follows(started)
        {
            self.candidates.insert(component, candidate);
            return wait_for("the controller manager to lead or to follow");
        }
        candidate.record.save(store, node)?;
        log::info!("recorded the settings of {component}");
        Ok(Progress::Done)
    }
}

/// Nothing, where that cannot be known. `current` is a copy of the files as they were a moment ago.
fn what_it_read(
    earlier: Option<UnprovenRecord>,
    recorded: Option<LastGood>,
    current: LastGood,
    node: &Node,
    seen: &ServiceNow,
    started: Uptime,
) -> Option<UnprovenRecord> {
    let read = read_from(seen.status, started);
    let edited = node.last_edit(current.component);
    if let Some(earlier) = earlier.filter(|earlier| earlier.copied > read) {
        // kubelite reads each component's file only when it comes to start that component.
        let reads_at_once = seen.components.len() == 1;
        let has_read_them = earlier.answering_since.is_some()
            || (reads_at_once && edited.since(read) >= READING_TIME);
        return (has_read_them || earlier.record.has_files_of(&current)).then_some(earlier);
    }
    // A snap's refresh sets the files' modes after its daemons have started.
    let is_carried_over =
        recorded.is_some_and(|old| old.revision != current.revision && old.has_files_of(&current));
    if edited >= read && !is_carried_over {
        return None;
    }
    if let Some(pid) = seen.status.pid {
        // After an upgrade of its package, the process is not of the version that the record would name.
        let daemon = node.find_daemon(current.component)?;
        if processes::program_was_replaced(pid) || runs_on_other_flags(node, daemon, pid) {
            return None;
        }
    }
    Some(UnprovenRecord {
        started,
        copied: Uptime::now(),
        record: current,
        asked: Uptime::default(),
        answering_since: None,
    })
}

/// A wrapper script may edit the files before it runs the daemon.
fn read_from(status: &ServiceStatus, started: Uptime) -> Uptime {
    let of_program = status.pid.and_then(processes::program_started);
    of_program.map_or(started, |of_program| of_program.max(started))
}

fn without_a_process(activity: Activity) -> Progress {
    match activity {
        Activity::Stopped | Activity::Failed => Progress::Done,
        // A static pod runs with no known start while it is that of the manifest before.
        Activity::Crashed | Activity::Between | Activity::Running => Progress::Failing,
    }
}
