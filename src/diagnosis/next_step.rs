//! What to do about a dead daemon. It names `hook restore` only where that would put something back.

use crate::host::services::Service;
use crate::node::{IfDeleted, Node};
use crate::store::last_good::LastGood;

/// Words of a fatal line that no setting is behind, each with what to do.
const OF_THE_MACHINE: [(&str, &str); 3] = [
    ("no space left on device", "free some space (df -h; df -i)"),
    (
        "read-only file system",
        "make that file system writable (findmnt -O ro; dmesg)",
    ),
    ("Failed at step EXEC", "install that program again"),
];

pub fn for_the_machine(fatal_line: &str) -> Option<&'static str> {
    let (_, step) = OF_THE_MACHINE
        .iter()
        .find(|(words, _)| fatal_line.contains(words))?;
    Some(step)
}

/// Whether a restore has anything to put back. It leaves units alone, and a pod's image and probes.
pub fn is_restorable(record: &LastGood, node: &Node) -> bool {
    let mut after = node.clone();
    let restored = record
        .files()
        .and_then(|files| after.put_back(record.component, &files, IfDeleted::WriteAgain));
    // A restore that refuses says why, and what to do.
    restored.is_err() || record.differences(&after) != record.differences(node)
}

/// For a daemon whose settings differ from this record.
pub fn after_edit(record: &LastGood, node: &Node, service: &Service) -> String {
    if is_restorable(record, node) {
        return format!("hook restore {}", record.component);
    }
    if service.is_static_pod() {
        return "take that edit back by hand; the kubelet starts the pod by itself".into();
    }
    format!(
        "take that edit back by hand, then systemctl daemon-reload; systemctl restart {}",
        service.unit
    )
}
