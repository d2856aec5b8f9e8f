//! A stock join, which overwrites the kubelet's file.

use std::path::Path;

use anyhow::Result;

use super::{
    LABELS, OWN, copy, merge, note_kept, objections, only_here, refused_identity, worker_labels,
};
use crate::finding::{Edit, Fault, Finding, Purpose};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::kube::Role;
use crate::node::{Daemon, Node};
use crate::syntax::args::{Op, Value, item_key, items};

/// After, or during, a stock join: merges back what the kubelet's file held before, which is `saved`.
pub fn from_saved(
    node: &Node,
    saved: &[u8],
    copy_of_it: &Path,
    under_way: bool,
) -> Result<Vec<Finding>> {
    let stock = match node.daemon(Kubelet) {
        Ok(stock) if !stock.is_empty() => stock,
        // The stock join writes in place, so until it has ended, an empty file is one that it is still writing.
        _ if under_way => return Ok(Vec::new()),
        _ => return Ok(Vec::from_iter(restore_whole_file(node, saved))),
    };
    if stock.dedicated_text() == Some(saved) {
        return Ok(Vec::new());
    }
    let own = stock.with_text(copy_of_it, saved).corrected();

    let only_own = only_here(&own, stock);
    let mut names = OWN.to_vec();
    names.retain(|name| *name != LABELS);
    // Where the node had no --node-ip, the stock join has put in the address that the cluster saw.
    if own.written("node-ip") == Value::Unset {
        names.retain(|name| *name != "node-ip");
    }
    names.extend(&only_own);
    names.push(LABELS);

    // One flag that cannot come back must not keep the others out.
    let left = |name: &str, why: anyhow::Error| {
        let remedy = format!("put the flag back by hand, from {}", copy_of_it.display());
        Finding::manual(why, remedy).about(Fault::JoinLeftFlag(Kubelet, name.into()))
    };
    let mut found = Vec::new();
    let mut returning = Vec::new();
    for name in names {
        match bring_back(node, &own, stock, name) {
            Ok(op) => returning.push((name, op)),
            Err(why) => found.push(left(name, why)),
        }
    }
    let mut cannot_hold = objections(&returning, &|ops| Ok(stock.edited_by_all(ops).err()))?;
    let mut wanted = Vec::new();
    let mut kept = Vec::new();
    for (name, op) in returning {
        if let Some(why) = cannot_hold.remove(name) {
            found.push(left(name, why));
            continue;
        }
        wanted.push((Kubelet, op));
        if !OWN.contains(&name) {
            kept.push(name);
        }
    }
    found.extend(merge(
        node,
        "the stock join overwrote this node's own flags",
        wanted,
    )?);
    found.extend(note_kept(&kept));

    let modes = node
        .flag(ApiServer, "authorization-mode")
        .unwrap_or_default();
    if items(&modes).any(|mode| mode == "Node")
        && let Some(name) = own.value("hostname-override").or(node.hostname.clone())
    {
        found.extend(refused_identity(node, name.to_lowercase()));
    }
    Ok(found)
}

fn restore_whole_file(node: &Node, saved: &[u8]) -> Option<Finding> {
    let path = node.find_daemon(Kubelet)?.dedicated_file()?;
    let problem = "the stock join left the kubelet without arguments";
    let purpose = Purpose::RestoreFromBeforeJoin;
    let edit = Edit::write(path, saved.into(), purpose.clone());
    Some(Finding::change(problem, purpose, vec![edit]).about(Fault::JoinNotMerged))
}

/// The edit that gives `stock` the value that `own` had. A new worker's labels come back with its new role.
fn bring_back(node: &Node, own: &Daemon, stock: &Daemon, name: &str) -> Result<Op> {
    let mut op = copy(own, name)?;
    if name == LABELS && joined_as_worker(node, stock) {
        let mut relabelled = own.clone();
        for swap in worker_labels(node) {
            relabelled = relabelled.edited(&swap)?;
        }
        op = copy(&relabelled, LABELS)?;
    }
    Ok(op)
}

fn joined_as_worker(node: &Node, stock: &Daemon) -> bool {
    if node.role == Role::Worker {
        return true;
    }
    let Some(join) = &node.profile.join else {
        return false;
    };
    let labels = stock.value(LABELS).unwrap_or_default();
    items(&labels).any(|label| item_key(label) == item_key(&join.worker_label))
}
