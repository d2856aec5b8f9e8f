//! `hook undo`: takes back the newest change that still stands.

use anyhow::{Context, Result, ensure};

use super::{Run, RunMode};
use crate::fixes::{Finding, ServicePatch};
use crate::report::{Outcome, Report};
use crate::store::State;
use crate::store::history::{self, Entry, Kind};

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let lock = (run.job.mode == RunMode::Apply)
        .then(|| super::lock(run.store, run.job.trigger))
        .transpose()?;
    run.recover(lock.as_ref(), report)?;
    let node = run.read_node()?;
    report.identify(&node);

    let stands = |(entry, reverted): &(Entry, Option<Kind>)| {
        entry.kind == Kind::Change && !entry.abandoned && reverted.is_none()
    };
    let newest = history::list(run.store)?.find(|listed| listed.as_ref().map_or(true, stands));
    let (target, _) =
        newest.context("there is no change to undo; `hook history` lists what was done")??;
    let (id, copies) = (
        target.id,
        run.store.path.join(format!("history/{}", target.id)),
    );
    ensure!(
        target.fits(&node),
        "change {id} was made on revision {} of the snap, and is not replayed on another; its files are in {}",
        target.revision.as_deref().unwrap_or("none"),
        copies.display()
    );
    ensure!(
        target.service_patch.is_none() || run.may_probe(),
        "change {id} was to the cluster; undo it without --root"
    );
    let mut after = node.clone();
    for (index, change) in history::changes(run.store, &target)?
        .into_iter()
        .enumerate()
    {
        ensure!(
            node.files.read(&change.path)? == change.after,
            "{} has been edited since change {id}, and undoing would lose that; the file as it was before is {}/{index}.before",
            change.path.display(),
            copies.display()
        );
        after.replace_file(&change.path, change.before)?;
    }

    let undone: Vec<&str> = target.edits.iter().map(|made| made.edit.as_str()).collect();
    let proposal = Finding::change(
        format!("change {id} ({})", undone.join("; ")),
        "undo it",
        Vec::new(),
    );
    let entry = Entry {
        reverts: vec![id],
        edits: target.edits,
        service_patch: target.service_patch.map(|patch| ServicePatch {
            forward: patch.backward,
            backward: patch.forward,
        }),
        ..Entry::new(&node, run.job.command, Kind::Undo)
    };
    let mut restarts = Report::default();
    let carried_out = run.carry_out(lock.as_ref(), &node, &after, entry, &mut restarts);
    if carried_out.is_ok() {
        let fate = if lock.is_none() {
            Outcome::Planned
        } else {
            Outcome::Applied
        };
        report.add(
            "undo",
            &proposal,
            if restarts.taken_back {
                Outcome::RolledBack
            } else {
                fate
            },
        );
    }
    report.absorb(restarts);
    run.describe(&after, &State::load(run.store)?, report);
    carried_out
}
