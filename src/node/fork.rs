//! Whether a daemon is built from Kubernetes as it was released, which is all that the tables describe.

use super::{Daemon, Node};
use crate::kube::{Component, Minor};

const KNOWN_SNAPS: [&str; 2] = ["microk8s", "k8s"];

impl Node {
    /// Whether the daemon comes from another snap, or has a version with a suffix, such as `1.31.4-eks-2d5f260`.
    pub fn is_fork(&self, component: Component) -> bool {
        let snap = self.profile.snap.as_deref();
        if snap.is_some_and(|snap| !KNOWN_SNAPS.contains(&snap)) {
            return true;
        }
        let manifest = self.find_daemon(component).and_then(Daemon::manifest);
        if manifest.is_some_and(|manifest| manifest.has_own_versions()) {
            return true;
        }
        let of_image = manifest.and_then(|manifest| manifest.version());
        let version = of_image.or(self.version.as_deref());
        version.is_some_and(|version| version.contains(['-', '+', '_']))
    }

    /// The version that is installed, also where another was asked about.
    pub fn installed_minor(&self) -> Option<Minor> {
        Minor::of_release(self.version.as_deref()?)
    }
}
