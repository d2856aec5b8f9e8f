//! Restarts services under the health gate, and rolls back if they come back worse.

use anyhow::Result;

use super::decide::{Action, Due, Policy};
use super::gate::{self, GateResult, Watch};
use super::{local_proxy, rollback};
use crate::host::services::{Moment, Service, last_log_lines};
use crate::node::local_proxy::is_ours;
use crate::node::{FileChange, Node};
use crate::store::state::{Baseline, Owed};
use crate::store::{Lock, State};

pub enum RestartResult {
    Done,
    Queued,
    Interrupted,
    RolledBack(Failure),
}

pub struct Failure {
    pub service: Service,
    pub why: String,
    pub log: Vec<String>,
    /// The history entries that were taken back. Nothing, if the old files could not be put back.
    pub reverted: Option<Vec<u32>>,
    /// What had to be changed again, because the service does not start with the old files.
    pub cured: Vec<FileChange>,
    /// Why the service is no better after the rollback.
    pub still_down: Option<String>,
}

/// Carries out the survey, once the change is written.
pub fn pay(lock: &Lock, node: &Node, dues: &[Due], policy: &Policy) -> Result<RestartResult> {
    let mut state = State::load(lock.store)?;
    if state.owed.is_empty() {
        return Ok(RestartResult::Done);
    }
    let due = |owed: &Owed| dues.iter().find(|due| due.service == owed.service);
    state.owed.retain(|owed| {
        !due(owed).is_some_and(|due| matches!(due.action, Action::Settled | Action::Idle(_)))
    });
    let (mut watched, mut suspects) = (Vec::new(), Vec::new());
    for owed in &mut state.owed {
        if let Some(Due {
            action: Action::Restart(baseline) | Action::Verify(baseline),
            proven,
            ..
        }) = due(owed)
        {
            owed.changes.retain(|change| !proven.contains(&change.id));
            owed.baseline = Some(baseline.clone()).filter(|_| !policy.queued);
            suspects.extend(
                owed.changes
                    .iter()
                    .map(|change| change.id)
                    .filter(|_| !policy.queued),
            );
            watched.push((owed.service.clone(), baseline.clone()));
        }
    }
    gate::catch_interrupts()?;
    state.save(lock)?;
    if watched.is_empty() {
        return Ok(RestartResult::Done);
    }

    let _restarting = lock.raise("restarting")?;
    let restarted = dues
        .iter()
        .filter(|due| matches!(due.action, Action::Restart(_)));
    let services: Vec<&Service> = restarted.clone().map(|due| &due.service).collect();
    let begun = Moment::now();
    let outcome = match restart(
        node,
        &services,
        restarted.clone().any(|due| due.revive),
        &watched,
        policy,
    ) {
        GateResult::Healthy if policy.queued => RestartResult::Queued,
        GateResult::Healthy => RestartResult::Done,
        GateResult::Interrupted => return Ok(RestartResult::Interrupted),
        GateResult::Worse(service, why) => {
            let log = last_log_lines(&service);
            let mut failure = Failure {
                service,
                why,
                log,
                reverted: None,
                cured: Vec::new(),
                still_down: None,
            };
            let stopped = |service| {
                !is_ours(service)
                    && policy
                        .manager
                        .status(service)
                        .is_ok_and(|status| gate::is_left_stopped(node, &status, Some(&begun)))
            };
            let revived: Vec<_> = watched
                .iter()
                .filter(|(service, _)| !stopped(service))
                .cloned()
                .collect();
            // Where this does not come to an end, the restart stays owed, and the next run carries on.
            match failure.roll_back(lock, node, suspects, &revived, policy) {
                Ok(GateResult::Healthy) => {}
                Ok(GateResult::Worse(service, why)) => {
                    failure.still_down = Some(format!("{}: {why}", service.name))
                }
                Ok(GateResult::Interrupted) => return Ok(RestartResult::RolledBack(failure)),
                Err(error) => {
                    return Ok(RestartResult::RolledBack(Failure {
                        still_down: Some(format!("{error:#}")),
                        ..failure
                    }));
                }
            }
            RestartResult::RolledBack(failure)
        }
    };
    let settle = |mut state: State| {
        state
            .owed
            .retain(|owed| !watched.iter().any(|(service, _)| *service == owed.service));
        state.save(lock)
    };
    if let Err(error) = State::load(lock.store).and_then(settle) {
        log::warn!("the next run will check the restart again: {error:#}");
    }
    Ok(outcome)
}

impl Failure {
    fn roll_back(
        &mut self,
        lock: &Lock,
        node: &Node,
        suspects: Vec<u32>,
        watched: &[(Service, Baseline)],
        policy: &Policy,
    ) -> Result<GateResult> {
        let services: Vec<&Service> = watched.iter().map(|(service, _)| service).collect();
        let (restored, entry) = rollback::take_back(lock, node, suspects, &services)?;
        self.reverted = Some(entry.reverts);
        let kind = restart(&restored, &services, true, watched, policy);
        if let GateResult::Worse(..) = kind
            && let Some(cured) = rollback::cure_again(lock, &restored, &entry.edits, &services)?
        {
            self.cured = cured.files.changes();
            return Ok(restart(&cured, &services, true, watched, policy));
        }
        Ok(kind)
    }
}

fn restart(
    node: &Node,
    services: &[&Service],
    revive: bool,
    watched: &[(Service, Baseline)],
    policy: &Policy,
) -> GateResult {
    let (ours, daemons): (Vec<&Service>, Vec<&Service>) =
        services.iter().partition(|service| is_ours(service));
    if let Some(&first) = ours.first()
        && let Err(error) = local_proxy::sync(node, &ours)
    {
        return GateResult::Worse(first.clone(), format!("{error:#}"));
    }
    let since = Moment::now();
    if let Some(&first) = daemons.first()
        && let Err(error) = policy.manager.restart(&daemons, revive)
    {
        return GateResult::Worse(first.clone(), format!("{error:#}"));
    }
    let expected = |service: &Service| {
        !policy.queued && (!is_ours(service) || local_proxy::is_wanted(node, service))
    };
    let watches =
        watched
            .iter()
            .filter(|(service, _)| expected(service))
            .map(|(service, baseline)| Watch {
                service,
                baseline,
                new_since: Some(&since).filter(|_| daemons.contains(&service)),
            });
    gate::wait(
        node,
        policy.manager,
        &watches.collect::<Vec<_>>(),
        policy.patience,
    )
}
