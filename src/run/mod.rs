//! One run from start to end: read the node, plan, apply, report.

mod change;
mod pre_start;
mod repair;
mod undo;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub use self::pre_start::nothing_to_do;
use crate::fixes::{Attention, Finding};
use crate::host::Host;
use crate::host::services::Manager;
use crate::kube::Minor;
use crate::node::settings::Settings;
use crate::node::{Node, Profile};
use crate::plan::Request;
use crate::report::{Outcome, Report, ReportedHold, Style, Wiring};
use crate::restart::decide::Policy;
use crate::store::{Lock, State, Store, history, transaction, wiring};

/// Who started the run. That decides what it may do, and how long it may take.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Trigger {
    #[default]
    Person,
    SnapSet,
    Install,
    Join,
    Refresh,
    PreStart,
}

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
    pub request: Option<&'a Request<'a>>,
    /// Options of `snap set` to use in place of those last accepted.
    pub snap_options: Option<&'a Settings>,
}

impl Job<'_> {
    fn attention(&self) -> Attention {
        match self.trigger {
            Trigger::Person => Attention::Person,
            Trigger::SnapSet => Attention::Setting,
            _ => Attention::Unattended,
        }
    }
}

/// What every step of a run needs.
struct Run<'a> {
    host: &'a Host,
    job: &'a Job<'a>,
    store: &'a Store,
    profile: Rc<Profile>,
}

pub fn repair(host: &Host, job: &Job) -> Report {
    reported(host, job, repair::run)
}

pub fn undo(host: &Host, job: &Job) -> Report {
    reported(host, job, undo::run)
}

pub fn detect(host: &Host) -> Result<Rc<Profile>> {
    match Profile::detect(host)? {
        Some(profile) => Ok(Rc::new(profile)),
        None => bail!(Profile::not_found(host)?),
    }
}

/// Waits for the node's lock as long as this kind of run may.
pub fn lock(store: &Store, trigger: Trigger) -> Result<Lock<'_>> {
    let seconds = if matches!(trigger, Trigger::Person | Trigger::Join) {
        300
    } else {
        15
    };
    let lock = store.lock(Duration::from_secs(seconds), false)?;
    lock.with_context(|| {
        format!(
            "another run has held {}/lock for {seconds} s; try again later",
            store.path.display()
        )
    })
}

fn reported(host: &Host, job: &Job, body: fn(&Run, &mut Report) -> Result<()>) -> Report {
    let mut report = Report::new(job.mode == RunMode::DryRun);
    let mut opened = None;
    let result = detect(host).and_then(|profile| {
        let store = opened.insert(Store::open(host)?);
        body(
            &Run {
                host,
                job,
                store,
                profile,
            },
            &mut report,
        )
    });
    report.error = result.err().map(|error| format!("{error:#}"));
    // snapd discards a hook's output. A start's own output is in its unit's log, so it writes only if it did something.
    let logs = job.mode == RunMode::Apply
        && (job.trigger != Trigger::PreStart || !report.changed.is_empty());
    if let Some(store) = opened.filter(|_| logs) {
        store.log(
            job.command,
            &(report.text(Style::PLAIN) + report.error.as_deref().unwrap_or_default()),
        );
    }
    report
}

impl Run<'_> {
    fn read_node(&self) -> Result<Node> {
        Node::read(&self.host.disk, self.profile.clone(), self.job.track)
    }

    fn may_probe(&self) -> bool {
        self.host.disk.is_live() && self.job.trigger != Trigger::PreStart
    }

    fn policy(&self) -> Policy {
        let trigger = self.job.trigger;
        let manager = Manager::choose(self.host, self.profile.snap.as_deref());
        Policy {
            manager,
            defer: self.job.no_restart,
            spare_apiserver: trigger == Trigger::Refresh,
            force: self.job.force,
            may_rename: trigger == Trigger::Join
                && (self.job.request.is_some() || self.store.has_join()),
            queued: manager == Manager::Snapctl
                && matches!(trigger, Trigger::Install | Trigger::Refresh),
            // Two waits and two restarts must fit into the five minutes of snapd's configure hook.
            patience: Duration::from_secs(if matches!(trigger, Trigger::Person | Trigger::Join) {
                120
            } else {
                60
            }),
        }
    }

    /// Finishes an interrupted change or, without the lock, tells of it.
    fn recover(&self, lock: Option<&Lock>, report: &mut Report) -> Result<()> {
        let interrupted = |id| format!("change {id} was interrupted");
        let Some(lock) = lock else {
            if let Some((entry, _)) = history::journal(self.store)? {
                let fate = if self.job.mode == RunMode::DryRun {
                    Outcome::Planned
                } else {
                    Outcome::Left
                };
                report.add(
                    "journal",
                    &Finding::change(interrupted(entry.id), "finish it", Vec::new()),
                    fate,
                );
            }
            return Ok(());
        };
        if !history::has_journal(self.store) {
            return lock.clear_scratch();
        }
        match transaction::recover(lock, &self.read_node()?)? {
            Some(entry) if entry.abandoned => {
                let problem = format!(
                    "{}, and is dropped because the node has changed since",
                    interrupted(entry.id)
                );
                report.say("journal", &Finding::note(problem, ""));
            }
            Some(entry) => {
                report.add(
                    "journal",
                    &Finding::change(interrupted(entry.id), "finish it", Vec::new()),
                    Outcome::Applied,
                );
                report
                    .changed
                    .extend(entry.files.into_iter().map(|file| file.path));
            }
            None => {}
        }
        Ok(())
    }

    /// What a fleet audit wants to know besides the findings.
    fn describe(&self, node: &Node, state: &State, report: &mut Report) {
        report.identify(node);
        report.holds = state
            .holds(node.minor)
            .map(|hold| ReportedHold {
                fix: hold.fix.clone(),
                edit: hold.edit.clone(),
            })
            .collect();
        if self.job.trigger != Trigger::PreStart {
            report.wiring = Some(wiring_of(self.host, node));
        }
    }
}

fn wiring_of(host: &Host, node: &Node) -> Wiring {
    let wired: Vec<bool> = node
        .services()
        .map(|(service, _)| wiring::is_wired(host, &service))
        .collect();
    match (wired.contains(&true), wired.contains(&false)) {
        (true, false) => Wiring::Wired,
        (true, true) => Wiring::Partial,
        (false, _) => Wiring::None,
    }
}
