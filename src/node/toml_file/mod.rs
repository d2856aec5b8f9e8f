//! Reads settings, patches and profiles.

mod typed;

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::syntax::args::Place;

/// An error names the file and the line. It does not quote the line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    typed::from_text(&text).map_err(|mistake| {
        let place = match mistake.offset {
            Some(offset) => Place::at(path, text.as_bytes(), offset),
            None => Place::file(path),
        };
        anyhow!(
            "{place}: {}; correct the line (the file is TOML, in UTF-8)",
            mistake.message.trim_end()
        )
    })
}
