//! What follows a rollback or a restore that no person asked for: it is told of, and it is on trial itself.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Run;
use super::auto_restore::{self, ended_since};
use super::record::PATIENCE;
use crate::diagnosis::{Cause, Diagnosis, Outside};
use crate::finding::Finding;
use crate::host::services::Service;
use crate::host::supervisor::Exit;
use crate::judge::judge;
use crate::kube::Dependency;
use crate::node::Node;
use crate::observe::Observer;
use crate::plan::Request;
use crate::report::{Outcome, Report, ReportedRevert};
use crate::restart::PROOF;
use crate::store::history::{self, Entry, Kind, Standing};
use crate::store::{Store, last_good};

/// The name of a return in the history and the log.
pub const RETURN: &str = "automatic return";
const TOLD_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// For `hook check`: the person who made the edit may not know that it is gone.
pub fn mention(store: &Store, report: &mut Report) {
    for (entry, standing) in history::list(store).into_iter().flatten().flatten() {
        if entry.age().is_none_or(|age| age >= TOLD_FOR) {
            break;
        }
        let is_unattended = entry.unattended.is_some() || entry.command == auto_restore::COMMAND;
        if !is_unattended || standing == Standing::Abandoned {
            continue;
        }
        let settings = entry.unattended.iter().flat_map(|it| it.settings.clone());
        let revert = ReportedRevert {
            change: entry.id,
            is_a_rollback: entry.kind == Kind::Rollback,
            time: entry.made().unwrap_or(SystemTime::UNIX_EPOCH),
            settings: settings.collect(),
        };
        report.say(Request::RESTORE, &note(&entry, standing, &revert));
        report.reverts.push(revert);
    }
}

fn note(entry: &Entry, standing: Standing, revert: &ReportedRevert) -> Finding {
    let failed = entry
        .unattended
        .as_ref()
        .map(|it| &it.service)
        .or(entry.restarts.first());
    let failed = failed.map_or("a service", |service| &service.name);
    let names = revert
        .settings
        .iter()
        .map(|(component, name)| format!("{name} of {component}"));
    let mut edit = names.collect::<Vec<_>>().join(", ");
    if edit.is_empty() {
        edit = "its files".into();
    }
    let done = if revert.is_a_rollback {
        "rolled back"
    } else {
        "restored"
    };
    let mut problem = format!(
        "{failed} failed after an edit to {edit}, which was {done} automatically at {}",
        entry.time
    );
    if standing == Standing::Undone {
        problem += ". The edit has returned since";
    }
    Finding::note(problem, format!("see it with `hook history {}`", entry.id))
}

/// The last change for this service, if that is an unattended revert which is itself still on trial.
pub fn on_trial(observer: &Observer, service: &Service) -> Option<Entry> {
    let mut entries = history::list(observer.store).ok()?.flatten();
    let (entry, standing) = entries.find(|(entry, _)| entry.restarts.contains(service))?;
    let revert = entry.unattended.as_ref()?;
    let now = observer.system.now();
    let is_recent = revert.at.boot == now.boot && now.uptime.since(revert.at.uptime) < PATIENCE;
    let may_return = standing == Standing::Applied && revert.failure.is_some();
    (is_recent && may_return && revert.service == *service).then_some(entry)
}

/// That revert, if it has changed nothing in how the service fails.
pub fn in_vain(observer: &Observer, diagnosis: &Diagnosis, cause: &Cause) -> Option<Entry> {
    let service = &cause.symptom.service;
    let entry = on_trial(observer, service)?;
    let revert = entry.unattended.as_ref()?;
    if revert.failure != Some(cause.symptom.digest()) {
        return None;
    }
    let ended = ended_since(observer, service, revert.at.uptime);
    let has_worked = ended.iter().any(|it| it.ended.since(it.started) >= PROOF);
    let started = diagnosis.snapshot.service(service)?.status.started;
    let has_failed = match cause.symptom.silent {
        Some(_) => started
            .is_some_and(|at| at > revert.at.uptime && diagnosis.snapshot.now.since(at) >= PROOF),
        None => ended.iter().any(|it| it.exit == Exit::Failed),
    };
    (has_failed && !has_worked).then_some(entry)
}

/// The node with the edit that this entry took back, or why the edit stays out.
pub fn with_the_edit(
    store: &Store,
    diagnosis: &Diagnosis,
    cause: &Cause,
    revert: &Entry,
) -> Result<Node> {
    let has_other_cause = matches!(cause.outside, Some(Outside::Kill | Outside::Lacks(_)))
        || Dependency::ALL.iter().any(|it| diagnosis.is_out(*it));
    anyhow::ensure!(!has_other_cause, "something that it needs is down");
    let mut after = diagnosis.node.clone();
    for change in history::changes(store, revert)? {
        let edited_since = after.take_back(&change)?;
        anyhow::ensure!(
            edited_since.is_empty(),
            "{} has been edited since",
            change.path.display()
        );
    }
    if let Some((_, fault)) = judge(diagnosis.node, &after).fatal().next() {
        anyhow::bail!("the edit is known to be fatal ({})", fault.problem);
    }
    Ok(after)
}

/// After this, nothing unattended takes the same edit back again.
pub fn return_edit(
    run: &Run,
    before: &Node,
    after: &Node,
    revert: &Entry,
    report: &mut Report,
) -> Result<()> {
    let Some(lock) = run.store.lock(run.rules)? else {
        return Ok(());
    };
    if run.store.has_unfinished_work() {
        return Ok(());
    }
    for (component, _) in revert.unattended.iter().flat_map(|it| &it.settings) {
        last_good::note_try(&lock, after.digest_of(&[*component]))?;
    }
    let entry = Entry {
        reverts: vec![revert.id],
        restarts: before.affected_services(after),
        ..Entry::new(before, RETURN, Kind::Undo)
    };
    run.end_trials(&lock, &entry.restarts)?;
    let carried_out = run.carry_out(Some(&lock), before, after, entry)?;
    let problem = format!(
        "change {} took an edit back, and the service fails just as before",
        revert.id
    );
    let finding = Finding::change(
        problem,
        "return the edit, and leave the rest to a person",
        Vec::new(),
    );
    report.identify(before);
    report.add(Request::RESTORE, &finding, Outcome::Applied);
    carried_out.report(after, report)
}
