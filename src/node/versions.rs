//! The versions that only a program itself can tell. Asking one costs fifty times as much as the rest of an idle run.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Files, Node, Profile};
use crate::host::command;
use crate::kube::{Component, Minor, Release};

/// What one binary said to `--version`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct KubeletVersion {
    binary: Binary,
    pub(super) version: String,
}

/// Enough to tell that a binary was replaced or rewritten.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Binary {
    path: PathBuf,
    inode: u64,
    size: u64,
    modified: [i64; 2],
    changed: [i64; 2],
}

thread_local! {
    /// A run reads the node several times, and must wait for a slow or hung program only once.
    static ASKED: RefCell<Vec<(Binary, Option<String>)>> = const { RefCell::new(Vec::new()) };
}

impl KubeletVersion {
    /// Runs the binary that the unit names, or else the one on the path, unless `known` is that binary's answer.
    pub(super) fn find(files: &Files, profile: &Profile, known: Option<Self>) -> Option<Self> {
        if profile.snap.is_some() || !files.disk.is_live() {
            return None;
        }
        let named = profile
            .unit(Component::Kubelet)
            .and_then(|unit| unit.program(files));
        let binary = Binary::at(named.or_else(|| command::on_path("kubelet"))?)?;
        if let Some(known) = known
            && known.binary == binary
            && Minor::of_release(&known.version).is_some()
        {
            return Some(known);
        }
        Some(Self {
            version: binary.version()?,
            binary,
        })
    }
}

impl Node {
    /// Of the runtime or the datastore. This may run its program, so it is asked only where the answer matters.
    pub fn release_of(&self, component: Component) -> Option<Release> {
        let daemon = self.find_daemon(component)?;
        if daemon.is_static_pod() {
            return Release::parse(daemon.manifest()?.tag()?);
        }
        if !self.files.disk.is_live() {
            return None;
        }
        let in_snap = |folder| {
            Some(PathBuf::from(format!(
                "/snap/{}/current/{folder}{component}",
                self.profile.snap.as_ref()?
            )))
        };
        let candidates = [
            daemon.unit().and_then(|unit| unit.program(&self.files)),
            in_snap("bin/"),
            in_snap(""),
        ];
        let program = candidates
            .into_iter()
            .flatten()
            .find(|path| path.is_file())?;
        // An installer may put a script there that starts a container, whatever its arguments.
        let mut magic = [0; 4];
        std::io::Read::read_exact(&mut fs_err::File::open(&program).ok()?, &mut magic).ok()?;
        if magic != *b"\x7fELF" {
            return None;
        }
        Release::parse(&Binary::at(program)?.version()?)
    }
}

impl Binary {
    fn at(path: PathBuf) -> Option<Self> {
        let file = std::fs::metadata(&path).ok()?;
        Some(Self {
            path,
            inode: file.ino(),
            size: file.size(),
            modified: [file.mtime(), file.mtime_nsec()],
            changed: [file.ctime(), file.ctime_nsec()],
        })
    }

    fn version(&self) -> Option<String> {
        let known =
            ASKED.with_borrow(|asked| asked.iter().find(|(binary, _)| binary == self).cloned());
        if let Some((_, version)) = known {
            return version;
        }
        let version = self.ask();
        ASKED.with_borrow_mut(|asked| asked.push((self.clone(), version.clone())));
        version
    }

    fn ask(&self) -> Option<String> {
        match command::read(self.path.to_str()?, &["--version"], 5) {
            Ok(shown) => {
                let version = shown
                    .split_whitespace()
                    .find(|word| Release::parse(word).is_some())?;
                Some(version.trim_start_matches('v').to_owned())
            }
            Err(error) => {
                log::debug!("{error:#}");
                None
            }
        }
    }
}
