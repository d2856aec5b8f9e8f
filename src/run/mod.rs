//! One run from start to end: read the node, plan, store, restart, report.

mod auto_restore;
mod before_upgrade;
mod change;
mod examine;
mod guards;
mod inputs;
mod last_resort;
mod pre_start;
mod record;
mod repair;
mod restart_by_hand;
mod restore;
mod restore_choice;
mod unattended_reverts;
mod undo;
mod watch;
mod wiring;

use std::rc::Rc;

use anyhow::{Context, Result, bail};

pub use self::pre_start::nothing_to_do;
pub use self::watch::watch;
use crate::finding::Finding;
use crate::host::Host;
use crate::host::clock::Moment;
use crate::kube::{Component, Minor};
use crate::node::settings::Settings;
use crate::node::{Node, Profile};
pub use crate::plan::Trigger;
use crate::plan::{IfDamaged, Request, Rules, RunsIn};
use crate::report::{Outcome, Report, ReportedHold, Style, Wiring};
use crate::store::recovery::Recovery;
use crate::store::wiring::is_wired;
use crate::store::{Lock, State, Store, history};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RunMode {
    #[default]
    Apply,
    DryRun,
    /// Reports faults, and not what would be done about them.
    Check,
}

#[derive(Clone, Default)]
pub struct Job<'a> {
    /// For the history and the log. It never holds the user's arguments.
    pub command: &'a str,
    pub trigger: Trigger,
    pub mode: RunMode,
    /// Nothing means every fix.
    pub only: Option<&'a [String]>,
    pub skip: &'a [String],
    pub no_restart: bool,
    pub force: bool,
    pub track: Option<Minor>,
    /// Whether the report is for metrics, which also need to know what was covered.
    pub is_measured: bool,
    /// The change that an undo takes back. Nothing means the newest.
    pub change: Option<u32>,
    /// The one to restore. Nothing means all.
    pub component: Option<Component>,
    pub request: Option<&'a Request<'a>>,
    /// Options of `snap set` to use in place of those last accepted.
    pub snap_options: Option<&'a Settings>,
}

/// What every step of a run needs.
struct Run<'a> {
    host: &'a Host,
    job: &'a Job<'a>,
    rules: Rules,
    store: &'a Store,
    profile: Rc<Profile>,
}

pub fn repair(host: &Host, job: &Job) -> Report {
    reported(host, job, &repair::run)
}

pub fn undo(host: &Host, job: &Job) -> Report {
    reported(host, job, &undo::run)
}

pub fn restore(host: &Host, job: &Job) -> Report {
    reported(host, job, &restore::run)
}

pub fn restart(host: &Host, job: &Job, components: &[Component]) -> Report {
    reported(host, job, &|run, report| {
        restart_by_hand::run(run, components, report)
    })
}

pub fn detect(host: &Host) -> Result<Rc<Profile>> {
    match Profile::detect(host)? {
        Some(profile) => Ok(Rc::new(profile)),
        None => bail!(Profile::not_found(host)?),
    }
}

/// Waits for the node's lock as long as this kind of run may.
pub fn lock(store: &Store, rules: Rules) -> Result<Lock<'_>> {
    store.lock(rules)?.with_context(|| {
        let seconds = rules.lock_wait.as_secs();
        format!(
            "another run has held {}/lock for {seconds} s; try again later",
            store.path.display()
        )
    })
}

fn reported(host: &Host, job: &Job, body: &dyn Fn(&Run, &mut Report) -> Result<()>) -> Report {
    let rules = job.trigger.rules();
    let mut report = Report::new(job.mode == RunMode::DryRun);
    report.track = job.track;
    let mut opened = None;
    let result = inputs::profile(host, rules).and_then(|profile| {
        let store = opened.insert(Store::open(host)?);
        body(
            &Run {
                host,
                job,
                rules,
                store,
                profile,
            },
            &mut report,
        )
    });
    if let Err(error) = result {
        report.error = Some(format!("{error:#}"));
        if rules.if_damaged == IfDamaged::FixFatalFaults && job.mode == RunMode::Apply {
            last_resort::run(host, job, &mut report);
        }
    }
    // snapd discards a hook's output. A start's own output is in its unit's log, so it adds only what it did.
    let has_acted = !report.changed.is_empty() || report.rolled_back;
    let is_routine = matches!(rules.runs_in, RunsIn::Start | RunsIn::Background);
    let is_logged = job.mode == RunMode::Apply && (has_acted || !is_routine);
    if is_logged && let Some(store) = opened {
        store.log(
            job.command,
            &(report.text(Style::PLAIN) + report.error.as_deref().unwrap_or_default()),
        );
    }
    report
}

impl Run<'_> {
    fn read_node(&self) -> Result<Node> {
        // A repair for another track still works on the node as it is.
        let track = if self.job.mode == RunMode::Check {
            self.job.track
        } else {
            None
        };
        let stored = self.store.kubelet_version(&self.profile);
        let node =
            Node::read_knowing(&self.host.disk, self.profile.clone(), track, stored.clone())?;
        if self.job.mode == RunMode::Apply {
            self.store.record_kubelet_version(&node, stored.as_ref());
        }
        Ok(node)
    }

    fn may_probe(&self) -> bool {
        self.host.disk.is_live() && !self.rules.is_before_a_start()
    }

    /// Finishes an interrupted change or, without the lock, tells what would become of it.
    fn recover(&self, lock: Option<&Lock>, report: &mut Report) -> Result<Option<Recovery>> {
        if let Some(lock) = lock {
            lock.clear_scratch()?;
        }
        if !history::has_journal(self.store) {
            return Ok(None);
        }
        let node = self.read_node()?;
        let Some(recovery) = Recovery::plan(self.store, &node)? else {
            return Ok(None);
        };
        if let Some(lock) = lock {
            recovery.carry_out(lock, &node, &Moment::now)?;
        }
        let problem = format!("change {} was interrupted", recovery.entry.id);
        let outcome = match lock {
            Some(_) => Outcome::Applied,
            None if self.job.mode == RunMode::DryRun => Outcome::Planned,
            None => Outcome::Left,
        };
        if recovery.entry.abandoned && outcome != Outcome::Left {
            let problem = format!("{problem}, and is dropped because the node has changed since");
            report.say("journal", &Finding::note(problem, ""));
            return Ok(Some(recovery));
        }
        report.add(
            "journal",
            &Finding::change(problem, "finish it", Vec::new()),
            outcome,
        );
        if outcome != Outcome::Left {
            report
                .changed
                .extend(recovery.changes.iter().map(|change| change.path.clone()));
        }
        Ok(Some(recovery))
    }

    /// What a fleet audit wants to know besides the findings.
    fn describe(&self, node: &Node, state: &State, report: &mut Report) {
        report.identify(node);
        let holds = state.holds(node.minor).map(|hold| ReportedHold {
            fix: hold.record.fix.clone(),
            edit: hold.record.shown(),
        });
        report.holds = holds.collect();
        if !self.rules.is_before_a_start() {
            report.wiring = Some(wiring_of(self.host, node));
        }
    }
}

fn wiring_of(host: &Host, node: &Node) -> Wiring {
    let wired: Vec<bool> = node
        .services_to_wire()
        .map(|service| is_wired(host, &service))
        .collect();
    match (wired.contains(&true), wired.contains(&false)) {
        (true, false) => Wiring::Wired,
        (true, true) => Wiring::Partial,
        (false, _) => Wiring::None,
    }
}
