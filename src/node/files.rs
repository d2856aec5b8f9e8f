//! The node's files as a plan sees them: each is read once, and planned edits lie on top.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};

use crate::host::Disk;

/// A file's bytes, or nothing where there is no file.
pub type Content = Option<Rc<[u8]>>;

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
}

#[derive(Clone)]
pub struct Files {
    pub disk: Disk,
    /// By the path's bytes, which compare much faster than its steps.
    seen: Rc<RefCell<BTreeMap<OsString, Content>>>,
    planned: BTreeMap<PathBuf, Content>,
}

impl Files {
    pub fn new(disk: Disk) -> Self {
        Self {
            disk,
            seen: Rc::default(),
            planned: BTreeMap::new(),
        }
    }

    pub fn read(&self, path: &Path) -> Result<Content> {
        match self.planned.get(path) {
            Some(content) => Ok(content.clone()),
            None => self.on_disk(path),
        }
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

    fn on_disk(&self, path: &Path) -> Result<Content> {
        if let Some(content) = self.seen.borrow().get(path.as_os_str()) {
            return Ok(content.clone());
        }
        let content: Content = self.disk.read(path)?.map(Rc::from);
        self.seen.borrow_mut().insert(path.into(), content.clone());
        Ok(content)
    }

    pub(super) fn plan(&mut self, path: &Path, content: Content) -> Result<()> {
        self.on_disk(path)?;
        self.planned.insert(path.into(), content);
        Ok(())
    }

    pub fn changes(&self) -> Vec<FileChange> {
        let seen = self.seen.borrow();
        let change = |(path, after): (&PathBuf, &Content)| FileChange {
            path: path.clone(),
            before: seen.get(path.as_os_str()).cloned().flatten(),
            after: after.clone(),
        };
        self.planned
            .iter()
            .map(change)
            .filter(|change| change.before != change.after)
            .collect()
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
