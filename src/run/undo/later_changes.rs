//! Whether a later change has touched an earlier one's settings. Today's files cannot tell, as the value may be the
//! earlier one again.

use anyhow::Result;

use crate::node::{Content, FileChange, Node};

/// What one version of a file holds of an edit.
#[derive(PartialEq)]
enum Trace {
    Present,
    Absent,
    /// These settings have a third value.
    Overwritten(Vec<String>),
}

pub fn overlap(node: &Node, earlier: &[FileChange], later: &[FileChange]) -> Result<bool> {
    for edit in earlier {
        for next in later.iter().filter(|next| next.path == edit.path) {
            if trace(node, edit, &next.before)? != trace(node, edit, &next.after)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn trace(node: &Node, edit: &FileChange, version: &Content) -> Result<Trace> {
    let mut node = node.clone();
    node.replace_file(&edit.path, version.clone())?;
    let overwritten = node.take_back(edit)?;
    if !overwritten.is_empty() {
        return Ok(Trace::Overwritten(overwritten));
    }
    if node.files.read(&edit.path)? == *version {
        return Ok(Trace::Absent);
    }
    Ok(Trace::Present)
}
