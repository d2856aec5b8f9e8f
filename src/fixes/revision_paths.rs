use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::{Attention, Context, Edit, Finding, Fix};
use crate::host::Disk;
use crate::kube::Component;
use crate::node::Node;
use crate::syntax::args::{Args, Op, Place};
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
    fn problem(&self) -> String {
        format!(
            "{}{} names a revision, which snapd will delete",
            self.old_start, self.rest
        )
    }

    /// Why the path cannot just be rewritten.
    fn doubt(&self, disk: &Disk) -> Option<Finding> {
        let (old, new) = (
            Path::new(self.old_start).join(self.rest),
            Path::new(&self.new_start).join(self.rest),
        );
        let why = if !disk.exists(&new) {
            "does not exist"
        } else if !matches!(disk.metadata(&old), Ok(None))
            && !identical(disk, &old, &new, &mut { MOST_COMPARED })
        {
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

fn pinned(text: &str) -> impl Iterator<Item = Pinned<'_>> {
    text.split(',').filter_map(|item| {
        let (lead, path) = item.split_at(item.find(SNAPS)?);
        // Anywhere else it is part of a longer path, such as a backup's.
        if !lead.is_empty() && !lead.ends_with(['=', ':']) && !lead.ends_with("://") {
            return None;
        }
        let mut steps = path[SNAPS.len()..].splitn(3, '/');
        let (snap, revision, rest) = (steps.next()?, steps.next()?, steps.next());
        revision
            .strip_prefix('x')
            .unwrap_or(revision)
            .parse::<u32>()
            .ok()?;
        let new_start = format!(
            "{SNAPS}{snap}/current{}",
            if rest.is_some() { "/" } else { "" }
        );
        let rest = rest.unwrap_or_default();
        Some(Pinned {
            old_start: &path[..path.len() - rest.len()],
            new_start,
            rest: rest.trim_start_matches('/'),
        })
    })
}

fn identical(disk: &Disk, old: &Path, new: &Path, budget: &mut usize) -> bool {
    if matches!((disk.resolve(old), disk.resolve(new)), (Ok(old), Ok(new)) if old == new) {
        return true;
    }
    if !disk
        .metadata(old)
        .is_ok_and(|metadata| metadata.is_some_and(|metadata| metadata.is_dir()))
    {
        return matches!((disk.read(old), disk.read(new)), (Ok(old), Ok(new)) if old == new);
    }
    let (Ok(old), Ok(new)) = (disk.list(old), disk.list(new)) else {
        return false;
    };
    let same_names = old
        .iter()
        .map(|path| path.file_name())
        .eq(new.iter().map(|path| path.file_name()));
    let Some(left) = budget.checked_sub(old.len()).filter(|_| same_names) else {
        return false;
    };
    *budget = left;
    old.iter()
        .zip(&new)
        .all(|(old, new)| identical(disk, old, new, budget))
}

fn find(node: &Node, _: &Context) -> Vec<Finding> {
    let mut found: Vec<_> = node
        .readable_args()
        .flat_map(|(component, args)| in_args(node, component, args))
        .collect();
    for path in node.kubeconfig_paths() {
        match in_kubeconfig(node, &path) {
            Ok(findings) => found.extend(findings),
            Err(why) => found.push(Finding::manual(why, "")),
        }
    }
    found
}

/// Most files use variables or embed everything, and need no closer look.
fn names_a_snap(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, SNAPS.as_bytes()).is_some()
}

fn in_args(node: &Node, component: Component, args: &Args) -> Vec<Finding> {
    if !args.files.iter().any(|file| names_a_snap(file.bytes())) {
        return Vec::new();
    }
    // One edit rewrites a revision throughout a flag, so one doubtful path holds back the others.
    let mut by_flag: BTreeMap<(&str, &str), Vec<Pinned>> = BTreeMap::new();
    for flag in args.flags().filter(|flag| flag.known) {
        pinned(flag.value()).for_each(|path| {
            by_flag
                .entry((&flag.name, path.old_start))
                .or_default()
                .push(path)
        });
    }
    let findings = by_flag.into_iter().map(|((name, old), paths)| {
        let doubt = paths.iter().find_map(|path| path.doubt(&node.files.disk));
        let op = Op::Substitute(name.into(), old.into(), paths[0].new_start.clone());
        let finding = doubt.unwrap_or_else(|| Finding::edit(paths[0].problem(), component, op));
        finding
            .at(args.place_where(|flag| flag.name == name && flag.value().contains(old)))
            .if_read(node, component)
    });
    findings.collect()
}

fn in_kubeconfig(node: &Node, path: &Path) -> Result<Vec<Finding>> {
    let Some(bytes) = node.files.read_if(path, names_a_snap)? else {
        return Ok(Vec::new());
    };
    let document = Yaml::parse(path, &bytes)?;
    let (mut found, mut changes, mut first) = (Vec::new(), Vec::new(), None);
    for scalar in document
        .scalars()
        .into_iter()
        .filter(|scalar| scalar.text.starts_with(SNAPS))
    {
        let Some(pinned) = pinned(&scalar.text).next() else {
            continue;
        };
        let place = Place::at(path, &bytes, scalar.span.start);
        if let Some(doubt) = pinned.doubt(&node.files.disk) {
            found.push(doubt.at(place));
        } else {
            changes.push((
                scalar,
                scalar.text.replacen(pinned.old_start, &pinned.new_start, 1),
            ));
            first.get_or_insert((pinned.problem(), place));
        }
    }
    if let Some((problem, place)) = first {
        let remedy = "point the file's paths at current";
        let edit = Edit::write(path, yaml::replace(path, &bytes, &changes)?, remedy);
        found.push(Finding::change(problem, remedy, vec![edit]).at(place));
    }
    Ok(found)
}
