//! Makes or renews the branch that holds a backport.

use anyhow::Result;

use super::Backport;
use super::git::Blob;
use crate::kube::Minor;

/// Names the commit's own tree, so it matches only a commit of ours that nobody has amended or built on.
const TRAILER: &str = "Backport-Yaml: ";

pub enum CommitOutcome {
    UpToDate,
    /// Why a branch of that name was left alone.
    Refused(&'static str),
}

impl Backport<'_> {
    pub(super) fn commit(
        &self,
        base: &str,
        name: &str,
        track: Minor,
        files: &[(String, Blob)],
    ) -> Result<CommitOutcome> {
        let git = &self.git;
        let reference = format!("refs/heads/{name}");
        let tree = git.tree_with(base, files)?;
        let old = git.commit_of(&reference);
        if let Some(old) = &old {
            let shown = git.read(&["show", "--no-patch", "--format=%T%n%P%n%B", old])?;
            let mut lines = shown.lines();
            let old_tree = lines.next().unwrap_or_default();
            let parent = lines.next().unwrap_or_default();
            if old_tree == tree && parent == base {
                return Ok(CommitOutcome::UpToDate);
            }
            let is_ours = lines.any(|line| line.strip_prefix(TRAILER) == Some(old_tree));
            if !is_ours || !git.is_ancestor(parent, base) {
                return Ok(CommitOutcome::Refused(
                    "holds other work; delete or rename it",
                ));
            }
            if git.is_checked_out(&reference)? {
                let why = "is out of date and checked out; switch to another branch";
                return Ok(CommitOutcome::Refused(why));
            }
        }
        let message = format!(
            "Backport {} to {track}\n\n{}\n\n{TRAILER}{tree}",
            self.id, self.patch.summary
        );
        let commit = git.read(&["commit-tree", &tree, "-p", base, "-m", &message])?;
        git.read(&["update-ref", &reference, &commit, &old.unwrap_or_default()])?;
        Ok(CommitOutcome::UpToDate)
    }
}
