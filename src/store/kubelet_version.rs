//! The kubelet's last answer to `--version`, so that a start need not wait for it again.

use anyhow::Result;

use super::Store;
use crate::node::{KubeletVersion, Node, Profile};

const FILE: &str = "kubelet-version.json";

impl Store {
    /// A damaged file counts as none. A snap has none, and is spared the look.
    pub fn kubelet_version(&self, profile: &Profile) -> Option<KubeletVersion> {
        if profile.snap.is_some() {
            return None;
        }
        self.read_json(FILE).ok().flatten()
    }

    /// Writes only a new answer. It needs no lock: an answer names its binary, so an outdated one is only a miss.
    pub fn record_kubelet_version(&self, node: &Node, stored: Option<&KubeletVersion>) {
        let Some(answer) = &node.kubelet_version else {
            return;
        };
        if stored == Some(answer) {
            return;
        }
        let write = || -> Result<()> {
            let json = serde_json::to_vec_pretty(answer)?;
            Ok(self.folder()?.replace(FILE, &json, 0o600)?)
        };
        if let Err(error) = write() {
            log::debug!("cannot record the kubelet's version: {error:#}");
        }
    }
}
