//! Where a person can find a good copy of a damaged file.

use std::cmp::Reverse;
use std::fmt;
use std::path::{Path, PathBuf};

use super::Context;
use crate::node::{Daemon, Node};

pub struct GoodCopy {
    path: PathBuf,
    what: &'static str,
}

impl fmt::Display for GoodCopy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.path.display(), self.what)
    }
}

/// The most recent copy of `path` that the daemon could use.
pub fn best(node: &Node, context: &Context, daemon: &Daemon, path: &Path) -> Option<GoodCopy> {
    let mut candidates = Vec::new();
    let mut consider = |path, what| candidates.push(GoodCopy { path, what });
    if let Some(saved) = (context.saved_copy)(path) {
        consider(saved, "our history");
    }
    consider(path.with_added_extension("backup"), "a backup");
    for other in in_other_revisions(node, path) {
        consider(other, "an earlier revision");
    }
    if let Some(defaults) = &node.profile.default_args
        && let Some(name) = path.file_name()
    {
        consider(
            defaults.join(name),
            "the defaults, without this node's changes",
        );
    }
    candidates
        .into_iter()
        .find(|copy| match node.files.disk.read(&copy.path) {
            Ok(Some(text)) => daemon.could_use(&copy.path, &text),
            _ => false,
        })
}

/// The same file in the snap's other revisions: the nearest earlier one first.
fn in_other_revisions(node: &Node, path: &Path) -> Vec<PathBuf> {
    let Some(current_link) = node.profile.snap_data() else {
        return Vec::new();
    };
    let (Some(folder), Ok(inside)) = (current_link.parent(), path.strip_prefix(&current_link))
    else {
        return Vec::new();
    };
    let mut revisions = Vec::new();
    for entry in node.files.disk.list(folder).unwrap_or_default() {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if let Some(number) = revision_number(&name) {
            revisions.push((number, entry.join(inside)));
        }
    }
    let current = node.revision.as_deref().and_then(revision_number);
    revisions.sort_by_cached_key(|&(number, _)| {
        let is_earlier = current.is_some_and(|current| number < current);
        (!is_earlier, Reverse(number))
    });
    revisions.into_iter().map(|(_, copy)| copy).collect()
}

/// A snap that was installed from a file has revisions like `x2`.
fn revision_number(name: &str) -> Option<u32> {
    name.trim_start_matches('x').parse().ok()
}
