//! Questions to the running node. Each has a short time limit, and none is asked under `--root` or `--pre-start`.

mod api;
mod health;
mod kubelet;
pub mod network;

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use api::{SERVICE_PATCH_COMMAND, affinity_patch};
pub use health::{Check, passes_through};
pub use kubelet::Reached;

use crate::host::command::{self, Output};
use crate::node::{Endpoint, Kubeconfig, Node};

/// A live node that may be asked.
#[derive(Clone, Copy)]
pub struct Probe<'a>(pub &'a Node);

impl Probe<'_> {
    /// TLS is left to the distribution's own kubectl.
    fn kubectl(
        self,
        kubeconfig: &Path,
        arguments: &[&str],
        env: &[(&str, &str)],
    ) -> Result<Output> {
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        let arguments = [arguments, &[&kubeconfig, "--request-timeout=2s"]].concat();
        command::run_with(&self.0.profile.kubectl, &arguments, env, 6)
    }

    fn kubectl_as(
        self,
        identity: &Kubeconfig,
        arguments: &[&str],
        env: &[(&str, &str)],
    ) -> Result<Output> {
        if identity.runs_a_program() {
            self.0
                .files
                .disk
                .trust(&identity.path)
                .context("its credentials come from a program")?;
        }
        self.kubectl(&identity.path, arguments, env)
    }

    /// A GET with this kubeconfig, as if its server were `server`.
    fn get(self, identity: &Kubeconfig, server: &Endpoint, path: &str) -> Result<Output> {
        let url = server.url();
        let mut arguments = vec!["get", "--raw", path];
        // kubectl reads the file on disk, which may not be the one that this node has in mind.
        if *server != identity.server
            || self
                .0
                .files
                .changes()
                .iter()
                .any(|change| change.path == identity.path)
        {
            arguments.extend(["--server", &url]);
            // --server discards the file's own server name.
            arguments.extend(
                identity
                    .tls_server_name()
                    .into_iter()
                    .flat_map(|name| ["--tls-server-name", name]),
            );
        }
        self.kubectl_as(identity, &arguments, &[])
    }
}

fn body(output: Output) -> Result<String> {
    ensure!(output.succeeded(), "{}", output.last_error());
    Ok(output.stdout)
}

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
