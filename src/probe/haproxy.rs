//! Asks HAProxy what it makes of a configuration.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, bail};

use crate::host::command;

/// `files` gives each file's name and bytes, for a given folder. The first is the configuration itself.
pub fn haproxy_accepts(
    haproxy: &Path,
    files: impl Fn(&Path) -> Vec<(&'static str, Vec<u8>)>,
) -> Result<()> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir()?;
    let files = files(folder.path());
    for (name, bytes) in &files {
        fs_err::write(folder.path().join(name), bytes)?;
    }
    let configuration = folder.path().join(files[0].0);
    let output = command::run(haproxy, &["-c", "-f", &configuration.to_string_lossy()], 10)?;
    if output.succeeded() {
        return Ok(());
    }
    let alert = output.stderr.lines().find(|line| line.contains("ALERT"));
    bail!(
        "`haproxy -c` rejects the configuration: {}",
        alert.unwrap_or(output.last_error())
    )
}
