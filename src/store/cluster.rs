//! The one change that is made to the cluster rather than to the node.

use anyhow::{Context, Result};

use crate::node::Node;
use crate::probe::SERVICE_PATCH_COMMAND;
use crate::probe::kubectl::Kubectl;

/// Applies a merge patch to Service default/kubernetes, through this node's own API server.
pub fn patch_service(node: &Node, patch: &str) -> Result<()> {
    // Without this, kubectl leaves a discovery cache in root's home.
    let cache = tempfile::tempdir()?;
    let arguments = SERVICE_PATCH_COMMAND.split(' ').skip(1);
    Kubectl::as_admin(node)?
        .args(arguments)
        .args([patch, "--cache-dir", &cache.path().to_string_lossy()])
        .read()
        .context("cannot patch Service default/kubernetes")?;
    Ok(())
}
