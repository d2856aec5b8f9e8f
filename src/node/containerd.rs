//! What containerd makes of its config files. Its releases merge them differently, and know different names.

use std::path::PathBuf;

use super::{DEFAULT_RUNTIME, Daemon, Node, socket_path};
use crate::kube::Component::Containerd;
use crate::kube::Release;
use crate::syntax::Place;
use crate::syntax::yaml::{Document, MapEntry, Yaml};

pub const DEFAULT_CONFIG: &str = "/etc/containerd/config.toml";
pub const CRI: &str = "io.containerd.grpc.v1.cri";
pub const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
pub const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const FIRST_TO_MERGE: Release = Release(2, 0, 0);
/// From here on each file has a version of its own. Before, the last one that is given counts for all.
pub const FIRST_TO_MIGRATE_EACH_FILE: Release = Release(2, 3, 0);
/// One release for each way of reading a config.
pub const READINGS: [Release; 3] = [
    Release(1, 7, 28),
    Release(2, 1, 0),
    FIRST_TO_MIGRATE_EACH_FILE,
];

/// A setting of the CRI plugin, which version 3 of the config has split in two.
#[derive(Clone, Copy)]
pub struct CriSetting {
    before_3: &'static str,
    plugin: &'static str,
    from_3: &'static str,
}

impl CriSetting {
    pub const RUNTIMES: Self = Self::kept(CRI_RUNTIME, "containerd.runtimes");
    pub const DEFAULT_RUNTIME: Self = Self::kept(CRI_RUNTIME, "containerd.default_runtime_name");
    pub const CNI: Self = Self::kept(CRI_RUNTIME, "cni");
    pub const REGISTRY: Self = Self::kept(CRI_IMAGES, "registry");
    pub const SNAPSHOTTER: Self = Self {
        from_3: "snapshotter",
        ..Self::kept(CRI_IMAGES, "containerd.snapshotter")
    };

    pub const LEGACY_SYSTEMD_CGROUP: Self = Self::kept(CRI_RUNTIME, "systemd_cgroup");

    const fn kept(plugin: &'static str, path: &'static str) -> Self {
        Self {
            before_3: path,
            plugin,
            from_3: path,
        }
    }
}

/// A key in one of the files.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub document: &'a Document,
    pub entry: &'a MapEntry,
}

impl<'a> Given<'a> {
    pub fn place(self) -> Place {
        self.document.place(self.entry)
    }

    pub fn value(self) -> &'a Yaml {
        &self.entry.value
    }

    pub fn text(self) -> Option<&'a str> {
        self.value().string()
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.value()
            .written_entries()
            .iter()
            .map(move |entry| Self { entry, ..self })
    }

    /// containerd takes a key in other cases too.
    pub fn below<'k>(self, keys: impl IntoIterator<Item = &'k str>) -> Option<Self> {
        keys.into_iter().try_fold(self, |given, key| {
            given
                .children()
                .find(|it| it.entry.key.eq_ignore_ascii_case(key))
        })
    }
}

/// The config as one release reads it.
#[derive(Clone, Copy)]
pub struct ContainerdConfig<'a> {
    pub documents: &'a [Document],
    pub release: Release,
}

/// From each file that has it, in the order in which they are read.
pub fn top_level<'a>(documents: &'a [Document], key: &str) -> Vec<Given<'a>> {
    let given = |document: &'a Document| {
        Some(Given {
            document,
            entry: document.entry(&[key])?,
        })
    };
    documents.iter().filter_map(given).collect()
}

pub fn version_in(document: &Document) -> Option<u64> {
    document
        .root
        .at(&["version"])
        .to_json()
        .as_u64()
        .filter(|version| *version > 0)
}

/// The newest `version` of a config that this release knows.
pub fn newest_version(release: Release) -> u64 {
    match release {
        Release(..=1, ..) => 2,
        _ if release < FIRST_TO_MIGRATE_EACH_FILE => 3,
        _ => 4,
    }
}

impl<'a> ContainerdConfig<'a> {
    /// As each release that could be the installed one reads it. It is asked only if one of them has an `outcome`.
    pub fn possible<T: Default + PartialEq>(
        node: &Node,
        daemon: &'a Daemon,
        outcome: impl Fn(Self) -> T,
    ) -> Vec<Self> {
        let documents = &daemon.config().documents[..];
        let mut all = Vec::from(READINGS.map(|release| Self { documents, release }));
        if all.iter().all(|it| outcome(*it) == T::default()) {
            return vec![all[0]];
        }
        if let Some(release) = node.release_of(Containerd) {
            return vec![Self { documents, release }];
        }
        let written = documents.first().and_then(version_in).unwrap_or(1);
        all.retain(|it| {
            written <= newest_version(it.release) || it.release == FIRST_TO_MIGRATE_EACH_FILE
        });
        all
    }

    /// What all the releases that could be the installed one make of it.
    pub fn agreed<T: PartialEq>(
        node: &Node,
        daemon: &'a Daemon,
        read: impl Fn(Self) -> T,
    ) -> Option<T> {
        let usual = read(Self {
            documents: &daemon.config().documents,
            release: READINGS[0],
        });
        let mut all: Vec<T> = Self::possible(node, daemon, |it| read(it) != usual)
            .into_iter()
            .map(&read)
            .collect();
        all.dedup();
        all.pop().filter(|_| all.is_empty())
    }

    pub fn merges(self) -> bool {
        self.release >= FIRST_TO_MERGE
    }

    /// The one by which the names in this file are read.
    pub fn version_of(self, document: &Document) -> u64 {
        let version = if self.release >= FIRST_TO_MIGRATE_EACH_FILE {
            version_in(document).or(self.documents.iter().find_map(version_in))
        } else {
            self.documents.iter().rev().find_map(version_in)
        };
        version.unwrap_or(1)
    }

    /// The tables of the CRI plugin that count. containerd 1 takes only the last file's.
    pub fn cri_tables(self) -> Vec<Given<'a>> {
        let mut tables = Vec::new();
        for plugins in top_level(self.documents, "plugins") {
            let names: &[&str] = match self.version_of(plugins.document) {
                1 if !self.merges() => &["cri"],
                _ if !self.merges() => &[CRI],
                1 if self.release >= FIRST_TO_MIGRATE_EACH_FILE => &["cri", CRI],
                1 => &[],
                2 => &[CRI, CRI_IMAGES, CRI_RUNTIME],
                _ => &[CRI_IMAGES, CRI_RUNTIME],
            };
            tables.extend(names.iter().filter_map(|name| plugins.below([*name])));
        }
        if !self.merges() {
            return Vec::from_iter(tables.pop());
        }
        tables
    }

    /// Each place that gives the setting, or what is `below` it. The last one wins.
    pub fn all(self, setting: CriSetting, below: &[&str]) -> Vec<Given<'a>> {
        let in_table = |table: Given<'a>| {
            let path = match table.entry.key.as_str() {
                "cri" | CRI => setting.before_3,
                name if name == setting.plugin => setting.from_3,
                _ => return None,
            };
            table.below(path.split('.'))?.below(below.iter().copied())
        };
        self.cri_tables().into_iter().filter_map(in_table).collect()
    }

    pub fn get(self, setting: CriSetting, below: &[&str]) -> Option<Given<'a>> {
        self.all(setting, below).pop()
    }

    pub fn default_runtime(self) -> &'a str {
        self.get(CriSetting::DEFAULT_RUNTIME, &[])
            .and_then(Given::text)
            .unwrap_or("runc")
    }
}

/// What no two containerds can share.
#[derive(PartialEq)]
pub struct ContainerdPaths {
    pub socket: PathBuf,
    pub root: PathBuf,
    pub state: PathBuf,
}

pub fn paths(daemon: &Daemon) -> ContainerdPaths {
    let path = |flag, keys: &[&str], default: &str| {
        let mut documents = daemon.config().documents.iter();
        let in_config = documents
            .rfind(|it| it.root.at(keys).text().is_some())
            .and_then(|it| it.root.at(keys).text());
        socket_path(
            daemon
                .value(flag)
                .as_deref()
                .or(in_config)
                .unwrap_or(default),
        )
    };
    ContainerdPaths {
        socket: path("address", &["grpc", "address"], DEFAULT_RUNTIME),
        root: path("root", &["root"], "/var/lib/containerd"),
        state: path("state", &["state"], "/run/containerd"),
    }
}
