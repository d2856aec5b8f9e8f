//! What tells one distribution from another, as data. docs/architecture.md explains each key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::toml_file::{self, built_in};
use crate::host::Host;
use crate::host::services::Service;
use crate::kube::{Component, Minor, Tracks};
use crate::syntax::args::Dialect;

/// In the order in which they are looked for: the k8s snap has files that also look like kubeadm's.
const BUILT_IN: [(&str, &str); 3] = [
    built_in!("node/profiles", "microk8s"),
    built_in!("node/profiles", "k8s"),
    built_in!("node/profiles", "kubeadm"),
];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub snap: Option<String>,
    pub detect: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub worker_if: Option<PathBuf>,
    pub stopped_if: Option<PathBuf>,
    pub keep_flags_if: Option<PathBuf>,
    pub args_folder: Option<PathBuf>,
    pub default_args: Option<PathBuf>,
    #[serde(default)]
    pub environment: Vec<Environment>,
    #[serde(default)]
    pub drop_ins: Vec<PathBuf>,
    pub apiserver_manifest: Option<PathBuf>,
    #[serde(default)]
    pub quote_values: bool,
    #[serde(default)]
    pub node_authorizer: bool,
    pub kubectl: PathBuf,
    pub kubelet_certificate: PathBuf,
    pub kubelet_config: Option<PathBuf>,
    pub bootstrap_kubeconfig: Option<PathBuf>,
    pub admin_kubeconfigs: Vec<PathBuf>,
    pub kubeconfigs: BTreeMap<Component, PathBuf>,
    pub apiserver_port: u16,
    #[serde(default)]
    pub health_ports: BTreeMap<Component, u16>,
    #[serde(default)]
    pub other_ports: BTreeMap<String, u16>,
    #[serde(default)]
    pub deleted_at_start: BTreeMap<String, Tracks>,
    pub worker_proxy: Option<WorkerProxy>,
    pub join: Option<Join>,
    layout: Vec<Layout>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Environment {
    pub variable: String,
    #[serde(default)]
    pub files: Vec<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct WorkerProxy {
    pub listener: PathBuf,
    pub listener_key: String,
    pub servers: PathBuf,
    pub servers_key: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Join {
    pub control_plane_label: String,
    pub worker_label: String,
    pub remote_ca: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    #[serde(default)]
    tracks: Tracks,
    pub dialect: Dialect,
    pub services: BTreeMap<String, Vec<Component>>,
}

impl Profile {
    fn parse(name: &str, path: &Path, bytes: &[u8]) -> Result<Self> {
        let profile = Self {
            name: name.into(),
            ..toml_file::parse(path, bytes)?
        };
        let file = path.display();
        ensure!(!profile.layout.is_empty(), "{file}: add a [[layout]]");
        let has_args = profile.args_folder.is_some()
            || profile
                .environment
                .iter()
                .any(|layer| !layer.files.is_empty());
        ensure!(has_args, "{file}: add args-folder or an [[environment]]");
        // These become the names of units and folders.
        let plain = |name: &String| {
            name.starts_with(char::is_alphanumeric) && !name.contains(['/', ' ', '\n'])
        };
        let names = profile.snap.iter().chain(
            profile
                .layout
                .iter()
                .flat_map(|layout| layout.services.keys()),
        );
        ensure!(
            names.into_iter().all(plain),
            "{file}: the names of the snap and its services must be plain words"
        );
        Ok(profile)
    }

    /// Every profile, the operator's first. Each is parsed only when it is reached.
    pub fn all(host: &Host) -> Result<impl Iterator<Item = Result<Self>>> {
        let added = host
            .disk
            .list_by_extension(&host.config_folder().join("profiles.d"), "toml")?;
        let added = added.into_iter().map(|path| {
            let bytes = host.disk.read_trusted(&path)?.unwrap_or_default();
            Self::parse(
                &path.file_stem().unwrap_or_default().to_string_lossy(),
                &path,
                &bytes,
            )
        });
        Ok(added.chain(BUILT_IN.iter().map(|&(name, json)| {
            Ok(Self {
                name: name.into(),
                ..serde_json::from_slice(json.as_bytes())?
            })
        })))
    }

    /// The distribution whose snap we run in, or else the first that is installed.
    pub fn detect(host: &Host) -> Result<Option<Self>> {
        let inside = host
            .snap
            .as_ref()
            .map(|snap| &snap.name)
            .filter(|name| *name != crate::host::OWN_SNAP);
        let mut first = None;
        for profile in Self::all(host)? {
            let profile = profile?;
            if profile.detect.iter().any(|path| host.disk.exists(path)) {
                if inside.is_none() || inside == profile.snap.as_ref() {
                    return Ok(Some(profile));
                }
                first.get_or_insert(profile);
            }
        }
        Ok(first)
    }

    pub fn is_absent(host: &Host) -> bool {
        Self::detect(host).is_ok_and(|found| found.is_none())
    }

    /// What to say when `detect` finds nothing.
    pub fn not_found(host: &Host) -> Result<String> {
        let mut looked_for = Vec::new();
        for profile in Self::all(host)? {
            let profile = profile?;
            let paths: Vec<_> = profile
                .detect
                .iter()
                .map(|path| path.to_string_lossy())
                .collect();
            looked_for.push(format!("{} ({})", profile.name, paths.join(", ")));
        }
        let mut message = format!(
            "found no Kubernetes distribution under {}",
            host.disk.root().display()
        );
        if !host.disk.root().is_dir() {
            message += ", which is not a folder";
        }
        Ok(format!("{message}. Looked for {}", looked_for.join("; ")))
    }

    /// The first layout for this track. The last one serves when the version is unknown.
    pub fn layout(&self, minor: Option<Minor>) -> &Layout {
        let matching = self
            .layout
            .iter()
            .find(|layout| minor.is_some_and(|minor| layout.tracks.contains(minor)));
        matching.unwrap_or(&self.layout[self.layout.len() - 1])
    }

    pub fn service(&self, name: &str) -> Service {
        self.snap.as_ref().map_or_else(
            || Service::of_systemd(name),
            |snap| Service::of_snap(snap, name),
        )
    }

    /// The services of every track, because a refresh or a revert may change the track.
    pub fn services_of_all_tracks(&self) -> impl Iterator<Item = Service> {
        self.layout
            .iter()
            .flat_map(|layout| layout.services.keys())
            .map(|name| self.service(name))
    }

    pub fn snap_data(&self) -> Option<PathBuf> {
        self.snap
            .as_ref()
            .map(|snap| ["/var/snap/", snap, "/current"].concat().into())
    }

    /// `$SNAP`, `$SNAP_DATA` or `$SNAP_COMMON`, never by revision.
    pub fn snap_variables(&self) -> impl Iterator<Item = (String, String)> {
        self.snap.iter().flat_map(|snap| {
            [
                ("SNAP".into(), format!("/snap/{snap}/current")),
                ("SNAP_DATA".into(), format!("/var/snap/{snap}/current")),
                ("SNAP_COMMON".into(), format!("/var/snap/{snap}/common")),
            ]
        })
    }
}
