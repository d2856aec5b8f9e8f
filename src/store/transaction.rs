//! Changes several files, all or nothing.
//!
//! The journal is written first. Then every new file is staged and every old one gets a second name, which takes all
//! the space that the change needs. Only then are the files swapped, so a failure can always put the old ones back.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use super::durable::{self, Folder, beside};
use super::history::{self, Entry};
use super::{Lock, State};
use crate::host::read_limited;
use crate::node::{FileChange, Node};

/// Someone changed a file after we read it, so the plan is void.
#[derive(Debug)]
pub struct Stale(pub PathBuf);

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} keeps changing while we work; run again when its writer is done",
            self.0.display()
        )
    }
}

impl std::error::Error for Stale {}

struct Swap<'a> {
    change: &'a FileChange,
    folder: Folder,
    name: OsString,
    done: bool,
}

impl<'a> Swap<'a> {
    fn open(node: &Node, change: &'a FileChange) -> Result<Self> {
        let target = node.check_writable(&change.path)?;
        let (folder, name) = durable::parent(&node.files.disk, &target, true)
            .with_context(|| cannot_write(change))?;
        Ok(Self {
            change,
            folder,
            name: name.into(),
            done: false,
        })
    }

    fn stage(&self) -> Result<()> {
        let old = self
            .change
            .before
            .as_ref()
            .map(|_| self.folder.open_entry(&self.name, OFlags::RDONLY, 0));
        let old = old.transpose().map_err(|error| match error {
            rustix::io::Errno::NOENT => anyhow::Error::new(Stale(self.change.path.clone())),
            other => other.into(),
        })?;
        if let Some(bytes) = &self.change.after {
            let mode = if self.change.path.extension().is_some_and(|end| end == "pem") {
                0o600
            } else {
                0o644
            };
            self.folder
                .create(beside(&self.name, "new"), bytes, mode, old.as_ref())?;
        }
        Ok(old.map_or(Ok(()), |_| {
            self.folder.link(&self.name, &beside(&self.name, "old"))
        })?)
    }

    fn swap(&mut self) -> Result<()> {
        self.check_unchanged(&self.name)?;
        match self.change.after {
            Some(_) => self
                .folder
                .rename(beside(&self.name, "new"), &self.folder, &self.name)?,
            None => self.folder.remove(&self.name)?,
        }
        self.done = true;
        self.folder.sync()?;
        // An editor that had the file open writes into the old one, which still has its second name.
        self.check_unchanged(beside(&self.name, "old").as_os_str())
    }

    fn check_unchanged(&self, name: &std::ffi::OsStr) -> Result<()> {
        let now = self.folder.open_entry(name, OFlags::RDONLY, 0).ok();
        let now = now
            .map(|file| read_limited(file, 0, &self.change.path.display()))
            .transpose()?;
        if now.as_deref() == self.change.before.as_deref() {
            Ok(())
        } else {
            Err(Stale(self.change.path.clone()).into())
        }
    }

    fn put_back(&self) -> std::io::Result<()> {
        match (self.done, &self.change.before) {
            (false, _) => Ok(()),
            (true, Some(_)) => self.folder.put_back(beside(&self.name, "old"), &self.name),
            (true, None) => self.folder.remove(&self.name),
        }
    }

    fn clear(&self) -> std::io::Result<()> {
        ["new", "old"]
            .into_iter()
            .try_for_each(|which| self.folder.remove(beside(&self.name, which)))
    }
}

fn cannot_write(change: &FileChange) -> String {
    format!(
        "cannot write {} (this needs root, and a writable disk with free space)",
        change.path.display()
    )
}

/// Writes the files, and then runs `last`. If anything fails, the old files are put back.
fn write_all(node: &Node, changes: &[FileChange], last: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut swaps: Vec<Swap> = changes
        .iter()
        .map(|change| Swap::open(node, change))
        .collect::<Result<_>>()?;
    let explained = |change, result: Result<()>| match result {
        Err(error) if !error.is::<Stale>() => Err(error.context(cannot_write(change))),
        other => other,
    };
    let written = (swaps
        .iter()
        .try_for_each(|swap| explained(swap.change, swap.stage())))
    .and_then(|()| {
        node.files
            .stale()
            .map_or(Ok(()), |path| Err(Stale(path).into()))
    })
    .and_then(|()| {
        swaps
            .iter_mut()
            .try_for_each(|swap| explained(swap.change, swap.swap()))
    })
    .and_then(|()| last());
    if written.is_err() {
        swaps
            .iter()
            .rev()
            .try_for_each(Swap::put_back)
            .context(NotPutBack)?;
    }
    for swap in &swaps {
        if let Err(error) = swap.clear() {
            log::warn!(
                "cannot clear what was staged beside {}: {error}",
                swap.change.path.display()
            );
        }
    }
    written
}

#[derive(Debug)]
struct NotPutBack;

impl fmt::Display for NotPutBack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the change failed half-way and stays in the journal; run `hook repair` once the disk is writable")
    }
}

fn record(lock: &Lock, node: &Node, entry: &Entry) -> Result<()> {
    if let Some(patch) = entry
        .service_patch
        .as_ref()
        .filter(|_| node.files.disk.is_live())
    {
        crate::store::cluster::patch_service(node, &patch.forward)?;
    }
    let mut state = State::load(lock.store)?;
    state.record(entry);
    state.save(lock)
}

/// Makes a change and puts it on record. On an error the node's files are as they were.
pub fn commit(lock: &Lock, node: &Node, mut entry: Entry, changes: &[FileChange]) -> Result<u32> {
    if let Some((finished, _)) = history::journal(lock.store)? {
        lock.close_journal(&finished)?;
    }
    if !node.files.disk.is_live() {
        entry.restarts.clear();
    }
    let state = State::load(lock.store)?;
    let written = lock
        .open_journal(&mut entry, changes)
        .and_then(|()| write_all(node, changes, || record(lock, node, &entry)));
    if let Err(error) = written {
        if !error.is::<NotPutBack>() {
            lock.drop_journal()?;
            // The state may have been saved just before the failure.
            if State::load(lock.store).is_ok_and(|now| now.mentions(entry.id)) {
                state
                    .save(lock)
                    .unwrap_or_else(|error| log::warn!("{error:#}"));
            }
        }
        return Err(error);
    }
    if let Err(error) = lock.close_journal(&entry) {
        log::warn!("the change is made, and the next run will add it to the history: {error:#}");
    }
    Ok(entry.id)
}

/// Finishes a change that was interrupted, as the same history entry. Gives that entry.
pub fn recover(lock: &Lock, node: &Node) -> Result<Option<Entry>> {
    lock.clear_scratch()?;
    let Some((mut entry, changes)) = history::journal(lock.store)? else {
        return Ok(None);
    };
    let (mut waiting, mut written) = (Vec::new(), Vec::new());
    for change in &changes {
        Swap::open(node, change)?.clear()?;
        match node.files.read(&change.path)? {
            now if now == change.before => waiting.push(change.clone()),
            now if now == change.after => written.push(FileChange {
                before: now,
                after: change.before.clone(),
                ..change.clone()
            }),
            _ => {}
        }
    }
    let edited_since = waiting.len() + written.len() < changes.len();
    // A patch to the cluster may need an API server that is waiting for this very run; if it was not made, the next
    // plan has it again.
    if entry.service_patch.is_some() || !entry.fits(node) && waiting.is_empty() {
        entry.abandoned = true;
    } else if (edited_since || !entry.fits(node)) && !waiting.is_empty() {
        write_all(node, &written, || Ok(()))?;
        entry.abandoned = true;
    } else {
        entry.abandoned = edited_since && written.is_empty();
        write_all(node, &waiting, || record(lock, node, &entry))?;
    }
    lock.close_journal(&entry)?;
    Ok(Some(entry))
}
