//! Which runtime and which datastore are this node's own, and where their clients dial them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::profile::DaemonSpec;
use super::sources::{ArgsFileSource, Source, StaticPod};
use super::{Daemon, Node, StartedBy, containerd, is_enabled};
use crate::host::services::Service;
use crate::kube::Component::{self, Containerd, Kubelet};
use crate::kube::{Dependency, Minor, go};
use crate::syntax::args::{Value, items};

pub const FIRST_WITHOUT_DOCKER: Minor = Minor(24);
pub const FIRST_WITH_DEFAULT_RUNTIME: Minor = Minor(27);
pub const DEFAULT_RUNTIME: &str = "/run/containerd/containerd.sock";

impl Node {
    /// The daemon that is this node's runtime or datastore, if it is one that we read.
    pub fn server_of(&self, dependency: Dependency) -> Option<&Daemon> {
        self.daemons()
            .find(|daemon| daemon.component.serves_as() == Some(dependency))
    }

    pub fn runs_datastore(&self, service: &Service) -> bool {
        self.components_of(service)
            .iter()
            .any(|it| it.is_datastore())
    }

    /// Where its client dials it, with commas between several. Nothing, if that is unknown or the client does not run.
    pub fn endpoint_of(&self, dependency: Dependency) -> Option<String> {
        let client = self
            .daemon(dependency.client())
            .ok()
            .filter(|it| it.component.runs_on(self.role))?;
        let value = client.setting(dependency.setting()).value;
        if dependency == Dependency::Datastore {
            return value.known().map(String::from);
        }
        let may_use_docker = self.minor.is_some_and(|minor| minor < FIRST_WITHOUT_DOCKER);
        if may_use_docker && client.value("container-runtime")? != "remote" {
            return None;
        }
        match value {
            Value::Known(url) if !url.is_empty() => Some(url),
            Value::Unset if self.minor? >= FIRST_WITH_DEFAULT_RUNTIME => {
                Some(DEFAULT_RUNTIME.into())
            }
            _ => None,
        }
    }

    pub(super) fn read_dependencies(&mut self) {
        self.daemons
            .retain(|component, _| component.is_kubernetes());
        for dependency in Dependency::ALL {
            let is_wanted = |it: Component| {
                it.serves_as() == Some(dependency) && !self.passed_over.contains(&it)
            };
            if !Component::all().any(is_wanted) {
                continue;
            }
            let found = match dependency {
                Dependency::Runtime => self.own_containerd(),
                Dependency::Datastore => self.own_datastore().map(|spec| self.daemon_from(spec)),
            };
            self.daemons
                .extend(found.map(|daemon| (daemon.component, Rc::new(daemon))));
        }
    }

    /// With no source where the node has none, as an image may hold containerd's config and not yet its unit.
    fn service_spec(&self, component: Component, service: &str) -> DaemonSpec {
        let source = match &self.profile.args_folder {
            Some(folder) => {
                let path = folder.join(component.name());
                let is_meant = self.files.disk.exists(&path)
                    || is_enabled(&self.files, &self.profile.service(service).unit);
                is_meant.then_some(Source::ArgsFile(ArgsFileSource {
                    path,
                    index_damage: None,
                }))
            }
            None => {
                let unit = self.profile.unit_named(service, component);
                let is_meant = unit.is_in_use(&self.files)
                    || (!component.is_datastore() && unit.exists(&self.files));
                is_meant.then_some(Source::SystemdUnit(unit))
            }
        };
        DaemonSpec {
            component,
            supervisor: self.profile.supervisor(service),
            sources: Vec::from_iter(source),
        }
    }

    /// Only if the kubelet dials it, since Docker or another runtime may stand beside it.
    fn own_containerd(&self) -> Option<Daemon> {
        let socket = socket_path(&self.endpoint_of(Dependency::Runtime)?);
        let (_, end, service) = self
            .profile
            .dependencies()
            .find(|(it, ..)| *it == Containerd)?;
        if !socket.ends_with(end) {
            return None;
        }
        let daemon = self.daemon_from(self.service_spec(Containerd, service));
        let is_there = daemon.has_sources() || daemon.config().paths().next().is_some();
        let is_stock = self.profile.containerd.iter().any(|it| it.socket == socket);
        (is_there && (is_stock || containerd::paths(&daemon).socket == socket)).then_some(daemon)
    }

    /// The containerd that a boot starts beside a snap's, for Docker or by itself.
    pub fn machines_own_containerd(&self) -> Option<Daemon> {
        let unit = self.profile.unit_named(Containerd.name(), Containerd);
        let is_started =
            is_enabled(&self.files, &unit.name) || is_enabled(&self.files, "docker.service");
        if self.profile.snap.is_none() || !is_started || !unit.exists(&self.files) {
            return None;
        }
        Some(self.daemon_from(DaemonSpec {
            component: Containerd,
            supervisor: StartedBy::Systemd(Service::of_systemd(Containerd.name())),
            sources: vec![Source::SystemdUnit(unit)],
        }))
    }

    fn own_datastore(&self) -> Option<DaemonSpec> {
        let endpoint = self.endpoint_of(Dependency::Datastore).unwrap_or_default();
        let is_local = |url: &str| {
            url.starts_with("unix")
                || go::server_url(url)
                    .and_then(|it| it.address())
                    .is_some_and(|it| it.is_loopback())
        };
        let dials_itself = items(&endpoint).any(is_local);

        let mut pod = self
            .profile
            .static_pods
            .iter()
            .find(|pod| pod.component.is_datastore())
            .cloned();
        let folder = self.path_flag(Kubelet, Self::POD_FOLDER_FLAG);
        if pod
            .as_mut()
            .is_some_and(|pod| pod.locate(&self.files, folder.as_deref()))
        {
            return self.pod_spec(pod?);
        }
        for (component, end, service) in self
            .profile
            .dependencies()
            .filter(|(it, ..)| it.is_datastore())
        {
            let spec = self.service_spec(component, service);
            let is_own = match &spec.sources[..] {
                // A snap has the files of each datastore that it could run.
                [Source::ArgsFile(file)] => {
                    items(&endpoint).any(|url| url.ends_with(end))
                        && (dials_itself || self.files.disk.exists(&file.path))
                }
                sources => !sources.is_empty(),
            };
            if is_own {
                return Some(spec);
            }
        }
        self.pod_spec(
            pod.filter(|pod| dials_itself && self.has_marker(pod.expected_if.as_deref()))?,
        )
    }

    fn pod_spec(&self, pod: StaticPod) -> Option<DaemonSpec> {
        let kubelet = self.find_daemon(Kubelet)?.supervisor.service_to_restart()?;
        Some(DaemonSpec {
            component: pod.component,
            supervisor: StartedBy::Kubelet(kubelet.clone()),
            sources: vec![Source::StaticPod(pod)],
        })
    }
}

/// In one spelling.
pub fn socket_path(endpoint: &str) -> PathBuf {
    let path = Path::new(endpoint.strip_prefix("unix://").unwrap_or(endpoint));
    match path.strip_prefix("/var/run") {
        Ok(below) => Path::new("/run").join(below),
        Err(_) => path.into(),
    }
}
