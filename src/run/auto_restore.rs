//! `restore = "auto"`: a service that keeps failing on an edit gets back as much of its last good settings as it needs.

use std::time::Duration;

use anyhow::Result;

use super::record::PATIENCE;
use super::restore::Restore;
use super::{Run, guards};
use crate::diagnosis::{Cause, Diagnosis, EditedSetting, Evidence};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, EndedProcess, Exit};
use crate::judge::judge;
use crate::kube::Dependency;
use crate::node::settings::{HookMode, Settings};
use crate::node::{Difference, IfDeleted, Node};
use crate::observe::Observer;
use crate::probe::Probe;
use crate::report::Report;
use crate::restart::PROOF;
use crate::store::history::UnattendedRevert;
use crate::store::last_good::{self, LastGood, Lookup, Standard};
use crate::store::{State, Store};

/// Its name in the history and the log.
pub const COMMAND: &str = "automatic restore";
/// A supervisor that is slow to try again must not hold the restore up.
const SECOND_TRY_WAIT: Duration = Duration::from_secs(15);
const JUST_FAILED: Duration = Duration::from_secs(30);

pub enum AutoVerdict {
    Restore(Box<AutoRestore>),
    /// With the reason.
    Refuse(String),
    /// The failure has this other cause, and so never counts against the edit.
    Excuse(String),
    /// Its next try may work.
    Wait,
}

pub struct AutoRestore {
    restore: Restore,
    revert: UnattendedRevert,
    /// Of the settings that it replaces.
    digest: String,
}

/// Why nothing at all is taken back or returned unattended just now.
pub fn general_refusal(store: &Store, settings: &Settings, node: &Node) -> Option<&'static str> {
    if settings.mode == Some(HookMode::Audit) {
        return Some("mode is \"audit\"");
    }
    if store.has_join() || node.is_joining() {
        return Some("a join is under way");
    }
    node.is_stopped().then_some("the node has been stopped")
}

/// The failures of the processes that started up to `excused` had other causes.
pub fn decide(
    observer: &Observer,
    diagnosis: &Diagnosis,
    cause: &Cause,
    excused: Uptime,
) -> Result<AutoVerdict> {
    let refuse = |why: &str| Ok(AutoVerdict::Refuse(why.into()));
    let (node, service) = (diagnosis.node, &cause.symptom.service);
    let record = match record_to_use(observer.store, diagnosis, cause) {
        Ok(record) => record,
        Err(why) => return refuse(&why),
    };
    let component = record.component;
    if record.version != node.version_of(component) || record.revision != node.revision {
        return refuse("its last good settings are from another version or revision");
    }
    if guards::is_upgrading(node, &record) {
        return refuse("an upgrade is under way");
    }
    let digest = node.digest_of(&[component]);
    if last_good::tried(observer.store)?.contains(&digest) {
        return refuse("this same edit was taken back once before");
    }
    let evidence = diagnosis.weigh_edit_since(&record, cause, IfDeleted::Leave);
    if let Evidence::Against(why) = evidence {
        return Ok(AutoVerdict::Excuse(why));
    }

    let (taken, protected) = settings_to_take(diagnosis, &record, &evidence);
    if taken.is_empty() {
        return refuse(&format!(
            "{} has been in force as a protection",
            protected.join(" and ")
        ));
    }
    let restored = record.put_back_on(node, IfDeleted::Leave)?;
    let is_taken =
        |difference: &Difference| taken.iter().any(|it| it.is(component, &difference.setting));
    let after = node.put_back_some(&restored, component, &is_taken)?;
    if !node.affected_services(&after).contains(service) {
        return refuse("what has changed is not in an args or config file that still exists");
    }
    // The edit may be to the very address, and the server down at the old one too.
    for dependency in Dependency::ALL {
        if diagnosis.is_out(dependency) && is_out_for(&after, dependency, &taken) {
            return Ok(AutoVerdict::Excuse(format!("{dependency} is down")));
        }
    }
    if let Some(fault) = judge(node, &after).fatal_beyond_tables() {
        return refuse(&format!(
            "its last good settings would fail too: {}",
            fault.located()
        ));
    }
    match failing_since_the_edit(observer, diagnosis, cause, &record, &evidence, excused) {
        Failing::NotYet => return Ok(AutoVerdict::Wait),
        Failing::AfterWorking => {
            return refuse("it has run for ten minutes on the edited settings");
        }
        Failing::SinceTheEdit => {}
    }
    Ok(AutoVerdict::Restore(Box::new(AutoRestore {
        revert: UnattendedRevert {
            service: service.clone(),
            settings: taken.iter().map(EditedSetting::by_name).collect(),
            at: observer.system.now(),
            failure: Some(cause.symptom.digest()),
        },
        restore: Restore {
            after,
            records: vec![record],
            protected,
        },
        digest,
    })))
}

fn is_out_for(after: &Node, dependency: Dependency, taken: &[EditedSetting]) -> bool {
    let moves_it = taken
        .iter()
        .any(|it| it.is(dependency.client(), dependency.setting()));
    moves_it && Probe(after).liveness_of(dependency).is_down()
}

/// That of the daemon whose failure it is. Where nothing tells, or that one is unedited, it is that of the first
/// edited daemon of the process, and sooner of one that has never answered on its edit.
fn record_to_use(store: &Store, diagnosis: &Diagnosis, cause: &Cause) -> Result<LastGood, String> {
    let node = diagnosis.node;
    let mut edited = Vec::new();
    let mut why_none = "it has no last good settings".to_owned();
    for component in node.in_start_order(&cause.symptom.service) {
        match last_good::look_up(store, node, component, Standard::Good) {
            Lookup::Found(record) if record.differences(node).is_empty() => {
                why_none = "its settings have not changed".into();
            }
            Lookup::Found(record) => edited.push(record.keeping_protections(store, node)),
            Lookup::Void(why) => return Err(format!("its record is void, because {why}")),
            Lookup::Unreadable(error) => why_none = error,
            Lookup::Absent => {}
        }
    }
    let likeliest = edited.into_iter().min_by_key(|record| {
        let is_another = cause.component != Some(record.component);
        (
            is_another,
            answered_on_the_edit(diagnosis, record).is_some(),
        )
    });
    likeliest.ok_or(why_none)
}

fn answered_on_the_edit<'a>(diagnosis: &'a Diagnosis, record: &LastGood) -> Option<&'a LastGood> {
    let answered = diagnosis.records.answered(record.component);
    answered.filter(|it| it.differences(diagnosis.node).is_empty())
}

/// Those that are named, or else all. The names of the protections among them that stay come second.
fn settings_to_take(
    diagnosis: &Diagnosis,
    record: &LastGood,
    evidence: &Evidence,
) -> (Vec<EditedSetting>, Vec<String>) {
    let suspects = match evidence {
        Evidence::Names(named) => named.clone(),
        _ => EditedSetting::all(record.component, record.differences(diagnosis.node)).collect(),
    };
    let stays = |it: &EditedSetting| {
        diagnosis.protection_in_force(it).is_some() && !evidence.lifts_protection_of(it)
    };
    let (protected, taken): (Vec<_>, Vec<_>) = suspects.into_iter().partition(stays);
    (
        taken,
        protected.into_iter().map(|it| it.difference.name).collect(),
    )
}

#[derive(Debug, PartialEq, Eq)]
enum Failing {
    NotYet,
    SinceTheEdit,
    AfterWorking,
}

fn failing_since_the_edit(
    observer: &Observer,
    diagnosis: &Diagnosis,
    cause: &Cause,
    record: &LastGood,
    evidence: &Evidence,
    excused: Uptime,
) -> Failing {
    let (snapshot, service) = (diagnosis.snapshot, &cause.symptom.service);
    let Some(daemon) = snapshot.daemon(record.component) else {
        return Failing::NotYet;
    };
    // A wrapper may have written the files again since a process read them.
    let read = answered_on_the_edit(diagnosis, record).map(|it| it.started().just_before());
    let edited = read.unwrap_or(daemon.edited).min(daemon.edited);
    let status = &daemon.supervised.status;
    if cause.symptom.silent.is_some() {
        let started = status
            .started
            .filter(|it| daemon.has_read_its_files() && *it > excused);
        return match started.map(|it| snapshot.now.since(it)) {
            Some(age) if age >= PATIENCE => Failing::AfterWorking,
            Some(age) if age >= PROOF => Failing::SinceTheEdit,
            _ => Failing::NotYet,
        };
    }
    let mut ended = ended_since(observer, service, edited.before(PROOF));
    let is_named = matches!(evidence, Evidence::Names(_));
    // Last words that name the edit show that it was read, even if a wrapper wrote it after the start.
    ended.retain(|process| process.started > edited || (is_named && process.ended > edited));
    if ended
        .iter()
        .any(|it| it.started > edited && it.ended.since(it.started) >= PATIENCE)
    {
        return Failing::AfterWorking;
    }
    ended.retain(|process| process.exit == Exit::Failed && process.started > excused);
    if keeps_failing(&ended, status.activity, is_named, snapshot.now) {
        Failing::SinceTheEdit
    } else {
        Failing::NotYet
    }
}

pub fn ended_since(observer: &Observer, service: &Service, since: Uptime) -> Vec<EndedProcess> {
    observer
        .system
        .supervisor(service)
        .record(service, since)
        .ended
}

/// `failures` are those since the edit that have no other cause.
fn keeps_failing(
    failures: &[EndedProcess],
    activity: Activity,
    is_named: bool,
    now: Uptime,
) -> bool {
    let Some(last) = failures.last() else {
        return false;
    };
    let is_enough = is_named || failures.len() > 1;
    match activity {
        // No further try will tell whether the edit was to blame, so this must have been seen as it happened.
        Activity::Failed => now.since(last.ended) < JUST_FAILED,
        Activity::Crashed => is_enough || now.since(last.ended) >= SECOND_TRY_WAIT,
        Activity::Running | Activity::Between => is_enough,
        Activity::Stopped => false,
    }
}

/// `node` is what the verdict was made on. The write is refused if its files have changed since.
pub fn carry_out(run: &Run, node: &Node, plan: &AutoRestore, report: &mut Report) -> Result<()> {
    let Some(lock) = run.store.lock(run.rules)? else {
        return Ok(());
    };
    // Whoever had the lock may have begun a change, whose own rollback comes first.
    let trial = State::load(run.store)?.trial_of(&plan.revert.service);
    if run.store.has_unfinished_work()
        || trial.is_some_and(|it| it.since.uptime > plan.revert.at.uptime)
    {
        return Ok(());
    }
    let restored = run.restore(
        Some(&lock),
        node,
        &plan.restore,
        Some(plan.revert.clone()),
        report,
    );
    if !report.changed.is_empty() || report.rolled_back {
        last_good::note_try(&lock, plan.digest.clone())?;
    }
    restored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_is_not_enough_while_the_supervisor_is_about_to_try_again() {
        use Activity::{Crashed, Failed, Running, Stopped};
        let second = |number: u64| Uptime(number * 1_000_000);
        let failed = |started, ended| EndedProcess {
            started: second(started),
            ended: second(ended),
            exit: Exit::Failed,
            start_id: None,
        };
        let (once, twice) = ([failed(1, 2)], [failed(1, 2), failed(4, 5)]);
        for (failures, activity, is_named, now, expected) in [
            (&[][..], Failed, true, 9, false),
            (&once, Crashed, false, 16, false),
            (&once, Crashed, false, 17, true),
            (&once, Crashed, true, 3, true),
            (&once, Running, false, 17, false),
            (&once, Failed, false, 3, true),
            // systemd gave up long before this watch.
            (&once, Failed, true, 99, false),
            (&twice, Crashed, false, 6, true),
            (&twice, Running, false, 6, true),
            (&twice, Stopped, true, 6, false),
        ] {
            let found = keeps_failing(failures, activity, is_named, second(now));
            assert_eq!(
                found, expected,
                "{failures:?} {activity:?} {is_named} {now}"
            );
        }
    }
}
