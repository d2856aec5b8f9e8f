//! What is on this node: its daemons, their sources and their settings. Nothing here writes: an edit gives a node as it
//! would be.

mod addresses;
mod assembled;
mod authorizer;
mod certificate;
mod config;
pub mod containerd;
mod daemon;
mod datastore;
mod dependencies;
mod detect;
mod edit;
mod effective;
mod endpoint;
mod environment;
mod files;
mod fork;
mod gates;
mod kubeconfig;

pub mod local_proxy;
mod membership;
mod name;
mod owner;
pub mod pem;
mod pod_network;
mod profile;
mod proxy;
mod put_back;
mod read;
mod secret_values;
pub mod settings;
mod sources;
mod started_by;
pub mod stock_port;
mod syntax_faults;
mod take_back;
#[cfg(test)]
pub mod tests;
pub mod toml_file;
mod versions;
pub mod worker_proxy;
mod writable;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

pub use addresses::{AddressMention, AddressUse};
pub use assembled::{Arguments, Extent};
pub use certificate::Certificate;
pub use config::{ConfigFault, ConfigFaultKind, ConfigField, ConfigGate};
pub use daemon::{Assignment, Daemon, Setting};
pub use dependencies::{
    DEFAULT_RUNTIME, FIRST_WITH_DEFAULT_RUNTIME, FIRST_WITHOUT_DOCKER, socket_path,
};
pub use effective::{Difference, EffectiveSettings};
pub use endpoint::Endpoint;
pub use environment::{Variable, is_proxy_variable};
pub use files::{Content, FileChange, Files, Ownership};
pub use kubeconfig::{Kubeconfig, in_current_context};
pub use membership::Membership;
pub use name::Name;
pub use pod_network::USUAL_PROGRAM_FOLDERS;
pub use profile::Profile;
pub use proxy::HttpProxy;
pub use put_back::IfDeleted;
pub use sources::{Damage, DamageKind, is_enabled, is_null, unit_files};
pub use started_by::StartedBy;
pub use versions::KubeletVersion;

use crate::host::services::Service;
use crate::kube::{Component, ENCRYPTION_FLAGS, Minor, Role};
use crate::syntax::pod::Manifest;

const LONGEST_JOIN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Node {
    pub profile: Rc<Profile>,
    pub files: Files,
    pub version: Option<String>,
    /// Where the version is the kubelet's own answer.
    pub kubelet_version: Option<KubeletVersion>,
    pub minor: Option<Minor>,
    /// The version that was asked about in place of the installed one.
    track: Option<Minor>,
    /// Left out of `daemons` if they are static pods, or no part of Kubernetes.
    passed_over: Vec<Component>,
    /// The snap's revision.
    pub revision: Option<String>,
    pub role: Role,
    pub hostname: Option<String>,
    pub extent: Extent,
    daemons: BTreeMap<Component, Rc<Daemon>>,
}

impl Node {
    /// The flag of `staticPodPath`.
    pub const POD_FOLDER_FLAG: &str = "pod-manifest-path";

    /// Fails if the component has no sources on this node, or if one of them cannot be read.
    pub fn daemon(&self, component: Component) -> Result<&Daemon> {
        let Some(daemon) = self.find_daemon(component) else {
            return Err(self.not_ours(component));
        };
        if let Some(damage) = daemon.read_failure() {
            bail!("{}", damage.describe());
        }
        Ok(daemon)
    }

    /// The daemon even if its sources cannot be read, in which case it has no settings.
    pub fn find_daemon(&self, component: Component) -> Option<&Daemon> {
        self.daemons.get(&component).map(Rc::as_ref)
    }

    /// Also those that cannot be read, and those that this role does not run.
    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.daemons.values().map(Rc::as_ref)
    }

    fn not_ours(&self, component: Component) -> anyhow::Error {
        if !component.is_kubernetes() {
            return anyhow!("{component} is not among this node's daemons");
        }
        anyhow!(
            "on {} {component} runs as a pod, and has no args file of ours",
            self.profile.name
        )
    }

    /// The version that a daemon is judged by. During an upgrade, a pod's image is ahead of the kubelet.
    pub fn minor_of(&self, component: Component) -> Option<Minor> {
        if !component.is_kubernetes() {
            return None;
        }
        let manifest = self.find_daemon(component).and_then(Daemon::manifest);
        if manifest.is_some_and(Manifest::has_own_versions) {
            return self.track;
        }
        let of_image = manifest.and_then(|manifest| Minor::of_release(manifest.version()?));
        self.track.or(of_image).or(self.minor)
    }

    /// The whole version of the daemon's program.
    pub fn version_of(&self, component: Component) -> Option<String> {
        let manifest = self.find_daemon(component).and_then(Daemon::manifest);
        if !component.is_kubernetes() && self.profile.snap.is_none() {
            return manifest?.tag().map(str::to_owned);
        }
        let of_image = manifest.and_then(|manifest| manifest.version());
        of_image.map(str::to_owned).or(self.version.clone())
    }

    /// All the files that give it a setting, each once.
    pub fn files_of(&self, component: Component) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for path in self
            .daemon(component)?
            .source_files()
            .into_iter()
            .chain(self.environment_of(component).files)
        {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    pub fn lacks_manifest(&self, component: Component) -> bool {
        let pod = self.find_daemon(component).and_then(Daemon::static_pod);
        pod.is_some_and(|pod| matches!(self.files.read(&pod.manifest), Ok(None)))
    }

    pub fn is_static_pod(&self, component: Component) -> bool {
        self.find_daemon(component)
            .is_some_and(Daemon::is_static_pod)
    }

    /// A setting's value, if it is known and not empty.
    pub fn flag(&self, component: Component, name: &str) -> Option<String> {
        self.find_daemon(component)?.value(name)
    }

    /// A setting that names a file.
    pub fn path_flag(&self, component: Component, name: &str) -> Option<PathBuf> {
        let daemon = self.find_daemon(component)?;
        Some(daemon.path_on_host(self.daemon_path(daemon, &daemon.value(name)?)))
    }

    /// Where a daemon finds this path. A snap's daemons start in `$SNAP_DATA`.
    pub fn daemon_path(&self, daemon: &Daemon, value: &str) -> PathBuf {
        let of_unit = || daemon.unit()?.working_folder(&self.files);
        let working_folder = self.profile.snap_data().or_else(of_unit);
        // Kept in one spelling, because files are told apart by their path's bytes.
        working_folder
            .unwrap_or("/".into())
            .join(value)
            .components()
            .collect()
    }

    /// The k8s snap has no args files until it is bootstrapped or joined.
    pub fn is_set_up(&self) -> bool {
        let is_missing = |daemon: &Daemon| {
            let failure = daemon.read_failure();
            failure.is_some_and(|damage| damage.kind == DamageKind::Missing)
        };
        !self.daemons().all(is_missing)
    }

    /// Whether the node has yet to be initialised or joined, so that files which do not exist are no fault. It
    /// then has no credentials, and its kubelet has never run.
    pub fn awaits_setup(&self) -> bool {
        if self.extent != Extent::Whole {
            return false;
        }
        if self.profile.snap.is_some() {
            return !self.is_set_up();
        }
        let traces = [
            self.profile.kubeconfigs.get(&Component::Kubelet).cloned(),
            self.profile.bootstrap_kubeconfig.clone(),
            Some(self.profile.kubelet_certificate.clone()),
            self.path_flag(Component::Kubelet, "kubeconfig"),
            self.path_flag(Component::Kubelet, "bootstrap-kubeconfig"),
        ];
        // A file that we may not look for is not known to be absent.
        let is_absent = |path: &PathBuf| matches!(self.files.disk.metadata(path), Ok(None));
        traces.iter().flatten().all(is_absent)
            && self.profile.admin_kubeconfigs.iter().all(is_absent)
    }

    /// By the distribution's own marker. A join that failed leaves it behind, so an old one does not count.
    pub fn is_joining(&self) -> bool {
        let Some(marker) = &self.profile.joining_if else {
            return false;
        };
        let Ok(Some(metadata)) = self.files.disk.metadata(marker) else {
            return false;
        };
        let age = metadata
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok());
        age.is_none_or(|age| age < LONGEST_JOIN)
    }

    /// The files and folders whose writing, replacing or deleting may edit the daemon's settings.
    pub fn watched_paths(&self, component: Component) -> Vec<PathBuf> {
        let Some(daemon) = self.find_daemon(component) else {
            return Vec::new();
        };
        let mut paths = daemon.source_files();
        paths.extend(daemon.read_failure().map(|damage| damage.path.clone()));
        paths.extend(daemon.config().folders.iter().cloned());
        paths.extend(
            self.own_environment_file(component)
                .filter(|path| self.files.disk.exists(path)),
        );
        paths
    }

    pub fn kubelet_folder(&self) -> PathBuf {
        self.path_flag(Component::Kubelet, "root-dir")
            .unwrap_or("/var/lib/kubelet".into())
    }

    pub fn pod_log_folder(&self) -> PathBuf {
        let kubelet = self.find_daemon(Component::Kubelet);
        let documents = kubelet.iter().flat_map(|it| &it.config().documents);
        let mut given = documents.filter_map(|it| it.entry(&["podLogsDir"])?.value.text());
        given.next_back().unwrap_or("/var/log/pods").into()
    }

    /// Whether the distribution's own command has stopped the node.
    pub fn is_stopped(&self) -> bool {
        self.has_marker(self.profile.stopped_if.as_deref())
    }

    /// Whether the API server is told to encrypt what it stores.
    pub fn has_encryption(&self) -> bool {
        ENCRYPTION_FLAGS
            .iter()
            .any(|flag| self.flag(Component::ApiServer, flag).is_some())
    }

    /// False where the API server's settings cannot be made out.
    pub fn lacks_encryption(&self) -> bool {
        !self.has_encryption()
            && self
                .find_daemon(Component::ApiServer)
                .is_some_and(Daemon::is_readable)
    }

    pub fn has_unreadable_source(&self) -> bool {
        self.daemons()
            .any(|daemon| daemon.component.runs_on(self.role) && !daemon.is_readable())
    }

    pub fn has_marker(&self, marker: Option<&Path>) -> bool {
        marker.is_some_and(|marker| self.files.disk.exists(marker))
    }

    pub fn apiserver_port(&self) -> u16 {
        self.flag(Component::ApiServer, "secure-port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(6443)
    }

    /// Each service with the components that it runs on this role, in the order of the services' names.
    pub fn services(&self) -> impl Iterator<Item = (Service, Vec<Component>)> {
        let mut services: BTreeMap<Service, Vec<Component>> = BTreeMap::new();
        for daemon in self.daemons() {
            if daemon.component.runs_on(self.role)
                && let Some(service) = daemon.supervisor.service_to_restart()
            {
                let components = services.entry(service.clone()).or_default();
                components.push(daemon.component);
            }
        }
        services.into_iter()
    }

    /// A unit that the distribution knows nothing of gets no hooks.
    pub fn services_to_wire(&self) -> impl Iterator<Item = Service> {
        let services = self.services().map(|(service, _)| service);
        services.filter(|it| self.profile.services_of_all_tracks().any(|own| own == *it))
    }

    /// The static pods that this role runs, each with its component.
    pub fn static_pods(&self) -> impl Iterator<Item = (Service, Vec<Component>)> {
        let is_pod = |daemon: &&Daemon| {
            matches!(daemon.supervisor, StartedBy::Kubelet(_))
                && daemon.component.runs_on(self.role)
        };
        let components = self.daemons().filter(is_pod).map(|daemon| daemon.component);
        components.map(|component| (Service::of_static_pod(component.name()), vec![component]))
    }

    /// As kubelite starts them: the others wait for the API server.
    pub fn in_start_order(&self, service: &Service) -> Vec<Component> {
        let mut components = self.components_of(service);
        components.sort_by_cached_key(|component| *component != Component::ApiServer);
        components
    }

    pub fn components_of(&self, service: &Service) -> Vec<Component> {
        self.services()
            .chain(self.static_pods())
            .find(|(found, _)| found == service)
            .map(|(_, components)| components)
            .unwrap_or_default()
    }
}
