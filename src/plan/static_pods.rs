//! What holds for every edit to a static pod, whichever fix, patch or command it comes from.

use std::collections::{BTreeMap, BTreeSet};

use crate::finding::{Attention, Edit, Finding};
use crate::kube::Component::ApiServer;
use crate::node::Node;
use crate::syntax::args::Op;

/// An edit restarts a pod at once, and a control plane's nodes must not all do that together. Nor must a datastore's.
pub fn for_a_person(node: &Node, finding: Finding) -> Finding {
    let is_to_a_datastore =
        |edit: &Edit| matches!(edit, Edit::Args(component, _) if component.is_datastore());
    if finding
        .edits
        .iter()
        .any(|edit| is_to_a_pod(node, edit) || is_to_a_datastore(edit))
    {
        return finding.needing(Attention::Person);
    }
    finding
}

/// A note for each entry that must change too, or the next upgrade loses the edit.
pub fn where_to_keep(node: &Node, finding: &Finding) -> Vec<Finding> {
    let mut flags_by_entry: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for edit in &finding.edits {
        let Edit::Args(component, op) = edit else {
            continue;
        };
        let Some(pod) = node
            .find_daemon(*component)
            .and_then(|daemon| daemon.static_pod())
        else {
            continue;
        };
        if let Some(entry) = pod.entry_for(flag_of(op).unwrap_or_default()) {
            let what = flag_of(op).map_or("the flag".into(), |flag| format!("--{flag}"));
            flags_by_entry.entry(entry).or_default().insert(what);
        }
    }
    let writer = node.profile.pods_kept_by.as_deref();
    let problem = writer.unwrap_or("an upgrade writes the manifest anew");
    let note = |(entry, flags): (&str, BTreeSet<String>)| {
        let flags = Vec::from_iter(flags).join(" and ");
        Finding::note(
            problem,
            format!("to keep the edit to {flags}, make it also in {entry}"),
        )
    };
    flags_by_entry.into_iter().map(note).collect()
}

/// Nothing keeps a static pod's old port answering, and most of its clients are set up outside this node.
pub fn clients_left(before: &Node, after: &Node, finding: &Finding) -> Option<Finding> {
    let moves_port = |edit: &Edit| matches!(edit, Edit::Args(ApiServer, op) if flag_of(op) == Some("secure-port"));
    let port = before.apiserver_port();
    if !finding.edits.iter().any(moves_port)
        || !before.is_static_pod(ApiServer)
        || port == after.apiserver_port()
    {
        return None;
    }
    let problem = format!("the API server no longer answers on port {port}");
    let remedy = "move whatever still dials it there: a load balancer, kubeconfigs, and the ConfigMaps cluster-info \
        and kube-proxy";
    Some(Finding::note(problem, remedy))
}

fn flag_of(op: &Op) -> Option<&str> {
    match op {
        Op::Set(flag, _)
        | Op::Repeat(flag, _)
        | Op::Remove(flag)
        | Op::Unset(flag)
        | Op::Rename(flag, _)
        | Op::SetItem(flag, _)
        | Op::RemoveItem(flag, _)
        | Op::Substitute(flag, ..) => Some(flag),
        Op::FixSyntax(_) => None,
    }
}

fn is_to_a_pod(node: &Node, edit: &Edit) -> bool {
    let mut pods = node.daemons().filter_map(|daemon| daemon.static_pod());
    match edit {
        Edit::Args(component, _) => pods.any(|pod| pod.component == *component),
        Edit::File { path, .. } => pods.any(|pod| node.files.are_one(&pod.manifest, path)),
        Edit::Service(_) => false,
    }
}
