mod checks;
mod endpoints;
mod haproxy;
mod kubeconfigs;
mod own_files;
mod stock_port;
mod worker;

use std::net::IpAddr;

use anyhow::Result;

use self::checks::Facts;
use self::endpoints::lease_trouble;
use self::kubeconfigs::{followers, left_behind, move_server};
use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding, Purpose};
use crate::kube::Component::ApiServer;
use crate::kube::Role;
use crate::node::{Endpoint, Node};
use crate::syntax::Place;
use crate::syntax::args::Op;

pub(super) use self::checks::uncovered;
pub use self::endpoints::endpoints_mismatch;

pub const FIX: Fix = Fix {
    id: "apiserver-endpoint",
    summary: "Move the API server's address and port as one change",
    explanation: "`apiserver.advertise-address` and `apiserver.port` are checked first, then reach the API server's \
        flags and every kubeconfig that points at it together. A snap's stock port goes on answering while the \
        port is moved. With `apiserver.backends` the node also gets the \
        address on lo, and a HAProxy there unless its own API server answers. Without settings, the fix finds \
        kubeconfigs that a port changed by hand left behind, and a worker proxy with no servers.",
    needs: Attention::Setting,
    find,
};

const SETTING: &str = "apiserver";

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let mut found = Vec::new();
    if node.role == Role::Worker {
        found.extend(worker::find(node, context));
    }
    if let Err(why) = check(node, context, &mut found) {
        found.push(Finding::refusal(why, "").about(Fault::SettingRefused(SETTING)));
    }
    if !found.iter().any(moves_port) {
        found.extend(stock_port::find(node, context));
    }
    found
}

fn moves_port(finding: &Finding) -> bool {
    let sets_port = |edit: &Edit| matches!(edit, Edit::Args(ApiServer, Op::Set(flag, _)) if flag == "secure-port");
    finding.edits.iter().any(sets_port)
}

/// What was found before an error stays in `found`.
fn check(node: &Node, context: &Context, found: &mut Vec<Finding>) -> Result<()> {
    let settings = &context.settings.apiserver;
    if settings.wants_proxy() {
        return follow_settings(node, context, found);
    }
    found.extend(haproxy::removal(node)?);
    if settings.advertise_address.is_none() && settings.port.is_none() {
        found.extend(without_settings(node, context));
    } else if serves(node) {
        follow_settings(node, context, found)?;
    } else if node.role == Role::Worker {
        let problem = "without apiserver.backends, the apiserver settings do nothing on a worker";
        found.push(Finding::note(problem, ""));
    }
    Ok(())
}

/// Whether this node has an API server.
fn serves(node: &Node) -> bool {
    node.role == Role::ControlPlane && node.is_set_up()
}

fn advertised(node: &Node) -> Option<IpAddr> {
    node.flag(ApiServer, "advertise-address")?.parse().ok()
}

fn without_settings(node: &Node, context: &Context) -> Vec<Finding> {
    // Beside a static pod, a kubeconfig that dials another local port is meant for a load balancer.
    if !serves(node) || node.is_static_pod(ApiServer) || node.daemon(ApiServer).is_err() {
        return Vec::new();
    }
    let mut found = left_behind(node, context, node.apiserver_port(), "the API server");
    found.extend(lease_trouble(node, context, advertised(node)));
    found
}

fn follow_settings(node: &Node, context: &Context, found: &mut Vec<Finding>) -> Result<()> {
    let facts = Facts::gather(node, context)?;
    if let Some(refusal) = facts.refusal(context) {
        found.push(refusal);
        return Ok(());
    }

    let mut edits = Vec::new();
    let mut remedies = Vec::new();
    let mut expect_endpoint = None;
    let flags = facts.flag_changes();
    if serves(node) {
        let apiserver = node.daemon(ApiServer)?;
        match facts.why_the_pod_stays(context) {
            _ if flags.is_empty() && apiserver.is_static_pod() => {}
            Some(why) => {
                let file = apiserver.origin("secure-port").file;
                found.push(move_by_hand(why, &flags).at(Place::file(file)));
            }
            None if flags.is_empty() => {
                found.extend(left_behind(node, context, facts.port, "the API server"));
            }
            None => {
                if let Some(refusal) = certificate_refusal(node, &facts)? {
                    found.push(refusal);
                    return Ok(());
                }
                edits = move_apiserver(node, &facts, &flags)?;
                remedies.push(format!(
                    "{}, and move the kubeconfigs that point at the API server",
                    describe(&flags)
                ));
                if facts.port != node.apiserver_port() {
                    edits.extend(stock_port::edits_for(node, facts.port, found)?);
                    found.extend(worker::stranded_by_a_move(node));
                }
                expect_endpoint = Some(match facts.address {
                    Some(address) => Endpoint::new(address, facts.port),
                    None => Endpoint::new("", facts.port),
                });
            }
        }
    }
    if context.settings.apiserver.wants_proxy() {
        let proxy = haproxy::files(node, context, &facts, found)?;
        if !proxy.edits.is_empty() {
            remedies.push(proxy.remedy);
            edits.extend(proxy.edits);
        }
    }

    if !edits.is_empty() {
        let needs = if edits.iter().any(takes_proxy_away) {
            Attention::Person
        } else {
            Attention::Setting
        };
        let problem = "this node does not follow the apiserver settings";
        let mut change = Finding::change(problem, remedies.join("; "), edits);
        change.expect_endpoint = expect_endpoint;
        found.push(
            change
                .about(Fault::SettingNotFollowed(SETTING))
                .needing(needs),
        );
    } else if serves(node)
        && flags.is_empty()
        && let Some(probe) = context.probe(node)
        && let Some(address) = facts.address
    {
        found.extend(endpoints_mismatch(
            probe,
            &Endpoint::new(address, facts.port),
        ));
    }
    if serves(node) {
        found.extend(lease_trouble(node, context, facts.address));
    }
    Ok(())
}

fn takes_proxy_away(edit: &Edit) -> bool {
    matches!(
        edit,
        Edit::File {
            content: None,
            purpose: Purpose::SetUpLocalProxy(_),
            ..
        }
    )
}

fn describe(flags: &[Op]) -> String {
    let described: Vec<String> = flags.iter().map(Op::to_string).collect();
    described.join(" and ")
}

fn move_by_hand(why: &str, flags: &[Op]) -> Finding {
    let problem = format!(
        "the API server's static pod differs from the apiserver settings, and is not moved because {why}"
    );
    let remedy = format!(
        "{} there, with its probes, and in kubeadm's apiServer.extraArgs for upgrades",
        describe(flags)
    );
    Finding::manual(problem, remedy).about(Fault::SettingNotFollowed(SETTING))
}

/// A refusal unless the serving certificate covers every name that clients will dial after the move.
fn certificate_refusal(node: &Node, facts: &Facts) -> Result<Option<Finding>> {
    let mut names = Vec::new();
    for (kubeconfig, server) in followers(node, facts)? {
        names.push(
            kubeconfig
                .tls_server_name()
                .unwrap_or(&server.host)
                .to_owned(),
        );
    }
    names.extend(facts.cluster_ip().map(|address| address.to_string()));
    if node.is_static_pod(ApiServer) && facts.address != advertised(node) {
        // The next kubeconfigs that kubeadm writes dial this address.
        names.extend(facts.address.map(|address| address.to_string()));
    }
    for name in names {
        if let Some(refusal) = uncovered(node, &name, "which clients will dial")? {
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}

fn move_apiserver(node: &Node, facts: &Facts, flags: &[Op]) -> Result<Vec<Edit>> {
    let mut edits: Vec<Edit> = flags
        .iter()
        .map(|op| Edit::Args(ApiServer, op.clone()))
        .collect();
    for (kubeconfig, server) in followers(node, facts)? {
        edits.push(move_server(&kubeconfig, server)?);
    }
    Ok(edits)
}
