//! Records each daemon's settings once it has been healthy on them, and only as its process read them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use crate::host::clock::Uptime;
use crate::host::processes;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::kube::Component;
use crate::node::Node;
use crate::probe::{HealthCheck, Probe};
use crate::restart::System;
use crate::store::Store;
use crate::store::last_good::{self, LastGood};

const HEALTHY_FOR: Duration = Duration::from_secs(30);
/// A daemon has read its config files this long after its start.
const READING_TIME: Duration = Duration::from_secs(2);
/// A process that is not healthy by then is given up on.
const PATIENCE: Duration = Duration::from_secs(600);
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
    candidates: BTreeMap<Component, Candidate>,
}

/// The settings that a running process has read.
struct Candidate {
    started: Uptime,
    record: LastGood,
    copied: Uptime,
    answering_since: Option<Uptime>,
}

/// One service as it is now.
pub struct Sighting<'a> {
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
            let sighting = Sighting {
                service: &service,
                components: &components,
                status: &status,
            };
            recorder.advance(store, node, &sighting);
        }
    }
}

impl Recorder {
    pub fn advance(&mut self, store: &Store, node: &Node, seen: &Sighting) -> Progress {
        let mut progress = Progress::Done;
        for &component in seen.components {
            match self.advance_one(store, node, seen, component) {
                Ok(of_component) => progress = progress.max(of_component),
                Err(error) => log::debug!("cannot record {component}: {error:#}"),
            }
        }
        progress
    }

    fn advance_one(
        &mut self,
        store: &Store,
        node: &Node,
        seen: &Sighting,
        component: Component,
    ) -> Result<Progress> {
        let earlier = self.candidates.remove(&component);
        let status = seen.status;
        let (Activity::Running, Some(started)) = (status.activity, status.started) else {
            return Ok(without_a_process(status.activity));
        };
        let now = Uptime::now();
        let recorded = last_good::read(store, node, component).ok().flatten();
        if recorded.is_some_and(|record| record.is_of_process(started)) {
            return Ok(Progress::Done);
        }
        let not_yet = if now.since(started) < PATIENCE {
            Progress::Waiting
        } else {
            Progress::Done
        };
        // A join replaces the files one by one, and a record from its middle could undo it.
        if store.has_join() || node.is_joining() {
            return Ok(not_yet);
        }
        let earlier = earlier.filter(|candidate| candidate.started == started);
        let is_first_look = earlier.is_none();
        let answers = || Probe(node).passes(HealthCheck::Answers(component)) != Some(false);
        let Some(mut candidate) = what_it_read(earlier, node, seen, component, started)? else {
            let awaits_pod =
                seen.service.is_static_pod() && now.since(node.last_edit(component)) < POD_DELAY;
            // A wrapper that is still waiting will run the daemon on the files as they are.
            return Ok(match (awaits_pod, answers()) {
                (true, _) => Progress::Waiting,
                (false, false) => not_yet,
                (false, true) => Progress::Done,
            });
        };

        let has_lasted = |since: Uptime| now.since(since) >= HEALTHY_FOR;
        if candidate.answering_since.is_none_or(has_lasted) {
            let since = if is_first_look && has_lasted(started) {
                started
            } else {
                candidate.answering_since.unwrap_or(now)
            };
            candidate.answering_since = answers().then_some(since);
        }
        let awaits_leader = || {
            seen.components.contains(&Component::ControllerManager)
                && !Probe(node).controller_manager_leads_or_follows(started)
        };
        if !candidate.answering_since.is_some_and(has_lasted) || awaits_leader() {
            self.candidates.insert(component, candidate);
            return Ok(not_yet);
        }
        candidate.record.save(store, node)?;
        Ok(Progress::Done)
    }
}

/// Nothing, where that cannot be known.
fn what_it_read(
    earlier: Option<Candidate>,
    node: &Node,
    seen: &Sighting,
    component: Component,
    started: Uptime,
) -> Result<Option<Candidate>> {
    if earlier
        .as_ref()
        .is_some_and(|it| it.answering_since.is_some())
    {
        return Ok(earlier);
    }
    // After an upgrade of its package, the process is not of the version that the record would name.
    if seen.status.pid.is_some_and(processes::program_was_replaced) {
        return Ok(None);
    }
    let read = read_from(seen.status, started);
    // The copy first, so that an edit in between spoils it.
    let record = LastGood::of(node, component, started)?;
    let edited = node.last_edit(component);
    if edited < read {
        return Ok(Some(Candidate {
            started,
            copied: Uptime::now(),
            record,
            answering_since: None,
        }));
    }
    // kubelite reads each component's file only when it comes to start that component.
    let reads_at_once = seen.components.len() == 1;
    let was_edited_later = reads_at_once && edited.since(read) >= READING_TIME;
    Ok(earlier.filter(|candidate| was_edited_later && candidate.copied > read))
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
