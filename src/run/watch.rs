//! `hook-refresh --watch`, which systemd starts after a daemon. It stays until each daemon is recorded as good, each
//! change on trial is settled, and nothing more can be done for a daemon that fails.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::auto_restore::{self, AutoVerdict, OtherCauses};
use super::inputs::Inputs;
use super::record::{Progress, Recorder, ServiceNow};
use super::{Job, Run, Trigger, reported};
use crate::host::Host;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::node::Node;
use crate::node::settings::{HookMode, RestoreMode, Settings};
use crate::report::Report;
use crate::restart::{LiveSystem, PROOF, Pause, System};
use crate::store::history::{Entry, Kind};
use crate::store::pending::{PendingRestart, Stage};
use crate::store::{State, Store};

const ROUND: Duration = Duration::from_secs(2);
/// A crash loop must not make a resident daemon of us. Its next start begins a new watch.
const LONGEST_WATCH: Duration = Duration::from_secs(600);
/// A trial holds the lock, which others need too.
const BETWEEN_TRIALS: Duration = Duration::from_secs(10);

struct Watcher<'a> {
    host: &'a Host,
    store: Store,
    recorder: Recorder,
    last_trial: Option<Uptime>,
    /// When and why each service was last not restored.
    refusals: BTreeMap<Service, (Uptime, String)>,
    /// Since when nothing but an edit has explained each service's failure.
    clear_since: BTreeMap<Service, Uptime>,
    say: &'a dyn Fn(&str),
}

/// `say` gets what was done, and why a restore was not.
pub fn watch(host: &Host, say: &dyn Fn(&str)) -> Result<()> {
    let mut watcher = Watcher {
        host,
        store: Store::open(host)?,
        recorder: Recorder::default(),
        last_trial: None,
        refusals: BTreeMap::new(),
        clear_since: BTreeMap::new(),
        say,
    };
    let profile = super::detect(host)?;
    let known = watcher.store.kubelet_version(&profile);
    let mut node = Node::read_knowing(&host.disk, profile, None, known)?;
    let begun = Uptime::now();
    let mut was_done = false;
    while !node.awaits_setup() {
        let system = LiveSystem::new(host, &node);
        let progress = watcher.round(&system, &node).unwrap_or_else(|error| {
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
    fn round(&mut self, system: &dyn System, node: &Node) -> Result<Progress> {
        // Settings that cannot be read ask for nothing, but may still hold us back.
        let job = Job::default();
        let settings = Inputs::fallback(self.host, &job, &self.store).settings;
        let state = State::load(&self.store)?;
        let mut progress = Progress::Done;
        for (service, components) in node.services().chain(node.static_pods()) {
            let status = system.supervisor(&service).status(&service)?;
            let seen = ServiceNow {
                service: &service,
                components: &components,
                status: &status,
            };
            let has_acted = match state.trial_of(&service) {
                Some(_) if settings.mode == Some(HookMode::Audit) => false,
                Some(pending) if has_news(pending, &status, Uptime::now()) => self.hold_trial(),
                Some(_) => false,
                None => self.restore_if_due(system, &settings, node, &seen),
            };
            if has_acted {
                // The files and the processes are no longer as they were seen.
                return Ok(Progress::Failing);
            }
            if state
                .trial_of(&service)
                .is_some_and(|it| awaits_news(it, &status))
            {
                progress = progress.max(Progress::Failing);
            }
            progress = progress.max(self.recorder.advance(&self.store, node, &seen));
        }
        Ok(progress)
    }

    /// Tells whether it has run.
    fn hold_trial(&mut self) -> bool {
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

    /// Tells whether it has tried.
    fn restore_if_due(
        &mut self,
        system: &dyn System,
        settings: &Settings,
        node: &Node,
        seen: &ServiceNow,
    ) -> bool {
        if settings.restore != Some(RestoreMode::Auto) || seen.service.is_static_pod() {
            return false;
        }
        let now = Uptime::now();
        if !seen.status.is_down() && seen.status.is_steady(now) {
            // The next failure may be a minute away, when the controller manager comes to lead.
            if seen.status.automatic_restarts == 0 {
                self.clear_since.remove(seen.service);
                self.refusals.remove(seen.service);
            }
            return false;
        }
        let refused = self.refusals.get(seen.service);
        let other_causes = OtherCauses {
            last_seen: refused.map(|(time, _)| *time).unwrap_or_default(),
            none_since: self.clear_since.remove(seen.service).unwrap_or(now),
        };
        let verdict = auto_restore::judge(system, &self.store, settings, node, seen, other_causes);
        let why = match verdict {
            Ok(AutoVerdict::Wait) => {
                self.clear_since
                    .insert(seen.service.clone(), other_causes.none_since);
                return false;
            }
            Ok(AutoVerdict::Restore(plan)) => {
                self.run(auto_restore::COMMAND, &|run, report| {
                    auto_restore::carry_out(run, node, &plan, report)
                });
                return true;
            }
            Ok(AutoVerdict::Refuse(why)) => why,
            Err(error) => crate::secrets::sentence(&format!("{error:#}")),
        };
        if refused.is_none_or(|(_, said)| *said != why) {
            let message = format!(
                "{} has failed, and is not restored: {why}.",
                seen.service.name
            );
            self.store.log(auto_restore::COMMAND, &message);
            (self.say)(&(message + "\n"));
        }
        self.refusals.insert(seen.service.clone(), (now, why));
        false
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
