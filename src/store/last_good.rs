//! The settings that each daemon last worked on: one file for each, which a newer record replaces.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use super::folder::{self, Lock, Store};
use crate::host::LARGEST_FILE;
use crate::host::clock::{Moment, Uptime};
use crate::kube::Component;
use crate::node::{Content, Difference, EffectiveSettings, Membership, Node};

const FOLDER: &str = "last-good";
const TRIED: &str = "restored-from.json";
const MOST_TRIED: usize = 50;

#[derive(Clone, Deserialize, Serialize)]
pub struct LastGood {
    pub component: Component,
    /// When it was recorded.
    pub time: String,
    pub version: Option<String>,
    pub revision: Option<String>,
    /// The start of the process that read the files.
    process: Moment,
    membership: Membership,
    settings: EffectiveSettings,
    files: Vec<RecordedFile>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct RecordedFile {
    path: PathBuf,
    /// Nothing for an optional file that did not exist.
    base64: Option<String>,
}

pub enum Lookup {
    Found(Box<LastGood>),
    /// With the reason.
    Void(String),
    /// With the error. The next good start replaces the file.
    Unreadable(String),
    Absent,
}

impl LastGood {
    /// The files as `node` has them. The caller knows that the process which started then has read those.
    pub fn of(node: &Node, component: Component, started: Uptime) -> Result<Self> {
        Ok(Self {
            component,
            time: String::new(),
            version: node.version_of(component),
            revision: node.revision.clone(),
            process: Moment {
                uptime: started,
                ..Moment::now()
            },
            membership: Membership::of(node),
            settings: EffectiveSettings::of(node.daemon(component)?),
            files: files_of(node, component)?,
        })
    }

    /// Whether the process that started then, in this boot, runs on these settings.
    pub fn is_of_process(&self, started: Uptime) -> bool {
        // A static pod's start comes from the wall clock, so two runs differ a little on it.
        let recorded = self.process.uptime;
        self.process.boot == Moment::now().boot
            && started.just_before() <= recorded
            && recorded.just_before() <= started
    }

    pub fn has_files_of(&self, other: &Self) -> bool {
        self.files == other.files
    }

    pub fn differences(&self, node: &Node) -> Vec<Difference> {
        let Some(daemon) = node.find_daemon(self.component) else {
            return Vec::new();
        };
        // Another release may word a setting otherwise, but the same files mean the same.
        if files_of(node, self.component).is_ok_and(|files| files == self.files) {
            return Vec::new();
        }
        self.settings.differences(&EffectiveSettings::of(daemon))
    }

    pub fn files(&self) -> Result<Vec<(PathBuf, Content)>> {
        let mut files = Vec::new();
        for file in &self.files {
            let bytes = file.base64.as_ref().map(|text| BASE64.decode(text));
            let bytes = bytes
                .transpose()
                .ok()
                .with_context(|| format!("the record of {} is damaged", file.path.display()))?;
            files.push((file.path.clone(), bytes.map(Into::into)));
        }
        Ok(files)
    }

    /// `node` is as it is now. This needs no lock, since the file is replaced whole.
    pub fn save(mut self, store: &Store, node: &Node) -> Result<()> {
        self.time = folder::now();
        // A new kubelet gets its credentials only after it has started.
        if !self.membership.has_credentials() {
            self.membership = Membership::of(node);
        }
        let json = serde_json::to_vec_pretty(&self)?;
        ensure!(
            json.len() as u64 <= LARGEST_FILE,
            "the record of {} would be over the limit of 1 MiB",
            self.component
        );
        let folder = store.folder()?.child(FOLDER, Some(0o700));
        folder
            .and_then(|folder| folder.replace(file_name(self.component), &json, 0o600))
            .with_context(|| store.cannot_write())
    }
}

fn files_of(node: &Node, component: Component) -> Result<Vec<RecordedFile>> {
    let mut files: Vec<RecordedFile> = Vec::new();
    for path in node.daemon(component)?.source_files() {
        if !files.iter().any(|file| file.path == path) {
            let base64 = node.files.read(&path)?.map(|bytes| BASE64.encode(bytes));
            files.push(RecordedFile { path, base64 });
        }
    }
    Ok(files)
}

fn file_name(component: Component) -> String {
    format!("{component}.json")
}

pub fn look_up(store: &Store, node: &Node, component: Component) -> Lookup {
    let path = Path::new(FOLDER).join(file_name(component));
    let record = match store.read_json::<LastGood>(path) {
        Ok(Some(record)) => record,
        Ok(None) => return Lookup::Absent,
        Err(error) => return Lookup::Unreadable(format!("{error:#}")),
    };
    match record.membership.ended_on(node) {
        Some(why) => Lookup::Void(why),
        None => Lookup::Found(Box::new(record)),
    }
}

/// Nothing, if there is no record that can be used.
pub fn read(store: &Store, node: &Node, component: Component) -> Option<LastGood> {
    match look_up(store, node, component) {
        Lookup::Found(record) => Some(*record),
        Lookup::Void(_) | Lookup::Unreadable(_) | Lookup::Absent => None,
    }
}

/// The digests of the settings that an automatic restore has replaced, oldest first.
pub fn tried(store: &Store) -> Result<Vec<String>> {
    Ok(store.read_json(TRIED)?.unwrap_or_default())
}

pub fn note_try(lock: &Lock, digest: String) -> Result<()> {
    let mut digests = tried(lock.store)?;
    digests.push(digest);
    digests.drain(..digests.len().saturating_sub(MOST_TRIED));
    lock.write_json(TRIED, &digests)
}
