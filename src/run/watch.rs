//! `hook-refresh --watch`, which systemd starts after a daemon. It stays until each daemon is recorded as good, each
//! change on trial is settled, and nothing more can be done for a daemon that fails.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::auto_restore::{self, AutoVerdict};
use super::inputs::Inputs;
use super::record::{Progress, Recorder};
use super::{Job, Run, Trigger, reported, unattended_reverts};
use crate::diagnosis::{Cause, Diagnosis};
use crate::host::Host;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::node::Node;
use crate::node::settings::{HookMode, RestoreMode, Settings};
use crate::observe::{LiveSystem, Observer, Pause, Snapshot, System};
use crate::probe::{Depth, HealthCheck};
use crate::report::Report;
use crate::restart::PROOF;
use crate::store::history::{Entry, Kind};
use crate::store::last_good::{self, Records};
use crate::store::pending::{PendingRestart, Stage};
use crate::store::{State, Store};

const ROUND: Duration = Duration::from_secs(2);
/// A crash loop must not make a resident daemon of us. Its next start begins a new watch.
const LONGEST_WATCH: Duration = Duration::from_secs(600);
/// A trial holds the lock, which others need too.
const BETWEEN_TRIALS: Duration = Duration::from_secs(10);

struct Watcher<'a> {
    host: &'a Host,
    observer: &'a Observer<'a>,
    recorder: Recorder<'a>,
    last_trial: Option<Uptime>,
    /// Why each service was last not restored.
    refusals: BTreeMap<Service, String>,
    /// The failures of the processes that started up to then had other causes than an edit.
    excused: BTreeMap<Service, Uptime>,
    say: &'a dyn Fn(&str),
}

/// `say` gets what was done, and why a restore was not.
pub fn watch(host: &Host, say: &dyn Fn(&str)) -> Result<()> {
    let store = Store::open(host)?;
    let profile = super::detect(host)?;
    let known = store.kubelet_version(&profile);
    let mut node = Node::read_knowing(&host.disk, profile, None, known)?;
    last_good::void_after_a_move(&store, &node);
    let system = LiveSystem::new(host, &node);
    let mut watcher = Watcher {
        host,
        observer: &Observer::new(&system, &store),
        recorder: Recorder::new(&store),
        last_trial: None,
        refusals: BTreeMap::new(),
        excused: BTreeMap::new(),
        say,
    };
    let begun = Uptime::now();
    let mut was_done = false;
    while !node.awaits_setup() {
        let progress = watcher.round(&node).unwrap_or_else(|error| {
            log::debug!("{error:#}");
            Progress::Failing
        });
        let is_overdue = Uptime::now().since(begun) >= LONGEST_WATCH;
        let is_done = progress == Progress::Done || (progress == Progress::Failing && is_overdue);
        // A start begins no new watch while this one runs, so a last look follows at once.
        if is_done && was_done {
            break;
        }
        was_done = is_done;
        if !is_done && pause(&system) == Pause::Interrupted {
            break;
        }
        node = node.read_again()?;
    }
    Ok(())
}

fn pause(system: &dyn System) -> Pause {
    let begun = Uptime::now();
    while Uptime::now().since(begun) < ROUND {
        if system.pause("the daemons to be healthy") == Pause::Interrupted {
            return Pause::Interrupted;
        }
    }
    Pause::Passed
}

impl Watcher<'_> {
    fn round(&mut self, node: &Node) -> Result<Progress> {
        let store = self.observer.store;
        // Settings that cannot be read ask for nothing, but may still hold us back.
        let settings = Inputs::fallback(self.host, &Job::default(), store).settings;
        let state = State::load(store)?;
        let snapshot = self
            .observer
            .look(node, Depth::Gate)
            .of_a_supervised_node()?;
        let mut progress = self.recorder.advance(node, &snapshot);
        for (service, _) in node.services().filter(|(it, _)| !node.runs_datastore(it)) {
            let status = self.observer.status(&snapshot, &service)?;
            let trial = state.trial_of(&service);
            if trial.as_ref().is_some_and(|it| awaits_news(it, &status)) {
                progress = progress.max(Progress::Failing);
            }
            let may_go_on = |it: &PendingRestart| {
                has_news(it, &status, snapshot.now) && settings.mode != Some(HookMode::Audit)
            };
            let has_acted = (trial.as_ref().is_some_and(may_go_on) && self.run_trials())
                || (!is_well(node, &snapshot, &service)
                    && self.attend_to(&settings, node, &service, trial.as_ref())?);
            if has_acted {
                // The files and the processes are no longer as they were seen.
                return Ok(Progress::Failing);
            }
        }
        Ok(progress)
    }

    /// Tells whether it has run.
    fn run_trials(&mut self) -> bool {
        let since_last = self.last_trial.map(|last| Uptime::now().since(last));
        if since_last.is_some_and(|time| time < BETWEEN_TRIALS) {
            return false;
        }
        self.run("hook-refresh --watch", &|run, report| {
            let Some(lock) = run.store.lock(run.rules)? else {
                return Ok(());
            };
            run.recover(Some(&lock), report)?;
            let node = run.read_node()?;
            report.identify(&node);
            let no_change = Entry::new(&node, run.job.command, Kind::Change);
            run.carry_out(Some(&lock), &node, &node, no_change)?
                .report(&node, report)
        });
        self.last_trial = Some(Uptime::now());
        true
    }

    /// For a service that does not work. Tells whether its files may have changed.
    fn attend_to(
        &mut self,
        settings: &Settings,
        node: &Node,
        service: &Service,
        trial: Option<&PendingRestart>,
    ) -> Result<bool> {
        let store = self.observer.store;
        let restores = settings.restore == Some(RestoreMode::Auto);
        if !restores && unattended_reverts::on_trial(self.observer, service).is_none() {
            return Ok(false);
        }
        let snapshot = &self
            .observer
            .look(node, Depth::Thorough)
            .of_a_supervised_node()?;
        let records = &Records::read(store, node);
        let diagnosis = Diagnosis {
            node,
            snapshot,
            records,
        };
        let Some(cause) = diagnosis.cause_now(service) else {
            return Ok(false);
        };
        if let Some(why) = auto_restore::general_refusal(store, settings, node) {
            self.refuse(service, why.into());
            return Ok(false);
        }
        if let Some(revert) = unattended_reverts::in_vain(self.observer, &diagnosis, &cause) {
            return Ok(self.return_edit(&diagnosis, &cause, &revert));
        }
        // Our own change comes first, unless the failure is none of its doing.
        let awaits_rollback =
            trial.is_some_and(|it| it.may_be_rolled_back() && it.excused < it.earliest());
        Ok(restores && !awaits_rollback && self.restore(&diagnosis, &cause))
    }

    fn return_edit(&mut self, diagnosis: &Diagnosis, cause: &Cause, revert: &Entry) -> bool {
        match unattended_reverts::with_the_edit(self.observer.store, diagnosis, cause, revert) {
            Ok(after) => {
                self.run(unattended_reverts::RETURN, &|run, report| {
                    unattended_reverts::return_edit(run, diagnosis.node, &after, revert, report)
                });
                true
            }
            Err(why) => {
                let why = format!("it fails just as before change {}, and {why:#}", revert.id);
                self.refuse(&cause.symptom.service, why);
                false
            }
        }
    }

    fn restore(&mut self, diagnosis: &Diagnosis, cause: &Cause) -> bool {
        let service = &cause.symptom.service;
        let excused = self.excused.get(service).copied().unwrap_or_default();
        let why = match auto_restore::decide(self.observer, diagnosis, cause, excused) {
            Ok(AutoVerdict::Wait) => return false,
            Ok(AutoVerdict::Restore(plan)) => {
                self.run(auto_restore::COMMAND, &|run, report| {
                    auto_restore::carry_out(run, diagnosis.node, &plan, report)
                });
                return true;
            }
            Ok(AutoVerdict::Excuse(why)) => {
                self.excused.insert(service.clone(), diagnosis.snapshot.now);
                why
            }
            Ok(AutoVerdict::Refuse(why)) => why,
            Err(error) => format!("{error:#}"),
        };
        self.refuse(service, why);
        false
    }

    /// Says so once for each reason.
    fn refuse(&mut self, service: &Service, why: String) {
        if self.refusals.get(service) != Some(&why) {
            let message = format!("{} has failed, and is not restored: {why}.", service.name);
            let message = crate::secrets::sentence(&message);
            self.observer.store.log(auto_restore::COMMAND, &message);
            (self.say)(&(message + "\n"));
            self.refusals.insert(service.clone(), why);
        }
    }

    fn run(&self, command: &str, body: &dyn Fn(&Run, &mut Report) -> Result<()>) {
        let job = Job {
            command,
            trigger: Trigger::Watch,
            ..Job::default()
        };
        let report = reported(self.host, &job, body);
        (self.say)(&report.brief());
        report.error.iter().for_each(|error| log::error!("{error}"));
    }
}

/// A process that is only slow to answer is not yet unwell.
fn is_well(node: &Node, snapshot: &Snapshot, service: &Service) -> bool {
    let started = snapshot.service(service).and_then(|it| it.status.started);
    let is_old = started.is_some_and(|at| snapshot.now.since(at) >= PROOF);
    let is_useless = is_old
        && snapshot
            .first_fault(&HealthCheck::of_service(node, service))
            .is_some();
    !is_useless && !snapshot.daemons_of(service).any(|it| it.state.is_dead())
}

/// Whether the restart machine could now take the trial further. It is asked only then, since it needs the lock.
fn has_news(pending: &PendingRestart, status: &ServiceStatus, now: Uptime) -> bool {
    let Some(started) = status
        .started
        .filter(|started| *started > pending.earliest())
    else {
        return status.is_down() && pending.stage.baseline().is_some();
    };
    if status.is_down() || !status.is_steady(now) {
        return true;
    }
    match (status.activity, &pending.stage) {
        (Activity::Running, Stage::Unproven) => now.since(started) >= PROOF,
        (Activity::Running, _) => true,
        _ => false,
    }
}

/// A process from before the change stays until a person restarts it, which begins a new watch.
fn awaits_news(pending: &PendingRestart, status: &ServiceStatus) -> bool {
    let is_new = status.started.is_some_and(|at| at > pending.earliest());
    is_new && status.activity != Activity::Stopped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::clock::Moment;
    use crate::store::pending::Baseline;

    #[test]
    fn the_lock_is_taken_only_when_a_trial_can_move_on() {
        use Activity::{Crashed, Running, Stopped};
        let second = |number: u64| Uptime(number * 1_000_000);
        let written = Moment {
            boot: String::new(),
            uptime: second(100),
        };
        let on_trial = || Stage::OnTrial(Baseline::unwatched());
        // The stage; the process and its start; the time; whether there is news, and whether more may come.
        for (stage, activity, started, now, expected) in [
            (Stage::Deferred, Running, 50, 900, (false, false)),
            (Stage::Deferred, Running, 101, 102, (true, true)),
            (on_trial(), Running, 50, 102, (false, false)),
            (on_trial(), Crashed, 50, 102, (true, false)),
            (Stage::Unproven, Running, 101, 220, (false, true)),
            (Stage::Unproven, Running, 101, 221, (true, true)),
            (Stage::Unproven, Crashed, 101, 110, (true, true)),
            (Stage::Unproven, Stopped, 101, 110, (false, false)),
        ] {
            let pending = PendingRestart {
                stage,
                ..PendingRestart::new(&Service::of_systemd("kubelet"), &written)
            };
            let status = ServiceStatus::new(activity, Some(second(started)));
            let found = (
                has_news(&pending, &status, second(now)),
                awaits_news(&pending, &status),
            );
            assert_eq!(found, expected, "{pending:?}, {status:?}");
        }
    }
}
