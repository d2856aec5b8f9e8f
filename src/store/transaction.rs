//! One change: into the journal, onto the node, into the state, and then into the history.

use anyhow::{Context, Result};

use super::history::{self, Entry};
pub use super::swap::Stale;
use super::swap::{NotPutBack, write_all};
use super::{Lock, State};
use crate::host::clock::Moment;
use crate::node::{FileChange, Membership, Node};
use crate::probe::Probe;

/// Makes a change and puts it on record. On an error the node's files are as they were.
pub fn commit(
    lock: &Lock,
    node: &Node,
    mut entry: Entry,
    changes: &[FileChange],
    clock: &dyn Fn() -> Moment,
) -> Result<u32> {
    if let Some((finished, _)) = history::journal(lock.store)? {
        lock.close_journal(&finished)?;
    }
    entry.membership = Some(Membership::of(node));
    let old_state = State::load(lock.store)?;
    let journaled = lock.open_journal(&mut entry, changes);
    let written =
        journaled.and_then(|()| write_all(node, changes, || record(lock, node, &entry, &clock())));
    if let Err(error) = written {
        if !error.is::<NotPutBack>() {
            lock.drop_journal()?;
            // The state may have been saved just before the failure.
            let is_in_the_state =
                State::load(lock.store).is_ok_and(|state| state.mentions(entry.id));
            if is_in_the_state && let Err(error) = old_state.save(lock) {
                log::warn!("{error:#}");
            }
        }
        return Err(error);
    }
    if let Err(error) = lock.close_journal(&entry) {
        log::warn!("the change is made, and the next run will add it to the history: {error:#}");
    }
    Ok(entry.id)
}

/// For when the state folder cannot be used. Each file is still replaced whole, or not at all.
pub fn write_unrecorded(node: &Node, changes: &[FileChange]) -> Result<()> {
    write_all(node, changes, || Ok(()))
}

/// The last step of a change, once its files are written.
pub(super) fn record(lock: &Lock, node: &Node, entry: &Entry, now: &Moment) -> Result<()> {
    if let Some(patch) = &entry.service_patch
        && node.files.disk.is_live()
    {
        Probe(node)
            .patch_kubernetes_service(&patch.forward)
            .context("cannot patch Service default/kubernetes")?;
    }
    let mut state = State::load(lock.store)?;
    state.record(entry, now);
    state.save(lock)
}
