//! Reads branches and writes commits with git's plumbing, which leaves the work tree and the index alone.

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub struct Git<'a>(pub &'a Path);

pub struct Branch {
    pub name: String,
    pub commit: String,
}

pub struct Blob {
    pub mode: String,
    pub bytes: Vec<u8>,
}

impl Git<'_> {
    fn command(&self, arguments: &[&str]) -> duct::Expression {
        let command = duct::cmd("git", ["--literal-pathspecs"].iter().chain(arguments)).dir(self.0);
        // These would lead git to another repository, or to a remote for what a partial clone lacks.
        command
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env("GIT_NO_LAZY_FETCH", "1")
    }

    fn bytes(&self, command: duct::Expression) -> Result<Vec<u8>> {
        let output = command.stdout_capture().stderr_capture().unchecked().run();
        let output = output.with_context(|| format!("cannot run git in {}", self.0.display()))?;
        ensure!(
            output.status.success(),
            "git in {}: {}",
            self.0.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    fn text(&self, command: duct::Expression) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(command)?)
            .trim()
            .to_owned())
    }

    pub fn read(&self, arguments: &[&str]) -> Result<String> {
        self.text(self.command(arguments))
    }

    pub fn commit_of(&self, reference: &str) -> Option<String> {
        self.read(&[
            "rev-parse",
            "--verify",
            "--quiet",
            &format!("{reference}^{{commit}}"),
        ])
        .ok()
    }

    /// The local branch, or else the remote-tracking one, `origin`'s first.
    pub fn find_branch(&self, name: &str) -> Result<Option<Branch>> {
        let remotes = self.read(&["remote"])?;
        if let Some(commit) = self.commit_of(&format!("refs/heads/{name}")) {
            return Ok(Some(Branch {
                name: name.into(),
                commit,
            }));
        }
        for remote in ["origin"].into_iter().chain(remotes.lines()) {
            let name = format!("{remote}/{name}");
            if let Some(commit) = self.commit_of(&format!("refs/remotes/{name}")) {
                return Ok(Some(Branch { name, commit }));
            }
        }
        Ok(None)
    }

    pub fn file(&self, commit: &str, path: &str) -> Result<Option<Blob>> {
        let listed = self.read(&["ls-tree", "--full-tree", commit, "--", path])?;
        let [mode, _, object, ..] = listed.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        ensure!(mode.starts_with("100"), "{path} is not a regular file");
        Ok(Some(Blob {
            mode: mode.into(),
            bytes: self.bytes(self.command(&["cat-file", "blob", object]))?,
        }))
    }

    /// The paths in a folder.
    pub fn list(&self, commit: &str, folder: &str) -> Result<Vec<String>> {
        let listed = self.read(&[
            "ls-tree",
            "-z",
            "--name-only",
            "--full-tree",
            commit,
            "--",
            &format!("{folder}/"),
        ])?;
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn is_behind(&self, branch: &str) -> bool {
        self.read(&[
            "rev-list",
            "-1",
            &format!("refs/heads/{branch}..{branch}@{{upstream}}"),
        ])
        .is_ok_and(|newer| !newer.is_empty())
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.read(&["merge-base", "--is-ancestor", older, newer])
            .is_ok()
    }

    pub fn mentions(&self, commit: &str, pattern: &str) -> bool {
        self.read(&["grep", "--quiet", "--extended-regexp", pattern, commit])
            .is_ok()
    }

    /// The tree of `commit` with these files put in.
    pub fn tree_with(&self, commit: &str, files: &[(String, Blob)]) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let index = folder.path().join("index");
        let indexed =
            |arguments: &[&str]| self.text(self.command(arguments).env("GIT_INDEX_FILE", &index));
        indexed(&["read-tree", commit])?;
        for (path, blob) in files {
            let store = self.command(&["hash-object", "-w", "--stdin"]);
            let object = self.text(store.stdin_bytes(blob.bytes.clone()))?;
            indexed(&[
                "update-index",
                "--add",
                "--cacheinfo",
                &blob.mode,
                &object,
                path,
            ])?;
        }
        indexed(&["write-tree"])
    }

    pub fn is_checked_out(&self, reference: &str) -> Result<bool> {
        let worktrees = self.read(&["worktree", "list", "--porcelain"])?;
        Ok(worktrees
            .lines()
            .any(|line| line.strip_prefix("branch ") == Some(reference)))
    }
}
