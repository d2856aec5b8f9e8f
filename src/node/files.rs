//! The node's files as a plan sees them: each is read once, and planned edits lie on top.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::sources::LoadedUnits;
use crate::host::{Disk, LARGEST_FILE};

/// A file's bytes, or nothing where there is no file.
pub type Content = Option<Rc<[u8]>>;

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
    /// For a file that is made anew. One that is there keeps its own.
    pub ownership: Option<Ownership>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Ownership {
    pub user: u32,
    pub group: u32,
    pub mode: u32,
}

#[derive(Clone)]
pub struct Files {
    pub disk: Disk,
    /// By the path's bytes, which compare much faster than its steps.
    seen: Rc<RefCell<BTreeMap<OsString, Content>>>,
    /// As `seen`, for files that no plan rests on.
    peeked: Rc<RefCell<BTreeMap<OsString, Content>>>,
    /// Where each path leads. Filled only once something is planned, as most runs plan nothing.
    targets: Rc<RefCell<BTreeMap<OsString, Rc<Path>>>>,
    /// A unit takes some forty system calls to find, and no plan changes what it runs.
    pub(super) units: Rc<RefCell<LoadedUnits>>,
    /// By target, so that a file is one file by whichever path it is reached.
    planned: BTreeMap<Rc<Path>, FileChange>,
}

impl Files {
    pub fn new(disk: Disk) -> Self {
        Self {
            disk,
            seen: Rc::default(),
            peeked: Rc::default(),
            targets: Rc::default(),
            units: Rc::default(),
            planned: BTreeMap::new(),
        }
    }

    /// As if the disk had these files too.
    pub(super) fn with(disk: Disk, contents: Vec<(PathBuf, Rc<[u8]>)>) -> Self {
        let files = Self::new(disk);
        let contents = contents
            .into_iter()
            .map(|(path, bytes)| (path.into(), Some(bytes)));
        files.seen.borrow_mut().extend(contents);
        files
    }

    pub fn read(&self, path: &Path) -> Result<Content> {
        if !self.planned.is_empty()
            && let Some(change) = self.planned.get(&self.target(path))
        {
            return Ok(change.after.clone());
        }
        self.on_disk(path)
    }

    /// As `read`, but a later change to the file does not make a plan stale: certificates rotate at any time.
    pub fn peek(&self, path: &Path) -> Result<Content> {
        let is_planned = !self.planned.is_empty() && self.planned.contains_key(&self.target(path));
        if is_planned || self.seen.borrow().contains_key(path.as_os_str()) {
            return self.read(path);
        }
        if let Some(content) = self.peeked.borrow().get(path.as_os_str()) {
            return Ok(content.clone());
        }
        let content: Content = self.disk.read(path)?.map(Rc::from);
        self.peeked
            .borrow_mut()
            .insert(path.into(), content.clone());
        Ok(content)
    }

    fn target(&self, path: &Path) -> Rc<Path> {
        if let Some(target) = self.targets.borrow().get(path.as_os_str()) {
            return target.clone();
        }
        // A path that cannot be followed cannot be read either, which is where it is reported.
        let target: Rc<Path> = self
            .disk
            .resolve(path)
            .unwrap_or_else(|_| path.into())
            .into();
        self.targets
            .borrow_mut()
            .insert(path.into(), target.clone());
        target
    }

    /// With the files that are planned to be created, and without those that are to be deleted. In order of name.
    pub fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = self.disk.list(folder)?;
        for change in self.planned.values() {
            if change.path.parent() != Some(folder) {
                continue;
            }
            paths.retain(|path| *path != change.path);
            if change.after.is_some() {
                paths.push(change.path.clone());
            }
        }
        paths.sort_unstable();
        Ok(paths)
    }

    /// Whether both paths lead to the same file.
    pub fn are_one(&self, one: &Path, other: &Path) -> bool {
        self.target(one) == self.target(other)
    }

    /// As `read`, but gives nothing, and keeps nothing in memory, unless the file is `wanted`.
    pub fn read_if(&self, path: &Path, wanted: impl Fn(&[u8]) -> bool) -> Result<Content> {
        let was_read = self.seen.borrow().contains_key(path.as_os_str());
        if !was_read {
            let on_disk = self.disk.read(path)?;
            if !on_disk.is_some_and(|bytes| wanted(&bytes)) {
                return Ok(None);
            }
        }
        Ok(self.read(path)?.filter(|bytes| wanted(bytes)))
    }

    /// A file that must be there.
    pub fn require(&self, path: &Path) -> Result<Rc<[u8]>> {
        self.read(path)?
            .ok_or_else(|| anyhow!("{} is missing", path.display()))
    }

    pub(super) fn on_disk(&self, path: &Path) -> Result<Content> {
        if let Some(content) = self.seen.borrow().get(path.as_os_str()) {
            return Ok(content.clone());
        }
        let content: Content = self.disk.read(path)?.map(Rc::from);
        self.seen.borrow_mut().insert(path.into(), content.clone());
        Ok(content)
    }

    pub(super) fn plan(&mut self, path: &Path, content: Content) -> Result<()> {
        ensure!(
            content
                .as_ref()
                .is_none_or(|bytes| bytes.len() as u64 <= LARGEST_FILE),
            "{} would grow past the limit of 1 MiB, and no later run could read it; shorten the file",
            path.display()
        );
        let unchanged = FileChange {
            path: path.into(),
            before: self.on_disk(path)?,
            after: None,
            ownership: None,
        };
        let target = self.target(path);
        self.planned.entry(target).or_insert(unchanged).after = content;
        Ok(())
    }

    pub fn ownership(&self, path: &Path) -> Option<Ownership> {
        let file = self.disk.metadata(path).ok()??;
        Some(Ownership {
            user: file.uid(),
            group: file.gid(),
            mode: file.mode() & 0o777,
        })
    }

    pub fn plan_ownership(&mut self, path: &Path, ownership: Ownership) {
        if let Some(change) = self.planned.get_mut(&self.target(path)) {
            change.ownership = Some(ownership);
        }
    }

    pub fn changes(&self) -> Vec<FileChange> {
        let mut changes: Vec<FileChange> = self.planned.values().cloned().collect();
        changes.retain(|change| change.before != change.after);
        changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// A file that someone has changed since it was read. Stock editors take no lock.
    pub fn stale(&self) -> Option<PathBuf> {
        let differs = |path: &Path, seen: &Content| {
            !self
                .disk
                .read(path)
                .is_ok_and(|now| now.as_deref() == seen.as_deref())
        };
        self.seen
            .borrow()
            .iter()
            .find(|(path, seen)| differs(path.as_ref(), seen))
            .map(|(path, _)| path.into())
    }
}
