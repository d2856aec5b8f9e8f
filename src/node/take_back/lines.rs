//! For text whose settings are not known.

use super::{TakenBack, Versions};

pub fn take_back(versions: Versions) -> TakenBack {
    match merged(versions).or_else(|| added_to_our_file(versions)) {
        Some(bytes) => TakenBack {
            bytes,
            conflicts: Vec::new(),
        },
        None => TakenBack {
            bytes: versions.now.into(),
            conflicts: vec!["the same lines".into()],
        },
    }
}

/// Nothing, if someone has edited our lines or their neighbours.
pub fn merged(versions: Versions) -> Option<Vec<u8>> {
    diffy::merge_bytes(versions.after, versions.now, versions.before).ok()
}

/// The lines that others added to a file that we created, if all of ours are still there.
fn added_to_our_file(versions: Versions) -> Option<Vec<u8>> {
    if !versions.before.is_empty() {
        return None;
    }
    let is_line_end = |byte: &u8| *byte == b'\n';
    let mut ours = versions.after.split_inclusive(is_line_end).peekable();
    let mut theirs = Vec::new();
    for line in versions.now.split_inclusive(is_line_end) {
        if ours.next_if_eq(&line).is_none() {
            theirs.extend(line);
        }
    }
    ours.next().is_none().then_some(theirs)
}
