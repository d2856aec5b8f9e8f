//! One decision for each pending restart, and what a dry run makes of them.

use anyhow::Result;

use super::decide::{Action, Process, decide};
use super::observe::{Observation, Observer};
use super::rollback::Rollback;
use super::{Ending, Failure, RestartOutcome, RestartRules, RollbackOutcome, System};
use crate::host::services::Service;
use crate::host::supervisor::Activity;
use crate::kube::Component::ApiServer;
use crate::node::Node;
use crate::store::pending::{Baseline, PendingRestart};
use crate::store::{State, Store};

pub struct Decision {
    /// Without the changes that have turned out to be proven.
    pub pending: PendingRestart,
    pub seen: Observation,
    pub action: Action,
}

/// The API server comes first, because whether the others may restart depends on it.
pub fn decide_all(observer: &mut Observer, mut all: Vec<PendingRestart>) -> Result<Vec<Decision>> {
    if !observer.rules.minds_static_pods {
        all.retain(|pending| !pending.service.is_static_pod());
    }
    let runs_apiserver = |pending: &PendingRestart| {
        observer
            .next
            .components_of(&pending.service)
            .contains(&ApiServer)
    };
    let (apiserver, others): (Vec<_>, Vec<_>) = all.into_iter().partition(runs_apiserver);

    let mut decisions = Vec::new();
    for mut pending in apiserver.into_iter().chain(others) {
        let seen = observer.observe(&mut pending)?;
        let action = decide(&pending.stage, &seen.observed, &observer.rules);
        if seen.observed.runs_apiserver {
            let is_old = matches!(seen.observed.process, Process::Old(_));
            let is_put_off = matches!(action, Action::Defer(_) | Action::Withhold(_));
            observer.apiserver_is_pending = is_old && is_put_off;
        }
        decisions.push(Decision {
            pending,
            seen,
            action,
        });
    }
    Ok(decisions)
}

impl Decision {
    pub fn service(&self) -> &Service {
        &self.pending.service
    }

    /// What there is to say of the action itself, where it is the last for this service.
    pub fn ending(&self) -> Option<Ending> {
        let baseline = self.pending.stage.baseline();
        Some(match &self.action {
            Action::Defer(delay) => Ending::Deferred(delay.clone()),
            Action::Withhold(harm) => Ending::Withheld(harm.clone()),
            Action::QueueRestart => Ending::Queued,
            Action::LeaveDown if baseline.is_some_and(Baseline::is_of_a_revival) => {
                Ending::NotRevived
            }
            Action::LeaveDown if self.seen.status.activity == Activity::Failed => {
                Ending::LeftFailed
            }
            Action::LeaveDown => Ending::LeftCrashing,
            Action::ReportLateFailure => Ending::FailingAfterProof,
            Action::GiveUp => Ending::Failed,
            _ => return None,
        })
    }

    /// The failure that `GiveUp` leaves as it is.
    pub fn lasting_failure(&self, system: &dyn System) -> Option<Failure> {
        let trouble = self.seen.trouble.as_ref()?;
        match (&self.action, &trouble.rollback) {
            (Action::GiveUp, Rollback::Impossible(why)) => Some(Failure {
                service: self.service().clone(),
                what: trouble.what.clone(),
                log: trouble.log(system, self.service()),
                rollback: RollbackOutcome::Impossible(why.clone()),
            }),
            _ => None,
        }
    }
}

/// What the first round would do once `on_disk` has become `next`. Nothing is written or restarted.
pub fn preview(
    system: &dyn System,
    store: &Store,
    rules: RestartRules,
    on_disk: &Node,
    next: &Node,
    affected: &[Service],
) -> Result<RestartOutcome> {
    let now = system.now();
    let mut state = State::load(store)?;
    let mut outcome = RestartOutcome::default();
    for service in affected {
        if service.is_static_pod() {
            // The write itself would restart it.
            state.settle(service);
            outcome.set(service, Ending::Planned);
        } else {
            state.pending_of(service, &now).note_write(&now);
        }
    }
    let mut observer = Observer::new(system, store, rules, on_disk);
    observer.next = next.clone();
    for decision in decide_all(&mut observer, state.pending)? {
        let rollback = decision
            .seen
            .trouble
            .as_ref()
            .map(|trouble| &trouble.rollback);
        let ending = match (&decision.action, rollback) {
            (Action::RollBack, Some(Rollback::Possible(plan))) => {
                Some(Ending::RollbackPlanned(plan.entry.reverts.clone()))
            }
            (Action::Restart(_) | Action::QueueRestart | Action::Wait, _) => Some(Ending::Planned),
            _ => decision.ending(),
        };
        if let Some(ending) = ending {
            outcome.set(decision.service(), ending);
        }
        outcome.failures.extend(decision.lasting_failure(system));
    }
    Ok(outcome)
}
