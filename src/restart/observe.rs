//! Looks at a service that has a pending restart, and puts what it sees into the terms of `decide`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::decide::{Delay, Health, Observed, PROOF, Process, Prospect, WayBack};
use super::evidence::{self, Evidence};
use super::gate::{self, Watch};
use super::rollback::{self, Rollback};
use super::{RestartRules, System, harm};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, EndedProcess, Exit, ServiceStatus};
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
    fn way_back(&self) -> WayBack {
        match self.rollback {
            Rollback::Possible(_) => WayBack::Open,
            Rollback::Impossible(_) => WayBack::Closed,
        }
    }
}

impl Observer<'_> {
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
        let mut trouble = None;
        let process = self.process(pending, &evidence, &mut trouble)?;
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
        let status = supervisor.status(&pending.service)?;
        let now = self.system.now();
        // The health gate asks five times a second, and nearly always finds this.
        let is_undisturbed = status.activity == Activity::Running && status.automatic_restarts == 0;
        let is_in_the_gate = pending.stage.baseline().is_some() && is_undisturbed;
        let ended =
            if is_in_the_gate || pending.stage == Stage::Unread || pending.since.boot != now.boot {
                Vec::new()
            } else {
                supervisor.ended_processes(&pending.service, pending.earliest())
            };
        Ok(Evidence {
            status,
            ended,
            now: now.uptime,
        })
    }

    fn process(
        &mut self,
        pending: &mut PendingRestart,
        evidence: &Evidence,
        trouble: &mut Option<Trouble>,
    ) -> Result<Process> {
        let has_rebooted = pending.since.boot != self.system.now().boot;
        if has_rebooted || evidence.remove_proven(pending) {
            return Ok(if evidence.is_failing() {
                Process::FailingAfterProof
            } else {
                Process::Proven
            });
        }
        if let Some(failed) = self.failure(pending, evidence) {
            let what = match failed.exit {
                Exit::Failed => "it did not stay up",
                _ => "it exited",
            };
            let found = Trouble {
                what: what.into(),
                at: failed.ended,
                start_id: failed.start_id.clone(),
                rollback: self.rollback(pending, failed.started)?,
            };
            // With no way back, a newer process or a newer change still has its chance.
            let has_another_chance = matches!(
                evidence.status.activity,
                Activity::Running | Activity::Between
            ) || failed.started <= pending.since.uptime;
            let way_back = found.way_back();
            if way_back == WayBack::Open || !has_another_chance {
                *trouble = Some(found);
                return Ok(Process::Failed(way_back));
            }
        }
        Ok(match (evidence.status.activity, evidence.status.started) {
            (Activity::Stopped, _) => Process::Stopped,
            (Activity::Between, _) => Process::Between,
            (Activity::Running, Some(started)) if started > pending.since.uptime => {
                Process::New(self.health(pending, evidence, started, trouble)?)
            }
            (Activity::Running, _) => Process::Old(self.prospect(pending, &evidence.status)?),
            // Its supervisor is about to start it again, after a plain `kill`.
            (Activity::Crashed, Some(started))
                if started > pending.since.uptime && pending.stage.baseline().is_some() =>
            {
                Process::Between
            }
            (Activity::Crashed | Activity::Failed, _) => {
                Process::Down(self.prospect(pending, &evidence.status)?)
            }
        })
    }

    fn failure<'e>(
        &self,
        pending: &PendingRestart,
        evidence: &'e Evidence,
    ) -> Option<&'e EndedProcess> {
        let failed = evidence.failure(pending)?;
        if evidence.status.activity != Activity::Stopped {
            return Some(failed);
        }
        // Whoever has stopped it is in charge of it now.
        let has_quit = failed.exit == Exit::Clean
            && !self
                .next
                .has_marker(self.next.profile.stopped_if.as_deref());
        has_quit.then_some(failed)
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
        trouble: &mut Option<Trouble>,
    ) -> Result<Health> {
        let service = &pending.service;
        let Some(baseline) = pending.stage.baseline() else {
            return Ok(Health::NotAsked);
        };
        if self.rules.may_restart == MayRestart::Nothing {
            return Ok(Health::NotAsked);
        }
        let ask = || gate::first_silent_check(self.system, &self.on_disk, service, baseline);
        let watch = Watch::probe(self.watches.remove(service), started, evidence.now, ask);
        let lasting = watch.lasting(evidence.now);
        let silent = watch.silent.clone();
        self.watches.insert(service.clone(), watch);
        let Some(check) = silent else {
            return Ok(Health::Answering(lasting));
        };

        let age = evidence.now.since(started);
        if age >= PROOF {
            *trouble = Some(Trouble {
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
        Ok(Health::Silent {
            age,
            lasting,
            way_back,
        })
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
        let running = self.running_node(pending, status)?;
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
        if let Some(harm) =
            harm::of_restart(self.system, &self.rules, &running, &self.next, &components)?
        {
            return Ok(Prospect::Harmful(harm));
        }
        if self.apiserver_is_pending && harm::is_redirected(&running, &self.next, &components) {
            return Ok(Prospect::Early(Delay::ApiServerFirst));
        }
        Ok(Prospect::Fine)
    }

    /// The node with each file as it was before the changes that the process has not read.
    pub fn running_node(&self, pending: &PendingRestart, status: &ServiceStatus) -> Result<Node> {
        let mut running = self.on_disk.clone();
        for (_, changes) in
            history::newest_first(self.store, &self.on_disk, &unread(pending, status))?
        {
            for change in changes {
                running.replace_file(&change.path, change.before)?;
            }
        }
        Ok(running)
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
