//! Gives a daemon the settings of earlier copies of its files. An edit since then that changes no setting stays.

mod harmless;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use self::harmless::with_harmless_edits;
use super::{Content, Daemon, Difference, EffectiveSettings, Node};
use crate::kube::Component::{self, Containerd};
use crate::syntax::yaml::Yaml;

/// What to do about a file that has been deleted since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfDeleted {
    Leave,
    WriteAgain,
}

impl Node {
    /// Units are the administrator's, and stay as they are.
    pub fn put_back(
        &mut self,
        component: Component,
        copies: &[(PathBuf, Content)],
        if_deleted: IfDeleted,
    ) -> Result<()> {
        let edited = self.clone();
        let mut replaced = Vec::new();
        for (path, copy) in copies {
            let mut folders = self.profile.folders.iter();
            if !folders.any(|folder| path.starts_with(folder)) {
                continue;
            }
            let now = self.files.read(path)?;
            if now == *copy || (now.is_none() && if_deleted == IfDeleted::Leave) {
                continue;
            }
            self.replace_file(path, copy.clone())?;
            if let Some(now) = now {
                replaced.push((path, copy.clone().unwrap_or_default(), now));
            }
        }
        self.read_daemons();
        self.remove_new_drop_ins(component, copies)?;

        // What a manifest lacks because it was emptied or torn is no edit.
        let is_cut_short = |(_, copy, now): &(_, Rc<[u8]>, Rc<[u8]>)| {
            now.len() < copy.len()
                && copy.starts_with(now.split(|byte| *byte == 0).next().unwrap_or_default())
        };
        if edited.is_static_pod(component) && replaced.iter().any(is_cut_short) {
            return Ok(());
        }
        // In a manifest that cannot be read, no line can be told to be harmless.
        let is_broken_pod = edited.is_static_pod(component) && edited.daemon(component).is_err();
        if !is_broken_pod {
            for (path, copy, now) in replaced {
                let wanted = given_to(self, component);
                let is_harmless = |trial: &Node| given_to(trial, component) == wanted;
                self.keep_edits(path, &copy, &now, &is_harmless)?;
            }
        }
        self.keep_rest_of_pod(component, &edited)
    }

    /// As `put_back`, but only for the differences that are `taken`. `restored` is this node after all of `put_back`.
    pub fn put_back_some(
        &self,
        restored: &Node,
        component: Component,
        taken: &dyn Fn(&Difference) -> bool,
    ) -> Result<Node> {
        let differences = restored.differences(self, component);
        if differences.iter().all(taken) {
            return Ok(restored.clone());
        }
        let by_lines = self.put_back_lines(restored, component, taken)?;
        if by_lines.differences(self, component).iter().all(taken) {
            return Ok(by_lines);
        }
        // A flag that is taken shares its line with one that stays.
        let mut node = self.clone();
        for flag in differences
            .iter()
            .filter(|it| taken(it) && it.name.starts_with("--"))
        {
            node.copy_setting(component, &flag.setting, restored)?;
        }
        node.put_back_lines(restored, component, taken)
    }

    /// `restored`, with each edited line of this node that leaves the taken settings alone.
    fn put_back_lines(
        &self,
        restored: &Node,
        component: Component,
        taken: &dyn Fn(&Difference) -> bool,
    ) -> Result<Node> {
        let is_harmless = |trial: &Node| {
            let left = restored.differences(trial, component);
            left.iter().all(|it| !it.is_a_fault() && !taken(it))
        };
        let mut node = restored.clone();
        for path in self
            .files_of(component)
            .unwrap_or_else(|_| self.watched_paths(component))
        {
            let (Ok(copy), Ok(Some(now))) = (restored.files.read(&path), self.files.read(&path))
            else {
                continue;
            };
            if copy.as_ref() != Some(&now) {
                node.keep_edits(&path, &copy.unwrap_or_default(), &now, &is_harmless)?;
            }
        }
        Ok(node)
    }

    fn remove_new_drop_ins(
        &mut self,
        component: Component,
        copies: &[(PathBuf, Content)],
    ) -> Result<()> {
        let config = self.daemon(component)?.config();
        let mut added: Vec<PathBuf> = config.paths().map(Path::to_owned).collect();
        added.retain(|path| {
            let is_drop_in = config
                .folders
                .iter()
                .any(|folder| path != folder && path.starts_with(folder));
            // containerd reads its config from where it is, without being told to.
            let is_unasked = if config.main.as_ref() == Some(path) {
                component == Containerd
            } else {
                is_drop_in
            };
            is_unasked && !copies.iter().any(|(copied, _)| copied == path)
        });
        for path in added {
            self.replace_file(&path, None)?;
        }
        Ok(())
    }

    /// The file holds `copy` when this is called.
    fn keep_edits(
        &mut self,
        path: &Path,
        copy: &[u8],
        now: &[u8],
        is_harmless: &dyn Fn(&Node) -> bool,
    ) -> Result<()> {
        let (Ok(copy), Ok(now)) = (str::from_utf8(copy), str::from_utf8(now)) else {
            return Ok(());
        };
        let is_harmless = |text: &str| {
            let mut trial = self.clone();
            trial
                .replace_file(path, Some(text.as_bytes().into()))
                .is_ok()
                && is_harmless(&trial)
        };
        let text = with_harmless_edits(copy, now, &is_harmless);
        if text != copy {
            self.replace_file(path, Some(text.as_bytes().into()))?;
        }
        Ok(())
    }

    /// Makes sure that a pod has lost no edit but those to its arguments and mounts, and moves its probes with them.
    fn keep_rest_of_pod(&mut self, component: Component, edited: &Node) -> Result<()> {
        let Some(pod) = edited.find_daemon(component).and_then(Daemon::static_pod) else {
            return Ok(());
        };
        let path = &pod.manifest;
        let daemon = self.daemon(component)?;
        let manifest = daemon.manifest().context("the copy is no manifest")?;
        let Ok(edited_daemon) = edited.daemon(component) else {
            let image = manifest.image().unwrap_or_default().as_bytes();
            let text = edited.files.read(path)?.unwrap_or_default();
            let has = |words: &[u8]| memchr::memmem::find(&text, words).is_some();
            ensure!(
                has(image) || !has(b"image"),
                "{} cannot be read and names another image, which a restore never changes; correct it by hand",
                path.display()
            );
            return Ok(());
        };
        let rest_of = |daemon: &Daemon| daemon.manifest().map(|found| found.parts().rest);
        ensure!(
            rest_of(daemon) == rest_of(edited_daemon),
            "{}: the edits to the arguments and mounts cannot be told from the others; put back by hand what \
             `hook diff` shows",
            path.display()
        );
        let moved = daemon.args.clone().with_probes_moved(&edited_daemon.args)?;
        self.replace_file(path, Some(moved.files[0].bytes().clone()))
    }
}

/// All that a daemon is given. A value that a later one overrides counts too, because it can still be fatal.
fn given_to(node: &Node, component: Component) -> Option<Vec<String>> {
    let daemon = node.daemon(component).ok()?;
    if let Some(manifest) = daemon.manifest() {
        let values = manifest.parts().arguments_and_mounts.into_iter();
        return Some(values.flat_map(|(path, text)| [path, text]).collect());
    }
    let mut given = vec![EffectiveSettings::of(node, component).digest()];
    for flag in daemon.flags() {
        given.push(format!("{}={}", flag.name, flag.value));
    }
    for document in &daemon.config().documents {
        add_written(&document.root, &mut given);
    }
    Some(given)
}

/// In order, and with a key that is given twice.
fn add_written(tree: &Yaml, given: &mut Vec<String>) {
    given.extend(tree.scalar().map(|scalar| scalar.value.to_string()));
    for item in tree.items() {
        add_written(item, given);
    }
    for entry in tree.written_entries() {
        given.push(entry.key.clone());
        add_written(&entry.value, given);
    }
}
