//! Which files a branch needs in order to carry the patch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Backport;
use super::git::Blob;
use crate::checks;
use crate::finding::edited;
use crate::fixes::{Patch, patches};
use crate::host::Disk;
use crate::judge::judge;
use crate::kube::{Minor, Role};
use crate::node::Node;

/// One of the branch's default args files.
struct DefaultFile {
    on_node: PathBuf,
    in_repo: String,
    blob: Blob,
}

impl Backport<'_> {
    /// The files that the branch lacks. An error is a conflict.
    pub(super) fn files(&self, base: &str, track: Minor) -> Result<Vec<(String, Blob)>> {
        let defaults = self.default_files(base, track)?;
        let root = tempfile::tempdir()?;
        let node = self.new_node(root.path(), &defaults, track)?;
        let edits = patches::checked_edits(&self.patch, &node)?;
        let after = edited(&node, &edits)?;
        let verdict = judge(&node, &after);
        if let Some(why) = verdict.contradiction() {
            bail!(why);
        }
        // The files that a setting names are on a node, and not in the branch.
        if let Some((_, fault)) = verdict.fatal().find(|(id, _)| checks::rests_on_tables(id)) {
            bail!(fault.problem);
        }

        let mut files = Vec::new();
        if self.patch.roles.contains(&Role::ControlPlane) {
            for change in after.files.changes() {
                let default = defaults.iter().find(|file| file.on_node == change.path);
                if let Some(default) = default
                    && let Some(bytes) = change.after
                {
                    let blob = Blob {
                        mode: default.blob.mode.clone(),
                        bytes: bytes.to_vec(),
                    };
                    files.push((default.in_repo.clone(), blob));
                }
            }
        }

        self.agree_with_other_patches(base, track, &node)?;
        let path = self.patch_path();
        match self.git.file(base, &path)? {
            Some(present) if present.bytes == self.bytes => {}
            Some(_) => bail!("{path} is there with other content; give the new patch a new name"),
            None => {
                let blob = Blob {
                    mode: "100644".into(),
                    bytes: self.bytes.clone(),
                };
                files.push((path, blob));
            }
        }
        Ok(files)
    }

    fn default_files(&self, base: &str, track: Minor) -> Result<Vec<DefaultFile>> {
        let mut defaults = Vec::new();
        for component in self.profile.layout(Some(track)).services.values().flatten() {
            let on_node = self.profile.dedicated_file(*component);
            let on_node = on_node.context("this distribution has no folder of args files")?;
            let in_repo = git_path(&self.options.default_args, component.name());
            if let Some(blob) = self.git.file(base, &in_repo)? {
                defaults.push(DefaultFile {
                    on_node,
                    in_repo,
                    blob,
                });
            }
        }
        ensure!(
            !defaults.is_empty(),
            "{} holds no args files; pass --default-args",
            self.options.default_args.display()
        );
        Ok(defaults)
    }

    /// A node under `root`, as the branch would install it.
    fn new_node(&self, root: &Path, defaults: &[DefaultFile], track: Minor) -> Result<Node> {
        let write = |on_node: &Path, bytes: &[u8]| {
            let path = root.join(on_node.strip_prefix("/").unwrap_or(on_node));
            fs_err::create_dir_all(path.with_file_name(""))?;
            fs_err::write(path, bytes)
        };
        for default in defaults {
            write(&default.on_node, &default.blob.bytes)?;
        }
        // A host name lets the node-name fix judge the patch.
        write(Path::new("/etc/hostname"), b"node")?;

        let disk = Disk::new(Some(root.into()));
        let mut node = Node::read(&disk, self.profile.clone(), Some(track))?;
        // As a control plane, so that every component's faults count.
        node.role = Role::ControlPlane;
        Ok(node)
    }

    fn agree_with_other_patches(&self, base: &str, track: Minor, node: &Node) -> Result<()> {
        let own_path = self.patch_path();
        for path in self.git.list(base, &git_path(&self.patches_folder(), ""))? {
            if path == own_path || !path.ends_with(".toml") {
                continue;
            }
            let Some(blob) = self.git.file(base, &path)? else {
                continue;
            };
            let Ok(other) = Patch::parse(path.as_ref(), &blob.bytes) else {
                continue;
            };
            let shares_a_role = other
                .roles
                .iter()
                .any(|role| self.patch.roles.contains(role));
            if shares_a_role && other.tracks.contains(track) && other.is_for(&self.profile) {
                patches::agree(&self.patch, &other, &path, node)?;
            }
        }
        Ok(())
    }

    fn patches_folder(&self) -> PathBuf {
        match &self.options.patches_dir {
            Some(folder) => folder.clone(),
            None => self
                .options
                .default_args
                .with_file_name("nodehooks/patches.d"),
        }
    }

    fn patch_path(&self) -> String {
        git_path(&self.patches_folder(), &format!("{}.toml", self.id))
    }
}

/// A path as git spells it.
fn git_path(folder: &Path, name: &str) -> String {
    let path = folder.join(name);
    path.iter()
        .filter(|step| *step != ".")
        .map(|step| step.to_string_lossy())
        .collect::<Vec<_>>()
        .join("/")
}
