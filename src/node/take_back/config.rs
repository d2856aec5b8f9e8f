//! For a daemon's config file, field by field.

use std::collections::BTreeSet;
use std::path::Path;

use super::{TakenBack, Versions, lines};
use crate::syntax::yaml::{Document, Leaves};

/// Nothing, if a version cannot be read.
pub fn take_back(path: &Path, versions: Versions) -> Option<TakenBack> {
    let parse = |bytes: &[u8]| Document::parse(path, bytes.into()).ok();
    let original = parse(versions.before)?;
    let mut result = parse(versions.now)?;
    let before = original.leaves();
    let after = parse(versions.after)?.leaves();
    let now = result.leaves();

    let mut conflicts = Vec::new();
    let fields = BTreeSet::from_iter(before.keys().chain(after.keys()));
    for field in fields {
        let old = before.get(field);
        // A map that we emptied or filled is taken back by way of its entries.
        let is_map = has_entries(&before, field) || has_entries(&after, field);
        if old == after.get(field) || old == now.get(field) || is_map {
            continue;
        }
        if now.get(field) != after.get(field) {
            conflicts.push(field.join("."));
            continue;
        }
        let keys: Vec<&str> = field.iter().map(String::as_str).collect();
        let restored = match old {
            Some(value) => result.with_as_in(&original, &keys, value),
            None => result.without(&keys),
        };
        match restored {
            Ok(restored) => result = restored,
            Err(_) => conflicts.push(field.join(".")),
        }
    }

    // A line merge also brings back each line's place and spelling. It is blind to meaning, so it must agree.
    if let Some(merged) = lines::merged(versions).and_then(|bytes| parse(&bytes))
        && merged.leaves() == result.leaves()
    {
        result = merged;
    }
    Some(TakenBack {
        bytes: result.bytes.to_vec(),
        conflicts,
    })
}

fn has_entries(leaves: &Leaves, field: &[String]) -> bool {
    let mut from_field = leaves.range(field.to_vec()..).map(|(keys, _)| keys);
    from_field
        .find(|keys| *keys != field)
        .is_some_and(|keys| keys.starts_with(field))
}
