//! Which change an undo is of.

use anyhow::{Result, bail};

use super::later_changes;
use crate::node::{FileChange, Node};
use crate::store::Store;
use crate::store::history::{self, Entry, Kind, Standing};
use crate::store::recovery::Recovery;

pub enum Target {
    Change(Box<Entry>, Vec<FileChange>),
    /// An undo of this change was killed. Running it again must not take back another one.
    InterruptedUndo(u32),
}

/// The newest change that still stands. `interrupted` is what a dry run has left in the journal.
pub fn newest(store: &Store, interrupted: Option<Recovery>) -> Result<Target> {
    // First, because a pre-start run may have added a change since.
    if let Some(id) = store.interrupted_undo()? {
        let mut listed = history::list(store)?.flatten();
        if listed.any(|(entry, standing)| entry.id == id && standing == Standing::Undone) {
            return Ok(Target::InterruptedUndo(id));
        }
    }
    let mut reverted = Vec::new();
    if let Some(Recovery { entry, changes, .. }) = interrupted
        && !entry.abandoned
    {
        match (entry.kind, entry.reverts.first()) {
            (Kind::Change, _) => return Ok(Target::Change(Box::new(entry), changes)),
            (Kind::Undo, Some(&id)) => return Ok(Target::InterruptedUndo(id)),
            _ => reverted = entry.reverts,
        }
    }
    for listed in history::list(store)? {
        let (entry, standing) = listed?;
        if entry.kind == Kind::Change
            && standing == Standing::Applied
            && !reverted.contains(&entry.id)
        {
            let changes = history::changes(store, &entry)?;
            return Ok(Target::Change(Box::new(entry), changes));
        }
    }
    bail!("there is no change to undo; `hook history` lists what was done")
}

/// That change, if it can be taken back alone.
pub fn numbered(
    store: &Store,
    node: &Node,
    id: u32,
    interrupted: Option<Recovery>,
) -> Result<Target> {
    let journal = interrupted.as_ref().map(|recovery| recovery.entry.clone());
    let files_of = |entry: &Entry| match &interrupted {
        Some(recovery) if recovery.entry.id == entry.id => Ok(recovery.changes.clone()),
        _ => history::changes(store, entry),
    };
    let mut later = Vec::new();
    for listed in history::list_after(store, journal)? {
        let (entry, standing) = listed?;
        if entry.id < id {
            break;
        }
        if entry.id > id {
            if entry.kind == Kind::Change && standing == Standing::Applied {
                later.push(entry);
            }
            continue;
        }
        if standing == Standing::Undone && store.interrupted_undo()? == Some(id) {
            return Ok(Target::InterruptedUndo(id));
        }
        ensure_it_stands(&entry, standing)?;
        let changes = files_of(&entry)?;
        for other in later.iter().filter(|other| other.fits(node)) {
            let both_patch = entry.service_patch.is_some() && other.service_patch.is_some();
            if both_patch || later_changes::overlap(node, &changes, &files_of(other)?)? {
                bail!(
                    "change {0} has changed again what change {id} did; see `hook history {0}`, and undo that first",
                    other.id
                );
            }
        }
        return Ok(Target::Change(Box::new(entry), changes));
    }
    Err(history::not_on_record(store, id))
}

fn ensure_it_stands(entry: &Entry, standing: Standing) -> Result<()> {
    let id = entry.id;
    let why = match (entry.kind, standing) {
        (Kind::Undo, _) => {
            "is itself an undo; make the edit again with `hook args` or `hook repair --only FIX`"
        }
        (Kind::Rollback, _) => {
            "is a rollback; try the edit again with `hook args` or `hook repair --only FIX`"
        }
        (_, Standing::Undone) => "has been undone already",
        (_, Standing::RolledBack) => "has been rolled back already",
        (_, Standing::Abandoned) => "was interrupted and dropped, so there is nothing to undo",
        (_, Standing::Applied | Standing::Interrupted) => return Ok(()),
    };
    bail!("change {id} {why}")
}
