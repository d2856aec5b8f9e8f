//! What holds for every edit to a static pod, whichever fix, patch or command it comes from.

use crate::fixes::{Attention, Edit, Finding};
use crate::node::Node;

/// An edit restarts the pod at once, and a control plane's nodes must not all do that together.
pub fn for_a_person(node: &Node, finding: Finding) -> Finding {
    if finding.edits.iter().any(|edit| is_to_a_pod(node, edit)) {
        return finding.needing(Attention::Person);
    }
    finding
}

fn is_to_a_pod(node: &Node, edit: &Edit) -> bool {
    let mut pods = node.daemons().filter_map(|daemon| daemon.static_pod());
    match edit {
        Edit::Args(component, _) => pods.any(|pod| pod.component == *component),
        Edit::File { path, .. } => pods.any(|pod| node.files.are_one(&pod.manifest, path)),
        Edit::Service(_) => false,
    }
}
