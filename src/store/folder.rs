//! The state folder: its format version, its locks and its log. docs/state.md describes the layout.

use std::fs::{File, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::durable::Folder;
use crate::host::{Disk, Host, progress};
use crate::plan::Rules;

const FORMAT: u32 = 1;
const LARGEST_LOG: u64 = 256 << 10;
const UNDOING: &str = "undoing.json";
const JOIN: &str = "join.json";
const BEFORE_JOIN: &str = "kubelet.before-join";
pub(super) const JOURNAL: &str = "journal";

pub struct Store {
    pub(super) disk: Disk,
    pub path: PathBuf,
}

/// The node's one lock. Whatever writes state takes it as an argument.
pub struct Lock<'a> {
    pub store: &'a Store,
    pub(super) folder: Folder,
    _file: File,
}

#[derive(Deserialize, Serialize)]
struct SavedJoin {
    revision: Option<String>,
}

pub fn now() -> String {
    x509_cert::der::DateTime::from_system_time(SystemTime::now())
        .map(|time| time.to_string())
        .unwrap_or_default()
}

impl Store {
    /// For reading what can still be read, and for the lock, where `open` may refuse.
    pub fn of_any_format(host: &Host) -> Self {
        Self {
            disk: host.disk.clone(),
            path: host.state_folder(),
        }
    }

    /// A store that lasts for one run, for when the real one has no room.
    pub fn in_memory(host: &Host) -> Result<(Self, TempDir)> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("nodehooks")
            .permissions(private)
            .tempdir_in("/run")?;
        let store = Self {
            disk: host.disk.clone(),
            path: folder.path().into(),
        };
        Ok((store, folder))
    }

    pub fn is_full(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| {
            let of_rustix = cause.downcast_ref::<Errno>().map(|errno| errno.kind());
            let kind = cause
                .downcast_ref::<std::io::Error>()
                .map(|error| error.kind());
            matches!(
                kind.or(of_rustix),
                Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            )
        })
    }

    /// Writes nothing.
    pub fn open(host: &Host) -> Result<Self> {
        let store = Self::of_any_format(host);
        let path = store.path.join("format");
        match store
            .disk
            .read_trusted(&path)?
            .map(|bytes| String::from_utf8_lossy(&bytes).trim().parse::<u32>())
        {
            None | Some(Ok(FORMAT)) => {}
            Some(Ok(newer)) if newer > FORMAT => bail!(
                "{} is in format {newer}, from a newer release of nodehooks; this one reads format {FORMAT} and \
                 leaves it alone. Install the newer release again, or move the folder aside",
                store.path.display()
            ),
            Some(_) => return Err(damaged(&path, "it holds no format version")),
        }
        Ok(store)
    }

    /// Whether a change or a join was begun, and has not ended.
    pub fn has_unfinished_work(&self) -> bool {
        self.has(JOURNAL) || self.has(JOIN)
    }

    /// The change that a `hook undo` was taking back when it was killed.
    pub fn interrupted_undo(&self) -> Result<Option<u32>> {
        self.read_json(UNDOING)
    }

    pub(super) fn read(&self, name: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        self.disk.read_trusted(&self.path.join(name))
    }

    pub(super) fn read_json<T: DeserializeOwned>(
        &self,
        name: impl AsRef<Path>,
    ) -> Result<Option<T>> {
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes)
                .map_err(|error| damaged(&self.path.join(&name), &format!("line {}", error.line())))
        };
        self.read(&name)?.map(parse).transpose()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.disk.exists(&self.path.join(name))
    }

    pub(super) fn folder(&self) -> Result<Folder> {
        let open = || Folder::open(&self.disk, &self.disk.resolve(&self.path)?, Some(0o700));
        let folder = open().with_context(|| self.cannot_write())?;
        self.disk.trust(&self.path)?;
        Ok(folder)
    }

    pub(super) fn cannot_write(&self) -> String {
        format!(
            "cannot write in {} (this needs root, and a writable disk with free space)",
            self.path.display()
        )
    }

    fn lock_file(&self, folder: &Folder, name: &str) -> Result<File> {
        folder
            .open_entry(name, OFlags::RDWR | OFlags::CREATE, 0o600)
            .with_context(|| self.cannot_write())
    }

    /// Waits for the lock as long as this kind of run may, and gives nothing after that.
    pub fn lock(&self, rules: Rules) -> Result<Option<Lock<'_>>> {
        let folder = self.folder()?;
        let file = self.lock_file(&folder, "lock")?;
        let deadline = Instant::now() + rules.lock_wait;
        let mut waiting = None;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| self.cannot_write());
                }
                Err(_) if Instant::now() >= deadline => return Ok(None),
                // The holder is waiting for the very start that we hold up.
                Err(_) if rules.is_before_a_start() && self.is_raised("restarting") => {
                    return Ok(None);
                }
                Err(_) => {
                    waiting.get_or_insert_with(|| {
                        progress::waiting_for("another run of nodehooks to end")
                    });
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        }
        if !self.has("format") {
            let written = folder
                .replace("format", format!("{FORMAT}\n").as_bytes(), 0o600)
                .with_context(|| self.cannot_write());
            // A restore goes on with a full disk. Any other run fails at its next write.
            if !written.as_ref().is_err_and(Self::is_full) {
                written?;
            }
        }
        Ok(Some(Lock {
            store: self,
            folder,
            _file: file,
        }))
    }

    /// Whether a living process holds this flag.
    fn is_raised(&self, flag: &str) -> bool {
        // A pipe in its place must not hold up a start.
        let open = |path| {
            File::options()
                .read(true)
                .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
                .open(path)
        };
        let file = self.disk.locate(&self.path.join(flag)).and_then(open);
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The kubelet's file from before a wrapped join, unless that was on another revision.
    pub fn pending_join(&self, revision: Option<&str>) -> Result<Option<Vec<u8>>> {
        let saved = self
            .read_json::<SavedJoin>(JOIN)?
            .filter(|saved| saved.revision.as_deref() == revision);
        let missing = || damaged(&self.path.join(JOIN), &format!("{BEFORE_JOIN} is missing"));
        saved
            .map(|_| self.read(BEFORE_JOIN)?.ok_or_else(missing))
            .transpose()
    }

    /// Where that file is. It outlives the join, for whatever a person must put back.
    pub fn before_join(&self) -> PathBuf {
        self.path.join(BEFORE_JOIN)
    }

    /// Whether a wrapped join's command is still running.
    pub fn is_joining(&self) -> bool {
        self.is_raised("joining")
    }

    pub fn has_join(&self) -> bool {
        self.has(JOIN)
    }

    /// Adds to the log, which never exceeds two files. A log that cannot be written does not fail the run.
    pub fn log(&self, command: &str, text: &str) {
        let append = || -> Result<()> {
            let folder = self.folder()?;
            let mut file = folder.open_entry(
                "log",
                OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE,
                0o600,
            )?;
            let text = &text[..text.floor_char_boundary(LARGEST_LOG as usize / 4)];
            file.write_all(format!("== {} {command}\n{}\n", now(), text.trim_end()).as_bytes())?;
            if file.metadata()?.len() > LARGEST_LOG {
                folder.rename("log", &folder, "log.1")?;
            }
            Ok(())
        };
        if let Err(error) = append() {
            log::debug!("cannot write the log: {error:#}");
        }
    }
}

impl Lock<'_> {
    /// Holds a flag until the file is dropped or the process dies.
    pub fn raise(&self, flag: &str) -> Result<File> {
        let file = self.store.lock_file(&self.folder, flag)?;
        file.lock()?;
        Ok(file)
    }

    pub(super) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.folder
            .replace(name, &serde_json::to_vec_pretty(value)?, 0o600)
            .with_context(|| self.store.cannot_write())
    }

    pub fn begin_undo(&self, id: u32) -> Result<()> {
        self.write_json(UNDOING, &id)
    }

    /// Not synced: were it lost, the next undo would only do nothing.
    pub fn end_undo(&self) -> Result<()> {
        self.folder
            .remove(UNDOING)
            .with_context(|| self.store.cannot_write())
    }

    /// Saves the kubelet's file. The join counts as under way while the result is kept.
    pub fn begin_join(&self, revision: Option<String>, kubelet: &[u8]) -> Result<File> {
        if self.store.is_joining() {
            bail!("another hook-join is running; wait for it to end");
        }
        // What an earlier, killed join saved is the node's own; the file may be the cluster's by now.
        if self.store.pending_join(revision.as_deref())?.is_none() {
            // The copy first, because the other file says that it is there.
            self.folder
                .replace(BEFORE_JOIN, kubelet, 0o600)
                .with_context(|| self.store.cannot_write())?;
            self.write_json(JOIN, &SavedJoin { revision })?;
        }
        self.raise("joining")
    }

    /// Stops merging the saved file back, unless the join is still under way.
    pub fn end_join(&self) -> Result<()> {
        if self.store.has_join() && !self.store.is_joining() {
            self.folder
                .remove(JOIN)
                .and_then(|()| self.folder.sync())
                .with_context(|| self.store.cannot_write())?;
        }
        Ok(())
    }

    pub(super) fn remove_tree(&self, name: impl AsRef<Path>) -> Result<()> {
        match fs_err::remove_dir_all(self.store.disk.locate(&self.store.path)?.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed?),
        }
    }

    pub fn purge(self) -> Result<()> {
        self.remove_tree("")
    }
}

pub(super) fn damaged(path: &Path, detail: &str) -> anyhow::Error {
    anyhow!(
        "{} is damaged ({detail}), and was left as it is; look at it, move it aside, and run again",
        path.display()
    )
}
