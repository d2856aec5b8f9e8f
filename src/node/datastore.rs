//! What the files say of a datastore's data and of its cluster. Neither is ever ours to change.

use std::path::PathBuf;

use anyhow::Result;

use super::{Assignment, Daemon, Endpoint, Node};
use crate::kube::Component::{ApiServer, Dqlite, Etcd};
use crate::kube::{self, Dependency, DependencyFlag, parse_bool};
use crate::syntax::Place;
use crate::syntax::yaml::{Malformed, Yaml};

/// The settings that say which data a member has, and which cluster it is in.
const IDENTITY: [&str; 12] = [
    "data-dir",
    "wal-dir",
    "storage-dir",
    "name",
    "force-new-cluster",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "initial-advertise-peer-urls",
    "discovery",
    "discovery-srv",
    "discovery-endpoints",
];

/// An entry of dqlite's `info.yaml` or `cluster.yaml`.
pub struct DqliteMember {
    pub address: Endpoint,
    pub is_voter: bool,
    pub place: Place,
}

impl Node {
    /// Nothing, unless the API server stores its data in this node's dqlite.
    pub fn dqlite_folder(&self) -> Option<PathBuf> {
        // Before it had a service of its own, dqlite was built into the API server.
        let named = self
            .path_flag(Dqlite, "storage-dir")
            .or(self.path_flag(ApiServer, "storage-dir"));
        let is_dialled = self
            .endpoint_of(Dependency::Datastore)
            .is_none_or(|urls| urls.starts_with("unix"));
        let usual = self
            .profile
            .datastore_files
            .iter()
            .find(|path| path.ends_with("info.yaml"));
        let folder = named.or(usual.map(|path| path.with_file_name("")));
        folder.filter(|_| is_dialled && ApiServer.runs_on(self.role))
    }

    /// Nothing, if the file is missing.
    pub fn dqlite_members(&self, file: &str) -> Result<Option<Vec<DqliteMember>>> {
        let Some(path) = self.dqlite_folder().map(|folder| folder.join(file)) else {
            return Ok(None);
        };
        let Some(bytes) = self.files.peek(&path)? else {
            return Ok(None);
        };
        let tree = Yaml::parse(&path, &bytes)?;
        let is_a_list = file == "cluster.yaml" && !tree.items().is_empty();
        let entries = if is_a_list {
            tree.items()
        } else {
            std::slice::from_ref(&tree)
        };
        let member = |entry: &Yaml| {
            let address = entry.at(&["Address"]);
            let place = Place::at(&path, &bytes, address.span.start.max(entry.span.start));
            let has_id = entry.at(&["ID"]).is_null() || entry.at(&["ID"]).to_json().is_number();
            match address.text().map(str::parse) {
                Some(Ok(address)) if has_id && is_a_list == (file == "cluster.yaml") => {
                    Ok(DqliteMember {
                        address,
                        is_voter: matches!(entry.at(&["Role"]).text(), None | Some("0")),
                        place,
                    })
                }
                _ => Err(Malformed {
                    place,
                    problem: "this is no member of dqlite's cluster".into(),
                    remedy: "give it `Address: HOST:PORT`, and a number each for `ID` and `Role`",
                }),
            }
        };
        Ok(Some(entries.iter().map(member).collect::<Result<_, _>>()?))
    }

    /// What `after` would change of the datastore's data or membership.
    pub fn datastore_identity_changed_by(&self, after: &Self) -> Option<String> {
        let (old, new) = (
            self.server_of(Dependency::Datastore)?,
            after.server_of(Dependency::Datastore)?,
        );
        let component = old.component;
        if self.reads_the_same(after, component) && old.pod_mounts() == new.pod_mounts() {
            return None;
        }
        if !old.is_readable() {
            return self.unreadable_identity_changed_by(after, old);
        }
        for name in IDENTITY {
            let [was, now] = [old, new].map(|it| {
                it.value(name)
                    .filter(|value| parse_bool(value) != Some(false))
            });
            // A misspelt flag has kept etcd from starting, so it has not run without that value.
            let is_misspelt = |it: Assignment| {
                Some(it.value) == now.as_deref() && DependencyFlag::of(component, it.name).is_none()
            };
            if was.is_none() && old.flags().any(is_misspelt) {
                continue;
            }
            if was != now {
                return Some(format!("{component}'s --{name}"));
            }
            if name.ends_with("-dir")
                && self.path_flag(component, name) != after.path_flag(component, name)
            {
                return Some(format!("the hostPath behind {component}'s --{name}"));
            }
        }
        None
    }

    /// A file that does not parse may still hold someone's recovery, so each line that could be a part of one must stay.
    fn unreadable_identity_changed_by(&self, after: &Self, old: &Daemon) -> Option<String> {
        let speaks_of_it = |line: &&str| {
            let name = line
                .trim_start_matches(['-', ' ', '"', '\''])
                .split(['=', ' '])
                .next()
                .unwrap_or_default();
            let flag =
                kube::flag_of_variable(kube::variable_prefix(Etcd).unwrap_or_default(), name);
            name == "path:" || IDENTITY.contains(&flag.as_deref().unwrap_or(name))
        };
        for path in self.watched_paths(old.component) {
            let text = |node: &Self| {
                String::from_utf8_lossy(&node.files.read(&path).ok().flatten().unwrap_or_default())
                    .into_owned()
            };
            let (was, now) = (text(self), text(after));
            let bare = |line: &str| line.replace([' ', '\t', '"', '\''], "");
            let kept: Vec<String> = now.lines().map(bare).collect();
            // The last line of a torn file is cut short.
            let whole_lines = was.rsplit_once('\n').unwrap_or_default().0.lines();
            if whole_lines
                .map(str::trim)
                .filter(speaks_of_it)
                .any(|line| !kept.contains(&bare(line)))
            {
                return Some(format!(
                    "a line of {} that may name the datastore's data or members",
                    path.display()
                ));
            }
        }
        None
    }
}
