//! One decision for each pending restart, and what a dry run makes of them.

use anyhow::Result;

use super::assess::{Assessment, Assessor};
use super::decide::{Action, Process, decide};
use super::rollback::Rollback;
use super::{Ending, Failure, RestartOutcome, RestartRules, RollbackOutcome};
use crate::host::services::Service;
use crate::host::supervisor::Activity;
use crate::kube::Component::ApiServer;
use crate::node::Node;
use crate::observe::{Observer, System};
use crate::probe::Depth;
use crate::store::State;
use crate::store::pending::{Baseline, PendingRestart};

pub struct Decision {
    /// Without the changes that have turned out to be proven.
    pub pending: PendingRestart,
    pub seen: Assessment,
    pub action: Action,
}

/// The API server comes first, because whether the others may restart depends on it.
pub fn decide_all(assessor: &mut Assessor, mut all: Vec<PendingRestart>) -> Result<Vec<Decision>> {
    if !assessor.rules.is_attended {
        all.retain(|it| !it.service.is_static_pod() && !assessor.next.runs_datastore(&it.service));
    }
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let snapshot = assessor.look(&assessor.on_disk, Depth::Gate)?;
    let runs_apiserver = |pending: &PendingRestart| {
        assessor
            .next
            .components_of(&pending.service)
            .contains(&ApiServer)
    };
    let (apiserver, others): (Vec<_>, Vec<_>) = all.into_iter().partition(runs_apiserver);

    let mut decisions = Vec::new();
    for mut pending in apiserver.into_iter().chain(others) {
        let seen = assessor.assess(&mut pending, &snapshot)?;
        let action = decide(&pending.stage, &seen.situation, &assessor.rules);
        if seen.situation.runs_apiserver {
            let is_old = matches!(seen.situation.process, Process::Old(_));
            let is_put_off = matches!(action, Action::Defer(_) | Action::Withhold(_));
            assessor.apiserver_is_pending = is_old && is_put_off;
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
        let changes = self
            .pending
            .changes
            .iter()
            .map(|change| change.id)
            .collect();
        Some(match &self.action {
            Action::Defer(delay) => Ending::Deferred(delay.clone()),
            Action::Withhold(harm) => Ending::Withheld(harm.clone()),
            Action::QueueRestart => Ending::Queued,
            Action::Suspend(why) => Ending::Hindered(why.clone(), changes),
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
    observer: &Observer,
    rules: RestartRules,
    on_disk: &Node,
    next: &Node,
    affected: &[Service],
) -> Result<RestartOutcome> {
    let system = observer.system;
    let now = system.now();
    let mut state = State::load(observer.store)?;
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
    let mut assessor = Assessor::new(observer, rules, on_disk);
    assessor.next = next.clone();
    for decision in decide_all(&mut assessor, state.pending)? {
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
