//! Reads settings, patches and profiles.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::syntax::args::Place;

/// An error names the file and the line. It does not quote the line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    toml::from_str(&text).map_err(|error| {
        let place = match error.span() {
            Some(span) => Place::at(path, text.as_bytes(), span.start),
            None => Place::file(path),
        };
        anyhow!(
            "{place}: {}; correct the line (the file is TOML, in UTF-8)",
            error.message().trim_end()
        )
    })
}
