//! Decides which services to restart, restarts them under the health gate, and rolls back if they come back worse.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::gate::{self, Verdict, Watch};
use super::history::{self, Entry, Kind};
use super::state::{Baseline, Owed};
use super::{Lock, State, local_proxy, transaction};
use crate::fixes;
use crate::host::services::{Activity, Manager, Moment, Service, Status, last_log_lines};
use crate::kube::Component;
use crate::node::local_proxy::is_ours;
use crate::node::settings::Settings;
use crate::node::{Change, Node};
use crate::probe::Probe;

pub struct Policy {
    pub manager: Manager,
    /// Restart nothing, and leave it all owed.
    pub defer: bool,
    pub spare_apiserver: bool,
    pub force: bool,
    /// A join gives the kubelet its own name back.
    pub may_rename: bool,
    /// Whether snapd only queues the restart, so that it cannot be watched.
    pub queued: bool,
    pub patience: Duration,
}

pub enum Action {
    Restart(Baseline),
    /// It has been restarted, but the run that was watching it died.
    Verify(Baseline),
    /// It stays owed, for this reason.
    Defer(&'static str),
    /// It stays owed, because restarting would do this harm.
    Withhold(String),
    /// It is failing, and reads the new files when it next starts.
    Crashed,
    /// It is stopped, or has started since the change.
    Settled,
}

pub struct Due {
    pub service: Service,
    pub action: Action,
    /// Whether an earlier restart of ours may have left it down.
    revive: bool,
}

/// What to do about each service that the change affects or that is still owed a restart. It is decided before any
/// write, while `before` still describes what is running.
pub fn survey(before: &Node, after: &Node, affected: &[Service], state: &State, policy: &Policy) -> Result<Vec<Due>> {
    let mut services: Vec<&Service> = affected.iter().collect();
    services.extend(state.owed.iter().map(|owed| &owed.service).filter(|service| !affected.contains(service)));
    let due = |service: &Service| {
        let owed = state.owed.iter().find(|owed| owed.service == *service && owed.since.is_this_boot());
        let components = after.services().find(|(found, _)| found == service).map(|(_, components)| components);
        let changed = affected.contains(service);
        let begun = owed.and_then(|owed| owed.baseline.clone());
        let action = if !changed && owed.is_none() || components.is_none() && !is_ours(service) {
            Action::Settled
        } else {
            let status = if is_ours(service) { Manager::Systemctl } else { policy.manager }.status(service)?;
            let current = !changed && !is_ours(service) && owed.is_some_and(|owed| owed.since.precedes_start(&status));
            match (status.activity, begun.clone()) {
                (Activity::Stopped | Activity::Starting, _) if !is_ours(service) => Action::Settled,
                (_, None) if current => Action::Settled,
                (Activity::Crashed, None) if !is_ours(service) => Action::Crashed,
                _ if policy.defer => Action::Defer("restarts were turned off for this run"),
                (_, Some(baseline)) if current => Action::Verify(baseline),
                (_, begun) => objection(before, after, &components.unwrap_or_default(), &status, policy)
                    .unwrap_or_else(|| {
                        Action::Restart(begun.unwrap_or_else(|| gate::baseline(before, service, &status)))
                    }),
            }
        };
        Ok(Due { service: service.clone(), action, revive: begun.is_some() })
    };
    services.into_iter().map(due).collect()
}

/// A restart also activates whatever other people have edited since the last one.
fn objection(
    before: &Node,
    after: &Node,
    components: &[Component],
    status: &Status,
    policy: &Policy,
) -> Option<Action> {
    if policy.spare_apiserver && components.contains(&Component::ApiServer) {
        return Some(Action::Defer("snaps refresh on many nodes at once, so a refresh never restarts an API server"));
    }
    if policy.force {
        return None;
    }
    let faults = fixes::faults(after, &Settings::default());
    if let Some((_, fault)) =
        faults.iter().find(|(_, fault)| fault.fatal_to.is_some_and(|hit| components.contains(&hit)))
    {
        return Some(Action::Withhold(format!("it would meet a fatal fault ({})", fault.located())));
    }
    let may_be_renamed =
        components.contains(&Component::Kubelet) && !policy.may_rename && after.naming_provider().is_none();
    let next = after.name(Component::Kubelet).ok().filter(|_| may_be_renamed)?.text;
    // kubelite tells nothing, but an edit of this very run still shows in the files.
    let running =
        Probe(before).running_kubelet_name(status.pid).or_else(|| Some(before.name(Component::Kubelet).ok()?.text))?;
    (running != next)
        .then(|| Action::Withhold(format!("it would rename the running kubelet from {running:?} to {next:?}")))
}

pub enum Outcome {
    Done,
    Queued,
    Interrupted,
    RolledBack(Failure),
}

pub struct Failure {
    pub service: Service,
    pub why: String,
    pub log: Vec<String>,
    /// The history entries that were taken back.
    pub reverted: Vec<u32>,
    /// Why the service is no better after the rollback.
    pub still_down: Option<String>,
}

/// Carries out the survey, once the change is written.
pub fn pay(lock: &Lock, node: &Node, dues: &[Due], policy: &Policy) -> Result<Outcome> {
    let mut state = State::load(lock.store)?;
    if state.owed.is_empty() {
        return Ok(Outcome::Done);
    }
    let action = |owed: &Owed| dues.iter().find(|due| due.service == owed.service).map(|due| &due.action);
    state.owed.retain(|owed| !matches!(action(owed), Some(Action::Settled | Action::Crashed)));
    let mut watched = Vec::new();
    for owed in &mut state.owed {
        if let Some(Action::Restart(baseline) | Action::Verify(baseline)) = action(owed) {
            owed.baseline = Some(baseline.clone()).filter(|_| !policy.queued);
            watched.push((owed.service.clone(), baseline.clone()));
        }
    }
    gate::catch_interrupts()?;
    state.save(lock)?;
    if watched.is_empty() {
        return Ok(Outcome::Done);
    }

    let _restarting = lock.raise("restarting")?;
    let restarted = dues.iter().filter(|due| matches!(due.action, Action::Restart(_)));
    let services: Vec<&Service> = restarted.clone().map(|due| &due.service).collect();
    let outcome = match restart(node, &services, restarted.clone().any(|due| due.revive), &watched, policy) {
        Verdict::Healthy if policy.queued => Outcome::Queued,
        Verdict::Healthy => Outcome::Done,
        Verdict::Interrupted => return Ok(Outcome::Interrupted),
        Verdict::Worse(service, why) => {
            let log = last_log_lines(&service);
            let changes =
                state.owed.iter().filter(|owed| owed.baseline.is_some()).flat_map(|owed| owed.changes.clone());
            let (restored, reverted) = roll_back(lock, node, changes.collect(), &watched)?;
            let services: Vec<&Service> = watched.iter().map(|(service, _)| service).collect();
            let still_down = match restart(&restored, &services, true, &watched, policy) {
                Verdict::Healthy => None,
                Verdict::Worse(service, why) => Some(format!("{}: {why}", service.name)),
                Verdict::Interrupted => {
                    return Ok(Outcome::RolledBack(Failure { service, why, log, reverted, still_down: None }));
                }
            };
            Outcome::RolledBack(Failure { service, why, log, reverted, still_down })
        }
    };
    let mut state = State::load(lock.store)?;
    state.owed.retain(|owed| !watched.iter().any(|(service, _)| *service == owed.service));
    if let Err(error) = state.save(lock) {
        log::warn!("the next run will check the restart again: {error:#}");
    }
    Ok(outcome)
}

fn restart(
    node: &Node,
    services: &[&Service],
    revive: bool,
    watched: &[(Service, Baseline)],
    policy: &Policy,
) -> Verdict {
    let (ours, daemons): (Vec<&Service>, Vec<&Service>) = services.iter().partition(|service| is_ours(service));
    if let Some(&first) = ours.first()
        && let Err(error) = local_proxy::sync(node, &ours)
    {
        return Verdict::Worse(first.clone(), format!("{error:#}"));
    }
    let since = Moment::now();
    if let Some(&first) = daemons.first()
        && let Err(error) = policy.manager.restart(&daemons, revive)
    {
        return Verdict::Worse(first.clone(), format!("{error:#}"));
    }
    let expected = |service: &Service| !policy.queued && (!is_ours(service) || local_proxy::is_wanted(node, service));
    let watches = watched.iter().filter(|(service, _)| expected(service)).map(|(service, baseline)| Watch {
        service,
        baseline,
        new_since: Some(&since).filter(|_| daemons.contains(&service)),
    });
    gate::wait(node, policy.manager, &watches.collect::<Vec<_>>(), policy.patience)
}

/// Restores the files as the running services last read them. An edit that someone has made since is displaced, and
/// kept in the rollback's history entry: a daemon's own wrapper may well have rewritten the file while it crashed.
fn roll_back(lock: &Lock, node: &Node, mut ids: Vec<u32>, watched: &[(Service, Baseline)]) -> Result<(Node, Vec<u32>)> {
    let node = Node::read(&node.files.disk, node.profile.clone(), None)?;
    let mut entry = Entry::new(&node, "rollback", Kind::Rollback);
    let mut restored: BTreeMap<PathBuf, _> = BTreeMap::new();
    let on_record = history::ids(lock.store)?;
    ids.sort_unstable();
    ids.dedup();
    for id in ids.into_iter().rev() {
        let (old, changes) = match history::journal(lock.store)? {
            Some(unclosed) if unclosed.0.id == id => unclosed,
            _ if !on_record.contains(&id) => continue,
            _ => {
                history::entry(lock.store, id).and_then(|old| Ok((old.clone(), history::changes(lock.store, &old)?)))?
            }
        };
        if old.revision == node.revision {
            restored.extend(changes.into_iter().map(|Change { path, before, .. }| (path, before)));
            entry.reverts.push(id);
            entry.edits.extend(old.edits.into_iter().filter(|_| old.kind == Kind::Change));
        }
    }
    let mut after = node.clone();
    restored.into_iter().try_for_each(|(path, content)| after.replace_file(&path, content))?;
    entry.restarts = node.affected_services(&after);
    entry.restarts.extend(watched.iter().map(|(service, _)| service.clone()));
    entry.restarts.sort();
    entry.restarts.dedup();
    let reverted = entry.reverts.clone();
    if !reverted.is_empty() {
        transaction::commit(lock, &node, entry, &after.files.changes())?;
    }
    Ok((after, reverted))
}
