//! Questions to the running node. Each has a short time limit, and none is asked under `--root` or `--pre-start`.

mod api;
mod health;
pub mod kubectl;
mod kubelet;
pub mod network;

use std::path::Path;

use anyhow::{Result, ensure};

pub use api::{SERVICE_PATCH_COMMAND, affinity_patch};
pub use health::{Check, passes_through};
pub use kubelet::Reached;

use crate::host::command;
use crate::node::Node;

/// A live node that may be asked.
#[derive(Clone, Copy)]
pub struct Probe<'a>(pub &'a Node);

/// Has HAProxy judge a configuration. `files` gives each file's name and bytes, for a given folder; the first is the
/// configuration itself.
pub fn haproxy_accepts(
    haproxy: &Path,
    files: impl Fn(&Path) -> Vec<(&'static str, Vec<u8>)>,
) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::Builder::new()
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir()?;
    let files = files(folder.path());
    files
        .iter()
        .try_for_each(|(name, bytes)| fs_err::write(folder.path().join(name), bytes))?;
    let output = command::run(
        haproxy,
        &[
            "-c",
            "-f",
            &folder.path().join(files[0].0).to_string_lossy(),
        ],
        10,
    )?;
    let alerts = output
        .stderr
        .lines()
        .find(|line| line.contains("ALERT"))
        .unwrap_or(output.last_error());
    ensure!(
        output.succeeded(),
        "`haproxy -c` rejects the configuration: {alerts}"
    );
    Ok(())
}
