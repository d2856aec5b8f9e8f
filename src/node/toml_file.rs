//! Reads settings, patches and profiles.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::syntax::yaml::toml_mistake;

/// An error names the file and the line. It does not quote the line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    Ok(toml::from_str(&text).map_err(|error| toml_mistake(path, &text, &error))?)
}
