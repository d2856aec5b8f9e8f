//! Puts what a snapshot shows of a service with a pending restart into the terms of `decide`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::decide::{Delay, Health, PROOF, Process, Prospect, Situation, WayBack};
use super::gate::{self, Watch};
use super::proof::Processes;
use super::trouble::{Blame, Trouble};
use super::{RestartRules, harm};
use crate::diagnosis::Symptom;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, Exit, ProcessRecord, ServiceStatus};
use crate::kube::Component::ApiServer;
use crate::node::{Node, local_proxy};
use crate::observe::START_TIME;
use crate::observe::{Observer, ServiceSnapshot, Snapshot};
use crate::plan::MayRestart;
use crate::probe::{Depth, HealthCheck};
use crate::store::history;
use crate::store::last_good::Records;
use crate::store::pending::{AnsweredSettings, PendingRestart, Stage};

pub struct Assessor<'a> {
    pub observer: &'a Observer<'a>,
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

pub struct Assessment {
    pub situation: Situation,
    pub status: ServiceStatus,
    /// Present where the service is worse, and the change is to blame.
    pub trouble: Option<Trouble>,
}

type Assessed = (Process, Option<Trouble>);

impl<'a> Assessor<'a> {
    pub fn new(observer: &'a Observer<'a>, rules: RestartRules, on_disk: &Node) -> Self {
        Self {
            observer,
            rules,
            on_disk: on_disk.clone(),
            next: on_disk.clone(),
            watches: BTreeMap::new(),
            asked: BTreeMap::new(),
            have_quit: BTreeSet::new(),
            apiserver_is_pending: false,
        }
    }

    /// A supervisor that does not answer says nothing about a change.
    pub fn look(&self, node: &Node, depth: Depth) -> Result<Snapshot> {
        let depth = if self.rules.is_before_a_start {
            Depth::Dependencies
        } else {
            depth
        };
        self.observer.look(node, depth).of_a_supervised_node()
    }

    /// Takes the changes that turn out to be proven off `pending`, and notes the failures that have other causes.
    pub fn assess(
        &mut self,
        pending: &mut PendingRestart,
        snapshot: &Snapshot,
    ) -> Result<Assessment> {
        let components = self.next.components_of(&pending.service);
        let mut status = ServiceStatus::new(Activity::Stopped, None);
        // The node may have changed its role or its track, and run this service no more.
        let (mut process, mut trouble) = (Process::Proven, None);
        if !components.is_empty() || local_proxy::is_ours(&pending.service) {
            status = self.observer.status(snapshot, &pending.service)?;
            if status.is_down() && self.next.is_stopped() {
                status.activity = Activity::Stopped;
            }
            (process, trouble) = self.process(pending, &status, snapshot)?;
        }
        let runs_apiserver = components.contains(&ApiServer);
        Ok(Assessment {
            situation: Situation {
                process,
                runs_apiserver,
            },
            status,
            trouble,
        })
    }

    fn processes(&self, pending: &PendingRestart, status: &ServiceStatus) -> Processes {
        let system = self.observer.system;
        // The health gate asks five times a second, and nearly always finds its own process.
        let is_first_process = status.activity == Activity::Running
            && status.automatic_restarts == 0
            && status
                .started
                .is_some_and(|started| started.since(pending.since.uptime) < PROOF);
        let is_in_the_gate = pending.stage.baseline().is_some() && is_first_process;
        let record = if is_in_the_gate || pending.stage == Stage::Unread {
            ProcessRecord::default()
        } else {
            system
                .supervisor(&pending.service)
                .record(&pending.service, pending.earliest())
        };
        Processes {
            status: status.clone(),
            record,
            now: system.now().uptime,
        }
    }

    fn process(
        &mut self,
        pending: &mut PendingRestart,
        status: &ServiceStatus,
        snapshot: &Snapshot,
    ) -> Result<Assessed> {
        let now = self.observer.system.now();
        let is_failing = status.is_down() || !status.is_steady(now.uptime);
        let proven = if is_failing {
            Process::FailingAfterProof
        } else {
            Process::Proven
        };
        let Some(in_this_boot) = pending.in_boot(&now) else {
            return Ok((proven, None));
        };
        *pending = in_this_boot;
        if self.has_left_the_files(pending)? {
            return Ok((Process::Proven, None));
        }
        let processes = self.processes(pending, status);
        if processes.proves_all(pending) {
            return Ok((proven, None));
        }
        pending.changes = processes.unproven_changes(pending);
        self.note_unwatched_answer(pending);
        // The kubelet may yet start a container from the manifest that was there before.
        let was_failing = pending.stage.baseline().is_some_and(|it| !it.stable);
        let is_early = processes.now.since(pending.since.uptime) < START_TIME;
        if pending.service.is_static_pod()
            && was_failing
            && is_early
            && status.activity != Activity::Running
        {
            return Ok((Process::Between, None));
        }
        if let Some(failed) = self.failed(pending, &processes, snapshot)? {
            return Ok(failed);
        }
        let new_since = status
            .started
            .filter(|started| *started > pending.since.uptime);
        let process = match (status.activity, new_since) {
            (Activity::Running, Some(started)) => {
                return self.health(pending, &processes, started, snapshot);
            }
            (Activity::Running | Activity::Crashed, _) if pending.service.is_static_pod() => {
                return self.awaited_pod(pending, &processes);
            }
            (Activity::Running, None) => Process::Old(self.prospect(pending, status)?),
            (Activity::Between, _) => Process::Between,
            // Its supervisor is about to start it again, after a kill.
            (Activity::Crashed, Some(_)) if pending.stage != Stage::Unread => Process::Between,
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

    /// Whether someone, or an upgrade, has written over every change that is on trial.
    fn has_left_the_files(&self, pending: &PendingRestart) -> Result<bool> {
        if matches!(pending.stage, Stage::Unread | Stage::Restoring(_))
            || !self.next.files.changes().is_empty()
        {
            return Ok(false);
        }
        let ids: Vec<u32> = pending.changes.iter().map(|change| change.id).collect();
        let entries = history::newest_first(self.observer.store, &self.on_disk, &ids)?;
        for change in entries.iter().flat_map(|(_, changes)| changes) {
            // In a file that cannot be read as it was, the edit is only out of sight.
            let mut without = self.on_disk.clone();
            let is_gone = without.take_back(change).is_ok() && without.files.changes().is_empty();
            if !is_gone || self.on_disk.has_unreadable_source() {
                return Ok(false);
            }
        }
        Ok(!entries.is_empty())
    }

    /// After someone else's start no gate has asked the process, but the watch has.
    fn note_unwatched_answer(&self, pending: &mut PendingRestart) {
        let is_unwatched = matches!(pending.stage, Stage::Deferred | Stage::Unproven);
        if !is_unwatched || pending.changes.iter().all(|change| change.answered) {
            return;
        }
        let components = self.on_disk.components_of(&pending.service);
        let records = Records::read(self.observer.store, &self.on_disk);
        if let Some((started, digest)) = records.last_answer_of(&components)
            && started > pending.since.uptime
        {
            pending.note_answer(started);
            pending.answered_on = Some(AnsweredSettings {
                digest,
                at: started,
            });
        }
    }

    /// The kubelet replaces a static pod by itself, in its own time.
    fn awaited_pod(&self, pending: &mut PendingRestart, processes: &Processes) -> Result<Assessed> {
        if processes.running_since().is_some() {
            if self.awaits_its_kubeconfig(&pending.service)? {
                return Ok((
                    Process::Old(self.prospect(pending, &processes.status)?),
                    None,
                ));
            }
            let running = self.started_on(pending, &processes.status)?;
            let components = self.on_disk.components_of(&pending.service);
            let is_outdated = components
                .iter()
                .any(|it| !running.differences(&self.on_disk, *it).is_empty());
            if is_outdated && processes.now.since(pending.since.uptime) < START_TIME {
                // An edit to a mount or a probe leaves the arguments as they were.
                return Ok((Process::Between, None));
            }
            // It runs on the manifest's own arguments, so the edits have cancelled out.
            return Ok((Process::Proven, None));
        }
        let is_overdue = processes.now.since(pending.since.uptime) >= PROOF;
        if !(is_overdue && processes.status.is_down() && pending.stage.baseline().is_some()) {
            return Ok((Process::Between, None));
        }
        let symptom = Symptom {
            silent: None,
            ..Symptom::silent(&pending.service, HealthCheck::KubeletRunsPods)
        };
        let what = "the kubelet has started no container from the new manifest";
        Ok(match self.blame(pending, symptom, processes.now)? {
            Blame::Elsewhere(why) => (Process::Hindered(why), None),
            Blame::Change(rollback) => {
                Trouble::new(what, processes.now, None, rollback).into_failure()
            }
        })
    }

    /// Whether our last write for this pod left its manifest alone, so that the kubelet sees no reason to replace it.
    fn awaits_its_kubeconfig(&self, pod: &Service) -> Result<bool> {
        let mut entries = history::list(self.observer.store)?.flatten();
        let last = entries.find(|(entry, _)| entry.restarts.contains(pod));
        let components = self.on_disk.components_of(pod);
        let sources: Vec<_> = components
            .iter()
            .flat_map(|it| self.on_disk.watched_paths(*it))
            .collect();
        Ok(last
            .is_some_and(|(entry, _)| !entry.files.iter().any(|file| sources.contains(&file.path))))
    }

    /// A failure that calls for action now, or that keeps the trial from going on.
    fn failed(
        &mut self,
        pending: &mut PendingRestart,
        processes: &Processes,
        snapshot: &Snapshot,
    ) -> Result<Option<Assessed>> {
        let activity = processes.status.activity;
        if activity == Activity::Failed && processes.was_last_killed(pending) {
            return Ok(Some((
                Process::Hindered("it was killed from outside".into()),
                None,
            )));
        }
        let mut excuse = None;
        for failed in processes.failures_to_judge(pending) {
            let has_quit = failed.exit == Exit::Clean;
            if activity == Activity::Stopped {
                if !has_quit || self.next.is_stopped() {
                    // Whoever has stopped it is in charge of it now.
                    return Ok(None);
                }
                self.have_quit.insert(pending.service.clone());
            }
            let symptom = self.symptom_of(&pending.service, failed, processes);
            let was_killed = symptom.was_killed;
            let rollback = match self.blame(pending, symptom, failed.started)? {
                Blame::Change(rollback) => rollback,
                Blame::Elsewhere(why) => {
                    pending.excused = pending.excused.max(failed.started);
                    excuse = (!was_killed).then_some(why);
                    continue;
                }
            };
            let what = if has_quit {
                "it exited"
            } else {
                "it did not stay up"
            };
            let trouble = Trouble::new(what, failed.ended, failed.start_id.clone(), rollback);
            // With no way back, it is too early to give up while there is something new to try.
            let has_newer_process = matches!(activity, Activity::Running | Activity::Between);
            let has_newer_change = failed.started <= pending.since.uptime;
            let is_too_early =
                trouble.way_back() == WayBack::Closed && (has_newer_process || has_newer_change);
            return Ok((!is_too_early).then(|| trouble.into_failure()));
        }
        let is_dead = snapshot
            .daemons_of(&pending.service)
            .any(|it| it.state.is_dead());
        let has_tried_the_files = processes.has_failed_since(pending.since.uptime);
        Ok(excuse
            .filter(|_| is_dead && has_tried_the_files)
            .map(|why| (Process::Hindered(why), None)))
    }

    fn health(
        &mut self,
        pending: &mut PendingRestart,
        processes: &Processes,
        started: Uptime,
        snapshot: &Snapshot,
    ) -> Result<Assessed> {
        let service = pending.service.clone();
        let baseline = match pending.stage.baseline() {
            Some(baseline) if self.rules.may_restart != MayRestart::Nothing => baseline,
            _ => return Ok((Process::New(Health::NotAsked), None)),
        };
        let silent = gate::first_silent_check(&self.on_disk, snapshot, &service, baseline);
        let watch = Watch::next(
            self.watches.remove(&service),
            started,
            processes.now,
            silent,
        );
        let (lasting, silent) = (watch.lasting(processes.now), watch.silent);
        self.watches.insert(service.clone(), watch);
        let Some(check) = silent else {
            return Ok((Process::New(Health::Answering(lasting)), None));
        };
        let has_given_up = snapshot
            .service(&service)
            .is_some_and(ServiceSnapshot::has_given_up);
        if !has_given_up && !gate::stays_silent(processes.now.since(started), lasting) {
            return Ok((Process::New(Health::Silent), None));
        }
        let what = format!(
            "{} answered before the restart, and still does not {} s after it",
            check.name(),
            processes.now.since(started).as_secs()
        );
        let start_id = processes.status.start_id.clone();
        Ok(
            match self.blame(pending, Symptom::silent(&service, check), started)? {
                Blame::Elsewhere(why) => (Process::Hindered(why), None),
                Blame::Change(rollback) => {
                    Trouble::new(&what, processes.now, start_id, rollback).into_failure()
                }
            },
        )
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
        let running = self.started_on(pending, status)?;
        let knows_what_it_read = status.started.is_some()
            && pending.stage.baseline().is_none()
            && !unread(pending, status).is_empty();
        if knows_what_it_read
            && components
                .iter()
                .all(|&it| running.reads_the_same(&self.next, it))
        {
            return Ok(Prospect::Needless);
        }
        if self.rules.may_restart == MayRestart::Nothing {
            return Ok(Prospect::Fine);
        }
        if !self.rules.force
            && let Some(harm) = harm::of_restart(self, &running, &components, status)?
        {
            return Ok(Prospect::Harmful(harm));
        }
        if self.apiserver_is_pending && running.dials_elsewhere_than(&self.next, &components) {
            return Ok(Prospect::Early(Delay::ApiServerFirst));
        }
        Ok(Prospect::Fine)
    }

    /// The node with each file as it was before the changes that the process has not read.
    pub fn started_on(&self, pending: &PendingRestart, status: &ServiceStatus) -> Result<Node> {
        let mut node = self.on_disk.clone();
        let entries =
            history::newest_first(self.observer.store, &self.on_disk, &unread(pending, status))?;
        for change in entries.into_iter().flat_map(|(_, changes)| changes) {
            node.replace_file(&change.path, change.before)?;
        }
        Ok(node)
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
