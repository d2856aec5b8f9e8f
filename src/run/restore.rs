//! `hook restore`: gives daemons their last good settings back, as one change.

use anyhow::Result;

use super::inputs::Inputs;
use super::{Run, RunMode, restore_choice};
use crate::diagnosis::{Diagnosis, Outside};
use crate::finding::{Edit, Finding, Purpose};
use crate::fixes::Context;
use crate::host::supervisor::Activity;
use crate::kube::Component;
use crate::node::Node;
use crate::observe::{DaemonState, LiveSystem, Observer, Pause, Snapshot};
use crate::plan::{EditRecord, Plan, Request, Scope};
use crate::probe::{Depth, HealthCheck};
use crate::report::{Outcome, Report};
use crate::restart::PROOF;
use crate::store::history::{self, Entry, Kind, UnattendedRevert};
use crate::store::last_good::{LastGood, Records};
use crate::store::pending::Baseline;
use crate::store::{Lock, State, Store};

pub struct Restore {
    /// The node with all or some of the settings of the records.
    pub after: Node,
    pub records: Vec<LastGood>,
    /// The names of the settings that stay, because they are protections and have been in force.
    pub protected: Vec<String>,
}

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let lock = match run.job.mode {
        RunMode::Apply => Some(super::lock(run.store, run.rules)?),
        _ => None,
    };
    run.recover(lock.as_ref(), report)?;
    let node = run.read_node()?;
    report.identify(&node);
    let restore = restore_choice::choose(run, &node, report)?;
    run.restore(lock.as_ref(), &node, &restore, None, report)?;
    let is_in_force =
        lock.is_some() && run.may_probe() && !run.job.no_restart && !report.taken_back;
    if is_in_force && !report.still_down && !report.changed.is_empty() {
        run.await_working(&restore, report)?;
    }
    Ok(())
}

impl Run<'_> {
    /// The edits of our own that the restore takes back, and that the next start would make again. One of them may be
    /// the cause. A fix of a fatal fault cannot be.
    fn edits_to_hold(&self, before: &Node, after: &Node) -> Vec<EditRecord> {
        let Ok(inputs) = Inputs::of_run(self) else {
            return Vec::new();
        };
        let context = Context::offline(&inputs.settings);
        let edits_on = |node: &Node| {
            let plan = Plan::make(node, &context, &Scope::unattended(), &inputs.patches, &[]);
            let mut records = Vec::new();
            for found in &plan.findings {
                if found.is_planned() && found.finding.fatal_to.is_none() {
                    records.extend(found.records());
                }
            }
            records
        };
        let not_made_yet = edits_on(before);
        let made = history::list(self.store).into_iter().flatten().flatten();
        let made: Vec<EditRecord> = made.flat_map(|(entry, _)| entry.edits).collect();
        let mut records = edits_on(after);
        records.retain(|record| record.is_among(&made) && !record.is_among(&not_made_yet));
        records
    }

    /// Without the lock this is a dry run.
    pub(super) fn restore(
        &self,
        lock: Option<&Lock>,
        before: &Node,
        restore: &Restore,
        unattended: Option<UnattendedRevert>,
        report: &mut Report,
    ) -> Result<()> {
        let Restore { after, records, .. } = restore;
        let is_attended = unattended.is_none();
        let mut entry = Entry {
            unattended,
            ..Entry::new(before, self.job.command, Kind::Change)
        };
        for change in after.files.changes() {
            let edit = Edit::File {
                path: change.path,
                content: change.after,
                purpose: Purpose::RestoreLastGood,
            };
            entry.edits.push(EditRecord::new(Request::RESTORE, &edit));
        }
        entry.holds = self.edits_to_hold(before, after);
        entry.restarts = before.affected_services(after);
        let system = LiveSystem::new(self.host, before);
        let observer = Observer::new(&system, self.store);
        if self.may_probe() && !entry.restarts.is_empty() {
            let snapshot = observer.look(before, Depth::Gate).of_a_supervised_node()?;
            plan_restarts(&snapshot, before, records, &mut entry);
        }
        let revived: Vec<_> = entry
            .baselines
            .iter()
            .map(|(down, _)| down.clone())
            .collect();

        let mut carried_out = match self.carry_out(lock, before, after, entry.clone()) {
            Err(error) if is_attended && Store::is_full(&error) => {
                let carried_out = self.carry_out_unrecorded(before, after, entry)?;
                let problem = format!(
                    "{} is full, so this restore is in no history and cannot be undone",
                    self.store.path.display()
                );
                report.say(
                    Request::RESTORE,
                    &Finding::note(problem, "free some space there"),
                );
                carried_out
            }
            other => other?,
        };
        let outcome = match lock {
            None => Outcome::Planned,
            Some(_) if carried_out.kept_after_rollback().is_some() => Outcome::RolledBack,
            Some(_) => Outcome::Applied,
        };
        for record in records {
            describe(record, before, restore, outcome, is_attended, report);
        }
        if lock.is_none() && !self.job.no_restart {
            carried_out.plan_starts(&revived);
        }
        carried_out.report(after, report)?;
        if let [service] = &revived[..]
            && report.still_down
        {
            let log = observer.system.supervisor(service).log(service, None);
            report.show_log(after, &log);
        }
        self.describe(after, &State::load(self.store)?, report);
        Ok(())
    }

    /// The health gate has seen each restarted process answer. A kubelet must also reach its API server and run its
    /// pods, and those may have been restored while it was down.
    fn await_working(&self, restore: &Restore, report: &mut Report) -> Result<()> {
        let node = &restore.after.read_again()?;
        let system = LiveSystem::new(self.host, node);
        let observer = Observer::new(&system, self.store);
        let records = &Records::default();
        let begun = observer.system.now().uptime;
        loop {
            let snapshot = &observer.look(node, Depth::Thorough);
            let mut restored = restore
                .records
                .iter()
                .filter_map(|it| snapshot.daemon(it.component));
            let Some(waiting) = restored.find(|it| is_awaited(node, snapshot, it.component)) else {
                return Ok(());
            };
            let name = &waiting.service.name;
            let cause = Diagnosis {
                node,
                snapshot,
                records,
            }
            .cause_now(&waiting.service);
            let outside = cause.and_then(|it| it.outside);
            // What a static pod lacks, a restored kubelet may be about to start.
            let is_hopeless =
                matches!(outside, Some(Outside::Lacks(_))) && node.static_pods().next().is_none();
            let is_late = snapshot.now.since(begun) >= PROOF;
            if is_hopeless
                || is_late
                || observer.system.pause(&format!("{name} to work")) == Pause::Interrupted
            {
                let because = outside
                    .map(|it| format!(", because {it}"))
                    .unwrap_or_default();
                let problem = format!("{name} is restored, but does not work{because}");
                report.say(
                    Request::RESTORE,
                    &Finding::manual(problem, "run `hook check`, which says more"),
                );
                report.still_down = true;
                return Ok(());
            }
        }
    }
}

fn is_awaited(node: &Node, snapshot: &Snapshot, component: Component) -> bool {
    let state = snapshot.state(component);
    let fault = snapshot.first_fault(&HealthCheck::of_component(node, component));
    state.should_run()
        && !node.lacks_manifest(component)
        && (state != DaemonState::Running || fault.is_some())
}

/// A service that still runs on its last good settings needs no restart. One that has failed is started, and has to
/// answer again.
fn plan_restarts(snapshot: &Snapshot, node: &Node, records: &[LastGood], entry: &mut Entry) {
    for service in std::mem::take(&mut entry.restarts) {
        let components = node.components_of(&service);
        let mut records = records.to_vec();
        records.retain(|record| components.contains(&record.component));
        let Some(status) = snapshot.service(&service).map(|it| &it.status) else {
            entry.restarts.push(service);
            continue;
        };
        let is_running = status.activity == Activity::Running;
        let has_read_them =
            |record: &LastGood| status.started.is_some_and(|at| record.is_of_process(at));
        if is_running && !service.is_static_pod() && records.iter().all(has_read_them) {
            continue;
        }
        let checks: Vec<HealthCheck> = records
            .iter()
            .map(|it| HealthCheck::Answers(it.component))
            .collect();
        let is_working =
            is_running && status.is_steady(snapshot.now) && snapshot.first_fault(&checks).is_none();
        if !is_working && status.activity != Activity::Stopped {
            let baseline = Baseline {
                healthy: checks.iter().map(|check| check.name().into()).collect(),
                stable: false,
            };
            entry.baselines.push((service.clone(), baseline));
        }
        entry.restarts.push(service);
    }
}

fn describe(
    record: &LastGood,
    before: &Node,
    restore: &Restore,
    outcome: Outcome,
    is_attended: bool,
    report: &mut Report,
) {
    let (component, after) = (record.component, &restore.after);
    let left = record.differences(after);
    let mut restored = record.differences(before);
    restored.retain(|difference| !left.iter().any(|stays| stays.name == difference.name));
    if !restored.is_empty() {
        let names: Vec<&str> = restored.iter().map(|it| it.name.as_str()).collect();
        let problem = format!(
            "{component} has other settings than at its last good start ({})",
            record.time
        );
        let finding = Finding::change(
            problem,
            format!("take back the edits to {}", names.join(", ")),
            Vec::new(),
        );
        report.add(
            Request::RESTORE,
            &finding.if_read(before, component),
            outcome,
        );
    }
    for difference in left {
        let problem = format!("a restore leaves this edit to {component}: {difference}");
        let finding = if restore.protected.contains(&difference.name) {
            let remedy = format!(
                "it is a protection that is in force; `hook restore {component} --force` takes it back"
            );
            Finding::note(problem, remedy)
        } else if !is_attended {
            Finding::note(problem, "")
        } else if after.lacks_manifest(component) {
            Finding::note(
                format!("a restore leaves out {component}, whose manifest is gone"),
                format!("run `hook restore {component}` to write it again"),
            )
        } else if before.is_static_pod(component) {
            Finding::note(problem, "if it is the cause, take it back by hand")
        } else {
            Finding::manual(problem, "take it back by hand")
        };
        let finding = Finding {
            place: difference.place,
            ..finding
        };
        report.say(Request::RESTORE, &finding.if_read(before, component));
    }
}
