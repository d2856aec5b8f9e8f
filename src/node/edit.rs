//! Edits to a node in memory, and which services they affect.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::{Content, Daemon, Node, local_proxy};
use crate::host::services::Service;
use crate::kube::{self, Component};
use crate::syntax::args::{ArgsFile, Meaning, Op, Value};

impl Node {
    pub fn edit_args(&mut self, component: Component, op: &Op) -> Result<()> {
        self.edit_args_by_all(component, std::slice::from_ref(op))
    }

    pub fn edit_args_by_all(&mut self, component: Component, ops: &[Op]) -> Result<()> {
        // The edits after one that names other config files must see those files.
        let names_config = |op: &Op| match op {
            Op::Set(name, _) | Op::Remove(name) => {
                name == kube::config_flag(component) || name == "config-dir"
            }
            _ => false,
        };
        for run in ops.split_inclusive(names_config) {
            self.edit_daemon(component, run)?;
        }
        Ok(())
    }

    fn edit_daemon(&mut self, component: Component, ops: &[Op]) -> Result<()> {
        let before = self.daemon(component)?.clone();
        let mut after = before.edited_by_all(ops)?;
        let mut is_shared = false;
        for (old, new) in before.args.files.iter().zip(&after.args.files) {
            if old.bytes() != new.bytes() {
                self.check_writable(&new.path)?;
                self.files.plan(&new.path, Some(new.bytes().clone()))?;
                is_shared |= self.args_files_at(&new.path).len() > 1;
            }
        }
        for (old, new) in before.config.documents.iter().zip(&after.config.documents) {
            if old.bytes != new.bytes {
                let why = || {
                    format!(
                        "{component} takes this setting from its config file, and not from a flag"
                    )
                };
                self.check_writable(&new.path).with_context(why)?;
                self.files.plan(&new.path, Some(new.bytes.clone()))?;
            }
        }
        if !after.names_same_config(&before) {
            after.config = Rc::new(self.read_config(&after));
        }
        self.daemons.insert(component, Rc::new(after));
        if is_shared {
            self.read_daemons();
        }
        Ok(())
    }

    /// Gives a flag, or its field, the value that it has on the other node.
    pub fn copy_setting(&mut self, component: Component, flag: &str, from: &Self) -> Result<()> {
        let op = match from.daemon(component)?.setting(flag).value {
            Value::Known(value) => Op::set(flag, &value),
            Value::Unset => self.daemon(component)?.removal(flag),
            Value::Unknown(_) => {
                bail!("the value of --{flag} cannot be known without running its file")
            }
        };
        self.edit_args(component, &op)
    }

    pub fn replace_file(&mut self, path: &Path, content: Content) -> Result<()> {
        self.check_writable(path)?;
        self.files.plan(path, content)?;
        let is_a_drop_in = |daemon: &Daemon| {
            daemon
                .config()
                .folders
                .iter()
                .any(|folder| path.starts_with(folder))
        };
        if self
            .daemons()
            .any(|daemon| daemon.reads(path, &self.files) || is_a_drop_in(daemon))
        {
            self.read_daemons();
        }
        Ok(())
    }

    /// Each reading of this file by a daemon, under whichever path.
    pub(super) fn args_files_at(&self, path: &Path) -> Vec<&ArgsFile> {
        self.daemons()
            .flat_map(|daemon| &daemon.args.files)
            .filter(|file| self.files.are_one(&file.path, path))
            .collect()
    }

    /// The services for which `after` means something else than this node.
    pub fn affected_services(&self, after: &Self) -> Vec<Service> {
        let changes = after.files.changes();
        if changes.is_empty() {
            return Vec::new();
        }
        let changed: Vec<PathBuf> = changes.into_iter().map(|change| change.path).collect();
        let mut affected = local_proxy::services_reading(&changed);
        for (service, components) in self.services().chain(self.static_pods()) {
            let differs = |component| !self.reads_the_same(after, component);
            if components.into_iter().any(differs) {
                affected.push(service);
            }
        }
        affected
    }

    pub fn reads_the_same(&self, other: &Self, component: Component) -> bool {
        let is_same = |path: &PathBuf| self.files.read(path).ok() == other.files.read(path).ok();
        let [own, others] = [self, other].map(|node| node.environment_of(component));
        if self.meaning(component) != other.meaning(component) || own.values() != others.values() {
            return false;
        }
        // The kubelet replaces a pod for any edit to it, such as a new mount.
        let is_same_pod =
            !self.is_static_pod(component) || self.differences(other, component).is_empty();
        is_same_pod && other.kubeconfigs_of(component).iter().all(is_same)
    }

    fn meaning(&self, component: Component) -> Option<Meaning> {
        let daemon = self.daemon(component).ok()?;
        let mut meaning = daemon.meaning();
        // A flag that is ignored still stops a version that has dropped it.
        let counts =
            |name: &str| !daemon.ignores_flag(name) || kube::removal(component, name).is_some();
        meaning.flags.retain(|name, _| counts(name));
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
