//! Files that are ours alone, and so are written whole.

use std::path::PathBuf;

use anyhow::Result;

use crate::finding::{Edit, Purpose};
use crate::node::Node;

/// The edits after which, of `all` these files, only the wanted ones exist.
pub fn leave_exactly<Text: AsRef<[u8]>>(
    node: &Node,
    all: impl IntoIterator<Item = PathBuf>,
    wanted: &[(PathBuf, Text)],
    purpose: &Purpose,
) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for path in all {
        let content = wanted
            .iter()
            .find(|(wanted, _)| *wanted == path)
            .map(|(_, text)| text.as_ref().into());
        if node.files.read(&path)? != content {
            edits.push(Edit::File {
                path,
                content,
                purpose: purpose.clone(),
            });
        }
    }
    Ok(edits)
}
