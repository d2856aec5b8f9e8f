//! The kubelet's and kube-proxy's part of a join: the node keeps what is its own, and takes the rest from the cluster.

mod from_response;
mod from_saved;
mod response;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::finding::{Edit, Fault, Finding, edited};
use crate::kube::Component;
use crate::node::{Daemon, Node};
use crate::syntax::args::{Op, Value};

pub use self::from_response::from_response;
pub use self::from_saved::from_saved;
pub use self::response::Response;

const LABELS: &str = "node-labels";
/// Never taken from the cluster.
const OWN: [&str; 5] = [
    "hostname-override",
    "node-ip",
    "provider-id",
    "register-with-taints",
    LABELS,
];

/// The edit that gives another daemon this one's value.
fn copy(from: &Daemon, name: &str) -> Result<Op> {
    match from.written(name) {
        Value::Known(value) => Ok(Op::set(name, &value)),
        Value::Unset => Ok(Op::remove(name)),
        Value::Unknown(_) => bail!(
            "{}: --{name} depends on a command or variable; write it out",
            from.origin(name)
        ),
    }
}

fn worker_labels(node: &Node) -> Vec<Op> {
    let Some(join) = &node.profile.join else {
        return Vec::new();
    };
    vec![
        Op::SetItem(LABELS.into(), join.worker_label.clone()),
        Op::RemoveItem(LABELS.into(), join.control_plane_label.clone()),
    ]
}

/// The edits that `objection` is against when it is given them alone, by flag. It is asked about many at once, and about
/// fewer only where it objects, because each question costs a reading of the whole file.
fn objections<'a, T>(
    edits: &[(&'a str, Op)],
    objection: &impl Fn(&[Op]) -> Result<Option<T>>,
) -> Result<BTreeMap<&'a str, T>> {
    if edits.is_empty() {
        return Ok(BTreeMap::new());
    }
    let ops: Vec<Op> = edits.iter().map(|(_, op)| op.clone()).collect();
    let Some(why) = objection(&ops)? else {
        return Ok(BTreeMap::new());
    };
    if let [(name, _)] = edits {
        return Ok(BTreeMap::from([(*name, why)]));
    }
    let (first, second) = edits.split_at(edits.len() / 2);
    let mut found = objections(first, objection)?;
    found.extend(objections(second, objection)?);
    Ok(found)
}

/// One change from the edits that have an effect. No two of them are to the same setting.
fn merge(node: &Node, problem: &str, wanted: Vec<(Component, Op)>) -> Result<Option<Finding>> {
    let mut edits = Vec::new();
    for (component, op) in wanted {
        if !node.daemon(component)?.already_has(&op) {
            edits.push(Edit::Args(component, op));
        }
    }
    edited(node, &edits)?;
    if edits.is_empty() {
        return Ok(None);
    }
    Ok(Some(
        Finding::edits(problem, edits).about(Fault::JoinNotMerged),
    ))
}

fn only_here<'a>(own: &'a Daemon, cluster: &Daemon) -> Vec<&'a str> {
    let mut names = own.names();
    names.retain(|name| !OWN.contains(name) && cluster.written(name) == Value::Unset);
    names
}

fn note_kept(names: &[&str]) -> Option<Finding> {
    if names.is_empty() {
        return None;
    }
    let problem = format!(
        "these kubelet flags are this node's alone, and stay: --{}",
        names.join(", --")
    );
    Some(Finding::note(problem, ""))
}

/// For a cluster that uses the Node authorizer.
fn refused_identity(node: &Node, name: String) -> Option<Finding> {
    let (certified, place) = node
        .credential_name()
        .ok()?
        .filter(|(certified, _)| *certified != name)?;
    let problem = format!(
        "the cluster uses the Node authorizer, and the kubelet keeps the name {name:?} while its certificate is for \
         {certified:?}, so it will be refused"
    );
    let remedy = format!(
        "issue the kubelet a certificate for system:node:{name}, or give it the certificate's name with \
         `hook args set kubelet --force -- --hostname-override={certified}` and `hook repair`"
    );
    let fault = Fault::CertifiedForAnotherName { name, certified };
    Some(Finding::manual(problem, remedy).about(fault).at(place))
}
