use std::net::IpAddr;

use anyhow::{Result, bail};

use super::{Context, Fix};
use crate::finding::{Attention, Fault, Finding};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::kube::Role;
use crate::node::Node;
use crate::probe::{Probe, Reached, network};
use crate::syntax::Place;
use crate::syntax::args::{Op, Value, items};

pub const FIX: Fix = Fix {
    id: "node-address",
    summary: "Reach kubelets by address, since a node's name need not resolve",
    explanation: "An API server that dials kubelets by a name that does not resolve cannot serve logs, exec or \
        port-forward. The fix makes it prefer InternalIP; it never renames a node to its address. It also reaches \
        this node's kubelet at its address and under its name, to report a rename that is waiting for a restart, and \
        reports a --node-ip that is on no interface.",
    needs: Attention::Setting,
    find,
};

const PREFERRED: &str = "kubelet-preferred-address-types";
const DEFAULT_ORDER: &str = "Hostname,InternalDNS,InternalIP,ExternalDNS,ExternalIP";

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let Some(probe) = context.probe(node) else {
        return vec![Finding::needs_live_node("the node's addresses")];
    };
    let checks = [
        ("--node-ip", absent_node_ip(node)),
        ("the running kubelet's name", pending_rename(node, probe)),
        (
            "whether the nodes' names resolve",
            dialled_by_name(node, probe),
        ),
    ];
    let mut found = Vec::new();
    for (what, outcome) in checks {
        match outcome {
            Ok(finding) => found.extend(finding),
            Err(why) => found.push(Finding::unchecked(what, why)),
        }
    }
    found
}

fn absent_node_ip(node: &Node) -> Result<Option<Finding>> {
    let Some(addresses) = node.flag(Kubelet, "node-ip") else {
        return Ok(None);
    };
    let local = network::all_addresses()?;
    let present = |text: &&str| {
        text.parse()
            .is_ok_and(|address: IpAddr| address.is_unspecified() || local.contains(&address))
    };
    let Some(absent) = items(&addresses).find(|text| !present(text)) else {
        return Ok(None);
    };
    let problem = format!(
        "--node-ip {absent} is on no interface of this node, so the kubelet cannot publish its address"
    );
    let remedy = "set --node-ip to one of the node's addresses, or bring that address up";
    Ok(Some(
        Finding::manual(problem, remedy)
            .about(Fault::AbsentNodeIp(absent.into()))
            .at(node.daemon(Kubelet)?.origin("node-ip")),
    ))
}

fn pending_rename(node: &Node, probe: Probe) -> Result<Option<Finding>> {
    // The Node authorizer lets a kubelet register only under the name in its certificate, so no restart renames it.
    if node.has_node_authorizer()
        && let Ok(Some((certified, _))) = node.credential_name()
        && node.name(Kubelet).is_ok_and(|name| name.text == certified)
    {
        return Ok(None);
    }
    let Reached { at, name } = probe.reach_kubelet()?;
    // That is how some stock nodes are, and no fault. The check `unread-settings` sees a rename there.
    let Some(running) = name else {
        return Ok(None);
    };
    let on_disk = node.name(Kubelet)?;
    if running == on_disk.text || node.naming_provider().is_some() {
        return Ok(None);
    }
    let problem = format!(
        "the kubelet at {at} runs as {running:?}, but its next restart renames it to {:?}, which makes a new Node",
        on_disk.text
    );
    let remedy = format!(
        "keep the name with `hook args set kubelet -- --hostname-override={running}`, or drain and restart"
    );
    Ok(Some(Finding {
        place: on_disk.overridden,
        ..Finding::manual(problem, remedy).about(Fault::PendingRename)
    }))
}

fn dialled_by_name(node: &Node, probe: Probe) -> Result<Option<Finding>> {
    if node.role == Role::Worker {
        return Ok(None);
    }
    let apiserver = node.daemon(ApiServer)?;
    let setting = apiserver.setting(PREFERRED);
    if let Value::Unknown(_) = setting.value {
        bail!(
            "{}: the value of --{PREFERRED} cannot be known",
            setting.origin
        );
    }
    let order = apiserver.value(PREFERRED).unwrap_or(DEFAULT_ORDER.into());
    // Every node has these two kinds of address, so the first of them is the one dialled.
    if items(&order).find(|kind| matches!(*kind, "Hostname" | "InternalIP")) != Some("Hostname") {
        return Ok(None);
    }
    let Some(name) = unresolved_name(node, probe)? else {
        return Ok(None);
    };

    let problem = format!(
        "the API server dials kubelets by name, and {name:?} does not resolve, so logs and exec fail"
    );
    let mut new_order = vec!["InternalIP"];
    new_order.extend(items(&order).filter(|kind| *kind != "InternalIP"));
    let op = Op::set(PREFERRED, &new_order.join(","));
    let origin = setting.origin;
    let finding = if apiserver.value("kubelet-certificate-authority").is_some() {
        let remedy = format!(
            "make the name resolve; or, as the API server verifies kubelet certificates, check that every node's \
             certificate holds its address, then {op}"
        );
        Finding::manual(problem, remedy).at(Place::file(origin.file))
    } else {
        Finding::edit(problem, ApiServer, op).at(origin)
    };
    Ok(Some(finding.about(Fault::KubeletsDialledByName)))
}

/// The first of the cluster's host names that does not resolve. If the cluster does not answer, this node's is tried.
fn unresolved_name(node: &Node, probe: Probe) -> Result<Option<String>> {
    let names = match probe.node_host_names() {
        Ok(names) if !names.is_empty() => names,
        _ => vec![node.name(Kubelet)?.text],
    };
    for name in names {
        if !network::resolves(&name)? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
