//! Which files a daemon reads at its start, and what each must hold.

use std::path::{Path, PathBuf};

use super::configs::ConfigKind;
use super::reader::{Effect, Reader};
use crate::checks::condition::Condition;
use crate::checks::in_force::InForce;
use crate::kube::{self, Component};
use crate::node::{Daemon, Node};
use crate::syntax::Place;

const TABLE: &str = include_str!("files.tsv");

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Holds {
    Anything,
    Folder,
    /// A file or a folder of static pods.
    Manifests,
    /// The daemon creates it.
    Log,
    Authorities,
    /// As `Authorities`, but an empty file stands for the system's.
    ClientAuthorities,
    /// As `Authorities`, but wrong content only fails each connection.
    LaxAuthorities,
    Certificate,
    /// As `Certificate`, but it is parsed only when a server asks for it.
    LazyCertificate,
    PrivateKey,
    PublicKeys,
    Kubeconfig,
    Tokens,
    #[strum(disabled)]
    Config(ConfigKind),
}

/// A setting, and the path that it gives as the daemon sees it.
#[derive(Clone)]
pub struct Naming {
    pub setting: &'static str,
    pub place: Place,
    pub path: PathBuf,
}

pub struct NamedFile<'a> {
    pub reader: Reader<'a>,
    pub naming: Naming,
    pub holds: Holds,
    pub effect: Effect,
    /// For a certificate.
    pub key: Option<Naming>,
}

struct FileRule {
    setting: &'static str,
    components: &'static str,
    holds: Holds,
    effect: Effect,
    key: &'static str,
    condition: &'static str,
}

fn rows() -> impl Iterator<Item = FileRule> {
    kube::table(TABLE).filter_map(|[setting, components, holds, effect, key, condition]| {
        Some(FileRule {
            setting,
            components,
            holds: holds.parse().or(holds.parse().map(Holds::Config)).ok()?,
            effect: if effect == "exits" {
                Effect::Exits
            } else {
                Effect::Limps
            },
            key,
            condition,
        })
    })
}

/// The files that the daemons of this role read when they start.
pub fn named_files(node: &Node) -> Vec<NamedFile<'_>> {
    let mut files = Vec::new();
    if node.awaits_setup() {
        return files;
    }
    for daemon in node.daemons() {
        if !daemon.component.runs_on(node.role) {
            continue;
        }
        let reader = Reader { node, daemon };
        let settings = InForce::of(node, daemon.clone());
        for row in rows() {
            if !daemon.component.is_among(row.components) {
                continue;
            }
            for (naming, key) in namings(reader, &row) {
                if Condition::all_hold(row.condition, &settings) {
                    files.push(NamedFile {
                        reader,
                        naming,
                        holds: row.holds,
                        effect: row.effect,
                        key,
                    });
                }
            }
        }
    }
    files
}

/// Each file that the row's setting names, with its key.
fn namings(reader: Reader, row: &FileRule) -> Vec<(Naming, Option<Naming>)> {
    let daemon = reader.daemon;
    let mut found = Vec::new();
    match row.setting {
        "service-account-key-file" | "tls-sni-cert-key" => {
            for given in daemon.assignments() {
                if given.name != row.setting || !given.known || given.value.is_empty() {
                    continue;
                }
                let naming = |path: &str| Naming {
                    setting: row.setting,
                    place: daemon.origin_where(|other| {
                        other.name == given.name && other.value == given.value
                    }),
                    path: reader.node.daemon_path(reader.daemon, path.trim()),
                };
                if row.holds == Holds::PublicKeys {
                    found.push((naming(given.value), None));
                    continue;
                }
                let pair = given.value.split(':').next().unwrap_or_default();
                if let Some((certificate, key)) = pair.split_once(',') {
                    found.push((naming(certificate), Some(naming(key))));
                }
            }
        }
        "kubeconfig" if daemon.component == Component::Scheduler && is_set(daemon, "config") => {
            if let Some(naming) = scheduler_kubeconfig(reader) {
                found.push((naming, None));
            }
        }
        _ => {
            if let Some(first) = naming(reader, row.setting) {
                found.push((first, naming(reader, row.key)));
            }
        }
    }
    found
}

pub fn naming(reader: Reader, setting: &'static str) -> Option<Naming> {
    // Finding the value costs less than finding its line, and most settings have none.
    let path = reader.daemon.value(setting)?;
    let in_force = reader.daemon.setting(setting);
    in_force.value.known()?;
    Some(Naming {
        setting,
        place: in_force.origin,
        path: reader.node.daemon_path(reader.daemon, &path),
    })
}

/// A scheduler with a config file ignores its `--kubeconfig`.
fn scheduler_kubeconfig(reader: Reader) -> Option<Naming> {
    let config = reader.document(&naming(reader, "config")?.path).ok()?;
    let entry = config.entry(&["clientConnection", "kubeconfig"])?;
    let value = entry.value.to_json();
    let path = value.as_str().filter(|path| !path.is_empty())?;
    Some(Naming {
        setting: "clientConnection.kubeconfig",
        place: config.place(entry),
        path: reader.node.daemon_path(reader.daemon, path),
    })
}

pub fn is_set(daemon: &Daemon, setting: &str) -> bool {
    daemon.value(setting).is_some()
}

pub fn switch(daemon: &Daemon, setting: &str) -> Option<bool> {
    kube::parse_bool(&daemon.value(setting)?)
}

impl NamedFile<'_> {
    pub fn path(&self) -> &Path {
        &self.naming.path
    }

    pub fn is_kubelets_kubeconfig(&self) -> bool {
        self.reader.daemon.component == Component::Kubelet && self.naming.setting == "kubeconfig"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_understood() {
        let lines = TABLE.lines().filter(|line| !line.starts_with('#'));
        assert_eq!(rows().count(), lines.count());
    }
}
