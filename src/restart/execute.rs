//! Carries out what `decide` says, round after round, until no service is left to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::decide::{Action, Health, Process, decide};
use super::observe::{Observation, Observer, Trouble};
use super::rollback::{Rollback, RollbackPlan};
use super::system::Pause;
use super::{Ending, Failure, RestartOutcome, RestartRules, RollbackOutcome, System, gate};
use crate::host::clock::Moment;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, IfDown};
use crate::kube::Component::ApiServer;
use crate::node::{Node, local_proxy};
use crate::store::pending::{Baseline, PendingRestart, Stage};
use crate::store::transaction::{self, Stale};
use crate::store::{Lock, State, Store};

/// How long the rounds may go on failing before the rest is left to a later run.
const ERROR_PATIENCE: Duration = Duration::from_secs(30);

pub struct Restarter<'a> {
    observer: Observer<'a>,
    /// The services about which this run has nothing more to do.
    finished: BTreeSet<Service>,
    /// The services that this run has restarted or waited for.
    watched: BTreeSet<Service>,
    outcome: RestartOutcome,
}

struct Decision {
    pending: PendingRestart,
    seen: Observation,
    action: Action,
}

impl<'a> Restarter<'a> {
    /// `node` is as it is on disk.
    pub fn new(system: &'a dyn System, store: &'a Store, rules: RestartRules, node: &Node) -> Self {
        Self {
            observer: Observer {
                system,
                store,
                rules,
                on_disk: node.clone(),
                next: node.clone(),
                watches: BTreeMap::new(),
                asked: BTreeMap::new(),
                have_quit: BTreeSet::new(),
                apiserver_is_pending: false,
            },
            finished: BTreeSet::new(),
            watched: BTreeSet::new(),
            outcome: RestartOutcome::default(),
        }
    }

    /// What the first round would do once the node is `next`. Nothing is written or restarted.
    pub fn preview(mut self, next: &Node, affected: &[Service]) -> Result<RestartOutcome> {
        let now = self.observer.system.now();
        let mut state = State::load(self.observer.store)?;
        for service in affected {
            if service.is_static_pod() {
                self.outcome.set(service, Ending::Planned);
                self.finished.insert(service.clone());
            }
            state.pending_of(service, &now).note_write(&now);
        }
        self.observer.next = next.clone();
        for decision in self.decisions(&state)? {
            let ending = match (&decision.action, &decision.seen.trouble) {
                (
                    Action::RollBack,
                    Some(Trouble {
                        rollback: Rollback::Possible(plan),
                        ..
                    }),
                ) => Some(Ending::RollbackPlanned(plan.entry.reverts.clone())),
                (Action::Restart(_) | Action::QueueRestart | Action::Wait, _) => {
                    Some(Ending::Planned)
                }
                _ => self.ending(&decision),
            };
            if let Some(ending) = ending {
                self.outcome.set(&decision.pending.service, ending);
            }
            if decision.action == Action::GiveUp {
                self.note_failure(decision.pending.service, decision.seen.trouble);
            }
        }
        Ok(self.outcome)
    }

    pub fn run(mut self, lock: &Lock) -> Result<RestartOutcome> {
        // A pre-start run must not wait for the lock while we wait for its start.
        let _restarting = lock.raise("restarting")?;
        let system = self.observer.system;
        let mut waiting_since = system.now().uptime;
        let mut last_good_round = waiting_since;
        loop {
            let failures = self.outcome.failures.len();
            let waiting = match self.round(lock) {
                Ok(waiting) => waiting,
                Err(error) => {
                    // A query that fails says nothing about the change, and is asked again.
                    let patience = ERROR_PATIENCE.min(self.observer.rules.gate_wait);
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
            let progress = format!("{} ({} s)", self.awaited(first), waited.as_secs());
            let is_interrupted = system.pause(&progress) == Pause::Interrupted;
            if is_interrupted || waited >= self.observer.rules.gate_wait {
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
        match self
            .observer
            .watches
            .get(service)
            .and_then(|watch| watch.silent.as_ref())
        {
            Some(check) => format!("{check} to answer"),
            None if self.observer.watches.contains_key(service) => {
                format!("{} to stay up", service.name)
            }
            None => format!("{} to start", service.name),
        }
    }

    /// The API server comes first, because whether the others may restart depends on it.
    fn decisions(&mut self, state: &State) -> Result<Vec<Decision>> {
        let mut unfinished = state.pending.clone();
        unfinished.retain(|pending| !self.finished.contains(&pending.service));
        if !self.observer.rules.minds_static_pods {
            unfinished.retain(|pending| !pending.service.is_static_pod());
        }
        unfinished.sort_by_key(|pending| {
            !self
                .observer
                .next
                .components_of(&pending.service)
                .contains(&ApiServer)
        });
        let mut decisions = Vec::new();
        for mut pending in unfinished {
            let seen = self.observer.observe(&mut pending)?;
            let action = decide(&pending.stage, &seen.observed, &self.observer.rules);
            if seen.observed.runs_apiserver {
                let is_old = matches!(seen.observed.process, Process::Old(_));
                self.observer.apiserver_is_pending =
                    is_old && matches!(action, Action::Defer(_) | Action::Withhold(_));
            }
            decisions.push(Decision {
                pending,
                seen,
                action,
            });
        }
        Ok(decisions)
    }

    /// Gives the services to look at again.
    fn round(&mut self, lock: &Lock) -> Result<Vec<Service>> {
        let mut state = State::load(lock.store)?;
        let saved = state.pending.clone();
        let mut decisions = self.decisions(&state)?;
        // One failure at a time, and the earliest: the others may be its effects.
        let first_failure = decisions
            .iter()
            .enumerate()
            .filter(|(_, decision)| matches!(decision.action, Action::RollBack | Action::GiveUp))
            .min_by_key(|(_, decision)| decision.seen.trouble.as_ref().map(|trouble| trouble.at))
            .map(|(index, _)| index);
        let failure = first_failure.map(|index| decisions.remove(index));
        if failure.is_some() {
            // These would act on files that are about to change again.
            decisions
                .retain(|decision| matches!(decision.action, Action::Settle | Action::Release));
        }

        for decision in &mut decisions {
            self.advance(decision, &mut state)?;
        }
        if state.pending != saved {
            state.save(lock)?;
        }
        if let Some(decision) = failure {
            self.go_back(lock, decision, state)?;
        } else {
            self.restart(lock, &decisions, state)?;
        }
        let services = saved.into_iter().map(|pending| pending.service);
        Ok(services
            .filter(|service| !self.finished.contains(service))
            .collect())
    }

    /// Moves the pending restart to the stage that the action calls for.
    fn advance(&mut self, decision: &mut Decision, state: &mut State) -> Result<()> {
        let system = self.observer.system;
        let service = decision.pending.service.clone();
        let status = &decision.seen.status;
        let pending = &mut decision.pending;
        match decision.action {
            Action::Restart(_) => {
                let stage = match &pending.stage {
                    Stage::OnTrial(_) | Stage::Restoring(_) => pending.stage.clone(),
                    _ => {
                        let running = self.observer.started_on(pending, status)?.node;
                        let baseline = gate::baseline(system, &running, &service, status);
                        if baseline.stable
                            && let Some(started) = status.started
                        {
                            pending.note_answer(started);
                        }
                        Stage::OnTrial(baseline)
                    }
                };
                pending.begin(stage, &system.now());
            }
            Action::Defer(_) | Action::Withhold(_)
                if pending.stage == Stage::Unread && status.is_steady(system.now().uptime) =>
            {
                pending.stage = Stage::Deferred
            }
            Action::Release => {
                let mut from = system.now();
                if let (Activity::Running, Some(started)) = (status.activity, status.started) {
                    from = Moment {
                        uptime: started.just_before(),
                        ..from
                    };
                }
                pending.begin(Stage::Unproven, &from);
                if let Process::New(Health::Answering(_)) = decision.seen.observed.process {
                    pending.note_answer(system.now().uptime);
                }
            }
            _ => {}
        }
        let is_over = match decision.action {
            Action::Settle | Action::LeaveDown | Action::ReportLateFailure => true,
            Action::Release => pending.changes.is_empty(),
            _ => false,
        };
        if is_over {
            state.settle(&service);
        } else {
            state.update(pending.clone());
        }

        if matches!(decision.action, Action::Restart(_) | Action::Wait) {
            self.watched.insert(service);
            return Ok(());
        }
        if let Some(ending) = self.ending(decision) {
            self.outcome.set(&service, ending);
        }
        self.finished.insert(service);
        Ok(())
    }

    fn ending(&self, decision: &Decision) -> Option<Ending> {
        let service = &decision.pending.service;
        Some(match &decision.action {
            Action::Defer(delay) => Ending::Deferred(delay.clone()),
            Action::Withhold(harm) => Ending::Withheld(harm.clone()),
            Action::QueueRestart => Ending::Queued,
            Action::LeaveDown if decision.seen.status.activity == Activity::Failed => {
                Ending::LeftFailed
            }
            Action::LeaveDown => Ending::LeftCrashing,
            Action::ReportLateFailure => Ending::FailingAfterProof,
            _ if self
                .outcome
                .endings
                .contains(&(service.clone(), Ending::Failed)) =>
            {
                return None;
            }
            _ if self.watched.contains(service) => Ending::Done,
            _ => return None,
        })
    }

    /// Our own units go first, since a daemon may need them.
    fn restart(&mut self, lock: &Lock, decisions: &[Decision], mut state: State) -> Result<()> {
        for action in [
            Action::Restart(IfDown::Leave),
            Action::Restart(IfDown::Start),
            Action::QueueRestart,
        ] {
            let services = decisions
                .iter()
                .filter(|decision| decision.action == action)
                .map(|decision| decision.pending.service.clone());
            let (mut ours, daemons): (Vec<Service>, Vec<Service>) =
                services.partition(local_proxy::is_ours);
            ours.sort();
            for services in [ours, daemons] {
                let Some(first) = services.first() else {
                    continue;
                };
                let if_down = if action == Action::Restart(IfDown::Start) {
                    IfDown::Start
                } else {
                    IfDown::Leave
                };
                let result = self
                    .observer
                    .system
                    .supervisor(first)
                    .restart(&services, if_down);
                if action == Action::QueueRestart {
                    result?;
                    services.iter().for_each(|service| state.settle(service));
                    state.save(lock)?;
                    continue;
                }
                // An error decides nothing: someone else's restart cancels ours too. The next round looks.
                let answer = match result {
                    Ok(()) => "its old process is still there".to_owned(),
                    Err(error) => format!("{error:#}"),
                };
                for service in services {
                    self.observer.have_quit.remove(&service);
                    self.observer.asked.insert(service, answer.clone());
                }
            }
        }
        Ok(())
    }

    fn go_back(&mut self, lock: &Lock, decision: Decision, mut state: State) -> Result<()> {
        let service = decision.pending.service.clone();
        self.outcome.set(&service, Ending::Failed);
        let Some(Trouble {
            rollback: Rollback::Possible(plan),
            what,
            start_id,
            ..
        }) = decision.seen.trouble
        else {
            self.finished.insert(service.clone());
            self.note_failure(service.clone(), decision.seen.trouble);
            state.settle(&service);
            return state.save(lock);
        };
        let log = self
            .observer
            .system
            .supervisor(&service)
            .log(&service, start_id.as_deref());
        // Without the changes that are proven, so that the restored settings do not put them on trial again.
        let mut pending = decision.pending;
        if pending.stage == Stage::Deferred {
            pending.stage = Stage::OnTrial(Baseline::unwatched());
        }
        state.update(pending);
        let written = state.save(lock).and_then(|()| self.roll_back(lock, *plan));
        let rollback = match written {
            Ok(done) => done,
            // The next round plans it again.
            Err(error) if error.is::<Stale>() => return Ok(()),
            Err(error) => {
                self.finished
                    .extend(state.pending.into_iter().map(|pending| pending.service));
                RollbackOutcome::CouldNotWrite(format!("{error:#}"))
            }
        };
        self.outcome.failures.push(Failure {
            service,
            what,
            log,
            rollback,
        });
        Ok(())
    }

    fn roll_back(&mut self, lock: &Lock, plan: RollbackPlan) -> Result<RollbackOutcome> {
        let RollbackPlan {
            before,
            after,
            entry,
            kept,
            kept_changes,
        } = plan;
        let now = || self.observer.system.now();
        transaction::commit(lock, &before, entry.clone(), &after.files.changes(), &now)?;
        for service in &entry.restarts {
            self.finished.remove(service);
            self.observer.asked.remove(service);
            self.outcome.forget(service);
            if self.watched.contains(service) {
                self.outcome.set(service, Ending::Failed);
            }
        }
        self.observer.on_disk = before.read_again()?;
        self.observer.next = self.observer.on_disk.clone();
        Ok(RollbackOutcome::Done {
            reverted: entry.reverts,
            kept,
            kept_changes,
        })
    }

    fn note_failure(&mut self, service: Service, trouble: Option<Trouble>) {
        let Some(Trouble {
            what,
            start_id,
            rollback: Rollback::Impossible(why),
            ..
        }) = trouble
        else {
            return;
        };
        let log = self
            .observer
            .system
            .supervisor(&service)
            .log(&service, start_id.as_deref());
        self.outcome.failures.push(Failure {
            service,
            what,
            log,
            rollback: RollbackOutcome::Impossible(why),
        });
    }
}
