//! What is on this node. Nothing here writes: an edit gives a node as it would be.

mod certificate;
mod files;
mod kubeconfig;
pub mod local_proxy;
mod name;
mod profile;
mod read;
pub mod settings;
pub mod toml_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};

pub use certificate::Certificate;
pub use files::{Content, FileChange, Files};
pub use kubeconfig::{Endpoint, Kubeconfig};
pub use name::Name;
pub use profile::Profile;

use crate::host::services::Service;
use crate::kube::{Component, Minor, Role};
use crate::syntax::args::{Args, Meaning, Op, Value};

#[derive(Clone)]
pub struct Node {
    pub profile: Rc<Profile>,
    pub files: Files,
    pub version: Option<String>,
    pub minor: Option<Minor>,
    /// The snap's revision.
    pub revision: Option<String>,
    pub role: Role,
    pub hostname: Option<String>,
    /// The components whose arguments are ours to edit.
    pub args: BTreeMap<Component, Result<Rc<Args>, Unreadable>>,
    /// kubeadm's API server, which is read and never edited.
    static_apiserver: Option<Result<Rc<Args>, Unreadable>>,
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub path: PathBuf,
    pub reason: String,
    pub missing: bool,
}

impl Unreadable {
    fn new(path: &Path, error: &anyhow::Error) -> Self {
        Self {
            path: path.into(),
            reason: format!("{error:#}"),
            missing: false,
        }
    }
}

impl Node {
    pub fn args(&self, component: Component) -> Result<&Args> {
        let static_pod = self
            .static_apiserver
            .as_ref()
            .filter(|_| component == Component::ApiServer);
        match self.args.get(&component).or(static_pod) {
            Some(Ok(args)) => Ok(args),
            Some(Err(unreadable)) => Err(anyhow!("{}", unreadable.reason)),
            None => Err(self.not_ours(component)),
        }
    }

    fn not_ours(&self, component: Component) -> anyhow::Error {
        anyhow!(
            "on {} {component} runs as a pod, and has no args file of ours",
            self.profile.name
        )
    }

    pub fn readable_args(&self) -> impl Iterator<Item = (Component, &Args)> {
        self.args
            .iter()
            .filter_map(|(&component, args)| Some((component, &**args.as_ref().ok()?)))
    }

    /// A flag's value, if it is known and not empty.
    pub fn flag(&self, component: Component, name: &str) -> Option<String> {
        let static_pod = self
            .static_apiserver
            .as_ref()
            .filter(|_| component == Component::ApiServer);
        self.args
            .get(&component)
            .or(static_pod)?
            .as_ref()
            .ok()?
            .value(name)
    }

    /// A flag that names a file. A snap's daemons start in `$SNAP_DATA`.
    pub fn path_flag(&self, component: Component, name: &str) -> Option<PathBuf> {
        let value = self.flag(component, name)?;
        if value.starts_with('/') && !value.contains("//") && !value.contains("/./") {
            return Some(value.into());
        }
        // Kept in one spelling, because files are told apart by their path's bytes.
        Some(
            self.profile
                .snap_data()
                .unwrap_or_else(|| "/".into())
                .join(value)
                .components()
                .collect(),
        )
    }

    /// The k8s snap has no args files until it is bootstrapped or joined.
    pub fn is_set_up(&self) -> bool {
        self.args
            .values()
            .any(|args| !args.as_ref().is_err_and(|unreadable| unreadable.missing))
    }

    pub fn has_marker(&self, marker: Option<&Path>) -> bool {
        marker.is_some_and(|marker| self.files.disk.exists(marker))
    }

    pub fn apiserver_port(&self) -> u16 {
        self.flag(Component::ApiServer, "secure-port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(6443)
    }

    /// Each service with the components that it runs on this role.
    pub fn services(&self) -> impl Iterator<Item = (Service, Vec<Component>)> {
        let all = self
            .profile
            .layout(self.minor)
            .services
            .iter()
            .map(|(name, components)| {
                let running: Vec<_> = components
                    .iter()
                    .copied()
                    .filter(|component| component.runs_on(self.role))
                    .collect();
                (self.profile.service(name), running)
            });
        all.filter(|(_, running)| !running.is_empty())
    }

    pub fn components_of(&self, service: &Service) -> Vec<Component> {
        self.services()
            .find(|(found, _)| found == service)
            .map(|(_, components)| components)
            .unwrap_or_default()
    }

    pub fn edit_args(&mut self, component: Component, op: &Op) -> Result<()> {
        if !self.args.contains_key(&component) {
            bail!(self.not_ours(component));
        }
        let old = self.args(component)?.clone();
        let new = old.edited(op)?;
        for (_, file) in old
            .files
            .iter()
            .zip(&new.files)
            .filter(|(old, new)| old.bytes() != new.bytes())
        {
            self.check_writable(&file.path)?;
            self.files.plan(&file.path, Some(file.bytes().clone()))?;
        }
        self.args.insert(component, Ok(Rc::new(new)));
        Ok(())
    }

    pub fn replace_file(&mut self, path: &Path, content: Content) -> Result<()> {
        self.check_writable(path)?;
        self.files.plan(path, content)?;
        let holds = |args: &Result<Rc<Args>, Unreadable>| match args {
            Ok(args) => args.files.iter().any(|file| file.path == path),
            Err(unreadable) => unreadable.path == path,
        };
        if self.args.values().any(holds) {
            self.read_args();
        }
        Ok(())
    }

    /// The path with its links followed. A group may write the args folder, so a link there must not send root's
    /// write anywhere else.
    pub fn check_writable(&self, path: &Path) -> Result<PathBuf> {
        let disk = &self.files.disk;
        let target = disk.resolve(path)?;
        let ours = ["/etc/nodehooks", "/etc/systemd/system"]
            .map(Path::new)
            .into_iter()
            .filter(|ours| path.starts_with(ours));
        let mut folders = self
            .profile
            .folders
            .iter()
            .map(PathBuf::as_path)
            .chain(ours);
        ensure!(
            folders.any(|folder| disk
                .resolve(folder)
                .is_ok_and(|folder| target.starts_with(folder))),
            "{} leads to {}, outside the folders of {}; put a regular file in its place, or edit it by hand",
            path.display(),
            target.display(),
            self.profile.name
        );
        Ok(target)
    }

    /// The services for which `after` means something else than this node.
    pub fn affected_services(&self, after: &Self) -> Vec<Service> {
        let changed: Vec<PathBuf> = after
            .files
            .changes()
            .into_iter()
            .map(|change| change.path)
            .collect();
        let differs =
            |&component: &Component| !changed.is_empty() && !self.reads_the_same(after, component);
        let daemons = self
            .services()
            .filter(|(_, components)| components.iter().any(differs));
        local_proxy::services_reading(&changed)
            .chain(daemons.map(|(service, _)| service))
            .collect()
    }

    pub fn reads_the_same(&self, other: &Self, component: Component) -> bool {
        self.meaning(component) == other.meaning(component)
            && other
                .kubeconfigs_of(component)
                .all(|path| self.files.read(&path).ok() == other.files.read(&path).ok())
    }

    fn meaning(&self, component: Component) -> Option<Meaning> {
        let mut meaning = self.args(component).ok()?.meaning();
        // What counts is the name that results, not whether a flag gives it.
        if let (Component::Kubelet | Component::Proxy, Ok(name)) = (component, self.name(component))
        {
            meaning
                .flags
                .insert("hostname-override".into(), Value::Known(name.text));
        }
        Some(meaning)
    }
}
