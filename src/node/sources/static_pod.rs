//! The `command` and `args` of a component's container in a static pod. The kubelet starts the pod anew when its
//! manifest changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Deserialize;

use super::{Damage, DamageKind};
use crate::host::is_hidden;
use crate::kube::{self, Component};
use crate::node::{Daemon, Files};
use crate::syntax::Place;
use crate::syntax::args::{ArgsFile, Syntax};
use crate::syntax::pod::{Listener, Manifest, Mount};
use crate::syntax::yaml::Yaml;

pub const FLAG_POSITION: &str = "as one item of the command";

/// A profile's `[[static-pod]]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct StaticPod {
    pub component: Component,
    pub manifest: PathBuf,
    /// The entry from which a tool writes the pod's flags anew.
    pub kept_in: Option<String>,
    /// The flags that have an entry of their own.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
    /// For a datastore, which may be elsewhere: a file that only a node with this pod has.
    pub expected_if: Option<PathBuf>,
}

impl StaticPod {
    pub fn read(&self, files: &Files, syntax: &Rc<Syntax>) -> Result<ArgsFile, Damage> {
        let unreadable = |error| Damage::unreadable(&self.manifest, &error);
        let Some(bytes) = files.read(&self.manifest).map_err(unreadable)? else {
            return Err(Damage {
                path: self.manifest.clone(),
                kind: DamageKind::Missing,
            });
        };
        ArgsFile::of_pod(self.manifest.clone(), syntax.clone(), bytes).map_err(unreadable)
    }

    /// Points this at the file that runs the component, whatever its name, and tells whether there is one. `folder` is
    /// the kubelet's. The usual file counts in any case, so that a kubelet which overlooks it is seen to.
    pub fn locate(&mut self, files: &Files, folder: Option<&Path>) -> bool {
        let usual_folder = self.manifest.parent();
        let exists = files.disk.exists(&self.manifest);
        let Some(folder) = folder.or(usual_folder) else {
            return exists;
        };
        if exists
            && usual_folder.is_some_and(|usual| usual == folder || files.are_one(usual, folder))
        {
            return true;
        }
        let paths = files.disk.list(folder).unwrap_or_default();
        match paths.into_iter().find(|path| self.is_run_by(files, path)) {
            Some(path) => self.manifest = path,
            None => return exists,
        }
        true
    }

    /// The kubelet passes over hidden files. One that does not parse is known only by its name.
    fn is_run_by(&self, files: &Files, path: &Path) -> bool {
        let name = self.component.name();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let Ok(Some(bytes)) = files.peek(path) else {
            return false;
        };
        match Manifest::parse(path, bytes, name) {
            _ if is_hidden(path) => false,
            Ok(manifest) => manifest.runs_its_component(),
            Err(_) => file_name.contains(name.trim_start_matches("kube-")),
        }
    }

    /// The entry that keeps an edit to this flag.
    pub fn entry_for(&self, flag: &str) -> Option<&str> {
        self.fields
            .get(flag)
            .or(self.kept_in.as_ref())
            .map(String::as_str)
    }

    /// The version in the image's tag.
    pub fn version(&self, files: &Files) -> Option<String> {
        let bytes = files.read(&self.manifest).ok()??;
        let manifest = Manifest::parse(&self.manifest, bytes, self.component.name()).ok()?;
        manifest.version().map(str::to_owned)
    }
}

impl Daemon {
    /// Nothing, unless it is a static pod whose manifest can be read.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.args.files.iter().find_map(ArgsFile::manifest)
    }

    /// The entry of its container's `env` that stands for this flag, as etcd's do.
    pub fn pod_variable_for(&self, flag: &str) -> Option<&Yaml> {
        let variable = kube::variable_of_flag(kube::variable_prefix(self.component)?, flag);
        let mut entries = self.manifest()?.container().at(&["env"]).items().iter();
        entries.find(|it| it.at(&["name"]).text() == Some(&variable))
    }

    /// Where its flags make it listen.
    pub fn listener(&self) -> Listener {
        self.args.listener(Some(self.component))
    }

    /// What the container sees of the host. Empty without a manifest.
    pub fn pod_mounts(&self) -> Vec<Mount> {
        self.manifest().map(Manifest::mounts).unwrap_or_default()
    }

    /// Where the host has a file that the daemon knows by `path`. A path that no mount covers stays as it is.
    pub fn path_on_host(&self, path: PathBuf) -> PathBuf {
        let mut mounts = self.pod_mounts();
        mounts.retain(|mount| path.starts_with(&mount.in_container));
        let innermost = mounts
            .iter()
            .max_by_key(|mount| mount.in_container.components().count());
        let on_host = innermost.and_then(|mount| {
            let below = path.strip_prefix(&mount.in_container).ok()?;
            Some(mount.on_host.as_ref()?.join(below).components().collect())
        });
        on_host.unwrap_or(path)
    }

    /// The line of a container's command that runs something else than the daemon, such as a shell.
    pub fn hidden_command(&self) -> Option<Place> {
        let manifest = self.manifest()?;
        match manifest.arguments() {
            Some(_) => None,
            None => Some(manifest.command_place()),
        }
    }
}
