//! A join that hands us the cluster agent's response.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{
    OWN, Response, copy, merge, note_kept, objections, only_here, refused_identity, worker_labels,
};
use crate::checks;
use crate::finding::{Attention, Fault, Finding, FindingKind};
use crate::judge::{Found, judge};
use crate::kube::Component::{Kubelet, Proxy};
use crate::node::{Daemon, Node};
use crate::syntax::args::{Op, Value};

/// A worker gets its own value for this, and not the control plane's.
const CLIENT_CA: &str = "client-ca-file";

pub fn from_response(node: &Node, response: &Response, worker: bool) -> Result<Vec<Finding>> {
    let Some(join) = &node.profile.join else {
        bail!(
            "{} does not join through a cluster agent",
            node.profile.name
        );
    };
    let own = node.daemon(Kubelet)?;
    let cluster = clusters_kubelet(own, response)?;
    let is_set_for_worker = |name: &str| worker && name == CLIENT_CA;

    let mut offered = Vec::new();
    for name in cluster.names() {
        if !OWN.contains(&name) && !is_set_for_worker(name) {
            offered.push((name, copy(&cluster, name)?));
        }
    }
    let harms = harmful(node, offered.clone())?;
    let mut wanted = Vec::new();
    let mut found = Vec::new();
    for (name, op) in offered {
        match harms.get(name) {
            None => wanted.push((Kubelet, op)),
            Some(why) => {
                let problem = format!("the cluster's --{name} is not taken: {why}");
                let remedy = "correct it on the control plane, and set it here";
                let fault = Fault::JoinLeftFlag(Kubelet, name.into());
                found.push(Finding::manual(problem, remedy).about(fault));
            }
        }
    }
    if cluster.value("node-ip").is_some() && lacks_node_ip(own) {
        match &response.address {
            // In a v1 response this may be a host name.
            Some(address) if address.parse::<IpAddr>().is_ok() => {
                wanted.push((Kubelet, Op::set("node-ip", address)))
            }
            _ => {
                let problem =
                    "the cluster sets --node-ip, but the response has no address for this node";
                found.push(Finding::note(problem, ""));
            }
        }
    }
    if worker {
        wanted.push((Kubelet, Op::set(CLIENT_CA, &join.remote_ca)));
        wanted.extend(worker_labels(node).into_iter().map(|op| (Kubelet, op)));
    }
    if let Some(cidr) = &response.cluster_cidr {
        let op = Op::set("cluster-cidr", cidr);
        match ignored_cluster_cidr(node, &op) {
            Some(finding) => found.push(finding),
            None => wanted.push((Proxy, op)),
        }
    }
    if worker {
        wanted.push((Proxy, Op::remove("master")));
    }
    found.extend(merge(
        node,
        "the node's flags are not yet the cluster's",
        wanted,
    )?);

    let mut kept = only_here(own, &cluster);
    kept.retain(|name| !is_set_for_worker(name));
    found.extend(note_kept(&kept));
    if response.node_authorizer
        && let Ok(name) = node.name(Kubelet)
    {
        found.extend(refused_identity(node, name.text));
    }
    Ok(found)
}

/// The control plane's kubelet, as the response describes it.
fn clusters_kubelet(own: &Daemon, response: &Response) -> Result<Daemon> {
    let name = Path::new("the response's kubelet_args");
    let cluster = own
        .with_text(name, response.kubelet_args.as_bytes())
        .corrected();
    if let Some(fault) = cluster.syntax_faults().ambiguities.first() {
        bail!(
            "{}: {}; correct the kubelet's file on the control plane",
            fault.place,
            fault.problem
        );
    }
    ensure!(
        !cluster.is_empty(),
        "the response's kubelet_args holds no flags; correct the file on the control plane"
    );
    Ok(cluster)
}

fn lacks_node_ip(kubelet: &Daemon) -> bool {
    match kubelet.written("node-ip") {
        Value::Unset => true,
        Value::Known(address) => address.is_empty(),
        Value::Unknown(_) => false,
    }
}

/// Where kube-proxy has a config file that `op` cannot edit.
fn ignored_cluster_cidr(node: &Node, op: &Op) -> Option<Finding> {
    let proxy = node.daemon(Proxy).ok()?;
    proxy.value("config")?;
    node.clone().edit_args(Proxy, op).err()?;
    let problem = "kube-proxy has a config file, so it ignores --cluster-cidr";
    let remedy = "give clusterCIDR in that file the same value";
    let fault = Fault::JoinLeftFlag(Proxy, "cluster-cidr".into());
    let finding = Finding::manual(problem, remedy).about(fault);
    Some(finding.at(proxy.origin("config")))
}

/// The flags that must be left out, each with the reason.
fn harmful<'a>(node: &Node, mut offered: Vec<(&'a str, Op)>) -> Result<BTreeMap<&'a str, String>> {
    let mut harms = BTreeMap::new();
    // First those that a fault names, so that two which need each other are never tried apart.
    loop {
        let ops: Vec<Op> = offered.iter().map(|(_, op)| op.clone()).collect();
        let count = offered.len();
        for fault in lasting_harms(node, &ops)? {
            if let Some(at) = offered
                .iter()
                .position(|(name, _)| fault.fault.setting() == Some(name))
            {
                harms.insert(offered.remove(at).0, fault.problem);
            }
        }
        if offered.len() == count {
            break;
        }
    }
    let first_harm = |ops: &[Op]| {
        Ok(lasting_harms(node, ops)?
            .into_iter()
            .next()
            .map(|it| it.problem))
    };
    harms.extend(objections(&offered, &first_harm)?);
    Ok(harms)
}

/// The faults that the edits would bring, which stop a daemon and which no hook fixes.
fn lasting_harms(node: &Node, ops: &[Op]) -> Result<Vec<Finding>> {
    let mut after = node.clone();
    after.edit_args_by_all(Kubelet, ops)?;
    let lasts = |(id, fault): &Found| {
        let a_hook_fixes_it =
            fault.kind == FindingKind::Fixable && fault.needs == Attention::Unattended;
        // A join brings the cluster's files along with its flags.
        !a_hook_fixes_it && checks::basis_of(id) != Some(checks::Basis::Files)
    };
    Ok(judge(node, &after)
        .fatal()
        .filter(lasts)
        .map(|(_, fault)| fault)
        .collect())
}
