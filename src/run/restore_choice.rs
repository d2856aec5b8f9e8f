//! What `hook restore` puts back, and what it leaves or refuses.

use anyhow::{Result, bail, ensure};

use super::restore::Restore;
use super::{Run, guards};
use crate::diagnosis::{Diagnosis, EditedSetting, Evidence, Outside, is_restorable};
use crate::finding::Finding;
use crate::judge::{Found, judge};
use crate::kube::Component;
use crate::node::{Difference, IfDeleted, Node};
use crate::observe::{DaemonState, LiveSystem, Observer, Reading, Snapshot};
use crate::plan::Request;
use crate::report::Report;
use crate::store::last_good::{self, LastGood, Lookup, Records, Standard};

pub fn choose(run: &Run, node: &Node, report: &mut Report) -> Result<Restore> {
    let mut records = records_to_use(run, node, report)?;
    records.retain(|record| !record.differences(node).is_empty());
    if records.is_empty() {
        let note = Finding::note(
            "the settings are those of the last good start",
            "if a daemon is down, `hook check` says why",
        );
        report.say(Request::RESTORE, &note);
    }
    let mut snapshot = Snapshot::default();
    if run.may_probe() && !records.is_empty() {
        snapshot = Observer::new(&LiveSystem::new(run.host, node), run.store).look_twice(node);
    }
    let diagnosis = Diagnosis {
        node,
        snapshot: &snapshot,
        records: &Records::read(run.store, node),
    };
    let is_named = run.job.component.is_some();
    let mut restore = Restore {
        after: node.clone(),
        records: Vec::new(),
        protected: Vec::new(),
    };
    let mut refusals = Vec::new();
    for record in records {
        let component = record.component;
        if !is_named && let Some(why) = why_to_leave(&diagnosis, &record) {
            let problem =
                format!("{component} has been edited too, and is left alone because it {why}");
            let note = Finding::note(
                problem,
                format!("run `hook restore {component}` to put it back all the same"),
            );
            report.say(Request::RESTORE, &note.if_read(node, component));
            continue;
        }
        // Moving a manifest away is how a pod is stopped on purpose.
        if (is_named || !node.lacks_manifest(component))
            && let Err(refusal) = put_back(run, &diagnosis, &record, &mut restore)
        {
            refusals.push(refusal);
            continue;
        }
        restore.records.push(record);
    }
    if !refusals.is_empty() && restore.after.files.changes().is_empty() {
        return Err(refusals.remove(0));
    }
    for refusal in refusals {
        report.say(Request::RESTORE, &Finding::manual(refusal, ""));
    }
    Ok(restore)
}

/// For a daemon that nobody has named.
fn why_to_leave(diagnosis: &Diagnosis, record: &LastGood) -> Option<&'static str> {
    let component = record.component;
    let daemon = diagnosis.snapshot.daemon(component)?;
    let has_read_the_edit = !matches!(daemon.reading, Reading::Other(_));
    let Some(cause) = diagnosis.cause_now(&daemon.service) else {
        return (daemon.state == DaemonState::Running && has_read_the_edit)
            .then_some("works on its present files");
    };
    let is_anothers_failure = cause.component.is_some_and(|it| it != component);
    let is_an_effect = matches!(cause.outside, Some(Outside::Lacks(_)));
    let evidence = || diagnosis.weigh_edit_since(record, &cause, IfDeleted::WriteAgain);
    let is_spared = match cause.component.and_then(|it| diagnosis.records.good(it)) {
        _ if is_an_effect => matches!(evidence(), Evidence::Against(_)),
        Some(other) if is_anothers_failure && other.differences(diagnosis.node).is_empty() => {
            matches!(evidence(), Evidence::Against(_))
        }
        _ => is_anothers_failure,
    };
    let is_stale = daemon.state == DaemonState::Running && !has_read_the_edit;
    (is_spared && !is_stale && !has_fatal_edit(diagnosis.node, record))
        .then_some("only fails along with another")
}

/// Then it would be the next to fail.
fn has_fatal_edit(node: &Node, record: &LastGood) -> bool {
    let stops_it = |(_, fault): Found| fault.stops(record.component);
    let restored = record.put_back_on(node, IfDeleted::Leave);
    restored.is_ok_and(|restored| judge(&restored, node).fatal().any(stops_it))
}

fn put_back(
    run: &Run,
    diagnosis: &Diagnosis,
    record: &LastGood,
    restore: &mut Restore,
) -> Result<()> {
    let (node, component) = (diagnosis.node, record.component);
    if !run.job.force && !leaves_pod_alone(record, node) {
        let version = node.version_of(component);
        // The guard of its data speaks for a datastore whose manifest cannot be read.
        let is_out_of_sight = version.is_none() && component.is_datastore();
        ensure!(
            version == record.version || is_out_of_sight,
            "the last good settings of {component} are from version {}, and it is {} now; look at `hook diff`, \
             and add --force to restore them all the same",
            record.version.as_deref().unwrap_or("(unknown)"),
            version.as_deref().unwrap_or("(unknown)")
        );
        ensure!(
            !guards::is_upgrading(node, record),
            "this node is in the middle of an upgrade, and a restore of {component} could undo a part of that; look at \
             `hook diff`, and add --force to restore it all the same"
        );
    }
    let restored = record.put_back_on(&restore.after, IfDeleted::WriteAgain)?;
    let mut protected: Vec<EditedSetting> =
        EditedSetting::all(component, record.differences(node)).collect();
    protected.retain(|it| !run.job.force && diagnosis.protection_in_force(it).is_some());
    if let Some(edited) = protected.first()
        && let Some(protection) = edited.protection()
        && run.job.component.is_some()
    {
        bail!(
            "{component} has answered on its edit to {}, so a restore would change {protection} that is in force; look \
             at `hook diff`, and add --force to restore it all the same",
            edited.difference.name
        );
    }
    let is_taken = |difference: &Difference| {
        let needs_it = |it: &EditedSetting| {
            it.is(component, &difference.setting) || difference.mounts_file_of(&it.difference)
        };
        !protected.iter().any(needs_it)
    };
    let after = restore
        .after
        .put_back_some(&restored, component, &is_taken)?;
    if !run.job.force
        && let Some(fault) = judge(&restore.after, &after).fatal_beyond_tables()
    {
        bail!(
            "the last good settings would not work today: {}. Add --force to restore them all the same",
            fault.with_remedy()
        );
    }
    if !run.job.force {
        guards::keeps_datastore_identity(&restore.after, &after)?;
    }
    restore.after = after;
    restore
        .protected
        .extend(protected.into_iter().map(|it| it.difference.name));
    Ok(())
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
        match last_good::look_up(run.store, node, component, Standard::Good) {
            Lookup::Found(record) => records.push(record.keeping_protections(run.store, node)),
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
