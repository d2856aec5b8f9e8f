//! `restore = "auto"`: a service that keeps failing on edited settings gets its last good ones back.

use std::time::Duration;

use anyhow::Result;

use super::Run;
use super::record::{PATIENCE, ServiceNow};
use super::restore::new_fatal_fault;
use crate::checks;
use crate::fixes::Finding;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, EndedProcess, Exit};
use crate::kube::Component;
use crate::node::settings::{HookMode, Settings};
use crate::node::{EffectiveSettings, IfDeleted, Node};
use crate::plan::Request;
use crate::probe::{Dependency, Liveness};
use crate::report::Report;
use crate::restart::System;
use crate::secrets;
use crate::store::history::{self, Standing};
use crate::store::last_good::{self, LastGood, Lookup};
use crate::store::{State, Store};

/// Its name in the history and the log.
pub const COMMAND: &str = "automatic restore";
/// A supervisor that is slow to try again must not hold the restore up.
const SECOND_TRY_WAIT: Duration = Duration::from_secs(15);
/// A process that fails sooner than this after the runtime is back may have died of its absence.
const AFTER_AN_OUTAGE: Duration = Duration::from_secs(2);
const JUST_FAILED: Duration = Duration::from_secs(30);
const MENTIONED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

pub enum AutoVerdict {
    Restore(Box<AutoRestore>),
    /// With the reason.
    Refuse(String),
    /// Its next try may work.
    Wait,
}

pub struct AutoRestore {
    service: Service,
    after: Node,
    records: Vec<LastGood>,
    /// Of the settings that it replaces.
    digest: String,
}

/// What this watch has seen of other causes for a service's failures.
#[derive(Clone, Copy, Default)]
pub struct OtherCauses {
    pub last_seen: Uptime,
    /// The first look after that which found none.
    pub none_since: Uptime,
}

/// For a service that is failing.
pub fn judge(
    system: &dyn System,
    store: &Store,
    settings: &Settings,
    node: &Node,
    seen: &ServiceNow,
    other_causes: OtherCauses,
) -> Result<AutoVerdict> {
    let refuse = |why: &str| Ok(AutoVerdict::Refuse(why.into()));
    let now = Uptime::now();
    if settings.mode == Some(HookMode::Audit) {
        return refuse("mode is \"audit\"");
    }
    if store.has_join() || node.is_joining() {
        return refuse("a join is under way");
    }
    if node.has_marker(node.profile.stopped_if.as_deref()) {
        return refuse("the node has been stopped");
    }

    let mut records = Vec::new();
    let mut why_none = "it has no last good settings".to_owned();
    for &component in seen.components {
        match last_good::look_up(store, node, component) {
            Lookup::Found(record) if record.differences(node).is_empty() => {
                why_none = "its settings have not changed".into();
            }
            Lookup::Found(record) => records.push(*record),
            Lookup::Void(why) => return refuse(&format!("its record is void, because {why}")),
            Lookup::Unreadable(error) => why_none = error,
            Lookup::Absent => {}
        }
    }
    if records.is_empty() {
        return refuse(&why_none);
    }
    let mut after = node.clone();
    let mut edited = Uptime::default();
    let mut digests = String::new();
    for record in &records {
        let component = record.component;
        if record.version != node.version_of(component) || record.revision != node.revision {
            return refuse("its last good settings are from another version or revision");
        }
        after.put_back(component, &record.files()?, IfDeleted::Leave)?;
        edited = edited.max(node.last_edit(component));
        if let Some(daemon) = node.find_daemon(component) {
            digests += &format!("{component} {}", EffectiveSettings::of(daemon).digest());
        }
    }
    if !node.affected_services(&after).contains(seen.service) {
        return refuse("what has changed is not in an args or config file that still exists");
    }
    let digest = secrets::digest(digests.as_bytes());
    if last_good::tried(store)?.contains(&digest) {
        return refuse("this same edit was taken back once before");
    }

    // Both by the last good settings, since the bad edit may be to the very address.
    // Where the kubelet runs the control plane, a datastore that is down may be the effect, and is never the cause.
    if !node.is_static_pod(Component::ApiServer)
        && matches!(Dependency::Datastore.liveness(&after), Liveness::Down(_))
    {
        return refuse("the datastore is down");
    }
    if matches!(Dependency::Runtime.liveness(&after), Liveness::Down(_)) {
        return refuse("the container runtime is down");
    }
    if let Some(fault) = fatal_fault(node, &after, seen) {
        return refuse(&format!(
            "its last good settings would fail too: {}",
            fault.located()
        ));
    }
    let ended = system.supervisor(seen.service).record(seen.service, edited);
    match failing(&ended.ended, seen.status.activity, other_causes, now) {
        Failing::NotYet => return Ok(AutoVerdict::Wait),
        Failing::AfterWorking => {
            return refuse("it has run for ten minutes on the edited settings");
        }
        Failing::SinceTheEdit => {}
    }
    Ok(AutoVerdict::Restore(Box::new(AutoRestore {
        service: seen.service.clone(),
        after,
        records,
        digest,
    })))
}

/// One that the restored settings would still meet, such as a missing CA, or that they would bring.
fn fatal_fault(node: &Node, after: &Node, seen: &ServiceNow) -> Option<Finding> {
    for (id, fault) in checks::faults(after, &Settings::default()) {
        let stops_it = fault
            .fatal_to
            .is_some_and(|it| seen.components.contains(&it));
        if stops_it && !checks::rests_on_tables(id) {
            return Some(fault);
        }
    }
    new_fatal_fault(node, after)
}

#[derive(Debug, PartialEq, Eq)]
enum Failing {
    NotYet,
    SinceTheEdit,
    AfterWorking,
}

/// `ended` has the processes that started after the edit.
fn failing(
    ended: &[EndedProcess],
    activity: Activity,
    other_causes: OtherCauses,
    now: Uptime,
) -> Failing {
    let clear_since = other_causes.none_since;
    let has_worked = |process: &EndedProcess| process.ended.since(process.started) >= PATIENCE;
    if ended.iter().any(has_worked) {
        return Failing::AfterWorking;
    }
    let mut failures = ended.iter().filter(|process| process.exit == Exit::Failed);
    let Some(first) = failures.next() else {
        return Failing::NotYet;
    };
    // A failure may be listed twice, by the journal and by the unit.
    let has_failed_again = failures.any(|process| {
        process.started > first.ended && process.ended.since(clear_since) >= AFTER_AN_OUTAGE
    });
    let keeps_failing = match activity {
        // No further try will tell whether the edit was to blame, so this must have been seen as it happened.
        Activity::Failed => ended.last().is_some_and(|last| {
            last.ended > other_causes.last_seen && now.since(last.ended) < JUST_FAILED
        }),
        Activity::Crashed => has_failed_again || now.since(clear_since) >= SECOND_TRY_WAIT,
        Activity::Running | Activity::Between => has_failed_again,
        Activity::Stopped => false,
    };
    if keeps_failing {
        Failing::SinceTheEdit
    } else {
        Failing::NotYet
    }
}

/// `node` is what the verdict was made on. The write is refused if its files have changed since.
pub fn carry_out(run: &Run, node: &Node, plan: &AutoRestore, report: &mut Report) -> Result<()> {
    let Some(lock) = run.store.lock(run.rules)? else {
        return Ok(());
    };
    // Whoever had the lock may have begun a change, whose own rollback comes first.
    if run.store.has_unfinished_work() || State::load(run.store)?.trial_of(&plan.service).is_some()
    {
        return Ok(());
    }
    let restored = run.restore(Some(&lock), node, &plan.after, &plan.records, report);
    if !report.changed.is_empty() || report.rolled_back {
        last_good::note_try(&lock, plan.digest.clone())?;
    }
    restored
}

/// For `hook check`: the person who made the edit may not know that it is gone.
pub fn mention(store: &Store, report: &mut Report) {
    let mut listed = history::list(store).into_iter().flatten().flatten();
    let Some((entry, Standing::Applied)) = listed.next() else {
        return;
    };
    if entry.command != COMMAND || entry.age().is_none_or(|age| age >= MENTIONED_FOR) {
        return;
    }
    let services: Vec<&str> = entry.restarts.iter().map(|it| it.name.as_str()).collect();
    let problem = format!(
        "{} kept failing after an edit, so its last good settings were restored automatically at {}",
        services.join(" and "),
        entry.time
    );
    let remedy = format!("see the edit with `hook history {}`", entry.id);
    report.say(Request::RESTORE, &Finding::note(problem, remedy));
}

#[cfg(test)]
mod tests {
    use super::Failing::*;
    use super::*;

    #[test]
    fn one_failure_is_not_enough_while_the_supervisor_is_about_to_try_again() {
        use Activity::{Crashed, Running};
        let second = |number: u64| Uptime(number * 1_000_000);
        let failed = |started, ended| EndedProcess {
            started: second(started),
            ended: second(ended),
            exit: Exit::Failed,
            start_id: None,
        };
        let stopped = EndedProcess {
            exit: Exit::Stopped,
            ..failed(1, 2)
        };
        let twice = vec![failed(1, 2), failed(4, 5)];
        for (ended, activity, clear_since, now, expected) in [
            (vec![], Activity::Failed, 2, 9, NotYet),
            (vec![stopped, failed(3, 4)], Crashed, 2, 5, NotYet),
            (vec![failed(1, 5), failed(1, 5)], Crashed, 2, 16, NotYet),
            (vec![failed(1, 2)], Crashed, 2, 17, SinceTheEdit),
            (vec![failed(1, 2)], Running, 2, 17, NotYet),
            (vec![failed(1, 2)], Activity::Failed, 2, 3, SinceTheEdit),
            (twice.clone(), Crashed, 2, 6, SinceTheEdit),
            (twice.clone(), Running, 2, 6, SinceTheEdit),
            (twice.clone(), Activity::Stopped, 2, 6, NotYet),
            // The runtime has just come back.
            (twice, Crashed, 6, 7, NotYet),
            (
                vec![failed(1, 601), failed(630, 631)],
                Crashed,
                602,
                632,
                AfterWorking,
            ),
        ] {
            let other_causes = OtherCauses {
                none_since: second(clear_since),
                ..OtherCauses::default()
            };
            let found = failing(&ended, activity, other_causes, second(now));
            assert_eq!(found, expected, "{ended:?}");
        }
        // systemd gave up during an outage, or long before this watch.
        let outage = OtherCauses {
            last_seen: second(3),
            none_since: second(5),
        };
        for (other_causes, now) in [(outage, 5), (OtherCauses::default(), 99)] {
            let found = failing(&[failed(1, 2)], Activity::Failed, other_causes, second(now));
            assert_eq!(found, NotYet);
        }
    }
}
