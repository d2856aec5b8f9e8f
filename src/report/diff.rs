//! A unified diff that is fit to show. It has no context lines, since those could hold anything.

use crate::node::{Content, FileChange};
use crate::secrets;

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
    for hunk in diffy::DiffOptions::new()
        .set_context_len(0)
        .create_patch(&before, &after)
        .hunks()
    {
        diff += &format!("@@ -{} +{} @@\n", hunk.old_range(), hunk.new_range());
        for (sign, range, lines) in [
            ('-', hunk.old_range(), &shown[0]),
            ('+', hunk.new_range(), &shown[1]),
        ] {
            for line in lines
                .iter()
                .skip(range.start().saturating_sub(1))
                .take(range.len())
            {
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
