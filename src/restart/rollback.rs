//! Takes back the changes that left a service worse.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::fixes::{self, edited};
use crate::host::services::Service;
use crate::node::settings::Settings;
use crate::node::{FileChange, Node};
use crate::plan::EditRecord;
use crate::store::history::{self, Entry, Kind};
use crate::store::{Lock, Store, transaction};

/// The node as it was before these history entries, and those of them that can still be taken back.
pub fn without(store: &Store, node: &Node, mut ids: Vec<u32>) -> Result<(Node, Vec<Entry>)> {
    if ids.is_empty() {
        return Ok((node.clone(), Vec::new()));
    }
    let (mut restored, mut entries) = (BTreeMap::new(), Vec::new());
    let (on_record, unclosed) = (history::ids(store)?, history::journal(store)?);
    ids.sort_unstable();
    ids.dedup();
    for id in ids.into_iter().rev() {
        let (entry, changes) = match &unclosed {
            Some(unclosed) if unclosed.0.id == id => unclosed.clone(),
            _ if !on_record.contains(&id) => continue,
            _ => history::entry(store, id)
                .and_then(|entry| Ok((entry.clone(), history::changes(store, &entry)?)))?,
        };
        if entry.fits(node) {
            restored.extend(
                changes
                    .into_iter()
                    .map(|FileChange { path, before, .. }| (path, before)),
            );
            entries.push(entry);
        }
    }
    let mut earlier = node.clone();
    restored
        .into_iter()
        .try_for_each(|(path, content)| earlier.replace_file(&path, content))?;
    Ok((earlier, entries))
}

/// Restores the files as the services last read them. An edit that someone has made since is displaced, and kept in
/// the rollback's history entry: a daemon's own wrapper may well have rewritten the file while it crashed.
pub fn take_back(
    lock: &Lock,
    node: &Node,
    ids: Vec<u32>,
    services: &[&Service],
) -> Result<(Node, Entry)> {
    let node = node.read_again()?;
    let (restored, entries) = without(lock.store, &node, ids)?;
    let mut entry = Entry::new(&node, "rollback", Kind::Rollback);
    entry.reverts = entries.iter().map(|old| old.id).collect();
    entry.edits = entries
        .into_iter()
        .filter(|old| old.kind == Kind::Change)
        .flat_map(|old| old.edits)
        .collect();
    if !entry.reverts.is_empty() {
        commit(lock, &node, &restored, entry.clone(), services)?;
    }
    Ok((restored, entry))
}

/// The old files may hold a fatal fault that the old process had not read yet. This cures it again, unless the cure was
/// the whole of what failed.
pub fn cure_again(
    lock: &Lock,
    node: &Node,
    taken_back: &[EditRecord],
    services: &[&Service],
) -> Result<Option<Node>> {
    let node = node.read_again()?;
    let fatal = fixes::faults(&node, &Settings::default())
        .into_iter()
        .filter(|(_, fault)| fault.fatal_to.is_some());
    let mut cures: Vec<_> = fatal.flat_map(|(_, fault)| fault.edits).collect();
    cures.retain(|cure| taken_back.iter().any(|made| made.edit == cure.describe()));
    let is_cure = |made: &&EditRecord| cures.iter().any(|cure| made.edit == cure.describe());
    let edits: Vec<EditRecord> = taken_back.iter().filter(is_cure).cloned().collect();
    if edits.is_empty() || edits.len() == taken_back.len() {
        return Ok(None);
    }
    let cured = edited(&node, &cures)?;
    commit(
        lock,
        &node,
        &cured,
        Entry {
            edits,
            ..Entry::new(&node, "rollback", Kind::Change)
        },
        services,
    )?;
    Ok(Some(cured))
}

fn commit(
    lock: &Lock,
    before: &Node,
    after: &Node,
    entry: Entry,
    services: &[&Service],
) -> Result<()> {
    let mut restarts = before.affected_services(after);
    restarts.extend(services.iter().copied().cloned());
    restarts.sort_unstable();
    restarts.dedup();
    transaction::commit(
        lock,
        before,
        Entry { restarts, ..entry },
        &after.files.changes(),
    )
    .map(drop)
}
