//! File operations that survive a crash and never follow a link.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use xattr::FileExt;

use crate::host::Disk;

/// A folder held open, so that nobody can swap it for a link while we work in it.
pub struct Folder(File);

impl Folder {
    /// Opens a path that is free of links, and makes what is missing of it. The last folder gets `mode`.
    pub fn open(disk: &Disk, resolved: &Path, mode: Option<u32>) -> io::Result<Self> {
        let mut folder = Self(File::open(disk.root())?);
        let mut steps = resolved.iter().skip(1).peekable();
        while let Some(step) = steps.next() {
            folder = folder.child(
                step,
                mode.map(|mode| if steps.peek().is_none() { mode } else { 0o755 }),
            )?;
        }
        Ok(folder)
    }

    /// With `create`, the mode to make it with if it is missing.
    pub fn child(&self, name: impl AsRef<OsStr>, create: Option<u32>) -> io::Result<Self> {
        let name = name.as_ref();
        match (self.open_entry(name, OFlags::DIRECTORY, 0), create) {
            (Err(Errno::NOENT), Some(mode)) => {
                step()?;
                match rustix::fs::mkdirat(&self.0, name, Mode::from_raw_mode(mode)) {
                    Ok(()) | Err(Errno::EXIST) => self.sync()?,
                    Err(error) => return Err(error.into()),
                }
                self.child(name, None)
            }
            (opened, _) => Ok(Self(opened?)),
        }
    }

    pub fn open_entry(
        &self,
        name: impl AsRef<OsStr>,
        flags: OFlags,
        mode: u32,
    ) -> Result<File, Errno> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
        rustix::fs::openat(&self.0, name.as_ref(), flags, Mode::from_raw_mode(mode)).map(File::from)
    }

    /// Writes a new file to disk. It gets the owner, mode and extended attributes of `like`, or else `mode`.
    pub fn create(
        &self,
        name: impl AsRef<OsStr>,
        bytes: &[u8],
        mode: u32,
        like: Option<&File>,
    ) -> io::Result<()> {
        self.remove(&name)?;
        step()?;
        let mut file =
            self.open_entry(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?;
        step()?;
        file.write_all(bytes)?;
        match like {
            Some(old) => copy_attributes(old, &file)?,
            None => file.set_permissions(PermissionsExt::from_mode(mode))?,
        }
        step()?;
        file.sync_all()
    }

    pub fn replace(&self, name: impl AsRef<OsStr>, bytes: &[u8], mode: u32) -> io::Result<()> {
        let staged = beside(name.as_ref(), "new");
        let replaced = self
            .create(&staged, bytes, mode, None)
            .and_then(|()| self.rename(&staged, self, &name));
        if replaced.is_err() {
            self.remove(&staged)?;
        }
        replaced.and_then(|()| self.sync())
    }

    pub fn link(&self, name: &OsStr, second_name: &Path) -> io::Result<()> {
        self.remove(second_name)?;
        step()?;
        Ok(rustix::fs::linkat(
            &self.0,
            name,
            &self.0,
            second_name,
            AtFlags::empty(),
        )?)
    }

    pub fn rename(
        &self,
        from: impl AsRef<OsStr>,
        folder: &Self,
        to: impl AsRef<OsStr>,
    ) -> io::Result<()> {
        step()?;
        Ok(rustix::fs::renameat(
            &self.0,
            from.as_ref(),
            &folder.0,
            to.as_ref(),
        )?)
    }

    /// A rename on the way back from a failure. It needs no space, so a full disk does not stop it.
    pub fn put_back(&self, from: impl AsRef<OsStr>, to: impl AsRef<OsStr>) -> io::Result<()> {
        rustix::fs::renameat(&self.0, from.as_ref(), &self.0, to.as_ref())?;
        self.0.sync_all()
    }

    /// A file that is already gone is no error.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, name.as_ref(), AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        step()?;
        self.0.sync_all()
    }
}

/// The name of a file that stands in for `name` during a change. It is fixed, so that the next run can clear it.
pub fn beside(name: &OsStr, which: &str) -> PathBuf {
    format!(".{}.nodehooks-{which}", name.display()).into()
}

/// The folder that holds a resolved path, and the file's name in it.
pub fn parent<'a>(
    disk: &Disk,
    resolved: &'a Path,
    create: bool,
) -> io::Result<(Folder, &'a OsStr)> {
    let (folder, name) = resolved
        .parent()
        .zip(resolved.file_name())
        .ok_or(Errno::ISDIR)?;
    Ok((Folder::open(disk, folder, create.then_some(0o755))?, name))
}

/// Writes one of our own files whole, outside the journal.
pub fn replace(disk: &Disk, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let resolved = resolve_folder(disk, path)?;
        let (folder, name) = parent(disk, &resolved, true)?;
        folder.replace(name, bytes, mode)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove(disk: &Disk, path: &Path) -> Result<()> {
    let remove = || {
        let resolved = resolve_folder(disk, path)?;
        let (folder, name) = parent(disk, &resolved, false)?;
        folder.remove(name).and_then(|()| folder.sync())
    };
    remove().with_context(|| format!("cannot remove {}", path.display()))
}

fn resolve_folder(disk: &Disk, path: &Path) -> io::Result<PathBuf> {
    Ok(disk
        .resolve(&path.with_file_name(""))?
        .join(path.file_name().unwrap_or_default()))
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    match old.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
        names => {
            let names: Vec<_> = names?.collect();
            // The folder's default ACL may have given the new file more than the old one had.
            let inherited = new
                .list_xattr()?
                .filter(|name| name == "system.posix_acl_access" && !names.contains(name));
            inherited
                .into_iter()
                .try_for_each(|name| new.remove_xattr(name))?;
            for name in &names {
                let value = old.get_xattr(name)?;
                // Setting a security label needs a right that keeping it does not.
                if new.get_xattr(name)? != value {
                    new.set_xattr(name, &value.unwrap_or_default())?;
                }
            }
        }
    }
    new.set_permissions(metadata.permissions())
}

/// Comes before every durable step. In a debug build, `NODEHOOKS_FAIL=kill:N` kills the process at step N, `full:N`
/// fills the disk from there on, and `stop:N` suspends the process there.
fn step() -> io::Result<()> {
    #[cfg(debug_assertions)]
    if let Some((how, at)) = std::env::var("NODEHOOKS_FAIL")
        .ok()
        .as_deref()
        .and_then(|text| text.split_once(':'))
    {
        use rustix::process::{Signal, getpid, kill_process};
        static STEPS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
        let (now, at) = (
            STEPS.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
            at.parse().unwrap_or(u32::MAX),
        );
        match how {
            "kill" if now == at => kill_process(getpid(), Signal::KILL)?,
            "stop" if now == at => kill_process(getpid(), Signal::STOP)?,
            "full" if now >= at => return Err(Errno::NOSPC.into()),
            _ => {}
        }
    }
    Ok(())
}
