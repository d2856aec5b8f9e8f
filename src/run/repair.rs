//! A run of the fixes: `hook check`, `hook repair`, `hook args` and the three hooks.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::inputs::Inputs;
use super::{Run, RunMode};
use crate::checks::{self, Basis};
use crate::finding::{Attention, Edit, Finding, edited};
use crate::fixes::{self, Context};
use crate::host::clock::Moment;
use crate::host::progress;
use crate::node::Node;
use crate::observe::WorkloadFacts;
use crate::observe::{LiveSystem, Observer, Snapshot};
use crate::plan::{
    self, EditRecord, IfDamaged, MayRestart, Plan, PlannedFinding, Request, RunsIn, Scope,
};
use crate::probe::{Depth, Probe};
use crate::report::{Coverage, Outcome, Report, RestartStatus};
use crate::store::history::{self, Entry, Kind};
use crate::store::transaction::{self, Stale};
use crate::store::{Lock, State, last_good};

/// Under these a check reports on nodehooks' own work.
const OWN_IDS: [&str; 4] = ["journal", "restart", "restore", "wiring"];
const ATTEMPTS: usize = 3;
/// The API server writes its endpoints every 10 s.
const ENDPOINTS_WAIT: Duration = Duration::from_secs(25);

struct Repair<'a> {
    run: &'a Run<'a>,
    mode: RunMode,
    inputs: Inputs,
    only_fatal: bool,
}

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let job = run.job;
    let inputs = match Inputs::of_run(run) {
        Ok(inputs) => inputs,
        Err(error) if run.rules.if_damaged == IfDamaged::Stop => return Err(error),
        Err(error) => {
            let inputs = Inputs::fallback(run.host, job, run.store);
            let repair = Repair {
                only_fatal: true,
                ..Repair::new(run, inputs, report)
            };
            repair.run(report)?;
            if report.audited {
                bail!(
                    "{error:#}. The mode is still \"audit\", so nothing is changed, and only fatal faults are reported"
                );
            }
            bail!(
                "{error:#}. Until then only fatal faults are fixed, and the other fixes and the patches are skipped"
            );
        }
    };
    // The name of a patch that is gone still lifts its hold.
    let state = State::load(run.store).unwrap_or_default();
    let is_held = |id: &String| state.holds(None).any(|hold| hold.record.fix == *id);
    plan::check_ids(
        job.only.into_iter().flatten().filter(|id| !is_held(id)),
        "--only",
        &inputs.patches,
    )?;
    plan::check_ids(job.skip, "--skip", &inputs.patches)?;
    if job.mode == RunMode::Apply
        && let Err(error) = run.store.record_settings(&inputs.settings)
    {
        log::debug!("cannot record the settings: {error:#}");
    }
    Repair::new(run, inputs, report).run(report)
}

impl<'a> Repair<'a> {
    fn new(run: &'a Run<'a>, inputs: Inputs, report: &mut Report) -> Self {
        report.audited = inputs.is_audit() && !run.rules.is_a_persons();
        let mode = if report.audited {
            RunMode::Check
        } else {
            run.job.mode
        };
        Self {
            run,
            mode,
            inputs,
            only_fatal: false,
        }
    }

    fn run(&self, report: &mut Report) -> Result<()> {
        let run = self.run;
        let mut lock = None;
        if self.mode == RunMode::Apply && run.rules.is_before_a_start() {
            // Nothing to do must cost nothing, so this plans once before it touches the lock.
            let node = run.read_node()?;
            let state = State::load(run.store)?;
            let plan = self.plan(&node, &state, None)?;
            if !plan.after.files.changes().is_empty()
                || run.store.has_unfinished_work()
                || state.has_trial()
            {
                lock = run.store.lock(run.rules)?;
            }
            if lock.is_none() {
                run.describe(&node, &state, report);
                list(&plan, report, |_| Outcome::Left);
                return Ok(());
            }
        } else if self.mode == RunMode::Apply {
            lock = Some(super::lock(run.store, run.rules)?);
        }

        run.recover(lock.as_ref(), report)?;
        super::wiring::run(run, self.mode, report)?;
        if lock.is_some() && !run.rules.is_before_a_start() {
            let node = run.read_node()?;
            last_good::void_after_a_move(run.store, &node);
            if run.rules.is_a_persons() && run.may_probe() {
                super::record::record_now(run.store, &node, &self.look(&node));
            }
        }
        let mut attempts = 1;
        while let Err(error) = self.attempt(lock.as_ref(), report) {
            if !error.is::<Stale>() || attempts == ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
        }
        if let Some(lock) = lock {
            lock.end_join()?;
            if run.rules.is_a_persons() {
                lock.end_undo()?;
            }
        }
        Ok(())
    }

    /// A person who names a fix means it, whatever is skipped or held.
    fn named(&self) -> &[String] {
        match self.run.job.only {
            Some(only) if self.run.rules.is_a_persons() => only,
            _ => &[],
        }
    }

    fn lifted(&self) -> &[String] {
        if self.mode == RunMode::Check {
            &[]
        } else {
            self.named()
        }
    }

    fn skipped(&self) -> Vec<&str> {
        let by_settings = self.inputs.settings.skip.iter().flatten();
        let by_settings = by_settings.filter(|id| !self.named().contains(id));
        let skipped = by_settings.chain(self.run.job.skip);
        skipped.map(String::as_str).collect()
    }

    fn includes(&self, id: &str) -> bool {
        let only = self.run.job.only;
        let is_selected = only.is_none_or(|only| only.iter().any(|only| only == id));
        is_selected && !self.skipped().contains(&id)
    }

    fn look(&self, node: &Node) -> Snapshot {
        Observer::new(&LiveSystem::new(self.run.host, node), self.run.store).look(node, Depth::Gate)
    }

    /// `snapshot` is one that this run has taken already.
    fn plan(&self, node: &Node, state: &State, snapshot: Option<&Snapshot>) -> Result<Plan> {
        let Run {
            job, store, rules, ..
        } = *self.run;
        let context = Context {
            settings: &self.inputs.settings,
            force: job.force,
            may_probe: self.run.may_probe(),
            reports: !rules.is_before_a_start(),
            saved_copy: &|path| history::saved_copy(store, path),
        };
        let restarts_unattended =
            rules.attention == Attention::Unattended && rules.restarts != MayRestart::Nothing;
        let scope = Scope {
            attention: rules.attention,
            only: job.only,
            skip: self.skipped(),
            held: state.holds(node.minor).map(|hold| &hold.record).collect(),
            named: self.lifted(),
            contested: if restarts_unattended {
                history::remade_today(store)
            } else {
                Vec::new()
            },
            only_fatal: self.only_fatal,
        };

        let saved = store.pending_join(node.revision.as_deref())?;
        let merge_back = |node: &Node| match &saved {
            Some(saved) => {
                crate::join::from_saved(node, saved, &store.before_join(), store.is_joining())
            }
            None => Ok(Vec::new()),
        };
        let pending_join = Request {
            id: Request::JOIN,
            find: &merge_back,
        };
        let mut requests = vec![&pending_join];
        requests.extend(job.request);
        let mut plan = Plan::make(node, &context, &scope, &self.inputs.patches, &requests);
        if !rules.is_before_a_start() {
            plan.check(&scope, |check| {
                check.basis != Basis::Workloads || job.mode == RunMode::Check
            });
        }
        // What runs today says nothing about another version.
        if self.run.may_probe() && (job.track.is_none() || self.mode != RunMode::Check) {
            let new = LazyCell::new(|| self.look(node));
            plan.outrank_tables(|component| {
                snapshot
                    .unwrap_or_else(|| &new)
                    .runs_on_its_files(component)
            });
        }
        if self.mode != RunMode::Check
            && let Some(track) = job.track
        {
            plan.prepare_for(track, &context, &scope)?;
        }
        Ok(plan)
    }

    fn attempt(&self, lock: Option<&Lock>, report: &mut Report) -> Result<()> {
        let run = self.run;
        let node = run.read_node()?;
        let mut state = State::load(run.store)?;
        if state.lift(self.lifted())
            && let Some(lock) = lock
        {
            state.save(lock)?;
        }
        run.describe(&node, &state, report);
        let wants = |id: &str| self.includes(id);
        let mut snapshot = run.examine(&node, &wants);
        // These are read while the files are judged, which keeps only one core busy.
        let workloads = snapshot.as_ref().map(|it| WorkloadFacts::ask(&node, it));
        let mut plan = self.plan(&node, &state, snapshot.as_ref())?;
        if let (Some(snapshot), Some(workloads)) = (&mut snapshot, workloads) {
            snapshot.workloads = workloads();
        }
        report.refusal = plan.refused_setting().map(Finding::with_remedy);
        let is_asked_for = run.job.request.is_some() || run.rules.runs_in == RunsIn::Join;
        if is_asked_for && let Some(refusal) = plan.refused_request() {
            bail!(refusal.with_remedy());
        }
        if self.mode == RunMode::Check {
            let outcome = if run.job.track.is_some() {
                Outcome::Foreseen
            } else {
                Outcome::Left
            };
            match &snapshot {
                Some(snapshot) => {
                    run.report_diagnosis(&node, snapshot, &state, plan, &wants, report)
                }
                None => list(&plan, report, |_| outcome),
            }
            run.check_upgrade(&node, &wants, report);
            if run.job.is_measured {
                report.coverage = self.coverage(&node);
            }
            super::unattended_reverts::mention(run.store, report);
            return run.report_pending(&node, report);
        }

        if let Some(lock) = lock {
            self.patch_service(lock, &node, &mut plan);
        }
        let entry = Entry {
            edits: plan.file_edits(),
            restarts: edited(&node, &plan.edits_without_restart())?.affected_services(&plan.after),
            ..Entry::new(&node, run.job.command, Kind::Change)
        };
        let carried_out = run.carry_out(lock, &node, &plan.after, entry)?;
        let done = if lock.is_some() {
            Outcome::Applied
        } else {
            Outcome::Planned
        };
        list(&plan, report, |found| {
            outcome_of(found, done, carried_out.kept_after_rollback())
        });
        carried_out.report(&plan.after, report)?;
        if lock.is_some() {
            let now = if report.taken_back {
                &node
            } else {
                &plan.after
            };
            run.describe(now, &State::load(run.store)?, report);
            confirm_endpoints(&plan, report);
        }
        Ok(())
    }

    fn coverage(&self, node: &Node) -> Coverage {
        let mut ids = plan::known_ids(&self.inputs.patches);
        ids.retain(|id| self.includes(id));
        ids.extend(OWN_IDS);
        Coverage {
            ids: ids.into_iter().map(String::from).collect(),
            first_expiry: checks::first_expiry(node),
        }
    }

    /// The Service is the cluster's, so it is a change of its own, and made while the API server is still up.
    fn patch_service(&self, lock: &Lock, node: &Node, plan: &mut Plan) {
        for found in plan.findings.iter_mut().filter(|found| found.is_planned()) {
            let [Edit::Service(patch)] = &found.finding.edits[..] else {
                continue;
            };
            let entry = Entry {
                edits: found.records(),
                service_patch: Some(patch.clone()),
                ..Entry::new(node, self.run.job.command, Kind::Change)
            };
            if let Err(error) = transaction::commit(lock, node, entry, &[], &Moment::now) {
                found.give_up(&error);
            }
        }
    }
}

fn list(plan: &Plan, report: &mut Report, outcome: impl Fn(&PlannedFinding) -> Outcome) {
    for found in &plan.findings {
        report.add(&found.fix, &found.finding, outcome(found));
    }
}

/// `kept` is there if the change was rolled back.
fn outcome_of(found: &PlannedFinding, done: Outcome, kept: Option<&[EditRecord]>) -> Outcome {
    if !found.is_planned() {
        return Outcome::Left;
    }
    let Some(kept) = kept else { return done };
    // The cluster's part is not rolled back with the node's files.
    let stays =
        found.patches_service() || found.records().iter().all(|record| record.is_among(kept));
    if stays { done } else { Outcome::RolledBack }
}

fn confirm_endpoints(plan: &Plan, report: &mut Report) {
    let Some(expected) = plan.expected_endpoint() else {
        return;
    };
    let all_are_done = report
        .restarts
        .iter()
        .all(|restart| restart.status == RestartStatus::Done);
    if report.restarts.is_empty() || !all_are_done {
        return;
    }
    let _waiting = progress::waiting_for("the kubernetes endpoints to follow");
    let deadline = Instant::now() + ENDPOINTS_WAIT;
    while let Some(mismatch) = fixes::endpoints_mismatch(Probe(&plan.after), expected) {
        if Instant::now() >= deadline {
            return report.say("apiserver-endpoint", &mismatch);
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}
