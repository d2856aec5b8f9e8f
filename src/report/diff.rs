//! A unified diff that is fit to show. It has no context lines, since those could hold anything.

use std::ops::Range;

use crate::node::{Content, FileChange};
use crate::syntax::hidden;
use crate::syntax::hunks::{self, Hunk};

/// For a change from the history. The node may no longer name the file, so its text tells whether it is a kubeconfig.
pub fn of_past(change: &FileChange) -> String {
    let mut versions = [&change.before, &change.after].into_iter().flatten();
    let is_kubeconfig =
        versions.any(|bytes| has_a_kubeconfigs_key(&String::from_utf8_lossy(bytes)));
    of(change, is_kubeconfig)
}

fn has_a_kubeconfigs_key(text: &str) -> bool {
    let is_key = |rest: &str| {
        rest.trim_start_matches(['"', '\''])
            .trim_start()
            .starts_with(':')
    };
    ["clusters", "users"]
        .into_iter()
        .any(|key| text.split(key).skip(1).any(is_key))
}

pub fn of(change: &FileChange, is_kubeconfig: bool) -> String {
    let name = |content: &Content| {
        content
            .as_ref()
            .map_or("/dev/null".into(), |_| change.path.display().to_string())
    };
    let mut diff = format!(
        "--- {}\n+++ {}\n",
        name(&change.before),
        name(&change.after)
    );
    if change.path.extension().is_some_and(|end| end == "pem") {
        return diff + "@@ certificates and keys are not shown @@\n";
    }
    let text = |content: &Content| {
        String::from_utf8_lossy(content.as_deref().unwrap_or_default()).into_owned()
    };
    let (before, after) = (text(&change.before), text(&change.after));
    // Lines are compared as they are, and shown with their secrets hidden.
    let (hidden_before, hidden_after) = (
        hidden::file(&change.path, &before),
        hidden::file(&change.path, &after),
    );
    let shown = [&hidden_before, &hidden_after].map(|text| text.split('\n').collect::<Vec<_>>());
    for Hunk { old, new } in hunks::between(&before, &after) {
        diff += &format!("@@ -{} +{} @@\n", numbered(&old), numbered(&new));
        for (sign, lines) in [('-', &shown[0][old]), ('+', &shown[1][new])] {
            for line in lines {
                // A kubeconfig in braces may have anything beside its server.
                let line = if is_kubeconfig && line.contains(['{', ',']) {
                    "<hidden>"
                } else {
                    line
                };
                diff += &format!("{sign}{line}\n");
            }
        }
    }
    diff
}

/// An empty range is named by the line before it.
fn numbered(lines: &Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        count => format!("{},{count}", lines.start + 1),
    }
}
