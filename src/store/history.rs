//! Changes on record. Each is a folder with `entry.json` and every file's bytes before and after; the one being
//! applied is the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::folder::{self, JOURNAL, Lock, Store};
use super::pending::Baseline;
use crate::finding::ServicePatch;
use crate::host::clock::Moment;
use crate::host::services::Service;
use crate::kube::{Component, Minor};
use crate::node::{FileChange, Membership, Node};
use crate::plan::EditRecord;

/// A journal that is being written or dropped. It means nothing, and is cleared.
const SCRATCH: &str = "journal.scratch";
const HISTORY: &str = "history";
const ENTRY: &str = "entry.json";
const MOST_ENTRIES: usize = 50;
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Change,
    Undo,
    Rollback,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub id: u32,
    pub time: String,
    pub command: String,
    pub kind: Kind,
    pub revision: Option<String>,
    pub track: Option<Minor>,
    /// For an undo or a rollback, the entries and the edits that it takes back.
    pub reverts: Vec<u32>,
    pub edits: Vec<EditRecord>,
    /// For a restore, the edits of ours that it takes back. Release 0.1.0 has no such key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<EditRecord>,
    pub files: Vec<FileRecord>,
    pub restarts: Vec<Service>,
    /// The services that go on trial with the write: a static pod, which that restarts, and one that is to be revived.
    #[serde(skip)]
    pub baselines: Vec<(Service, Baseline)>,
    pub service_patch: Option<ServicePatch>,
    /// It was interrupted, and could not be finished.
    pub abandoned: bool,
    /// Of the node that it was made on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unattended: Option<UnattendedRevert>,
}

/// A rollback or a restore that no person asked for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct UnattendedRevert {
    /// The one that failed.
    pub service: Service,
    /// Each by its name, as it was written.
    pub settings: Vec<(Component, String)>,
    pub at: Moment,
    /// A digest of how the service failed. Nothing, if the edit must not return even if that stays the same.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileRecord {
    pub path: PathBuf,
    /// The sizes before and after, which show a copy that is cut short. A file that does not exist has none.
    before: Option<usize>,
    after: Option<usize>,
}

impl Entry {
    /// Its id and files are filled in when it is journaled.
    pub fn new(node: &Node, command: &str, kind: Kind) -> Self {
        Self {
            id: 0,
            time: folder::now(),
            command: command.into(),
            kind,
            revision: node.revision.clone(),
            track: node.minor,
            reverts: Vec::new(),
            edits: Vec::new(),
            holds: Vec::new(),
            files: Vec::new(),
            restarts: Vec::new(),
            baselines: Vec::new(),
            service_patch: None,
            abandoned: false,
            membership: None,
            unattended: None,
        }
    }

    pub fn made(&self) -> Option<SystemTime> {
        let time: x509_cert::der::DateTime = self.time.parse().ok()?;
        Some(time.to_system_time())
    }

    pub fn age(&self) -> Option<Duration> {
        Some(self.made()?.elapsed().unwrap_or_default())
    }

    /// Whether its files are the ones that the node has now. A refresh or a revert swaps those under `current`.
    pub fn fits(&self, node: &Node) -> bool {
        let swapped = |file: &FileRecord| {
            node.profile
                .snap_data()
                .is_some_and(|data| file.path.starts_with(data))
        };
        self.revision == node.revision || !self.files.iter().any(swapped)
    }
}

fn folder_of(id: u32) -> PathBuf {
    Path::new(HISTORY).join(id.to_string())
}

/// Oldest first.
pub fn ids(store: &Store) -> Result<Vec<u32>> {
    let folders = store.disk.list(&store.path.join(HISTORY))?;
    let mut ids: Vec<u32> = folders
        .iter()
        .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
        .collect();
    ids.sort_unstable();
    Ok(ids)
}

fn read_entry(store: &Store, folder: &Path) -> Result<Entry> {
    let entry = store.read_json(folder.join(ENTRY)).ok().flatten();
    entry.ok_or_else(|| folder::damaged(&store.path.join(folder), "its entry.json is unreadable"))
}

fn read_changes(store: &Store, folder: &Path, entry: &Entry) -> Result<Vec<FileChange>> {
    let copy = |index: usize, side: &str, size: Option<usize>| {
        let name = format!("{index}.{side}");
        let bytes = store.read(folder.join(&name))?;
        if bytes.as_ref().map(Vec::len) != size {
            return Err(folder::damaged(
                &store.path.join(folder),
                &format!("{name} is missing or cut short"),
            ));
        }
        Ok(bytes.map(Into::into))
    };
    let changes = entry.files.iter().enumerate().map(|(index, file)| {
        let (before, after) = (
            copy(index, "before", file.before)?,
            copy(index, "after", file.after)?,
        );
        Ok(FileChange {
            path: file.path.clone(),
            before,
            after,
            ownership: None,
        })
    });
    changes.collect()
}

pub fn entry(store: &Store, id: u32) -> Result<Entry> {
    read_entry(store, &folder_of(id))
}

pub fn changes(store: &Store, entry: &Entry) -> Result<Vec<FileChange>> {
    read_changes(store, &folder_of(entry.id), entry)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Applied,
    Interrupted,
    Abandoned,
    Undone,
    RolledBack,
}

/// Newest first.
pub fn list(store: &Store) -> Result<impl Iterator<Item = Result<(Entry, Standing)>>> {
    list_after(store, None)
}

/// The list as it will be once the journal's entry has joined it.
pub fn list_after(
    store: &Store,
    journal: Option<Entry>,
) -> Result<impl Iterator<Item = Result<(Entry, Standing)>>> {
    let recorded = ids(store)?.into_iter().rev().map(|id| entry(store, id));
    let mut reverted = BTreeMap::new();
    Ok(journal
        .map(Ok)
        .into_iter()
        .chain(recorded)
        .map(move |entry| {
            let entry = entry?;
            let standing = match reverted.get(&entry.id) {
                _ if entry.abandoned => Standing::Abandoned,
                Some(Kind::Rollback) => Standing::RolledBack,
                Some(_) => Standing::Undone,
                None => Standing::Applied,
            };
            if standing == Standing::Applied {
                reverted.extend(entry.reverts.iter().map(|&id| (id, entry.kind)));
            }
            Ok((entry, standing))
        }))
}

/// The error for a number that no entry has.
pub fn not_on_record(store: &Store, id: u32) -> anyhow::Error {
    let oldest = ids(store).unwrap_or_default().first().copied();
    if oldest.is_some_and(|oldest| (1..oldest).contains(&id)) {
        return anyhow!(
            "change {id} is no longer on record, as only the last {MOST_ENTRIES} are kept"
        );
    }
    anyhow!("there is no change {id}; `hook history` lists what was done")
}

pub fn rolled_back(store: &Store) -> Result<BTreeSet<u32>> {
    let mut ids = BTreeSet::new();
    for (entry, standing) in list(store)?.flatten() {
        if standing == Standing::RolledBack {
            ids.insert(entry.id);
        }
    }
    Ok(ids)
}

/// Those of the entries that are still on record and fit the node, each with its files.
pub fn newest_first(
    store: &Store,
    node: &Node,
    wanted: &[u32],
) -> Result<Vec<(Entry, Vec<FileChange>)>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    // A change whose files are written stays in the journal if the history cannot be written.
    let mut found = Vec::from_iter(journal(store)?);
    found.retain(|(entry, _)| wanted.contains(&entry.id));
    for id in ids(store)?
        .into_iter()
        .rev()
        .filter(|id| wanted.contains(id))
    {
        let entry = entry(store, id)?;
        let changes = changes(store, &entry)?;
        found.push((entry, changes));
    }
    found.retain(|(entry, _)| entry.fits(node));
    Ok(found)
}

/// The edits that we have had to make a second time within the last day, because another writer reverted them.
pub fn remade_today(store: &Store) -> Vec<EditRecord> {
    let mut today: Vec<EditRecord> = Vec::new();
    let mut remade = Vec::new();
    for (entry, standing) in list(store).into_iter().flatten().flatten() {
        if entry.kind != Kind::Change || standing != Standing::Applied {
            continue;
        }
        remade.extend(
            entry
                .edits
                .iter()
                .filter(|record| record.is_among(&today))
                .cloned(),
        );
        if entry.age().is_some_and(|age| age < DAY) {
            today.extend(entry.edits);
        }
    }
    remade
}

/// Our newest copy of a file that is not empty.
pub fn saved_copy(store: &Store, path: &Path) -> Option<PathBuf> {
    list(store).ok()?.flatten().find_map(|(entry, _)| {
        let index = entry.files.iter().position(|file| file.path == path)?;
        let file = &entry.files[index];
        let side = match (file.after, file.before) {
            (Some(1..), _) => "after",
            (_, Some(1..)) => "before",
            _ => return None,
        };
        Some(
            store
                .path
                .join(folder_of(entry.id))
                .join(format!("{index}.{side}")),
        )
    })
}

/// The change that was interrupted, if there is one.
pub fn journal(store: &Store) -> Result<Option<(Entry, Vec<FileChange>)>> {
    if !store.has(JOURNAL) {
        return Ok(None);
    }
    let entry = read_entry(store, Path::new(JOURNAL))?;
    let changes = read_changes(store, Path::new(JOURNAL), &entry)?;
    Ok(Some((entry, changes)))
}

pub fn has_journal(store: &Store) -> bool {
    store.has(JOURNAL)
}

impl Lock<'_> {
    pub fn clear_scratch(&self) -> Result<()> {
        self.remove_tree(SCRATCH)
    }

    pub(super) fn open_journal(&self, entry: &mut Entry, changes: &[FileChange]) -> Result<()> {
        entry.id = ids(self.store)?.last().map_or(1, |last| last + 1);
        let record = |change: &FileChange| FileRecord {
            path: change.path.clone(),
            before: change.before.as_ref().map(|bytes| bytes.len()),
            after: change.after.as_ref().map(|bytes| bytes.len()),
        };
        entry.files = changes.iter().map(record).collect();
        let write = || -> Result<()> {
            self.folder.child(HISTORY, Some(0o700))?;
            let scratch = self.folder.child(SCRATCH, Some(0o700))?;
            for (index, change) in changes.iter().enumerate() {
                if let Some(bytes) = &change.before {
                    scratch.create(format!("{index}.before"), bytes, 0o600, None)?;
                }
                if let Some(bytes) = &change.after {
                    scratch.create(format!("{index}.after"), bytes, 0o600, None)?;
                }
            }
            scratch.create(ENTRY, &serde_json::to_vec_pretty(entry)?, 0o600, None)?;
            scratch.sync()?;
            self.folder.rename(SCRATCH, &self.folder, JOURNAL)?;
            Ok(self.folder.sync()?)
        };
        write().with_context(|| self.store.cannot_write())
    }

    /// Forgets a change of which nothing is left on the node.
    pub(super) fn drop_journal(&self) -> Result<()> {
        if has_journal(self.store) {
            self.folder.put_back(JOURNAL, SCRATCH)?;
        }
        self.clear_scratch()
    }

    /// Moves the journal into the history.
    pub(super) fn close_journal(&self, entry: &Entry) -> Result<()> {
        let close = || -> Result<()> {
            if entry.abandoned {
                self.folder.child(JOURNAL, None)?.replace(
                    ENTRY,
                    &serde_json::to_vec_pretty(entry)?,
                    0o600,
                )?;
            }
            let history = self.folder.child(HISTORY, Some(0o700))?;
            // Through the scratch name, so that a kill leaves no half-deleted entry.
            for old in ids(self.store)?.iter().rev().skip(MOST_ENTRIES - 1) {
                history.rename(old.to_string(), &self.folder, SCRATCH)?;
                self.clear_scratch()?;
            }
            self.folder
                .rename(JOURNAL, &history, entry.id.to_string())?;
            Ok(history.sync().and_then(|()| self.folder.sync())?)
        };
        close().with_context(|| self.store.cannot_write())
    }
}
