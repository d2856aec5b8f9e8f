//! `hook backport`: tries one patch on each release branch of a distribution, and commits it where it applies.

mod commit;
mod files;
mod git;
mod table;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use self::commit::CommitOutcome;
use self::git::{Blob, Branch, Git};
use self::table::{Row, Table, TrackResult};
use crate::fixes::{Patch, patches};
use crate::host::{Disk, Host};
use crate::kube::{Minor, Role, Tracks};
use crate::node::Profile;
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
    let backport = Backport {
        options,
        git: Git(&options.repo),
        profile: Rc::new(profile_named(host, &options.distribution)?),
        id: patches::id_of(&options.patch)?,
        patch: Patch::parse_for(host, &options.patch, &bytes)?,
        bytes,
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

fn profile_named(host: &Host, name: &str) -> Result<Profile> {
    for profile in Profile::all(host)? {
        let profile = profile?;
        if profile.name == name {
            return Ok(profile);
        }
    }
    bail!("there is no profile named {name}")
}

impl Backport<'_> {
    fn row(&self, track: Minor) -> Result<Row> {
        let name = self
            .options
            .branch_pattern
            .replace(PLACEHOLDER, &track.to_string());
        let branch = self.git.find_branch(&name)?;
        let mut row = Row {
            track,
            branch: branch.as_ref().map(|branch| branch.name.clone()),
            result: TrackResult::Applies,
            detail: String::new(),
            backport: None,
            warning: None,
        };
        if let Some(named) = &self.patch.distributions
            && !self.patch.is_for(&self.profile)
        {
            row.result = TrackResult::OutOfRange;
            row.detail = format!(
                "the patch is for {}, and --distribution is {}",
                named.join(", "),
                self.profile.name
            );
            return Ok(row);
        }
        if !self.patch.tracks.contains(track) {
            row.result = TrackResult::OutOfRange;
            row.detail = format!("the patch is for {}", self.patch.tracks);
            return Ok(row);
        }
        let Some(branch) = branch else {
            row.result = TrackResult::NoBranch;
            return Ok(row);
        };
        row.warning = self.warning(&branch);
        let files = match self.files(&branch.commit, track) {
            Ok(files) => files,
            Err(why) => {
                row.result = TrackResult::Conflicts;
                row.detail = format!("{why:#}");
                return Ok(row);
            }
        };
        if files.is_empty() {
            row.result = TrackResult::AlreadyThere;
            return Ok(row);
        }
        row.detail = self.what_is_written(&files);
        if self.options.commit {
            let name = self.backport_branch(track);
            match self.commit(&branch.commit, &name, track, &files)? {
                CommitOutcome::UpToDate => row.backport = Some(name),
                CommitOutcome::Refused(why) => {
                    row.result = TrackResult::Conflicts;
                    row.detail = format!("{name} {why}");
                }
            }
        }
        Ok(row)
    }

    fn warning(&self, branch: &Branch) -> Option<String> {
        let mut warnings = Vec::new();
        if !self.git.mentions(&branch.commit, "hook-(install|refresh)") {
            warnings.push(
                "the branch does not call the hooks yet, so existing nodes would not get the patch",
            );
        }
        if self.git.is_behind(&branch.name) {
            warnings.push("the local branch is behind its upstream");
        }
        if warnings.is_empty() {
            return None;
        }
        Some(warnings.join("; "))
    }

    fn what_is_written(&self, files: &[(String, Blob)]) -> String {
        let names: Vec<&str> = files
            .iter()
            .filter_map(|(path, _)| path.rsplit('/').next())
            .collect();
        let mut text = format!("writes {}", names.join(", "));
        if !self.patch.roles.contains(&Role::ControlPlane) {
            text += "; the defaults stay, as a new node starts as a control plane";
        }
        text
    }

    fn backport_branch(&self, track: Minor) -> String {
        let pattern = &self.options.branch_pattern;
        let suffix = pattern.rsplit(PLACEHOLDER).next().unwrap_or_default();
        format!("backport/{}/{track}{suffix}", self.id)
    }
}
