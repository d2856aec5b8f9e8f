//! The settings that each daemon last worked on: one file for each, which a newer record replaces.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use super::folder::{self, Lock, Store};
use crate::host::LARGEST_FILE;
use crate::host::clock::{Moment, Uptime};
use crate::kube::{Component, Protection};
use crate::node::{Content, Difference, EffectiveSettings, IfDeleted, Membership, Node, Ownership};

const TRIED: &str = "restored-from.json";
const MOST_TRIED: usize = 50;

/// What a process has shown of the settings in a record. Each daemon has a record for each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standard {
    /// It has answered at least once. This tells what it read, and which protections have been in force.
    Answered,
    /// It has worked for a while. A restore goes back to these.
    Good,
}

/// All the records that can be used.
#[derive(Default)]
pub struct Records(BTreeMap<(Component, Standard), LastGood>);

#[derive(Clone, Deserialize, Serialize)]
pub struct LastGood {
    pub component: Component,
    /// When it was recorded.
    pub time: String,
    pub version: Option<String>,
    pub revision: Option<String>,
    /// An upgrade begins with the API server, so this tells any daemon's record of one.
    #[serde(default)]
    pub apiserver_version: Option<String>,
    /// Why it is void for good, even if the node comes to look like the same member again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    void: Option<String>,
    /// The start of the process that read the files.
    process: Moment,
    membership: Membership,
    settings: EffectiveSettings,
    /// Whether its variables are among those.
    #[serde(default)]
    has_variables: bool,
    files: Vec<RecordedFile>,
    #[serde(default)]
    owners: BTreeMap<PathBuf, Ownership>,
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
        let files = files_of(node, component)?;
        let owner =
            |file: &RecordedFile| Some((file.path.clone(), node.files.ownership(&file.path)?));
        Ok(Self {
            component,
            time: String::new(),
            version: node.version_of(component),
            revision: node.revision.clone(),
            apiserver_version: node.version_of(Component::ApiServer),
            void: None,
            process: Moment {
                uptime: started,
                ..Moment::now()
            },
            membership: Membership::of(node),
            settings: EffectiveSettings::of(node, component),
            has_variables: true,
            owners: files.iter().filter_map(owner).collect(),
            files,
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

    /// When its process started. That is before all of this boot, if it was in an earlier one.
    pub fn started(&self) -> Uptime {
        if self.process.boot != Moment::now().boot {
            return Uptime::default();
        }
        self.process.uptime
    }

    pub fn has_files_of(&self, node: &Node) -> bool {
        let Ok(mut files) = files_of(node, self.component) else {
            return false;
        };
        if !self.has_variables {
            let sources = node.watched_paths(self.component);
            files.retain(|file| sources.contains(&file.path));
        }
        files == self.files
    }

    pub fn has(&self, flag: &str) -> bool {
        self.settings.has(flag)
    }

    /// The node as it would be with these settings.
    pub fn put_back_on(&self, node: &Node, if_deleted: IfDeleted) -> Result<Node> {
        let mut after = node.clone();
        after.put_back(self.component, &self.files()?, if_deleted)?;
        for (path, ownership) in &self.owners {
            after.files.plan_ownership(path, *ownership);
        }
        Ok(after)
    }

    pub fn differences(&self, node: &Node) -> Vec<Difference> {
        // Another release may word a setting otherwise, but the same files mean the same.
        if node.find_daemon(self.component).is_none() || self.has_files_of(node) {
            return Vec::new();
        }
        let now = EffectiveSettings::of(node, self.component);
        self.settings.differences(&if self.has_variables {
            now
        } else {
            now.without_variables()
        })
    }

    /// Itself, as a rule. But a file that no longer parses hides the protections that were added since, and then the
    /// way back is to the settings on which the daemon last answered.
    pub fn keeping_protections(self, store: &Store, node: &Node) -> Self {
        let Some(answered) = read(store, node, self.component, Standard::Answered) else {
            return self;
        };
        let added = self.settings.differences(&answered.settings);
        let is_hidden = self.differences(node).iter().any(Difference::is_a_fault);
        if is_hidden && added.iter().any(|it| Protection::of(&it.setting).is_some()) {
            return answered;
        }
        self
    }

    fn files(&self) -> Result<Vec<(PathBuf, Content)>> {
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
    pub fn save(mut self, store: &Store, node: &Node, standard: Standard) -> Result<()> {
        self.time = folder::now();
        // A new kubelet gets its credentials only after it has started.
        if !self.membership.has_credentials() {
            self.membership = Membership::of(node);
        }
        void_after_a_move(store, node);
        self.write(store, standard)
    }

    fn write(&self, store: &Store, standard: Standard) -> Result<()> {
        let json = serde_json::to_vec_pretty(self)?;
        ensure!(
            json.len() as u64 <= LARGEST_FILE,
            "the record of {} would be over the limit of 1 MiB",
            self.component
        );
        let folder = store.folder()?.child(standard.folder(), Some(0o700));
        folder
            .and_then(|folder| folder.replace(file_name(self.component), &json, 0o600))
            .with_context(|| store.cannot_write())
    }
}

fn files_of(node: &Node, component: Component) -> Result<Vec<RecordedFile>> {
    let mut files: Vec<RecordedFile> = Vec::new();
    for path in node.files_of(component)? {
        let base64 = node.files.read(&path)?.map(|bytes| BASE64.encode(bytes));
        files.push(RecordedFile { path, base64 });
    }
    Ok(files)
}

fn file_name(component: Component) -> String {
    format!("{component}.json")
}

impl Standard {
    const ALL: [Self; 2] = [Self::Answered, Self::Good];

    fn folder(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Good => "last-good",
        }
    }
}

impl Records {
    /// One that cannot be read counts as none.
    pub fn read(store: &Store, node: &Node) -> Self {
        let mut records = BTreeMap::new();
        for component in node.daemons().map(|daemon| daemon.component) {
            for standard in Standard::ALL {
                let record = read(store, node, component, standard);
                records.extend(record.map(|it| ((component, standard), it)));
            }
        }
        Self(records)
    }

    pub fn good(&self, component: Component) -> Option<&LastGood> {
        self.0.get(&(component, Standard::Good))
    }

    pub fn answered(&self, component: Component) -> Option<&LastGood> {
        self.0.get(&(component, Standard::Answered))
    }

    pub fn of(&self, component: Component) -> impl Iterator<Item = &LastGood> {
        self.good(component)
            .into_iter()
            .chain(self.answered(component))
    }

    /// The start of the last process on which all of these have answered, and the digest of their settings then.
    pub fn last_answer_of(&self, components: &[Component]) -> Option<(Uptime, String)> {
        let records: Vec<&LastGood> = components
            .iter()
            .map(|it| self.answered(*it))
            .collect::<Option<_>>()?;
        let digests = records
            .iter()
            .map(|it| (it.component, it.settings.digest()));
        Some((
            records.iter().map(|it| it.started()).min()?,
            EffectiveSettings::digest_of_all(digests),
        ))
    }

    /// Whether a process has answered on the value that the node has for this setting.
    pub fn have_present_value(&self, node: &Node, component: Component, setting: &str) -> bool {
        let has_it = |record: &LastGood| {
            !record
                .differences(node)
                .iter()
                .any(|it| it.is_to(setting) || it.is_a_fault())
        };
        self.of(component).any(has_it)
    }
}

fn stored(store: &Store, component: Component, standard: Standard) -> Result<Option<LastGood>> {
    store.read_json(Path::new(standard.folder()).join(file_name(component)))
}

pub fn look_up(store: &Store, node: &Node, component: Component, standard: Standard) -> Lookup {
    let record = match stored(store, component, standard) {
        Ok(Some(record)) => record,
        Ok(None) => return Lookup::Absent,
        Err(error) => return Lookup::Unreadable(format!("{error:#}")),
    };
    match record
        .void
        .clone()
        .or_else(|| record.membership.ended_on(node))
    {
        Some(why) => Lookup::Void(why),
        None => Lookup::Found(Box::new(record)),
    }
}

/// Nothing, if there is no record that can be used.
pub fn read(
    store: &Store,
    node: &Node,
    component: Component,
    standard: Standard,
) -> Option<LastGood> {
    match look_up(store, node, component, standard) {
        Lookup::Found(record) => Some(*record),
        Lookup::Void(_) | Lookup::Unreadable(_) | Lookup::Absent => None,
    }
}

/// After a join or a leave. A daemon that the new role does not run gets no new record, and its old one would be valid
/// again once the node had left.
pub fn void_after_a_move(store: &Store, node: &Node) {
    for component in Component::all() {
        for standard in Standard::ALL {
            let Ok(Some(mut record @ LastGood { void: None, .. })) =
                stored(store, component, standard)
            else {
                continue;
            };
            record.void = record.membership.left_by(node);
            if record.void.is_some()
                && let Err(error) = record.write(store, standard)
            {
                log::debug!("{error:#}");
            }
        }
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
