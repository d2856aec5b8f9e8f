//! Which files may be written. A group may write the args folder, so a link there must not send root's write astray.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Node;
use crate::syntax::args::Args;

/// Where we may write on every distribution.
const OWN_FOLDERS: [&str; 2] = ["/etc/nodehooks", "/etc/systemd/system"];
const REMEDY: &str = "put a regular file in its place, or edit it by hand";

impl Node {
    /// The path with its links followed, if that is a file of the kind that the path stands for.
    pub fn check_writable(&self, path: &Path) -> Result<PathBuf> {
        let target = self.files.disk.resolve(path)?;
        let [from, to] = [path.display(), target.display()];
        ensure!(
            path != target || self.is_in_our_folders(path, &target),
            "{from} is outside the folders in which the profile {} may write; edit it by hand, or add its folder to \
             `folders` in a profile of your own",
            self.profile.name
        );
        ensure!(
            self.is_in_our_folders(path, &target),
            "{from} leads to {to}, outside the folders of {}; {REMEDY}",
            self.profile.name
        );
        ensure!(
            !self.is_in_another_revision(&target),
            "{to} belongs to another revision of the snap, which `snap revert` needs as it is; use the file under \
             current, or edit it by hand"
        );
        let content = self.files.on_disk(path)?.unwrap_or_default();
        let has_other_names = self
            .files
            .disk
            .metadata(path)?
            .is_some_and(|file| file.nlink() > 1);
        let is_linked = has_other_names || self.is_diverted(path, &target)?;
        let is_own_file = !is_linked && OWN_FOLDERS.iter().any(|own| path.starts_with(own));
        let mut lines = content.split(|&byte| byte == b'\n');
        ensure!(
            is_own_file || !lines.any(|line| line.starts_with(b"-----BEGIN ")),
            "{from} leads to a key or a certificate; {REMEDY}"
        );
        if is_linked {
            let is_namesake = !has_other_names && path.file_name() == target.file_name();
            let is_blank_namesake = is_namesake && content.trim_ascii().is_empty();
            ensure!(
                is_blank_namesake || self.is_of_its_kind(path, &target, &content),
                "{from} is linked to another kind of file; {REMEDY}"
            );
        }
        Ok(target)
    }

    fn is_in_our_folders(&self, path: &Path, target: &Path) -> bool {
        let mut folders: Vec<&Path> = self.profile.folders.iter().map(AsRef::as_ref).collect();
        for own in OWN_FOLDERS {
            if path.starts_with(own) {
                folders.push(Path::new(own));
            }
        }
        folders.into_iter().any(|folder| {
            let folder = self.files.disk.resolve(folder);
            folder.is_ok_and(|folder| target.starts_with(folder))
        })
    }

    fn is_in_another_revision(&self, target: &Path) -> bool {
        let Some(current) = self.profile.snap_data() else {
            return false;
        };
        let is_under = |folder: PathBuf| {
            let folder = self.files.disk.resolve(&folder);
            folder.is_ok_and(|folder| target.starts_with(folder))
        };
        is_under(current.with_file_name(""))
            && !is_under(current.with_file_name("common"))
            && !is_under(current)
    }

    /// By any symbolic link on the way other than the snap's `current`.
    fn is_diverted(&self, path: &Path, target: &Path) -> Result<bool> {
        let disk = &self.files.disk;
        let mut direct = path.to_owned();
        if let Some(current) = self.profile.snap_data()
            && let Ok(rest) = path.strip_prefix(&current)
        {
            direct = disk.resolve(&current)?.join(rest);
        }
        Ok(direct != target)
    }

    fn is_of_its_kind(&self, path: &Path, target: &Path, content: &[u8]) -> bool {
        if let Some(reading) = self.args_files_at(path).first() {
            let files = vec![reading.reparsed(content.into())];
            return Args { files }.look_like_arguments();
        }
        if self.kubeconfig_paths().iter().any(|known| known == path) {
            return self.kubeconfig(path).is_ok();
        }
        path.file_name() == target.file_name()
    }
}
