//! `hook restore`: gives daemons their last good settings back, as one change.

use anyhow::{Result, bail, ensure};

use super::inputs::Inputs;
use super::{Run, RunMode};
use crate::checks;
use crate::diagnosis::is_restorable;
use crate::fixes::{Context, Edit, Finding, Purpose};
use crate::host::supervisor::Activity;
use crate::kube::Component;
use crate::node::settings::Settings;
use crate::node::{Daemon, IfDeleted, Node};
use crate::plan::{EditRecord, Plan, Request, Scope};
use crate::probe::HealthCheck;
use crate::report::{Outcome, Report};
use crate::restart::{LiveSystem, System};
use crate::store::history::{self, Entry, Kind};
use crate::store::last_good::{self, LastGood, Lookup};
use crate::store::pending::Baseline;
use crate::store::{Lock, State};

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let lock = match run.job.mode {
        RunMode::Apply => Some(super::lock(run.store, run.rules)?),
        _ => None,
    };
    run.recover(lock.as_ref(), report)?;
    let node = run.read_node()?;
    report.identify(&node);
    let mut records = records_to_use(run, &node, report)?;
    records.retain(|record| !record.differences(&node).is_empty());
    if records.is_empty() {
        let note = Finding::note(
            "the settings are those of the last good start",
            "if a daemon is down, `hook check` says why",
        );
        report.say(Request::RESTORE, &note);
    }

    let mut after = node.clone();
    for record in &records {
        let component = record.component;
        // Moving a manifest away is how a pod is stopped on purpose.
        if run.job.component.is_none() && lacks_manifest(&node, component) {
            continue;
        }
        let version = node.version_of(component);
        ensure!(
            version == record.version || run.job.force || leaves_pod_alone(record, &node),
            "the last good settings of {component} are from Kubernetes {}, and it is {} now; look at `hook diff`, \
             and add --force to restore them all the same",
            record.version.as_deref().unwrap_or("(unknown)"),
            version.as_deref().unwrap_or("(unknown)")
        );
        after.put_back(component, &record.files()?, IfDeleted::WriteAgain)?;
    }
    if !run.job.force
        && let Some(fault) = new_fatal_fault(&node, &after)
    {
        bail!(
            "the last good settings would not work today: {}. Add --force to restore them all the same",
            fault.with_remedy()
        );
    }
    run.restore(lock.as_ref(), &node, &after, &records, report)
}

fn lacks_manifest(node: &Node, component: Component) -> bool {
    let pod = node.find_daemon(component).and_then(Daemon::static_pod);
    pod.is_some_and(|pod| matches!(node.files.read(&pod.manifest), Ok(None)))
}

/// As with a mistyped image tag, which looks like another version but leaves nothing to put back.
fn leaves_pod_alone(record: &LastGood, node: &Node) -> bool {
    node.is_static_pod(record.component) && !is_restorable(record, node)
}

fn records_to_use(run: &Run, node: &Node, report: &mut Report) -> Result<Vec<LastGood>> {
    let mut records = Vec::new();
    let mut why_none = "a daemon is recorded once it has been healthy for 30 s on a wired node, or by `hook repair`"
        .to_owned();
    for daemon in node.daemons() {
        let component = daemon.component;
        if run.job.component.is_some_and(|named| named != component) {
            continue;
        }
        match last_good::look_up(run.store, node, component) {
            Lookup::Found(record) => records.push(*record),
            Lookup::Void(why) => why_none = format!("the record is void, because {why}"),
            Lookup::Unreadable(error) => {
                report.say(Request::RESTORE, &Finding::manual(&error, ""));
                why_none = error;
            }
            Lookup::Absent => {}
        }
    }
    let whose = run.job.component.map_or("this node", Component::name);
    ensure!(
        !records.is_empty(),
        "{whose} has no last good settings: {why_none}. `hook check` names what is wrong"
    );
    Ok(records)
}

pub(super) fn new_fatal_fault(before: &Node, after: &Node) -> Option<Finding> {
    let faults = checks::new_faults(before, after, &Settings::default());
    // A daemon has run on these settings, which outranks our tables.
    let mut faults = faults
        .into_iter()
        .filter(|(id, _)| !checks::rests_on_tables(id));
    let (_, fault) = faults.find(|(_, fault)| fault.fatal_to.is_some())?;
    Some(fault)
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

    /// Turns `before` into `after`, which has the settings of these records. Without the lock this is a dry run.
    pub(super) fn restore(
        &self,
        lock: Option<&Lock>,
        before: &Node,
        after: &Node,
        records: &[LastGood],
        report: &mut Report,
    ) -> Result<()> {
        let mut entry = Entry::new(before, self.job.command, Kind::Change);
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
        if self.may_probe() {
            plan_restarts(&system, before, records, &mut entry)?;
        }
        let revived: Vec<_> = entry
            .baselines
            .iter()
            .map(|(down, _)| down.clone())
            .collect();

        let mut carried_out = self.carry_out(lock, before, after, entry)?;
        let outcome = match lock {
            None => Outcome::Planned,
            Some(_) if carried_out.kept_after_rollback().is_some() => Outcome::RolledBack,
            Some(_) => Outcome::Applied,
        };
        for record in records {
            describe(record, before, after, outcome, report);
        }
        if lock.is_none() && !self.job.no_restart {
            carried_out.plan_starts(&revived);
        }
        carried_out.report(after, report)?;
        if let [service] = &revived[..]
            && report.still_down
        {
            report.log = system.supervisor(service).log(service, None);
        }
        self.describe(after, &State::load(self.store)?, report);
        Ok(())
    }
}

/// A service that still runs on its last good settings needs no restart. One that has failed is started, and has to
/// pass the checks that it passed then.
fn plan_restarts(
    system: &dyn System,
    node: &Node,
    records: &[LastGood],
    entry: &mut Entry,
) -> Result<()> {
    for service in std::mem::take(&mut entry.restarts) {
        let status = system.supervisor(&service).status(&service)?;
        let components = node.components_of(&service);
        let mut records = records.to_vec();
        records.retain(|record| components.contains(&record.component));
        let is_running = status.activity == Activity::Running;
        let has_read_them =
            |record: &LastGood| status.started.is_some_and(|at| record.is_of_process(at));
        if is_running && !service.is_static_pod() && records.iter().all(has_read_them) {
            continue;
        }
        let checks: Vec<&str> = records
            .iter()
            .map(|record| HealthCheck::Answers(record.component).name())
            .collect();
        let answers = |check: &&str| system.passes(node, &service, check) != Some(false);
        let is_working =
            is_running && status.is_steady(system.now().uptime) && checks.iter().all(answers);
        if !is_working && status.activity != Activity::Stopped {
            let baseline = Baseline {
                healthy: checks.into_iter().map(str::to_owned).collect(),
                stable: false,
            };
            entry.baselines.push((service.clone(), baseline));
        }
        entry.restarts.push(service);
    }
    Ok(())
}

fn describe(record: &LastGood, before: &Node, after: &Node, outcome: Outcome, report: &mut Report) {
    let component = record.component;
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
        let finding = if lacks_manifest(after, component) {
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
