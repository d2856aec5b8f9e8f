//! Where something is written.

use std::fmt;
use std::path::{Path, PathBuf};

/// A file, and perhaps a line of it, as they are on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: PathBuf,
    pub line: Option<usize>,
}

impl Place {
    pub fn file(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            line: None,
        }
    }

    pub fn at(file: &Path, bytes: &[u8], offset: usize) -> Self {
        let line_feeds = memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]);
        Self {
            file: file.into(),
            line: Some(1 + line_feeds.count()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file.display()),
            None => write!(f, "{}", self.file.display()),
        }
    }
}
