//! Takes one of our edits out of a file that others may have edited since.

use anyhow::Result;

use super::{FileChange, Node};

impl Node {
    /// Gives the settings that someone has changed since, and that therefore stay as they are.
    pub fn take_back(&mut self, change: &FileChange) -> Result<Vec<String>> {
        let now = self.files.read(&change.path)?;
        if now == change.after || now == change.before {
            self.replace_file(&change.path, change.before.clone())?;
            return Ok(Vec::new());
        }
        let [before, after, now] = [&change.before, &change.after, &now]
            .map(|content| content.as_deref().unwrap_or_default());
        match diffy::merge_bytes(after, now, before) {
            Ok(merged) => {
                self.replace_file(&change.path, Some(merged.into()))?;
                Ok(Vec::new())
            }
            Err(_) => Ok(vec!["the same lines".into()]),
        }
    }
}
