use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding, Purpose};
use crate::host::Disk;
use crate::node::{Daemon, Node};
use crate::syntax::Place;
use crate::syntax::args::Op;
use crate::syntax::yaml::{self, Yaml};

pub const FIX: Fix = Fix {
    id: "revision-paths",
    summary: "Point paths at a snap's current revision",
    explanation: "snapd deletes a snap's old revisions, so a path under /var/snap/NAME/<revision>/ stops working a \
        few refreshes later. The fix rewrites it to `current` in args files and kubeconfigs, where the file exists \
        there and the old one is gone or identical. Two files that differ may be two keys, and are left for a person.",
    needs: Attention::Unattended,
    find,
};

const SNAPS: &str = "/var/snap/";
/// How many entries of two folders are compared before they count as different.
const MOST_COMPARED: usize = 200;

/// A path into one revision.
struct Pinned<'a> {
    /// Through the revision and its slash.
    old_start: &'a str,
    new_start: String,
    rest: &'a str,
}

impl Pinned<'_> {
    fn path(&self) -> PathBuf {
        Path::new(self.old_start).join(self.rest)
    }

    fn problem(&self) -> String {
        format!(
            "{}{} names a revision, which snapd will delete",
            self.old_start, self.rest
        )
    }

    /// Why the path cannot just be rewritten.
    fn doubt(&self, disk: &Disk) -> Option<Finding> {
        let old = self.path();
        let new = Path::new(&self.new_start).join(self.rest);
        let old_is_gone = matches!(disk.metadata(&old), Ok(None));
        let mut budget = MOST_COMPARED;
        let why = if !disk.exists(&new) {
            "does not exist"
        } else if !old_is_gone && !identical(disk, &old, &new, &mut budget) {
            "differs from it"
        } else {
            return None;
        };
        let problem = format!("{}, but {} {why}", self.problem(), new.display());
        Some(Finding::manual(
            problem,
            "put the right content under current, and point the path there",
        ))
    }
}

/// The paths into a revision among a list's items.
fn pinned(text: &str) -> impl Iterator<Item = Pinned<'_>> {
    text.split(',').filter_map(pinned_item)
}

fn pinned_item(item: &str) -> Option<Pinned<'_>> {
    let (lead, path) = item.split_at(item.find(SNAPS)?);
    // Anywhere else it is part of a longer path, such as a backup's.
    if !lead.is_empty() && !lead.ends_with(['=', ':']) && !lead.ends_with("://") {
        return None;
    }
    let mut steps = path[SNAPS.len()..].splitn(3, '/');
    let snap = steps.next()?;
    let revision = steps.next()?;
    let number = revision.strip_prefix('x').unwrap_or(revision);
    if number.parse::<u32>().is_err() {
        return None;
    }
    let mut new_start = format!("{SNAPS}{snap}/current");
    let rest = steps.next();
    if rest.is_some() {
        new_start.push('/');
    }
    let rest = rest.unwrap_or_default();
    Some(Pinned {
        old_start: &path[..path.len() - rest.len()],
        new_start,
        rest: rest.trim_start_matches('/'),
    })
}

fn identical(disk: &Disk, old: &Path, new: &Path, budget: &mut usize) -> bool {
    if matches!((disk.resolve(old), disk.resolve(new)), (Ok(old), Ok(new)) if old == new) {
        return true;
    }
    let is_folder = matches!(disk.metadata(old), Ok(Some(metadata)) if metadata.is_dir());
    if !is_folder {
        return matches!((disk.read(old), disk.read(new)), (Ok(old), Ok(new)) if old == new);
    }
    let (Ok(old), Ok(new)) = (disk.list(old), disk.list(new)) else {
        return false;
    };
    let same_names = old
        .iter()
        .map(|path| path.file_name())
        .eq(new.iter().map(|path| path.file_name()));
    if !same_names || old.len() > *budget {
        return false;
    }
    *budget -= old.len();
    old.iter()
        .zip(&new)
        .all(|(old, new)| identical(disk, old, new, budget))
}

fn find(node: &Node, _: &Context) -> Vec<Finding> {
    let mut found = Vec::new();
    for daemon in node.daemons() {
        found.extend(in_settings(node, daemon));
    }
    for path in node.kubeconfig_paths() {
        match in_kubeconfig(node, &path) {
            Ok(findings) => found.extend(findings),
            Err(why) => found.push(Finding::manual(why, "").about(Fault::UnreadableFile(path))),
        }
    }
    found
}

/// Most kubeconfigs embed everything, and need no closer look.
fn names_a_snap(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, SNAPS.as_bytes()).is_some()
}

fn in_settings(node: &Node, daemon: &Daemon) -> Vec<Finding> {
    let component = daemon.component;
    // One edit rewrites a revision throughout a flag, so one doubtful path holds back the others.
    let mut by_flag_and_revision: BTreeMap<(&str, &str), Vec<Pinned>> = BTreeMap::new();
    let mut last_assignments = BTreeMap::new();
    for (position, assignment) in daemon.assignments().enumerate() {
        if !assignment.known {
            continue;
        }
        for path in pinned(assignment.value) {
            let key = (assignment.name, path.old_start);
            by_flag_and_revision.entry(key).or_default().push(path);
            last_assignments.insert(key, position);
        }
    }
    if by_flag_and_revision.is_empty() {
        return Vec::new();
    }
    let origins = daemon.origins();
    let mut found = Vec::new();
    for ((name, old_start), paths) in by_flag_and_revision {
        let first = &paths[0];
        let finding = match paths.iter().find_map(|path| path.doubt(&node.files.disk)) {
            Some(doubt) => doubt,
            None => {
                let op = Op::Substitute(name.into(), old_start.into(), first.new_start.clone());
                Finding::edit(first.problem(), component, op)
            }
        };
        let fault = Fault::PinnedFlag {
            component,
            flag: name.into(),
            path: first.path(),
        };
        let origin = origins[last_assignments[&(name, old_start)]].clone();
        found.push(finding.about(fault).at(origin).if_read(node, component));
    }
    found
}

fn in_kubeconfig(node: &Node, path: &Path) -> Result<Vec<Finding>> {
    let Some(bytes) = node.files.read_if(path, names_a_snap)? else {
        return Ok(Vec::new());
    };
    let document = Yaml::parse(path, &bytes)?;
    let fault = |pinned: &Pinned| Fault::PinnedKubeconfig {
        kubeconfig: path.into(),
        path: pinned.path(),
    };
    let mut found = Vec::new();
    let mut changes = Vec::new();
    let mut first_changed = None;
    let line_feeds: Vec<usize> = memchr::memchr_iter(b'\n', &bytes).collect();
    for scalar in document.scalars() {
        if !scalar.text.starts_with(SNAPS) {
            continue;
        }
        let Some(pinned) = pinned(&scalar.text).next() else {
            continue;
        };
        let place = Place {
            file: path.into(),
            line: Some(1 + line_feeds.partition_point(|&at| at < scalar.span.start)),
        };
        if let Some(doubt) = pinned.doubt(&node.files.disk) {
            found.push(doubt.about(fault(&pinned)).at(place));
        } else {
            let new_text = scalar.text.replacen(pinned.old_start, &pinned.new_start, 1);
            changes.push((scalar, new_text));
            first_changed.get_or_insert((pinned, place));
        }
    }
    if let Some((pinned, place)) = first_changed {
        let purpose = Purpose::PointAtCurrentRevision;
        let edit = Edit::write(
            path,
            yaml::replace(path, &bytes, &changes)?,
            purpose.clone(),
        );
        let finding = Finding::change(pinned.problem(), purpose, vec![edit]);
        found.push(finding.about(fault(&pinned)).at(place));
    }
    Ok(found)
}
