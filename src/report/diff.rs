//! A unified diff that is fit to show. It has no context lines, since those could hold anything.

use std::ops::Range;

use crate::node::{Content, FileChange};
use crate::secrets;
use crate::syntax::hunks::{self, Hunk};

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
    let (hidden_before, hidden_after) = (secrets::text(&before), secrets::text(&after));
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
