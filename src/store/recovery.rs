//! What becomes of a change that a kill or a power cut has left in the journal.

use anyhow::Result;

use super::history::{self, Entry};
use super::swap::{clear_staged, write_all};
use super::{Lock, Store, transaction};
use crate::host::clock::Moment;
use crate::node::{FileChange, Node};

pub struct Recovery {
    /// It is `abandoned` if it cannot be finished.
    pub entry: Entry,
    /// The entry's own files.
    pub changes: Vec<FileChange>,
    /// What finishes the change, or takes back the half that was written.
    pub writes: Vec<FileChange>,
}

impl Recovery {
    /// Writes nothing.
    pub fn plan(store: &Store, node: &Node) -> Result<Option<Self>> {
        let Some((mut entry, changes)) = history::journal(store)? else {
            return Ok(None);
        };
        let mut unwritten = Vec::new();
        let mut reversals = Vec::new();
        for change in &changes {
            let content = node.files.read(&change.path)?;
            if content == change.before {
                unwritten.push(change.clone());
            } else if content == change.after {
                reversals.push(FileChange {
                    path: change.path.clone(),
                    before: content,
                    after: change.before.clone(),
                    ownership: None,
                });
            }
        }
        let is_edited_since = unwritten.len() + reversals.len() < changes.len();
        let fits = entry.fits(node);

        let mut writes = Vec::new();
        if entry.service_patch.is_some() {
            // It may need an API server that is waiting for this very run. If it was not made, the next plan has it.
            entry.abandoned = true;
        } else if unwritten.is_empty() {
            entry.abandoned = !fits || (is_edited_since && reversals.is_empty());
        } else if is_edited_since || !fits {
            entry.abandoned = true;
            writes = reversals;
        } else {
            writes = unwritten;
        }
        Ok(Some(Self {
            entry,
            changes,
            writes,
        }))
    }

    /// The change goes into the history under its own number.
    pub fn carry_out(&self, lock: &Lock, node: &Node, clock: &dyn Fn() -> Moment) -> Result<()> {
        for change in &self.changes {
            clear_staged(node, change)?;
        }
        // A change whose files were all edited since may still have been read, so its restart is recorded.
        let was_written = !self.entry.abandoned
            || (self.writes.is_empty()
                && self.entry.service_patch.is_none()
                && self.entry.fits(node));
        write_all(node, &self.writes, || {
            if was_written {
                transaction::record(lock, node, &self.entry, &clock())?;
            }
            Ok(())
        })?;
        lock.close_journal(&self.entry)
    }
}
