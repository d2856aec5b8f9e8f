//! Replaces several files, all or nothing.
//!
//! Every new file is staged and every old one gets a second name, which takes all the space that the change needs.
//! Only then are the files swapped, so a failure can always put the old ones back.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use super::durable::{self, Folder, beside};
use crate::host::read_limited;
use crate::node::{FileChange, Node, Ownership};

/// Someone changed a file after we read it, so the plan is void.
#[derive(Debug, thiserror::Error)]
#[error("{0} keeps changing while we work; run again when its writer is done")]
pub struct Stale(pub PathBuf);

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
        let mut old = None;
        if self.change.before.is_some() {
            match self.folder.open_entry(&self.name, OFlags::RDONLY, 0) {
                Err(rustix::io::Errno::NOENT) => return Err(Stale(self.change.path.clone()).into()),
                opened => old = Some(opened?),
            }
        }
        if let Some(bytes) = &self.change.after {
            let holds_a_key = self.change.path.extension().is_some_and(|end| end == "pem");
            let text = String::from_utf8_lossy(bytes);
            let mode = if holds_a_key || crate::secrets::text(&text) != text {
                0o600
            } else {
                0o644
            };
            let ownership = self.change.ownership.filter(|_| old.is_none());
            let staged = beside(&self.name, "new");
            self.folder.create(
                &staged,
                bytes,
                ownership.map_or(mode, |it| it.mode),
                old.as_ref(),
            )?;
            if let Some(Ownership { user, group, .. }) = ownership {
                let file = self.folder.open_entry(&staged, OFlags::RDONLY, 0)?;
                std::os::unix::fs::fchown(file, Some(user), Some(group))?;
            }
        }
        if old.is_some() {
            self.folder.link(&self.name, &beside(&self.name, "old"))?;
        }
        Ok(())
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
pub fn write_all(
    node: &Node,
    changes: &[FileChange],
    last: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut swaps = Vec::new();
    for change in changes {
        swaps.push(Swap::open(node, change)?);
    }
    let written = stage_and_swap(node, &mut swaps).and_then(|()| last());
    if written.is_err() {
        for swap in swaps.iter().rev() {
            swap.put_back().context(NotPutBack)?;
        }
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

fn stage_and_swap(node: &Node, swaps: &mut [Swap]) -> Result<()> {
    for swap in swaps.iter() {
        swap.stage()
            .map_err(|error| explained(error, swap.change))?;
    }
    if let Some(path) = node.files.stale() {
        return Err(Stale(path).into());
    }
    for swap in swaps {
        swap.swap().map_err(|error| explained(error, swap.change))?;
    }
    Ok(())
}

fn explained(error: anyhow::Error, change: &FileChange) -> anyhow::Error {
    if error.is::<Stale>() {
        error
    } else {
        error.context(cannot_write(change))
    }
}

/// Removes what a run that was killed has left beside the file.
pub fn clear_staged(node: &Node, change: &FileChange) -> Result<()> {
    Ok(Swap::open(node, change)?.clear()?)
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the change failed half-way and stays in the journal; run `hook repair` once the disk is writable"
)]
pub struct NotPutBack;
