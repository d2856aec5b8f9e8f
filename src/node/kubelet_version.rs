//! The version of a kubelet that is no snap's. Asking it costs fifty times as much as the rest of an idle run.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Files, Profile};
use crate::host::command;
use crate::kube::{Component, Minor};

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
    /// A run reads the node several times, and must wait for a slow or hung kubelet only once.
    static LAST_ASKED: RefCell<Option<(Binary, Option<String>)>> = const { RefCell::new(None) };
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
        let version = match LAST_ASKED.take() {
            Some((asked, answer)) if asked == binary => answer,
            _ => binary.ask(),
        };
        LAST_ASKED.set(Some((binary.clone(), version.clone())));
        Some(Self {
            binary,
            version: version?,
        })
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

    fn ask(&self) -> Option<String> {
        match command::read(self.path.to_str()?, &["--version"], 5) {
            Ok(shown) => {
                let version = shown.split_whitespace().last()?;
                Some(version.trim_start_matches('v').to_owned())
            }
            Err(error) => {
                log::debug!("{error:#}");
                None
            }
        }
    }
}
