//! The snap that this process runs in, and what it can ask of snapd.

use std::path::PathBuf;

use anyhow::Result;

use super::command;

pub const OWN_SNAP: &str = "nodehooks";

pub struct Snap {
    pub name: String,
    pub common: PathBuf,
    pub strict: bool,
}

impl Snap {
    pub fn from_environment() -> Option<Self> {
        let name = std::env::var("SNAP_NAME").ok()?;
        let description = PathBuf::from(std::env::var_os("SNAP")?).join("meta/snap.yaml");
        let description = fs_err::read(description).unwrap_or_default();
        // Strict is snapd's default, but an unreadable description proves nothing.
        let strict = !description.is_empty()
            && Self::field(&description, "confinement").is_none_or(|c| c == "strict");
        Some(Self {
            name,
            common: std::env::var_os("SNAP_COMMON")?.into(),
            strict,
        })
    }

    /// A top-level value of a `snap.yaml`. The file is machine-written and long, and is read before each start, so
    /// it is not parsed whole.
    pub fn field(description: &[u8], key: &str) -> Option<String> {
        let mut lines = description.split(|&b| b == b'\n');
        let value = lines.find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))?;
        let value = String::from_utf8_lossy(value);
        Some(value.trim().trim_matches(['"', '\'']).to_owned())
    }

    /// The values of these `snap set` keys, as JSON.
    pub fn options(&self, keys: &[&str]) -> Result<String> {
        command::read("snapctl", &[&["get", "-d"], keys].concat(), 10)
    }

    /// Shows in `snap list` whether a person is needed.
    pub fn set_health(&self, trouble: Option<&str>) {
        let arguments = match trouble {
            Some(message) => vec!["set-health", "blocked", message, "--code=nodehooks"],
            None => vec!["set-health", "okay"],
        };
        if let Err(error) = command::read("snapctl", &arguments, 10) {
            log::warn!("{error:#}");
        }
    }
}
