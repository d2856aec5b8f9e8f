//! What tells one distribution from another, as data. docs/architecture.md explains each key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::config::ConfigOwner;
use super::owner::Owner;
use super::sources::{ArgsFileSource, ArgsIndex, Source, StaticPod, SystemdUnit, SystemdVariable};
use super::{Files, StartedBy, toml_file};
use crate::host::services::Service;
use crate::kube::{Component, Minor, Tracks};
use crate::syntax::args::Dialect;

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
    pub joining_if: Option<PathBuf>,
    pub keep_flags_if: Option<PathBuf>,
    pub(super) args_folder: Option<PathBuf>,
    pub default_args: Option<PathBuf>,
    #[serde(default)]
    units: BTreeMap<Component, String>,
    #[serde(default)]
    environment: Vec<Environment>,
    #[serde(default)]
    drop_ins: Vec<PathBuf>,
    /// Short for a `[[static-pod]]` of the API server.
    apiserver_manifest: Option<PathBuf>,
    #[serde(default, rename = "static-pod")]
    pub(super) static_pods: Vec<StaticPod>,
    /// A sentence on what writes the pods anew, and from where.
    pub pods_kept_by: Option<String>,
    /// The program and the word of the command that upgrades a node.
    pub upgrade_command: Option<[String; 2]>,
    /// The kubelet's flags that this command takes out of its own file, each with the version on whose way it does.
    #[serde(default)]
    pub upgrade_removes: BTreeMap<String, Minor>,
    #[serde(default)]
    pub accepts: Vec<Accepted>,
    #[serde(default)]
    pub quote_values: bool,
    pub compared_by: Option<String>,
    #[serde(default)]
    pub(super) owner: Vec<Owner>,
    #[serde(default)]
    pub node_authorizer: bool,
    /// The command that issues the distribution's own certificates again.
    pub renew_command: Option<String>,
    /// Profiles may still name one. Nothing runs it.
    #[serde(default, rename = "kubectl")]
    _kubectl: IgnoredAny,
    pub kubelet_certificate: PathBuf,
    pub kubelet_config: Option<PathBuf>,
    pub(super) kubelet_config_owner: Option<ConfigOwner>,
    pub bootstrap_kubeconfig: Option<PathBuf>,
    pub admin_kubeconfigs: Vec<PathBuf>,
    pub kubeconfigs: BTreeMap<Component, PathBuf>,
    pub apiserver_port: u16,
    #[serde(default)]
    pub keep_apiserver_port: bool,
    #[serde(default)]
    pub health_ports: BTreeMap<Component, u16>,
    #[serde(default)]
    pub other_ports: BTreeMap<String, u16>,
    #[serde(default)]
    pub deleted_at_start: BTreeMap<String, Tracks>,
    pub worker_proxy: Option<WorkerProxy>,
    #[serde(default)]
    pub containerd: Vec<Containerd>,
    /// The service behind the runtime's or the datastore's endpoint, by how that endpoint ends.
    #[serde(default)]
    pub served_by: BTreeMap<String, String>,
    /// Short for a `[[static-pod]]` of etcd.
    datastore_manifest: Option<PathBuf>,
    /// dqlite's `info.yaml` is among them.
    #[serde(default)]
    pub datastore_files: Vec<PathBuf>,
    /// Where the way back from damaged data or a lost quorum is described.
    pub recovery_guide: Option<String>,
    /// The services that it needs and whose settings we do not read.
    #[serde(default)]
    pub other_services: Vec<String>,
    pub low_memory_if: Option<PathBuf>,
    pub join: Option<Join>,
    layout: Vec<Layout>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Environment {
    #[serde(default = "kubelet")]
    component: Component,
    variable: String,
    #[serde(default)]
    files: Vec<PathBuf>,
}

fn kubelet() -> Component {
    Component::Kubelet
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct WorkerProxy {
    pub listener: PathBuf,
    pub listener_key: String,
    pub servers: PathBuf,
    pub servers_key: String,
    /// Its name on each track.
    #[serde(default)]
    pub services: Vec<String>,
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
    #[serde(rename = "args-index")]
    pub(super) args_index: Option<ArgsIndex>,
    pub services: BTreeMap<String, Vec<Component>>,
}

/// What this distribution's build of a daemon takes, though the stock one refuses it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    pub component: Component,
    pub flag: String,
    /// Values, or the keys of a map. Without any, it is the flag itself and whatever it is given.
    #[serde(default)]
    pub values: Vec<String>,
    /// The installed ones. An upgrade's own hook may move the flag.
    #[serde(default)]
    pub tracks: Tracks,
}

/// The config of the containerd that listens on a socket.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Containerd {
    pub socket: PathBuf,
    pub config: PathBuf,
    /// What is filled in where the config is a template, besides the snap's own folders.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
}

/// What a profile says of one component.
pub(super) struct DaemonSpec {
    pub component: Component,
    pub supervisor: StartedBy,
    /// In order of precedence: the last one wins.
    pub sources: Vec<Source>,
}

impl Profile {
    pub(super) fn parse(name: &str, path: &Path, bytes: &[u8]) -> Result<Self> {
        let mut profile: Self = toml_file::parse(path, bytes)?;
        profile.name = name.into();
        for (component, manifest, entry) in [
            (
                Component::ApiServer,
                profile.apiserver_manifest.take(),
                "apiServer.extraArgs",
            ),
            (
                Component::Etcd,
                profile.datastore_manifest.take(),
                "etcd.local.extraArgs",
            ),
        ] {
            profile
                .static_pods
                .extend(manifest.map(|manifest| StaticPod {
                    component,
                    manifest,
                    kept_in: Some(format!("kubeadm's {entry}")),
                    fields: BTreeMap::new(),
                    expected_if: None,
                }));
        }
        let file = path.display();
        ensure!(!profile.layout.is_empty(), "{file}: add a [[layout]]");
        if profile.args_folder.is_none() && profile.units.is_empty() {
            ensure!(
                profile
                    .environment
                    .iter()
                    .any(|entry| !entry.files.is_empty()),
                "{file}: add args-folder or an [[environment]]"
            );
            // Without a file, a new flag would have nowhere to go.
            for Environment { component, .. } in &profile.environment {
                let mut entries = profile.environment_of(*component);
                ensure!(
                    entries.any(|entry| !entry.files.is_empty()),
                    "{file}: give files to one [[environment]] of {component}"
                );
            }
        }
        // These become the names of units and folders.
        let is_plain = |name: &String| {
            name.starts_with(char::is_alphanumeric) && !name.contains(['/', ' ', '\n'])
        };
        let services = profile
            .layout
            .iter()
            .flat_map(|layout| layout.services.keys());
        ensure!(
            services
                .chain(&profile.snap)
                .chain(profile.served_by.values())
                .chain(&profile.other_services)
                .chain(profile.units.values())
                .all(is_plain),
            "{file}: the names of the snap and its services must be plain words"
        );
        Ok(profile)
    }

    /// The components that the distribution's services run on this track.
    pub(super) fn daemons(&self, minor: Option<Minor>) -> Vec<DaemonSpec> {
        let mut daemons = Vec::new();
        for (name, components) in &self.layout(minor).services {
            for &component in components {
                let sources = self.sources(component);
                if !sources.is_empty() {
                    daemons.push(DaemonSpec {
                        component,
                        supervisor: self.supervisor(name),
                        sources,
                    });
                }
            }
        }
        daemons
    }

    /// The other components, where the node has a unit for one.
    pub(super) fn plain_units(&self, minor: Option<Minor>, files: &Files) -> Vec<DaemonSpec> {
        let services = &self.layout(minor).services;
        let mut daemons = Vec::new();
        for (&component, name) in &self.units {
            if component.is_kubernetes()
                && !services
                    .values()
                    .any(|components| components.contains(&component))
                && let Some(unit) = self.unit(component).filter(|unit| unit.is_in_use(files))
            {
                daemons.push(DaemonSpec {
                    component,
                    supervisor: self.supervisor(name.trim_end_matches(".service")),
                    sources: vec![Source::SystemdUnit(unit)],
                });
            }
        }
        daemons
    }

    /// The sources of a component that a service runs.
    fn sources(&self, component: Component) -> Vec<Source> {
        if let Some(folder) = &self.args_folder {
            let path = folder.join(component.name());
            return vec![Source::ArgsFile(ArgsFileSource {
                path,
                index_damage: None,
            })];
        }
        if let Some(unit) = self.unit(component) {
            return vec![Source::SystemdUnit(unit)];
        }
        let variables = self.variables(component).into_iter();
        variables.map(Source::SystemdVariable).collect()
    }

    pub(super) fn unit(&self, component: Component) -> Option<SystemdUnit> {
        Some(self.unit_named(self.units.get(&component)?, component))
    }

    pub(super) fn unit_named(&self, name: &str, component: Component) -> SystemdUnit {
        SystemdUnit {
            name: format!("{}.service", name.trim_end_matches(".service")),
            component,
            writable_folders: self.folders.clone(),
            usual_variables: self.variables(component),
        }
    }

    fn variables(&self, component: Component) -> Vec<SystemdVariable> {
        let drop_in_folders = match component {
            Component::Kubelet => self.drop_ins.as_slice(),
            _ => &[],
        };
        let source = |entry: &Environment| SystemdVariable {
            name: entry.variable.clone(),
            environment_files: entry.files.clone(),
            drop_in_folders: drop_in_folders.to_vec(),
        };
        self.environment_of(component).map(source).collect()
    }

    fn environment_of(&self, component: Component) -> impl Iterator<Item = &Environment> {
        self.environment
            .iter()
            .filter(move |entry| entry.component == component)
    }

    /// The file that holds the component's arguments and nothing else, if it has one.
    pub fn dedicated_file(&self, component: Component) -> Option<PathBuf> {
        let sources = self.sources(component);
        sources
            .iter()
            .find_map(Source::dedicated_file)
            .map(Path::to_owned)
    }

    pub(super) fn control_plane_pods(&self) -> impl Iterator<Item = &StaticPod> {
        self.static_pods
            .iter()
            .filter(|pod| pod.component.is_kubernetes())
    }

    /// Each runtime or datastore that it may run as a service, with how its endpoint ends and the service's name.
    pub(super) fn dependencies(&self) -> impl Iterator<Item = (Component, &str, &str)> {
        self.served_by.iter().filter_map(|(end, service)| {
            let component = Component::all().find(|it| service.ends_with(it.name()))?;
            Some((component, end.as_str(), service.as_str()))
        })
    }

    pub fn services_of_dependencies(&self) -> impl Iterator<Item = Service> {
        self.dependencies().map(|(_, _, name)| self.service(name))
    }

    pub(super) fn supervisor(&self, service: &str) -> StartedBy {
        match self.snap {
            Some(_) => StartedBy::Snapd(self.service(service)),
            None => StartedBy::Systemd(self.service(service)),
        }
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
        match &self.snap {
            Some(snap) => Service::of_snap(snap, name),
            None => Service::of_systemd(name),
        }
    }

    /// The services of every track, because a refresh or a revert may change the track.
    pub fn services_of_all_tracks(&self) -> impl Iterator<Item = Service> {
        self.layout
            .iter()
            .flat_map(|layout| layout.services.keys())
            .map(|name| self.service(name))
    }

    pub fn manifest_folders(&self) -> BTreeSet<PathBuf> {
        let folders = self
            .static_pods
            .iter()
            .filter_map(|pod| pod.manifest.parent());
        folders.map(PathBuf::from).collect()
    }

    pub fn snap_data(&self) -> Option<PathBuf> {
        self.snap
            .as_ref()
            .map(|snap| format!("/var/snap/{snap}/current").into())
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
