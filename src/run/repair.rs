//! A run of the fixes: `hook check`, `hook repair`, `hook args` and the three hooks.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Run, RunMode, Trigger};
use crate::fixes::patches::{self, Loaded};
use crate::fixes::{self, Context, Edit, Finding};
use crate::node::Node;
use crate::node::settings::{self, Settings};
use crate::plan::{self, Plan, Request, Scope};
use crate::probe::Probe;
use crate::report::{Outcome, Report, RestartStatus};
use crate::store::history::{self, Entry, Kind};
use crate::store::transaction::{self, Stale};
use crate::store::{Lock, State, Store};

const ATTEMPTS: usize = 3;
const PRE_START_WAIT: Duration = Duration::from_secs(2);
/// The API server writes its endpoints every 10 s.
const ENDPOINTS_WAIT: Duration = Duration::from_secs(25);

struct Repair<'a> {
    run: &'a Run<'a>,
    mode: RunMode,
    settings: Settings,
    patches: Vec<Loaded>,
    only_fatal: bool,
}

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let job = run.job;
    let settings = Settings::load(run.host, job.snap_options)?;
    let patches = patches::load(run.host, Some(&run.profile))?;
    plan::check_ids(job.only.into_iter().flatten(), "--only", &patches)?;
    plan::check_ids(job.skip, "--skip", &patches)?;
    report.audited =
        job.trigger != Trigger::Person && settings.mode == Some(settings::HookMode::Audit);
    let mode = if report.audited {
        RunMode::Check
    } else {
        job.mode
    };
    let skips = plan::check_ids(
        settings.skip.iter().flatten(),
        "the setting skip (config.toml or snap set)",
        &patches,
    );
    // A refresh can take away a patch that `skip` names. That must not leave a daemon to crash on a removed flag.
    if skips.is_ok() || matches!(job.trigger, Trigger::PreStart | Trigger::Refresh) {
        Repair {
            run,
            mode,
            settings,
            patches,
            only_fatal: skips.is_err(),
        }
        .run(report)?;
    }
    skips
}

fn list(plan: &Plan, fate: Outcome, report: &mut Report) {
    for finding in &plan.findings {
        // The cluster's part is not rolled back with the node's files.
        let fate = if fate == Outcome::RolledBack && finding.patches_service() {
            Outcome::Applied
        } else {
            fate
        };
        report.add(
            &finding.fix,
            &finding.proposal,
            if finding.planned || fate == Outcome::Foreseen {
                fate
            } else {
                Outcome::Left
            },
        );
    }
}

impl Repair<'_> {
    fn run(&self, report: &mut Report) -> Result<()> {
        let run = self.run;
        let lock = match (self.mode, run.job.trigger) {
            (RunMode::Apply, Trigger::PreStart) => {
                // Nothing to do must cost nothing, so this plans once before it touches the lock.
                let (node, state) = (run.read_node()?, State::load(run.store)?);
                let plan = self.plan(&node, &state)?;
                let idle =
                    plan.after.files.changes().is_empty() && !Store::has_unfinished_work(run.host);
                let lock = if idle {
                    None
                } else {
                    run.store.lock(PRE_START_WAIT, true)?
                };
                if lock.is_none() {
                    run.describe(&node, &state, report);
                    list(&plan, Outcome::Left, report);
                    return Ok(());
                }
                lock
            }
            (RunMode::Apply, trigger) => Some(super::lock(run.store, trigger)?),
            _ => None,
        };
        run.recover(lock.as_ref(), report)?;
        let mut attempts = 1;
        while let Err(error) = self.attempt(lock.as_ref(), report) {
            if !error.is::<Stale>() || attempts == ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
        }
        lock.map_or(Ok(()), |lock| lock.end_join())
    }

    fn plan(&self, node: &Node, state: &State) -> Result<Plan> {
        let (job, store) = (self.run.job, self.run.store);
        let context = Context {
            settings: &self.settings,
            force: job.force,
            may_probe: self.run.may_probe(),
            reports: job.trigger != Trigger::PreStart,
            saved_copy: &|path| history::saved_copy(store, path),
        };
        // A person who names a fix means it, whatever the settings skip.
        let named = |id: &&String| {
            job.trigger == Trigger::Person && job.only.is_some_and(|only| only.contains(id))
        };
        let skip = self
            .settings
            .skip
            .iter()
            .flatten()
            .filter(|id| !named(id))
            .chain(job.skip);
        let scope = Scope {
            attention: job.attention(),
            only: job.only,
            skip: skip.map(String::as_str).collect(),
            held: state
                .holds(node.minor)
                .map(|hold| hold.edit.as_str())
                .collect(),
            only_fatal: self.only_fatal,
        };
        let saved = store.pending_join(node.revision.as_deref())?;
        let merge = |node: &Node| {
            fixes::join::from_saved(
                node,
                saved.as_deref().unwrap_or_default(),
                &store.before_join(),
                store.is_joining(),
            )
        };
        let pending = Request {
            id: Request::JOIN,
            find: &merge,
        };
        let requests: Vec<&Request> = saved
            .as_ref()
            .map(|_| &pending)
            .into_iter()
            .chain(job.request)
            .collect();
        Ok(Plan::make(node, &context, &scope, &self.patches, &requests))
    }

    fn attempt(&self, lock: Option<&Lock>, report: &mut Report) -> Result<()> {
        let (run, job) = (self.run, self.run.job);
        let node = run.read_node()?;
        let mut state = State::load(run.store)?;
        if job.trigger == Trigger::Person
            && self.mode != RunMode::Check
            && state.lift(job.only.unwrap_or_default())
        {
            lock.map_or(Ok(()), |lock| state.save(lock))?;
        }
        run.describe(&node, &state, report);
        let mut plan = self.plan(&node, &state)?;
        let refusal = |of_settings| plan.refusal(of_settings).map(Finding::with_remedy);
        report.refusal = refusal(true);
        if let Some(refusal) =
            refusal(false).filter(|_| job.request.is_some() || job.trigger == Trigger::Join)
        {
            bail!(refusal);
        }
        if self.mode == RunMode::Check {
            list(
                &plan,
                if job.track.is_some() {
                    Outcome::Foreseen
                } else {
                    Outcome::Left
                },
                report,
            );
            return run.report_owed(&node, &state, report);
        }

        if let Some(lock) = lock {
            self.patch_service(lock, &node, &mut plan);
        }
        let entry = Entry {
            edits: plan.made(false),
            ..Entry::new(&node, job.command, Kind::Change)
        };
        let mut restarts = Report::default();
        let carried_out = run.carry_out(lock, &node, &plan.after, entry, &mut restarts);
        if carried_out.is_ok() || !restarts.changed.is_empty() {
            let fate = if lock.is_none() {
                Outcome::Planned
            } else {
                Outcome::Applied
            };
            list(
                &plan,
                if restarts.taken_back {
                    Outcome::RolledBack
                } else {
                    fate
                },
                report,
            );
            report.absorb(restarts);
        }
        carried_out?;
        if lock.is_some() {
            run.describe(
                if report.taken_back {
                    &node
                } else {
                    &plan.after
                },
                &State::load(run.store)?,
                report,
            );
            self.confirm_endpoints(&plan, report);
        }
        Ok(())
    }

    /// The Service is the cluster's, so it is a change of its own, and made while the API server is still up.
    fn patch_service(&self, lock: &Lock, node: &Node, plan: &mut Plan) {
        let edits = plan.made(true);
        let Some(finding) = plan
            .findings
            .iter_mut()
            .find(|finding| finding.planned && finding.patches_service())
        else {
            return;
        };
        let Some(Edit::Service(patch)) = finding.proposal.edits.first() else {
            return;
        };
        let entry = Entry {
            edits,
            service_patch: Some(patch.clone()),
            ..Entry::new(node, self.run.job.command, Kind::Change)
        };
        if let Err(error) = transaction::commit(lock, node, entry, &[]) {
            finding.give_up(&error);
        }
    }

    fn confirm_endpoints(&self, plan: &Plan, report: &mut Report) {
        let restarted = !report.restarts.is_empty()
            && report
                .restarts
                .iter()
                .all(|restart| restart.status == RestartStatus::Done);
        let Some(expected) = plan.expected_endpoint().filter(|_| restarted) else {
            return;
        };
        let deadline = Instant::now() + ENDPOINTS_WAIT;
        while let Some(mismatch) = fixes::endpoints_mismatch(Probe(&plan.after), expected) {
            if Instant::now() >= deadline {
                return report.say("apiserver-endpoint", &mismatch);
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}
