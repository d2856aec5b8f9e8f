//! Reads settings, patches and profiles.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::syntax::args::Place;

/// An error names the file and the line. It does not quote the line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    toml::from_str(&text).map_err(|error| {
        let place = error.span().map_or(Place::file(path), |span| {
            Place::at(path, text.as_bytes(), span.start)
        });
        anyhow!(
            "{place}: {}; mend the line (the file is TOML, in UTF-8)",
            error.message().trim_end()
        )
    })
}

/// A built-in file's name, and the JSON that the build has made of it.
macro_rules! built_in {
    ($folder:literal, $name:literal) => {
        (
            $name,
            include_str!(concat!(
                env!("OUT_DIR"),
                "/src/",
                $folder,
                "/",
                $name,
                ".json"
            )),
        )
    };
}
pub(crate) use built_in;
