use std::net::IpAddr;

use anyhow::Result;

use super::{Attention, Context, Finding, Fix, NO_PROBES};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::kube::Role;
use crate::node::Node;
use crate::probe::{Probe, Reached, network};
use crate::syntax::args::{Op, items};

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
        return vec![Finding::unchecked("the node's addresses", NO_PROBES)];
    };
    let checks = [
        ("--node-ip", absent_node_ip(node)),
        ("the running kubelet's name", pending_rename(probe)),
        ("whether the nodes' names resolve", dialled_by_name(probe)),
    ];
    let found = checks
        .into_iter()
        .map(|(what, found)| found.unwrap_or_else(|why| Some(Finding::unchecked(what, why))));
    found.flatten().collect()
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
        Finding::manual(problem, remedy).at(node.args(Kubelet)?.place("node-ip")),
    ))
}

fn pending_rename(probe: Probe) -> Result<Option<Finding>> {
    let (Reached { at, name: running }, on_disk) = (probe.reach_kubelet()?, probe.0.name(Kubelet)?);
    if running == on_disk.text || probe.0.naming_provider().is_some() {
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
        ..Finding::manual(problem, remedy)
    }))
}

fn dialled_by_name(probe: Probe) -> Result<Option<Finding>> {
    let node = probe.0;
    if node.role == Role::Worker {
        return Ok(None);
    }
    let args = node.args(ApiServer)?;
    let order = args.value(PREFERRED).unwrap_or(DEFAULT_ORDER.into());
    // Every node has these two kinds of address, so the first of them is the one dialled.
    if items(&order).find(|kind| matches!(*kind, "Hostname" | "InternalIP")) != Some("Hostname") {
        return Ok(None);
    }
    let names = probe
        .node_host_names()
        .ok()
        .filter(|names| !names.is_empty());
    let names = names.map_or_else(|| node.name(Kubelet).map(|own| vec![own.text]), Ok)?;
    let unresolved = names.iter().find_map(|name| {
        network::resolves(name)
            .map(|yes| (!yes).then_some(name))
            .transpose()
    });
    let Some(name) = unresolved.transpose()? else {
        return Ok(None);
    };

    let problem = format!(
        "the API server dials kubelets by name, and {name:?} does not resolve, so logs and exec fail"
    );
    let order: Vec<&str> = ["InternalIP"]
        .into_iter()
        .chain(items(&order).filter(|kind| *kind != "InternalIP"))
        .collect();
    let op = Op::set(PREFERRED, &order.join(","));
    let finding = if args.value("kubelet-certificate-authority").is_some() {
        let remedy = format!(
            "make the name resolve; or, as the API server verifies kubelet certificates, check that every node's \
             certificate holds its address, then {op}"
        );
        Finding::manual(problem, remedy)
    } else if node.args.contains_key(&ApiServer) {
        return Ok(Some(
            Finding::edit(problem, ApiServer, op).at(args.place(PREFERRED)),
        ));
    } else {
        Finding::manual(
            problem,
            format!("{op} in the static pod, and in kubeadm's apiServer.extraArgs"),
        )
    };
    Ok(Some(finding.at(crate::syntax::args::Place::file(
        args.place(PREFERRED).file,
    ))))
}
