//! A node's file tree: this machine's own, or one under `--root`. Paths are always the node's.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

pub const LARGEST_FILE: u64 = 1 << 20;
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Disk {
    root: Option<PathBuf>,
}

pub fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".")
}

/// Whether it exists only on a running machine, and is made anew at each boot.
pub fn is_run_time_path(path: &Path) -> bool {
    let folders = ["/run", "/var/run", "/proc", "/sys", "/dev"];
    folders.iter().any(|folder| path.starts_with(folder))
}

impl Disk {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self { root }
    }

    pub fn is_live(&self) -> bool {
        self.root.is_none()
    }

    pub fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new("/"))
    }

    /// The path with every link followed, inside the root. What does not exist stays as it is.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.walk(path, |_, _| ())
    }

    /// The path to hand to this machine's system calls.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        if self.is_live() {
            Ok(path.into())
        } else {
            Ok(self.under_root(&self.resolve(path)?))
        }
    }

    fn under_root(&self, path: &Path) -> PathBuf {
        self.root().join(path.strip_prefix("/").unwrap_or(path))
    }

    fn walk(&self, path: &Path, mut visit: impl FnMut(&Path, &Metadata)) -> io::Result<PathBuf> {
        let mut resolved = PathBuf::from("/");
        let mut ahead = steps_last_first(path);
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(step);
            let actual = self.under_root(&resolved);
            match std::fs::symlink_metadata(&actual) {
                Ok(metadata) if metadata.is_symlink() => {
                    links += 1;
                    if links > MOST_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    let target = std::fs::read_link(&actual)?;
                    resolved = if target.is_absolute() {
                        "/".into()
                    } else {
                        resolved.with_file_name("")
                    };
                    ahead.extend(steps_last_first(&target));
                }
                Ok(metadata) => visit(&resolved, &metadata),
                Err(error) if is_absent(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(resolved)
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Option<Metadata>> {
        present(self.locate(path).and_then(std::fs::metadata))
    }

    /// By a time that `cp -p` and `mv` do not carry over. For a file that is missing, it is that of its folder.
    pub fn last_change(&self, path: &Path) -> Option<SystemTime> {
        let metadata = path.ancestors().find_map(|it| self.metadata(it).ok()?)?;
        let seconds = u64::try_from(metadata.ctime()).ok()?;
        let nanoseconds = u32::try_from(metadata.ctime_nsec()).ok()?;
        Some(SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds))
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        matches!(self.metadata(path), Ok(Some(metadata)) if metadata.is_dir())
    }

    pub fn exists(&self, path: &Path) -> bool {
        matches!(self.metadata(path), Ok(Some(_)))
    }

    /// The file's bytes, or nothing if it is missing. Never blocks on a pipe, and never opens a device.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let cannot = |error: io::Error| {
            let remedy = if error.kind() == ErrorKind::PermissionDenied {
                "; run as root"
            } else {
                ""
            };
            anyhow::anyhow!("cannot read {}: {error}{remedy}", path.display())
        };
        let actual = self.locate(path).map_err(cannot)?;
        let Some(metadata) = present(std::fs::metadata(&actual)).map_err(cannot)? else {
            return Ok(None);
        };
        let kind = if metadata.is_dir() {
            "a folder"
        } else {
            "a pipe, socket or device"
        };
        ensure!(
            metadata.is_file(),
            "{} is {kind}; put a regular file in its place",
            path.display()
        );
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = std::fs::File::options()
            .read(true)
            .custom_flags(flags)
            .open(&actual)
            .map_err(cannot)?;
        read_limited(file, metadata.len(), &path.display()).map(Some)
    }

    /// For a file of the machine's own, where one that cannot be read tells as little as one that is missing.
    pub fn text(&self, path: &(impl AsRef<Path> + ?Sized)) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path.as_ref()).ok()??).into_owned())
    }

    /// As `read`, for files that steer what root does.
    pub fn read_trusted(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let bytes = self.read(path)?;
        if bytes.is_some() {
            self.trust(path)?;
        }
        Ok(bytes)
    }

    /// On a live node, refuses a path that anyone but root could have written or swapped.
    pub fn trust(&self, path: &Path) -> Result<()> {
        if !self.is_live() {
            return Ok(());
        }
        let mut open_to_others = None;
        let visit = |step: &Path, metadata: &Metadata| {
            // Under a sticky folder, others can add entries but cannot replace root's.
            let sticky = metadata.is_dir() && metadata.mode() & 0o1000 != 0 && step != path;
            let others_may_write = metadata.mode() & 0o022 != 0 && !sticky;
            if metadata.uid() != 0 || others_may_write {
                open_to_others.get_or_insert_with(|| step.display().to_string());
            }
        };
        self.walk(path, visit)
            .with_context(|| format!("cannot read {}; run as root", path.display()))?;
        if let Some(step) = open_to_others {
            bail!(
                "{} is not trusted, because a user other than root can write {step}; \
                 check its content, then run `chown root {step}; chmod go-w {step}`",
                path.display()
            );
        }
        Ok(())
    }

    /// A folder's entries in name order. A missing folder has none.
    pub fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let names = || -> io::Result<Vec<PathBuf>> {
            let Some(entries) = present(self.locate(folder).and_then(std::fs::read_dir))? else {
                return Ok(Vec::new());
            };
            entries
                .map(|entry| Ok(folder.join(entry?.file_name())))
                .collect()
        };
        let mut paths = names().with_context(|| format!("cannot list {}", folder.display()))?;
        paths.sort_unstable();
        Ok(paths)
    }

    /// The entries that end in `.EXTENSION`, less the hidden ones that editors leave.
    pub fn list_by_extension(&self, folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
        let mut paths = self.list(folder)?;
        paths.retain(|path| {
            path.extension().is_some_and(|found| found == extension) && !is_hidden(path)
        });
        Ok(paths)
    }

    /// The TOML files in one of our `.d` folders. A file in the folder's place was surely meant to be read.
    pub fn list_toml(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let paths = self.list_by_extension(folder, "toml")?;
        let is_file = || matches!(self.metadata(folder), Ok(Some(metadata)) if metadata.is_file());
        ensure!(
            !paths.is_empty() || !is_file(),
            "{} is a file; make it a folder, and put the file in it as NAME.toml",
            folder.display()
        );
        Ok(paths)
    }

    /// The last step of a link's target.
    pub fn link_name(&self, link: &Path) -> Option<String> {
        let actual = self.locate(link.parent()?).ok()?.join(link.file_name()?);
        let target = std::fs::read_link(actual).ok()?;
        Some(target.file_name()?.to_str()?.to_owned())
    }
}

/// Reads to the end, and refuses more than the limit for one file.
pub fn read_limited(
    source: impl Read,
    expected: u64,
    name: &dyn std::fmt::Display,
) -> Result<Vec<u8>> {
    let too_large =
        || format!("{name} is larger than the limit of 1 MiB; check that it is the right file");
    ensure!(expected <= LARGEST_FILE, too_large());
    let mut bytes = Vec::with_capacity(expected as usize + 1);
    source
        .take(LARGEST_FILE + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, too_large());
    Ok(bytes)
}

fn steps_last_first(path: &Path) -> Vec<OsString> {
    path.components()
        .filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir))
        .rev()
        .map(|step| step.as_os_str().to_owned())
        .collect()
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some),
    }
}
