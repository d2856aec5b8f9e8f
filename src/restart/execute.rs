//! Carries out what `decide` says, round after round, until no service is left to wait for.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::assess::Assessor;
use super::decide::{Action, Health, Process};
use super::decisions::{Decision, decide_all};
use super::rollback::{Rollback, RollbackPlan};
use super::{Ending, Failure, RestartOutcome, RestartRules, RollbackOutcome, gate, stages};
use crate::host::progress;
use crate::host::services::Service;
use crate::host::supervisor::IfDown;
use crate::node::{Node, local_proxy};
use crate::observe::{Observer, Pause};
use crate::probe::Depth;
use crate::store::pending::AnsweredSettings;
use crate::store::transaction::{self, Stale};
use crate::store::{Lock, State};

/// How long the rounds may go on failing before the rest is left to a later run.
const ERROR_PATIENCE: Duration = Duration::from_secs(30);

pub struct Restarter<'a> {
    assessor: Assessor<'a>,
    /// The services about which this run has nothing more to do.
    finished: BTreeSet<Service>,
    /// The services that this run has restarted or waited for.
    watched: BTreeSet<Service>,
    outcome: RestartOutcome,
}

impl<'a> Restarter<'a> {
    /// `node` is as it is on disk.
    pub fn new(observer: &'a Observer<'a>, rules: RestartRules, node: &Node) -> Self {
        Self {
            assessor: Assessor::new(observer, rules, node),
            finished: BTreeSet::new(),
            watched: BTreeSet::new(),
            outcome: RestartOutcome::default(),
        }
    }

    pub fn run(mut self, lock: &Lock) -> Result<RestartOutcome> {
        // A pre-start run must not wait for the lock while we wait for its start.
        let _restarting = lock.raise("restarting")?;
        let system = self.assessor.observer.system;
        let mut waiting_since = system.now().uptime;
        let mut last_good_round = waiting_since;
        loop {
            let failures = self.outcome.failures.len();
            let waiting = match self.round(lock) {
                Ok(waiting) => waiting,
                Err(error) => {
                    // A query that fails says nothing about the change, and is asked again.
                    let patience = ERROR_PATIENCE.min(self.assessor.rules.gate_wait);
                    let may_retry = system.now().uptime.since(last_good_round) < patience;
                    if may_retry && system.pause("the supervisor to answer") == Pause::Passed {
                        continue;
                    }
                    self.outcome.error = Some(error);
                    return Ok(self.outcome);
                }
            };
            last_good_round = system.now().uptime;
            if self.outcome.failures.len() > failures {
                // The restored settings get a wait of their own.
                waiting_since = system.now().uptime;
                continue;
            }
            let Some(first) = waiting.first() else {
                return Ok(self.outcome);
            };
            let waited = system.now().uptime.since(waiting_since);
            let is_interrupted = system.pause(&self.awaited(first)) == Pause::Interrupted;
            if is_interrupted || waited >= self.assessor.rules.gate_wait {
                for service in waiting {
                    let ending = if is_interrupted {
                        Ending::Interrupted
                    } else {
                        Ending::StillOnTrial(self.awaited(&service))
                    };
                    self.outcome.set(&service, ending);
                }
                return Ok(self.outcome);
            }
        }
    }

    fn awaited(&self, service: &Service) -> String {
        let Some(watch) = self.assessor.watches.get(service) else {
            return format!("{} to start", service.name);
        };
        match &watch.silent {
            Some(check) => format!("{} to answer", check.name()),
            None => format!("{} to stay up", service.name),
        }
    }

    /// Gives the services to look at again.
    fn round(&mut self, lock: &Lock) -> Result<Vec<Service>> {
        // Someone may have edited the files meanwhile.
        self.assessor.on_disk = self.assessor.on_disk.read_again()?;
        self.assessor.next = self.assessor.on_disk.clone();
        let mut state = State::load(lock.store)?;
        let saved = state.pending.clone();
        let mut unfinished = saved.clone();
        unfinished.retain(|pending| !self.finished.contains(&pending.service));
        let mut decisions = decide_all(&mut self.assessor, unfinished)?;
        let mut waiting: Vec<Service> = decisions
            .iter()
            .map(|decision| decision.service().clone())
            .collect();
        keep_to_the_first_failure(&mut decisions);

        for decision in &decisions {
            self.advance(decision, &mut state)?;
        }
        if state.pending != saved {
            state.save(lock)?;
        }

        let services_to = |action: Action| -> Vec<Service> {
            let chosen = decisions
                .iter()
                .filter(|decision| decision.action == action);
            chosen.map(|decision| decision.service().clone()).collect()
        };
        for if_down in [IfDown::Leave, IfDown::Start] {
            self.restart(services_to(Action::Restart(if_down)), if_down);
        }
        self.queue(lock, services_to(Action::QueueRestart), &mut state)?;
        for decision in decisions {
            self.conclude(lock, decision, &state);
        }
        waiting.retain(|service| !self.finished.contains(service));
        Ok(waiting)
    }

    /// Moves the pending restart to the stage that the action calls for.
    fn advance(&self, decision: &Decision, state: &mut State) -> Result<()> {
        let system = self.assessor.observer.system;
        let Decision { seen, action, .. } = decision;
        let mut pending = decision.pending.clone();
        if matches!(action, Action::Restart(_)) && pending.stage.baseline().is_none() {
            let running = self.assessor.started_on(&pending, &seen.status)?;
            let snapshot = self.assessor.look(&running, Depth::Gate)?;
            let baseline = gate::baseline(&running, &snapshot, &pending.service, &seen.status);
            stages::begin_trial(&mut pending, baseline, &seen.status);
        }
        if *action == Action::Release
            && matches!(seen.situation.process, Process::New(Health::Answering(_)))
        {
            let node = &self.assessor.on_disk;
            pending.answered_on = Some(AnsweredSettings {
                digest: node.digest_of(&node.components_of(&pending.service)),
                at: system.now().uptime,
            });
        }
        match stages::after(
            action,
            pending,
            &seen.situation.process,
            &seen.status,
            &system.now(),
        ) {
            Some(pending) => state.update(pending),
            None => state.settle(decision.service()),
        }
        Ok(())
    }

    fn restart(&mut self, services: Vec<Service>, if_down: IfDown) {
        for group in by_supervisor(services) {
            let _waiting = progress::waiting_for(&format!("{} to restart", group[0].name));
            // An error decides nothing: someone else's restart cancels ours too. The next round looks.
            let answer = match self
                .assessor
                .observer
                .system
                .supervisor(&group[0])
                .restart(&group, if_down)
            {
                Ok(()) => "its old process is still there".to_owned(),
                Err(error) => format!("{error:#}"),
            };
            for service in group {
                self.assessor.have_quit.remove(&service);
                self.assessor.asked.insert(service, answer.clone());
            }
        }
    }

    /// Each stays pending until its supervisor has taken it.
    fn queue(&self, lock: &Lock, services: Vec<Service>, state: &mut State) -> Result<()> {
        for group in by_supervisor(services) {
            self.assessor
                .observer
                .system
                .supervisor(&group[0])
                .restart(&group, IfDown::Leave)?;
            for service in &group {
                state.settle(service);
            }
            state.save(lock)?;
        }
        Ok(())
    }

    fn conclude(&mut self, lock: &Lock, decision: Decision, state: &State) {
        let service = decision.service().clone();
        match decision.action {
            Action::Restart(_) | Action::Wait => {
                self.watched.insert(service);
            }
            Action::RollBack => self.roll_back(lock, decision, state),
            _ => {
                let has_failed = self
                    .outcome
                    .failures
                    .iter()
                    .any(|failure| failure.service == service);
                if let Some(ending) = decision.ending() {
                    self.outcome.set(&service, ending);
                } else if has_failed {
                    self.outcome.set(&service, Ending::Failed);
                } else if self.watched.contains(&service) {
                    self.outcome.set(&service, Ending::Done);
                }
                self.outcome
                    .failures
                    .extend(decision.lasting_failure(self.assessor.observer.system));
                self.finished.insert(service);
            }
        }
    }

    fn roll_back(&mut self, lock: &Lock, decision: Decision, state: &State) {
        let service = decision.pending.service;
        let Some(trouble) = decision.seen.trouble else {
            return;
        };
        let log = trouble.log(self.assessor.observer.system, &service);
        let Rollback::Possible(plan) = trouble.rollback else {
            return;
        };
        let rollback = match self.write_rollback(lock, *plan) {
            Ok(done) => done,
            // The next round plans it again.
            Err(error) if error.is::<Stale>() => return,
            Err(error) => {
                // All is left as it is, for the next run to try again.
                self.finished
                    .extend(state.pending.iter().map(|pending| pending.service.clone()));
                RollbackOutcome::CouldNotWrite(format!("{error:#}"))
            }
        };
        self.outcome.set(&service, Ending::Failed);
        self.outcome.failures.push(Failure {
            service,
            what: trouble.what,
            log,
            rollback,
        });
    }

    fn write_rollback(&mut self, lock: &Lock, plan: RollbackPlan) -> Result<RollbackOutcome> {
        let now = || self.assessor.observer.system.now();
        transaction::commit(
            lock,
            &plan.before,
            plan.entry.clone(),
            &plan.after.files.changes(),
            &now,
        )?;
        for service in &plan.entry.restarts {
            self.finished.remove(service);
            self.assessor.asked.remove(service);
            self.outcome.forget(service);
        }
        Ok(RollbackOutcome::Done {
            reverted: plan.entry.reverts,
            kept: plan.kept,
            kept_changes: plan.kept_changes,
            protected: plan.protected,
        })
    }
}

/// One failure at a time, and the earliest, since the others may be its effects. Whatever would act on files that are
/// about to change again waits for the next round.
fn keep_to_the_first_failure(decisions: &mut Vec<Decision>) {
    let is_failure =
        |decision: &&Decision| matches!(decision.action, Action::RollBack | Action::GiveUp);
    let time = |decision: &&Decision| decision.seen.trouble.as_ref().map(|trouble| trouble.at);
    let Some(first) = decisions.iter().filter(is_failure).min_by_key(time) else {
        return;
    };
    let failed = first.service().clone();
    decisions.retain(|decision| {
        *decision.service() == failed || matches!(decision.action, Action::Settle | Action::Release)
    });
    // The rollback reopens the services that it affects, so it must come after their conclusions.
    decisions.sort_by_cached_key(|decision| *decision.service() == failed);
}

/// Our own units go first, since a daemon may need them, and static pods last. No group is empty.
fn by_supervisor(services: Vec<Service>) -> impl Iterator<Item = Vec<Service>> {
    let (ours, daemons): (Vec<_>, Vec<_>) = services.into_iter().partition(local_proxy::is_ours);
    let (pods, units): (Vec<_>, Vec<_>) = daemons.into_iter().partition(Service::is_static_pod);
    [ours, units, pods]
        .into_iter()
        .filter(|group| !group.is_empty())
}
