//! Edits to a node in memory, and which services they affect.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::{Content, Node, local_proxy};
use crate::host::services::Service;
use crate::kube::Component;
use crate::syntax::args::{Meaning, Op, Value};

/// Where we may write on every distribution.
const OWN_FOLDERS: [&str; 2] = ["/etc/nodehooks", "/etc/systemd/system"];

impl Node {
    pub fn edit_args(&mut self, component: Component, op: &Op) -> Result<()> {
        if !self.can_edit(component) {
            return Err(self.not_ours(component));
        }
        let before = self.daemon(component)?.clone();
        let after = before.edited(op)?;
        for (old, new) in before.args.files.iter().zip(&after.args.files) {
            if old.bytes() != new.bytes() {
                self.check_writable(&new.path)?;
                self.files.plan(&new.path, Some(new.bytes().clone()))?;
            }
        }
        self.daemons.insert(component, Rc::new(after));
        Ok(())
    }

    pub fn replace_file(&mut self, path: &Path, content: Content) -> Result<()> {
        self.check_writable(path)?;
        self.files.plan(path, content)?;
        if self.daemons().any(|daemon| daemon.reads(path)) {
            self.read_daemons();
        }
        Ok(())
    }

    /// The path with its links followed. A group may write the args folder, so a link there must not send root's
    /// write anywhere else.
    pub fn check_writable(&self, path: &Path) -> Result<PathBuf> {
        let disk = &self.files.disk;
        let target = disk.resolve(path)?;
        let mut folders: Vec<&Path> = self.profile.folders.iter().map(AsRef::as_ref).collect();
        for own in OWN_FOLDERS {
            if path.starts_with(own) {
                folders.push(Path::new(own));
            }
        }
        let holds_target = |folder: &Path| {
            let folder = disk.resolve(folder);
            folder.is_ok_and(|folder| target.starts_with(folder))
        };
        ensure!(
            folders.into_iter().any(holds_target),
            "{} leads to {}, outside the folders of {}; put a regular file in its place, or edit it by hand",
            path.display(),
            target.display(),
            self.profile.name
        );
        Ok(target)
    }

    /// The services for which `after` means something else than this node.
    pub fn affected_services(&self, after: &Self) -> Vec<Service> {
        let changes = after.files.changes();
        if changes.is_empty() {
            return Vec::new();
        }
        let changed: Vec<PathBuf> = changes.into_iter().map(|change| change.path).collect();
        let mut affected = local_proxy::services_reading(&changed);
        for (service, components) in self.services() {
            let differs = |component| !self.reads_the_same(after, component);
            if components.into_iter().any(differs) {
                affected.push(service);
            }
        }
        affected
    }

    pub fn reads_the_same(&self, other: &Self, component: Component) -> bool {
        let is_same = |path: &PathBuf| self.files.read(path).ok() == other.files.read(path).ok();
        self.meaning(component) == other.meaning(component)
            && other.kubeconfigs_of(component).iter().all(is_same)
    }

    fn meaning(&self, component: Component) -> Option<Meaning> {
        let mut meaning = self.daemon(component).ok()?.meaning();
        // What counts is the name that results, not whether a flag gives it.
        if matches!(component, Component::Kubelet | Component::Proxy)
            && let Ok(name) = self.name(component)
        {
            let name = Value::Known(name.text);
            meaning.flags.insert("hostname-override".into(), name);
        }
        Some(meaning)
    }
}
