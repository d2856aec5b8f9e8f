//! Reads a node: its version, role, host name and daemons.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::profile::DaemonSpec;
use super::sources::{Source, StaticPod};
use super::{Daemon, Files, KubeletVersion, Node, Profile, StartedBy};
use crate::host::{Disk, Snap};
use crate::kube::{Component, Minor, Role};
use crate::syntax::args::{Dialect, Syntax};

impl Node {
    /// With `track`, as if that version were installed.
    pub fn read(disk: &Disk, profile: Rc<Profile>, track: Option<Minor>) -> Result<Self> {
        Self::read_knowing(disk, profile, track, None)
    }

    /// As `read`, but it does not run a kubelet whose answer is `known`.
    pub fn read_knowing(
        disk: &Disk,
        profile: Rc<Profile>,
        track: Option<Minor>,
        known: Option<KubeletVersion>,
    ) -> Result<Self> {
        let files = Files::new(disk.clone());
        let version = KubeletVersion::find(&files, &profile, known);
        let mut node = Self::without_daemons(files, profile, track, version)?;
        node.read_daemons();
        Ok(node)
    }

    /// For a run that has no time to parse the static pods, the runtime or the datastore, other than those `wanted`.
    pub fn read_only(
        disk: &Disk,
        profile: Rc<Profile>,
        wanted: &[Component],
        known: Option<KubeletVersion>,
    ) -> Result<Self> {
        let files = Files::new(disk.clone());
        let version = KubeletVersion::find(&files, &profile, known);
        let mut node = Self::without_daemons(files, profile, None, version)?;
        node.passed_over = Component::all().filter(|it| !wanted.contains(it)).collect();
        node.read_daemons();
        Ok(node)
    }

    fn without_daemons(
        files: Files,
        profile: Rc<Profile>,
        track: Option<Minor>,
        kubelet_version: Option<KubeletVersion>,
    ) -> Result<Self> {
        let disk = &files.disk;
        let role = role(disk, &profile)?;
        let version = match installed_version(disk, &profile, kubelet_version.as_ref())? {
            Some(version) => Some(version),
            None => profile
                .control_plane_pods()
                .find_map(|pod| pod.version(&files)),
        };
        Ok(Self {
            track,
            passed_over: Vec::new(),
            minor: track.or(version.as_deref().and_then(Minor::of_release)),
            version,
            kubelet_version,
            revision: profile.snap_data().and_then(|link| disk.link_name(&link)),
            role,
            hostname: hostname(disk),
            extent: super::Extent::Whole,
            daemons: BTreeMap::new(),
            files,
            profile,
        })
    }

    /// The node as it is on disk now.
    pub fn read_again(&self) -> Result<Self> {
        let known = self.kubelet_version.clone();
        Self::read_knowing(&self.files.disk, self.profile.clone(), None, known)
    }

    pub(super) fn read_daemons(&mut self) {
        let mut specs = self.profile.daemons(self.minor);
        if let Some(index) = &self.profile.layout(self.minor).args_index {
            index.redirect(&mut specs, &self.profile, &self.files);
        }
        let in_layout: Vec<Component> = specs.iter().map(|spec| spec.component).collect();
        // The kubelet says where the pods are.
        specs.into_iter().for_each(|spec| self.read_daemon(spec));
        for spec in self.other_daemons(&in_layout) {
            if !spec.component.runs_on(Role::Worker) && self.profile.worker_if.is_none() {
                self.role = Role::ControlPlane;
            }
            self.read_daemon(spec);
        }
        self.read_dependencies();
    }

    /// The plain units and the static pods. Where one pod has a manifest, the others are meant to have one too.
    fn other_daemons(&self, in_layout: &[Component]) -> Vec<DaemonSpec> {
        let mut specs = self.profile.plain_units(self.minor, &self.files);
        let kubelet = self.find_daemon(Component::Kubelet);
        let Some(kubelet) = kubelet.and_then(|it| it.supervisor.service_to_restart()) else {
            return specs;
        };
        let folder = self.path_flag(Component::Kubelet, Self::POD_FOLDER_FLAG);
        let mut pods: Vec<StaticPod> = self.profile.control_plane_pods().cloned().collect();
        pods.retain(|pod| !in_layout.contains(&pod.component));
        let found: Vec<bool> = pods
            .iter_mut()
            .map(|pod| pod.locate(&self.files, folder.as_deref()))
            .collect();
        for (pod, &is_found) in pods.into_iter().zip(&found) {
            specs.retain(|unit| !is_found || unit.component != pod.component);
            if found.contains(&true) && !specs.iter().any(|unit| unit.component == pod.component) {
                specs.push(DaemonSpec {
                    component: pod.component,
                    supervisor: StartedBy::Kubelet(kubelet.clone()),
                    sources: vec![Source::StaticPod(pod)],
                });
            }
        }
        specs
    }

    fn read_daemon(&mut self, spec: DaemonSpec) {
        let is_a_pod = matches!(spec.sources[..], [Source::StaticPod(_)]);
        if !is_a_pod || !self.passed_over.contains(&spec.component) {
            self.daemons
                .insert(spec.component, Rc::new(self.daemon_from(spec)));
        }
    }

    pub(super) fn daemon_from(&self, spec: DaemonSpec) -> Daemon {
        let mut syntax = self.syntax(spec.component);
        if let [Source::StaticPod(_)] = spec.sources[..] {
            syntax = Syntax {
                component: syntax.component,
                underscore_is_fatal: syntax.underscore_is_fatal,
                ..Syntax::plain(Dialect::Pod)
            };
        }
        let mut daemon = Daemon::read(
            spec.component,
            spec.supervisor,
            spec.sources,
            syntax,
            &self.files,
        );
        daemon.config = Rc::new(self.read_config(&daemon));
        daemon
    }

    /// How this component's arguments are read on this track.
    fn syntax(&self, component: Component) -> Syntax {
        let mut syntax = Syntax::plain(self.profile.layout(self.minor).dialect);
        syntax.component = Some(component);
        syntax.vars.extend(self.profile.snap_variables());
        syntax.quote_values = self.profile.quote_values;
        if !component.is_kubernetes() {
            if syntax.dialect == Dialect::Kubelite {
                syntax.dialect = Dialect::Bash;
            }
            syntax.underscore_is_fatal = true;
            return syntax;
        }
        syntax.plain_lines = self.profile.compared_by.is_some();
        syntax.empty_is_fatal = component == Component::Kubelet;
        syntax.underscore_is_fatal =
            component != Component::Kubelet && self.minor.is_some_and(|minor| minor <= Minor(22));
        syntax
    }
}

fn role(disk: &Disk, profile: &Profile) -> Result<Role> {
    let is_worker = if let Some(marker) = &profile.worker_if {
        let cannot_look = || format!("cannot look for {}; run as root", marker.display());
        disk.metadata(marker).with_context(cannot_look)?.is_some()
    } else if profile.control_plane_pods().next().is_some() {
        !profile
            .control_plane_pods()
            .any(|pod| disk.exists(&pod.manifest))
    } else {
        false
    };
    if is_worker {
        Ok(Role::Worker)
    } else {
        Ok(Role::ControlPlane)
    }
}

fn installed_version(
    disk: &Disk,
    profile: &Profile,
    kubelet: Option<&KubeletVersion>,
) -> Result<Option<String>> {
    let version = match &profile.snap {
        Some(snap) => {
            let description = disk.read(format!("/snap/{snap}/current/meta/snap.yaml").as_ref())?;
            description.and_then(|description| Snap::field(&description, "version"))
        }
        None => kubelet.map(|answer| answer.version.clone()),
    };
    Ok(version.map(|version| version.trim_start_matches('v').to_owned()))
}

pub(super) fn hostname(disk: &Disk) -> Option<String> {
    if disk.is_live() {
        let system = rustix::system::uname();
        return Some(system.nodename().to_string_lossy().into_owned());
    }
    let bytes = disk.read(Path::new("/etc/hostname")).ok()??;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
}
