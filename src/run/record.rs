//! Records each daemon's settings when it first answers on them, and again once it has worked on them. Only what its
//! process has read is recorded.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::host::clock::Uptime;
use crate::host::supervisor::Activity;
use crate::kube::Component;
use crate::node::Node;
use crate::observe::{DaemonSnapshot, DaemonState, Snapshot};
use crate::probe::{HealthCheck, Liveness, Probe};
use crate::store::Store;
use crate::store::last_good::{self, LastGood, Lookup, Standard};

const HEALTHY_FOR: Duration = Duration::from_secs(30);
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

pub struct Recorder<'a> {
    store: &'a Store,
    /// For each daemon, the start of its process, and since when that has been working.
    working: BTreeMap<Component, (Uptime, Option<Uptime>)>,
    /// The start of each process of which that has been said.
    given_up: BTreeMap<Component, Option<Uptime>>,
}

/// For a run that cannot wait, before it changes anything. A daemon that is old enough and works now counts as good.
pub fn record_now(store: &Store, node: &Node, snapshot: &Snapshot) {
    let mut recorder = Recorder::new(store);
    for daemon in &snapshot.daemons {
        if let Err(error) = recorder.advance_one(node, snapshot, daemon) {
            log::debug!("{} is not recorded: {error:#}", daemon.component);
        }
    }
}

impl<'a> Recorder<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            working: BTreeMap::new(),
            given_up: BTreeMap::new(),
        }
    }

    pub fn advance(&mut self, node: &Node, snapshot: &Snapshot) -> Progress {
        let mut progress = Progress::Done;
        for daemon in &snapshot.daemons {
            let (component, started) = (daemon.component, daemon.supervised.status.started);
            match self.advance_one(node, snapshot, daemon) {
                Ok(of_daemon) => progress = progress.max(of_daemon),
                Err(error) => {
                    if self.given_up.insert(component, started) != Some(started) {
                        log::info!("{component} is not recorded: {error:#}");
                    }
                }
            }
        }
        progress
    }

    fn advance_one(
        &mut self,
        node: &Node,
        snapshot: &Snapshot,
        daemon: &DaemonSnapshot,
    ) -> Result<Progress> {
        let (store, component, status) = (self.store, daemon.component, &daemon.supervised.status);
        if daemon.state == DaemonState::SwitchedOff {
            return Ok(Progress::Done);
        }
        let (Activity::Running, Some(started)) = (status.activity, status.started) else {
            return Ok(without_a_process(status.activity));
        };
        let good = last_good::look_up(store, node, component, Standard::Good);
        if matches!(&good, Lookup::Found(record) if record.is_of_process(started)) {
            return Ok(Progress::Done);
        }
        let wait_for = |what: &str| {
            ensure!(
                snapshot.now.since(started) < PATIENCE,
                "still waiting for {what}"
            );
            Ok(Progress::Waiting)
        };
        // A join replaces the files one by one, and a record from its middle could undo it.
        if store.has_join() || node.is_joining() {
            return wait_for("the join to end");
        }
        // A record from then would name no cluster, and take the place of one that does.
        if matches!(good, Lookup::Void(_)) && !matches!(node.kubelet_kubeconfig(), Ok(Some(_))) {
            return wait_for("the kubelet's kubeconfig");
        }
        let fault = snapshot.first_fault(&HealthCheck::of_component(node, component));
        let works = daemon.state == DaemonState::Running && fault.is_none();
        let has_worked = self.working_time(component, started, works, snapshot.now) >= HEALTHY_FOR;

        let answered = last_good::read(store, node, component, Standard::Answered);
        let record = match answered.filter(|it| it.is_of_process(started)) {
            Some(record) => record,
            // Its settings may put its health port out of reach.
            None if snapshot.answers.of(component) != Liveness::Up && !has_worked => {
                return wait_for("it to answer");
            }
            // The node was read before the snapshot was taken.
            None if node.files.stale().is_some() => {
                return wait_for("its files to stay as they are");
            }
            None if daemon.has_read_its_files() => {
                let record = LastGood::of(node, component, started)?;
                record.clone().save(store, node, Standard::Answered)?;
                record
            }
            None => {
                let awaits_pod =
                    daemon.service.is_static_pod() && snapshot.now.since(daemon.edited) < POD_DELAY;
                ensure!(awaits_pod, "it has not read the last edit of its files");
                return Ok(Progress::Waiting);
            }
        };
        if !has_worked {
            return wait_for(&format!(
                "it to be healthy ({})",
                fault.map_or("for long enough", HealthCheck::name)
            ));
        }
        if node
            .components_of(&daemon.service)
            .contains(&Component::ControllerManager)
            && !Probe(node).controller_manager_leads_or_follows(started)
        {
            return wait_for("the controller manager to lead or to follow");
        }
        record.save(store, node, Standard::Good)?;
        log::info!("recorded the settings of {component}");
        Ok(Progress::Done)
    }

    /// A process that works when it is first seen is taken to have done so from its start.
    fn working_time(
        &mut self,
        component: Component,
        started: Uptime,
        works: bool,
        now: Uptime,
    ) -> Duration {
        let is_same = |then: Uptime| then.just_before() <= started && started.just_before() <= then;
        let since = match self.working.get(&component) {
            Some(&(process, since)) if is_same(process) => since.unwrap_or(now),
            _ if now.since(started) >= HEALTHY_FOR => started,
            _ => now,
        };
        self.working
            .insert(component, (started, works.then_some(since)));
        if works {
            now.since(since)
        } else {
            Duration::ZERO
        }
    }
}

fn without_a_process(activity: Activity) -> Progress {
    match activity {
        Activity::Stopped | Activity::Failed => Progress::Done,
        // A static pod runs with no known start while it is that of the manifest before.
        Activity::Crashed | Activity::Between | Activity::Running => Progress::Failing,
    }
}
