//! Takes one of our edits out of a file that others may have edited since.

mod args;
mod config;
mod lines;
#[cfg(test)]
mod tests;
mod yaml;

use anyhow::Result;

use super::{FileChange, Node};

/// A file on each side of our edit, and as it is today.
#[derive(Clone, Copy)]
struct Versions<'a> {
    before: &'a [u8],
    after: &'a [u8],
    now: &'a [u8],
}

struct TakenBack {
    bytes: Vec<u8>,
    /// The settings that stay as they are, by name and never by value.
    conflicts: Vec<String>,
}

impl Node {
    /// Gives the settings that someone has changed since, and that therefore stay as they are.
    pub fn take_back(&mut self, change: &FileChange) -> Result<Vec<String>> {
        let path = &change.path;
        let now = self.files.read(path)?;
        if now == change.before {
            return Ok(Vec::new());
        }
        if now == change.after {
            self.replace_file(path, change.before.clone())?;
            return Ok(Vec::new());
        }
        let Some(now) = now else {
            return Ok(vec!["the file was deleted".into()]);
        };
        let Some(after) = &change.after else {
            return Ok(vec!["the file was written anew".into()]);
        };
        let versions = Versions {
            before: change.before.as_deref().unwrap_or_default(),
            after,
            now: &now,
        };
        let taken_back = args::take_back(&self.args_files_at(path), versions)
            .or_else(|| {
                if self
                    .daemons()
                    .any(|daemon| daemon.reads_as_config(path, &self.files))
                {
                    config::take_back(path, versions)
                } else {
                    yaml::take_back(path, versions)
                }
            })
            .unwrap_or_else(|| lines::take_back(versions));
        if change.before.is_none() && taken_back.bytes.is_empty() {
            self.replace_file(path, None)?;
        } else if *taken_back.bytes != *now {
            self.replace_file(path, Some(taken_back.bytes.into()))?;
        }
        Ok(taken_back.conflicts)
    }
}
