//! Looks at a service that has a pending restart, and puts what it sees into the terms of `decide`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::decide::{Delay, Health, Observed, PROOF, Process, Prospect, WayBack};
use super::evidence::{self, Evidence};
use super::gate::{self, Watch};
use super::rollback::{self, Rollback};
use super::running::StartedOn;
use super::{RestartRules, System, harm};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, Exit, ProcessRecord, ServiceStatus};
use crate::kube::Component::ApiServer;
use crate::node::{Node, local_proxy};
use crate::plan::MayRestart;
use crate::store::pending::{PendingRestart, Stage};
use crate::store::{Store, history};

pub struct Observer<'a> {
    pub system: &'a dyn System,
    pub store: &'a Store,
    pub rules: RestartRules,
    /// The node as it is on disk.
    pub on_disk: Node,
    /// The node as a restart would find it. Only in a dry run is that another.
    pub next: Node,
    pub watches: BTreeMap<Service, Watch>,
    /// The restarts that this run has asked for, each with what the supervisor said.
    pub asked: BTreeMap<Service, String>,
    /// The services that look stopped because their daemon has exited by itself.
    pub have_quit: BTreeSet<Service>,
    pub apiserver_is_pending: bool,
}

pub struct Observation {
    pub observed: Observed,
    pub status: ServiceStatus,
    /// Present where the service is, or may turn out to be, worse.
    pub trouble: Option<Trouble>,
}

pub struct Trouble {
    pub what: String,
    pub at: Uptime,
    pub start_id: Option<String>,
    pub rollback: Rollback,
}

impl Trouble {
    pub fn log(&self, system: &dyn System, service: &Service) -> Vec<String> {
        system
            .supervisor(service)
            .log(service, self.start_id.as_deref())
    }

    fn way_back(&self) -> WayBack {
        match self.rollback {
            Rollback::Possible(_) => WayBack::Open,
            Rollback::Impossible(_) => WayBack::Closed,
        }
    }
}

impl<'a> Observer<'a> {
    pub fn new(
        system: &'a dyn System,
        store: &'a Store,
        rules: RestartRules,
        on_disk: &Node,
    ) -> Self {
        Self {
            system,
            store,
            rules,
            on_disk: on_disk.clone(),
            next: on_disk.clone(),
            watches: BTreeMap::new(),
            asked: BTreeMap::new(),
            have_quit: BTreeSet::new(),
            apiserver_is_pending: false,
        }
    }

    /// Takes the changes that turn out to be proven off `pending`.
    pub fn observe(&mut self, pending: &mut PendingRestart) -> Result<Observation> {
        let components = self.next.components_of(&pending.service);
        let runs_apiserver = components.contains(&ApiServer);
        if components.is_empty() && !local_proxy::is_ours(&pending.service) {
            // The node has changed its role or its track, and runs this service no more.
            return Ok(Observation {
                observed: Observed {
                    process: Process::Proven,
                    runs_apiserver,
                },
                status: ServiceStatus::new(Activity::Stopped, None),
                trouble: None,
            });
        }
        let evidence = self.evidence(pending)?;
        pending.changes = evidence.unproven_changes(pending);
        let (process, trouble) = self.process(pending, &evidence)?;
        Ok(Observation {
            observed: Observed {
                process,
                runs_apiserver,
            },
            status: evidence.status,
            trouble,
        })
    }

    fn evidence(&self, pending: &PendingRestart) -> Result<Evidence> {
        let supervisor = self.system.supervisor(&pending.service);
        let mut status = supervisor.status(&pending.service)?;
        if status.is_down() && self.is_node_stopped() {
            status.activity = Activity::Stopped;
        }
        let now = self.system.now();
        // The health gate asks five times a second, and nearly always finds its own process.
        let is_first_process = status.activity == Activity::Running
            && status.automatic_restarts == 0
            && status
                .started
                .is_some_and(|started| started.since(pending.since.uptime) < PROOF);
        let is_in_the_gate = pending.stage.baseline().is_some() && is_first_process;
        let record =
            if is_in_the_gate || pending.stage == Stage::Unread || pending.since.boot != now.boot {
                ProcessRecord::default()
            } else {
                supervisor.record(&pending.service, pending.earliest())
            };
        Ok(Evidence {
            status,
            record,
            now: now.uptime,
        })
    }

    /// Whether the distribution's own command has stopped the node.
    fn is_node_stopped(&self) -> bool {
        self.next
            .has_marker(self.next.profile.stopped_if.as_deref())
    }

    fn process(
        &mut self,
        pending: &PendingRestart,
        evidence: &Evidence,
    ) -> Result<(Process, Option<Trouble>)> {
        let has_rebooted = pending.since.boot != self.system.now().boot;
        if has_rebooted || evidence.proves_all(pending) {
            let process = if evidence.is_failing() {
                Process::FailingAfterProof
            } else {
                Process::Proven
            };
            return Ok((process, None));
        }
        if let Some(trouble) = self.failure(pending, evidence)? {
            return Ok((Process::Failed(trouble.way_back()), Some(trouble)));
        }
        let status = &evidence.status;
        let new_since = status
            .started
            .filter(|started| *started > pending.since.uptime);
        let process = match (status.activity, new_since) {
            (Activity::Running, Some(started)) => return self.health(pending, evidence, started),
            (Activity::Running | Activity::Crashed, _) if pending.service.is_static_pod() => {
                return self.awaited_pod(pending, evidence);
            }
            (Activity::Running, None) => Process::Old(self.prospect(pending, status)?),
            (Activity::Between, _) => Process::Between,
            // Its supervisor is about to start it again, after a plain `kill`.
            (Activity::Crashed, Some(_)) if pending.stage.baseline().is_some() => Process::Between,
            (Activity::Crashed | Activity::Failed, _) => {
                Process::Down(self.prospect(pending, status)?)
            }
            (Activity::Stopped, _) if self.have_quit.contains(&pending.service) => {
                Process::Down(self.prospect(pending, status)?)
            }
            (Activity::Stopped, _) => Process::Stopped,
        };
        Ok((process, None))
    }

    /// The kubelet replaces a static pod by itself, in its own time.
    fn awaited_pod(
        &self,
        pending: &PendingRestart,
        evidence: &Evidence,
    ) -> Result<(Process, Option<Trouble>)> {
        if evidence.running_since().is_some() {
            // It runs on the manifest's own arguments, so the edits have cancelled out.
            return Ok((Process::Proven, None));
        }
        let is_overdue = evidence.now.since(pending.since.uptime) >= PROOF;
        if !(is_overdue && evidence.status.is_down() && pending.stage.baseline().is_some()) {
            return Ok((Process::Between, None));
        }
        let trouble = Trouble {
            what: "the kubelet has started no container from the new manifest".into(),
            at: evidence.now,
            start_id: None,
            rollback: self.rollback(pending, evidence.now)?,
        };
        Ok((Process::Failed(trouble.way_back()), Some(trouble)))
    }

    /// A failure that calls for action now.
    fn failure(
        &mut self,
        pending: &PendingRestart,
        evidence: &Evidence,
    ) -> Result<Option<Trouble>> {
        let Some(failed) = evidence.failure(pending) else {
            return Ok(None);
        };
        let activity = evidence.status.activity;
        let has_quit = failed.exit == Exit::Clean;
        if activity == Activity::Stopped {
            if !has_quit || self.is_node_stopped() {
                // Whoever has stopped it is in charge of it now.
                return Ok(None);
            }
            self.have_quit.insert(pending.service.clone());
        }
        let trouble = Trouble {
            what: if has_quit {
                "it exited"
            } else {
                "it did not stay up"
            }
            .into(),
            at: failed.ended,
            start_id: failed.start_id.clone(),
            rollback: self.rollback(pending, failed.started)?,
        };
        if trouble.way_back() == WayBack::Open {
            return Ok(Some(trouble));
        }
        // With no way back, it is too early to give up while there is something new to try.
        let has_newer_process = matches!(activity, Activity::Running | Activity::Between);
        let has_newer_change = failed.started <= pending.since.uptime;
        if has_newer_process || has_newer_change {
            return Ok(None);
        }
        Ok(Some(trouble))
    }

    fn rollback(&self, pending: &PendingRestart, process_started: Uptime) -> Result<Rollback> {
        let suspects = evidence::suspects(pending, process_started);
        rollback::plan(
            self.store,
            self.on_disk.read_again()?,
            &pending.service,
            &suspects,
        )
    }

    fn health(
        &mut self,
        pending: &PendingRestart,
        evidence: &Evidence,
        started: Uptime,
    ) -> Result<(Process, Option<Trouble>)> {
        let service = &pending.service;
        let baseline = match pending.stage.baseline() {
            Some(baseline) if self.rules.may_restart != MayRestart::Nothing => baseline,
            _ => return Ok((Process::New(Health::NotAsked), None)),
        };
        let ask = || gate::first_silent_check(self.system, &self.on_disk, service, baseline);
        let watch = Watch::probe(self.watches.remove(service), started, evidence.now, ask);
        let lasting = watch.lasting(evidence.now);
        let silent = watch.silent.clone();
        self.watches.insert(service.clone(), watch);
        let Some(check) = silent else {
            return Ok((Process::New(Health::Answering(lasting)), None));
        };

        let age = evidence.now.since(started);
        let mut trouble = None;
        if age >= PROOF {
            trouble = Some(Trouble {
                what: format!(
                    "{check} answered before the restart, and still does not {} s after it",
                    age.as_secs()
                ),
                at: evidence.now,
                start_id: evidence.status.start_id.clone(),
                rollback: self.rollback(pending, started)?,
            });
        }
        let way_back = trouble.as_ref().map_or(WayBack::Closed, Trouble::way_back);
        Ok((
            Process::New(Health::Silent {
                age,
                lasting,
                way_back,
            }),
            trouble,
        ))
    }

    fn prospect(&self, pending: &PendingRestart, status: &ServiceStatus) -> Result<Prospect> {
        if let Some(answer) = self.asked.get(&pending.service) {
            return Ok(Prospect::Early(Delay::NotRestarted(answer.clone())));
        }
        if local_proxy::is_ours(&pending.service)
            || matches!(pending.stage, Stage::Restoring(_) | Stage::Unproven)
        {
            return Ok(Prospect::Fine);
        }
        let components = self.next.components_of(&pending.service);
        let started_on = self.started_on(pending, status)?;
        let running = &started_on.node;
        let knows_what_it_read = status.started.is_some()
            && pending.stage.baseline().is_none()
            && !unread(pending, status).is_empty();
        if knows_what_it_read
            && components
                .iter()
                .all(|&component| running.reads_the_same(&self.next, component))
        {
            return Ok(Prospect::Needless);
        }
        if self.rules.may_restart == MayRestart::Nothing {
            return Ok(Prospect::Fine);
        }
        if let Some(harm) = harm::of_restart(
            self.system,
            &self.rules,
            &started_on,
            &self.next,
            &components,
        )? {
            return Ok(Prospect::Harmful(harm));
        }
        if self.apiserver_is_pending && harm::is_redirected(running, &self.next, &components) {
            return Ok(Prospect::Early(Delay::ApiServerFirst));
        }
        Ok(Prospect::Fine)
    }

    pub fn started_on(
        &self,
        pending: &PendingRestart,
        status: &ServiceStatus,
    ) -> Result<StartedOn> {
        let mut node = self.on_disk.clone();
        let mut replaced = BTreeMap::new();
        for (entry, changes) in
            history::newest_first(self.store, &self.on_disk, &unread(pending, status))?
        {
            for (file, change) in entry.files.iter().zip(changes) {
                node.replace_file(&change.path, change.before)?;
                replaced.insert(change.path, file.modified_before);
            }
        }
        Ok(StartedOn { node, replaced })
    }
}

fn unread(pending: &PendingRestart, status: &ServiceStatus) -> Vec<u32> {
    let mut unread = Vec::new();
    for change in &pending.changes {
        let is_read = change.answered || status.started.is_some_and(|started| started > change.at);
        if !is_read {
            unread.push(change.id);
        }
    }
    unread
}
