//! `hook backport`: tries one patch on each release branch of a distribution, and commits it where it applies.

mod git;
mod table;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use self::git::{Blob, Git};
use self::table::{CONFLICT, Row, Table};
use crate::fixes::{Patch, edited, patches};
use crate::host::{Disk, Host};
use crate::kube::{Minor, Role, Tracks};
use crate::node::settings::Settings;
use crate::node::{Node, Profile};
use crate::report::SCHEMA;

const PLACEHOLDER: &str = "{track}";

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "PATCH.toml")]
    patch: PathBuf,
    /// The distribution's git repository
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The tracks to try, such as 1.24..1.35
    #[arg(long, value_name = "RANGE")]
    tracks: Tracks,
    /// Make a branch backport/ID/TRACK wherever the patch applies
    #[arg(long)]
    commit: bool,
    /// The name of each track's branch, such as '{track}-strict'
    #[arg(long, value_name = "PATTERN", default_value = PLACEHOLDER)]
    branch_pattern: String,
    /// The folder of the default args files
    #[arg(
        long,
        value_name = "PATH",
        default_value = "microk8s-resources/default-args"
    )]
    default_args: PathBuf,
    /// The folder that the snap ships as nodehooks/patches.d [default: that, beside the default args]
    #[arg(long, value_name = "PATH")]
    patches_dir: Option<PathBuf>,
    /// The profile by which the args files are read
    #[arg(long, value_name = "NAME", default_value = "microk8s")]
    distribution: String,
}

struct Backport<'a> {
    options: &'a Options,
    git: Git<'a>,
    profile: Rc<Profile>,
    id: String,
    bytes: Vec<u8>,
    patch: Patch,
}

pub fn run(host: &Host, options: &Options) -> Result<Table> {
    let tracks = options
        .tracks
        .each()
        .context("--tracks needs both ends, such as 1.24..1.35")?;
    ensure!(
        options.branch_pattern.contains(PLACEHOLDER),
        "--branch-pattern needs {PLACEHOLDER} in it, as in '{PLACEHOLDER}-strict'"
    );
    let bytes = Disk::new(None)
        .read(&options.patch)?
        .with_context(|| format!("{} is missing", options.patch.display()))?;
    let profile = Profile::all(host)?.find(|profile| {
        profile
            .as_ref()
            .map_or(true, |profile| profile.name == options.distribution)
    });
    let profile = profile
        .with_context(|| format!("there is no profile named {}", options.distribution))??;
    let (id, patch) = (
        patches::id_of(&options.patch)?,
        Patch::parse(&options.patch, &bytes)?,
    );
    let backport = Backport {
        options,
        git: Git(&options.repo),
        profile: Rc::new(profile),
        id,
        bytes,
        patch,
    };
    let below_top = backport.git.read(&["rev-parse", "--show-prefix"])?;
    ensure!(
        below_top.is_empty(),
        "{} is not the top of its repository",
        options.repo.display()
    );

    let rows: Vec<Row> = tracks
        .map(|track| backport.row(track))
        .collect::<Result<_>>()?;
    ensure!(
        rows.iter().any(|row| row.branch.is_some()),
        "{} has no branch named like {} for these tracks; fetch them, or pass --branch-pattern",
        options.repo.display(),
        options.branch_pattern
    );
    Ok(Table {
        schema: SCHEMA,
        patch: backport.id,
        tracks: rows,
    })
}

/// A path as git spells it.
fn in_repo(folder: &Path, name: &str) -> String {
    let path = folder.join(name);
    path.iter()
        .filter(|step| *step != ".")
        .map(|step| step.to_string_lossy())
        .collect::<Vec<_>>()
        .join("/")
}

impl Backport<'_> {
    fn row(&self, track: Minor) -> Result<Row> {
        let found = self.git.find_branch(
            &self
                .options
                .branch_pattern
                .replace(PLACEHOLDER, &track.to_string()),
        )?;
        let branch = found.as_ref().map(|(_, name)| name.clone());
        let mut row = Row {
            track,
            branch,
            result: "applies",
            detail: String::new(),
            backport: None,
            warning: None,
        };
        if !self.patch.tracks.contains(track) {
            return Ok(Row {
                result: "out of range",
                detail: format!("the patch is for {}", self.patch.tracks),
                ..row
            });
        }
        let Some((base, branch)) = found else {
            return Ok(Row {
                result: "no branch",
                ..row
            });
        };
        let unhooked =
            "the branch does not call the hooks yet, so existing nodes would not get the patch";
        let warnings = [
            (
                !self.git.mentions(&base, "hook-(install|refresh)"),
                unhooked,
            ),
            (
                self.git.is_behind(&branch),
                "the local branch is behind its upstream",
            ),
        ];
        let warnings: Vec<&str> = warnings
            .into_iter()
            .filter_map(|(holds, warning)| holds.then_some(warning))
            .collect();
        row.warning = (!warnings.is_empty()).then(|| warnings.join("; "));
        let files = match self.files(&base, track) {
            Ok(files) if files.is_empty() => {
                return Ok(Row {
                    result: "already there",
                    ..row
                });
            }
            Ok(files) => files,
            Err(why) => {
                return Ok(Row {
                    result: CONFLICT,
                    detail: format!("{why:#}"),
                    ..row
                });
            }
        };
        let names: Vec<&str> = files
            .iter()
            .filter_map(|(path, _)| path.rsplit('/').next())
            .collect();
        row.detail = format!("writes {}", names.join(", "));
        if !self.patch.roles.contains(&Role::ControlPlane) {
            row.detail += "; the defaults stay, as a new node starts as a control plane";
        }
        if self.options.commit {
            let suffix = self
                .options
                .branch_pattern
                .rsplit(PLACEHOLDER)
                .next()
                .unwrap_or_default();
            let name = format!("backport/{}/{track}{suffix}", self.id);
            match self.commit(&base, &name, track, &files)? {
                Ok(()) => row.backport = Some(name),
                Err(why) => (row.result, row.detail) = (CONFLICT, format!("{name} {why}")),
            }
        }
        Ok(row)
    }

    /// The files that the branch lacks. An error is a conflict.
    fn files(&self, base: &str, track: Minor) -> Result<Vec<(String, Blob)>> {
        let options = self.options;
        let folder = self
            .profile
            .args_folder
            .as_deref()
            .context("this distribution has no folder of args files")?;
        let root = tempfile::tempdir()?;
        let on_node = root.path().join(folder.strip_prefix("/").unwrap_or(folder));
        fs_err::create_dir_all(&on_node)?;
        let mut defaults = Vec::new();
        for component in self.profile.layout(Some(track)).services.values().flatten() {
            let path = in_repo(&options.default_args, component.name());
            if let Some(blob) = self.git.file(base, &path)? {
                fs_err::write(on_node.join(component.name()), &blob.bytes)?;
                defaults.push((folder.join(component.name()), path, blob.mode));
            }
        }
        ensure!(
            !defaults.is_empty(),
            "{} holds no args files; pass --default-args",
            options.default_args.display()
        );
        // A host name lets the node-name fix judge the patch.
        fs_err::create_dir(root.path().join("etc"))?;
        fs_err::write(root.path().join("etc/hostname"), "node")?;

        let mut files = Vec::new();
        let mut node = Node::read(
            &Disk::new(Some(root.path().into())),
            self.profile.clone(),
            Some(track),
        )?;
        // As a control plane, so that every component's faults count.
        node.role = Role::ControlPlane;
        let after = edited(
            &node,
            &patches::checked_edits(&self.patch, &node, &Settings::default())?,
        )?;
        for change in after
            .files
            .changes()
            .into_iter()
            .filter(|_| self.patch.roles.contains(&Role::ControlPlane))
        {
            let default = defaults
                .iter()
                .find(|(on_node, ..)| *on_node == change.path)
                .zip(change.after);
            files.extend(default.map(|((_, path, mode), bytes)| {
                (
                    path.clone(),
                    Blob {
                        mode: mode.clone(),
                        bytes: bytes.to_vec(),
                    },
                )
            }));
        }
        let beside = options.default_args.with_file_name("nodehooks/patches.d");
        let patches_dir = options.patches_dir.as_ref().unwrap_or(&beside);
        let path = in_repo(patches_dir, &format!("{}.toml", self.id));
        for other in self
            .git
            .list(base, &in_repo(patches_dir, ""))?
            .iter()
            .filter(|other| other.ends_with(".toml") && **other != path)
        {
            let parsed = self
                .git
                .file(base, other)?
                .and_then(|blob| Patch::parse(other.as_ref(), &blob.bytes).ok());
            let shares_a_role = |other: &Patch| {
                other
                    .roles
                    .iter()
                    .any(|role| self.patch.roles.contains(role))
            };
            let rival = parsed.filter(|other| other.tracks.contains(track) && shares_a_role(other));
            rival
                .iter()
                .try_for_each(|rival| patches::agree(&self.patch, rival, other, &node))?;
        }
        match self.git.file(base, &path)? {
            Some(present) if present.bytes == self.bytes => {}
            Some(_) => bail!("{path} is there with other content; give the new patch a new name"),
            None => files.push((
                path,
                Blob {
                    mode: "100644".into(),
                    bytes: self.bytes.clone(),
                },
            )),
        }
        Ok(files)
    }

    /// Makes or renews the branch. The inner error says why one that exists was left alone.
    fn commit(
        &self,
        base: &str,
        name: &str,
        track: Minor,
        files: &[(String, Blob)],
    ) -> Result<Result<(), &'static str>> {
        let (git, reference) = (&self.git, format!("refs/heads/{name}"));
        let tree = git.tree_with(base, files)?;
        let old = git.commit_of(&reference);
        if let Some(old) = &old {
            let shown = git.read(&["show", "--no-patch", "--format=%T%n%P%n%B", old])?;
            let mut lines = shown.lines();
            let (old_tree, parent) = (
                lines.next().unwrap_or_default(),
                lines.next().unwrap_or_default(),
            );
            if old_tree == tree && parent == base {
                return Ok(Ok(()));
            }
            // The trailer matches only a commit of ours that nobody has amended or built on.
            let ours = lines.any(|line| line.strip_prefix("Backport-Tree: ") == Some(old_tree));
            if !ours
                || git
                    .read(&["merge-base", "--is-ancestor", parent, base])
                    .is_err()
            {
                return Ok(Err("holds other work; delete or rename it"));
            } else if git.is_checked_out(&reference)? {
                return Ok(Err(
                    "is out of date and checked out; switch to another branch",
                ));
            }
        }
        let message = format!(
            "Backport {} to {track}\n\n{}\n\nBackport-Tree: {tree}",
            self.id, self.patch.summary
        );
        let commit = git.read(&["commit-tree", &tree, "-p", base, "-m", &message])?;
        git.read(&[
            "update-ref",
            &reference,
            &commit,
            old.as_deref().unwrap_or_default(),
        ])?;
        Ok(Ok(()))
    }
}
