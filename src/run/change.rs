//! Carries out a change with its restarts.

use anyhow::{Result, ensure};

use super::{Run, record};
use crate::host::clock::Moment;
use crate::host::services::Service;
use crate::node::{FileChange, Node, local_proxy};
use crate::observe::{self, LiveSystem, Observer};
use crate::plan::{EditRecord, MayRestart, RunsIn};
use crate::probe::Depth;
use crate::report::Report;
use crate::restart::{self, Ending, RestartOutcome, RestartRules, Restarter};
use crate::store::history::Entry;
use crate::store::pending::Baseline;
use crate::store::{Lock, State, Store, transaction};

/// A change that is written or, in a dry run, would be.
pub struct CarriedOut {
    id: Option<u32>,
    changes: Vec<FileChange>,
    /// An error here leaves the change in place, and its restarts pending.
    restarts: Result<RestartOutcome>,
}

impl CarriedOut {
    /// If the change was rolled back, those of its edits that stay all the same.
    pub fn kept_after_rollback(&self) -> Option<&[EditRecord]> {
        self.restarts.as_ref().ok()?.kept_of(self.id?)
    }

    /// For a dry run, which otherwise says that a service that is down is left so.
    pub fn plan_starts(&mut self, revived: &[Service]) {
        if let Ok(outcome) = &mut self.restarts {
            for service in revived {
                outcome.set(service, Ending::Planned);
            }
        }
    }

    /// For after the findings, which come first in a report.
    pub fn report(self, node: &Node, report: &mut Report) -> Result<()> {
        report.show_changes(node, &self.changes);
        let mut restarts = self.restarts?;
        let error = restarts.error.take();
        report.show_restarts(node, restarts, self.id);
        error.map_or(Ok(()), Err)
    }
}

impl Run<'_> {
    /// Turns `before` into `after`, with `entry.restarts`. Without the lock this is a dry run.
    pub(super) fn carry_out(
        &self,
        lock: Option<&Lock>,
        before: &Node,
        after: &Node,
        entry: Entry,
    ) -> Result<CarriedOut> {
        self.guard(before, after, &entry.restarts)?;
        self.carry_out_unguarded(lock, before, after, entry)
    }

    /// For when the state folder has no room. The change is in no history, and its trial ends with this run.
    pub(super) fn carry_out_unrecorded(
        &self,
        before: &Node,
        after: &Node,
        entry: Entry,
    ) -> Result<CarriedOut> {
        if !self.host.disk.is_live() {
            let changes = after.files.changes();
            transaction::write_unrecorded(before, &changes)?;
            let restarts = Ok(self.skipped(before, entry.restarts));
            return Ok(CarriedOut {
                id: None,
                changes,
                restarts,
            });
        }
        let (store, _folder) = Store::in_memory(self.host)?;
        let run = Run {
            store: &store,
            profile: self.profile.clone(),
            ..*self
        };
        run.carry_out_unguarded(
            Some(&super::lock(&store, self.rules)?),
            before,
            after,
            entry,
        )
    }

    /// For a change that takes the place of whatever is on trial for these services.
    pub(super) fn end_trials(&self, lock: &Lock, services: &[Service]) -> Result<()> {
        let mut state = State::load(self.store)?;
        services.iter().for_each(|service| state.settle(service));
        state.save(lock)
    }

    fn carry_out_unguarded(
        &self,
        lock: Option<&Lock>,
        before: &Node,
        after: &Node,
        mut entry: Entry,
    ) -> Result<CarriedOut> {
        let changes = after.files.changes();
        let affected = entry.restarts.clone();
        let system = LiveSystem::new(self.host, before);
        let observer = Observer::new(&system, self.store);
        let rules = self.restart_rules(&system);
        if !self.host.disk.is_live() {
            entry.restarts.clear();
        }

        // An undo counts even if someone has taken the edit out already, or the change would stand for ever.
        let is_recorded =
            !changes.is_empty() || entry.service_patch.is_some() || !entry.reverts.is_empty();
        let mut id = None;
        if let Some(lock) = lock
            && is_recorded
        {
            if self.may_probe() {
                let of_pods = self.look_before_the_write(&observer, before, &affected)?;
                entry.baselines.extend(of_pods);
            }
            id = Some(transaction::commit(
                lock,
                before,
                entry,
                &changes,
                &Moment::now,
            )?);
            if self.may_probe() && self.job.no_restart {
                observe::load_stock_port_units(&affected);
            }
        }

        let restarts = match lock {
            _ if !self.host.disk.is_live() => Ok(self.skipped(before, affected)),
            Some(lock) => self.restart(lock, &observer, rules, before),
            None if self.rules.is_before_a_start() => Ok(RestartOutcome::default()),
            None => Ok(restart::preview(
                &observer, rules, before, after, &affected,
            )?),
        };
        Ok(CarriedOut {
            id,
            changes,
            restarts,
        })
    }

    /// With a supervisor that does not answer, it is better not to begin. Gives the baselines of the static pods.
    fn look_before_the_write(
        &self,
        observer: &Observer,
        node: &Node,
        affected: &[Service],
    ) -> Result<Vec<(Service, Baseline)>> {
        if affected.is_empty() {
            return Ok(Vec::new());
        }
        let snapshot = observer.look(node, Depth::Gate).of_a_supervised_node()?;
        // While the files are still those that the daemons have read.
        record::record_now(self.store, node, &snapshot);
        let mut baselines = Vec::new();
        for service in affected {
            let status = observer.status(&snapshot, service)?;
            if service.is_static_pod() {
                ensure!(
                    !self.job.no_restart || self.job.force,
                    "the kubelet restarts {} as soon as its manifest changes; leave out --no-restart, or add --force \
                     to do without the health check",
                    service.name
                );
                baselines.push((
                    service.clone(),
                    restart::baseline(node, &snapshot, service, &status),
                ));
            }
        }
        Ok(baselines)
    }

    pub(super) fn restart_rules(&self, system: &LiveSystem) -> RestartRules {
        let is_joining = self.job.request.is_some() || self.store.has_join();
        RestartRules {
            may_restart: if self.job.no_restart {
                MayRestart::Nothing
            } else {
                self.rules.restarts
            },
            queued: system.has_only_snapctl() && self.rules.runs_in == RunsIn::SnapHook,
            force: self.job.force,
            may_rename: self.rules.runs_in == RunsIn::Join && is_joining,
            is_attended: self.rules.is_a_persons(),
            is_before_a_start: self.rules.is_before_a_start(),
            gate_wait: self.rules.gate_wait,
        }
    }

    fn restart(
        &self,
        lock: &Lock,
        observer: &Observer,
        rules: RestartRules,
        node: &Node,
    ) -> Result<RestartOutcome> {
        let state = State::load(self.store)?;
        // A start runs no other program, unless the last one may have failed on a change of ours.
        let has_work = if self.rules.is_before_a_start() {
            state.has_trial()
        } else {
            !state.pending.is_empty()
        };
        if !has_work {
            return Ok(RestartOutcome::default());
        }
        if rules.may_restart != MayRestart::Nothing {
            observe::catch_interrupts()?;
        }
        Restarter::new(observer, rules, &node.read_again()?).run(lock)
    }

    /// The restarts that a file tree under `--root` would need.
    fn skipped(&self, node: &Node, affected: Vec<Service>) -> RestartOutcome {
        let mut outcome = RestartOutcome::default();
        if self.rules.restarts == MayRestart::Nothing {
            return outcome;
        }
        let is_stopped = node.is_stopped();
        for service in affected {
            // The kubelet needs no telling that a manifest has changed.
            if !service.is_static_pod() && (!is_stopped || local_proxy::is_ours(&service)) {
                outcome.set(&service, Ending::Skipped);
            }
        }
        outcome
    }

    /// A pending restart is a fault that remains, though the files are right.
    pub(super) fn report_pending(&self, node: &Node, report: &mut Report) -> Result<()> {
        if !self.may_probe() {
            return Ok(());
        }
        let system = LiveSystem::new(self.host, node);
        let rules = RestartRules {
            may_restart: MayRestart::Nothing,
            ..self.restart_rules(&system)
        };
        report.show_pending(restart::preview(
            &Observer::new(&system, self.store),
            rules,
            node,
            node,
            &[],
        )?);
        Ok(())
    }
}
