//! Reads settings, patches and profiles.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::syntax::Place;

/// An error names the file and the line. It does not quote the line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(bytes);
    toml::from_str(&text).map_err(|mistake| {
        let place = match mistake.span() {
            Some(span) => Place::at(path, text.as_bytes(), span.start),
            None => Place::file(path),
        };
        let line = place.line.and_then(|line| text.lines().nth(line - 1));
        let remedy = remedy(line.unwrap_or_default());
        anyhow!("{place}: {}; {remedy}", mistake.message().trim_end())
    })
}

/// It names the causes that an editor does not show.
fn remedy(line: &str) -> &'static str {
    if line.contains('\0') {
        "the file holds NUL bytes, as UTF-16 does, so save it as UTF-8"
    } else if line.contains('\u{a0}') {
        "correct the line, which holds a no-break space, as text from a web page may"
    } else {
        "correct the line (the file is TOML, in UTF-8)"
    }
}
