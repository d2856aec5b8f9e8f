mod checks;
mod endpoints;
mod haproxy;
mod worker;

use std::net::IpAddr;

use anyhow::Result;

use self::checks::Facts;
pub use self::endpoints::endpoints_mismatch;
use self::endpoints::lease_trouble;
use super::{Attention, Context, Edit, Finding, Fix};
use crate::kube::Component::ApiServer;
use crate::kube::Role;
use crate::node::{Endpoint, Kubeconfig, Node};
use crate::probe::network;
use crate::syntax::args::Op;

pub const FIX: Fix = Fix {
    id: "apiserver-endpoint",
    summary: "Move the API server's address and port as one change",
    explanation: "`apiserver.advertise-address` and `apiserver.port` are checked first, then reach the API server's \
        flags and every kubeconfig that points at it together. With `apiserver.backends` the node also gets the \
        address on lo, and a HAProxy there unless its own API server answers. Without settings, the fix finds \
        kubeconfigs that a port changed by hand left behind, and a worker proxy with no servers.",
    needs: Attention::Setting,
    find,
};

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let mut found = if node.role == Role::Worker {
        worker::find(node, context)
    } else {
        Vec::new()
    };
    if let Err(why) = endpoint(node, context, &mut found) {
        found.push(Finding::refusal(why, ""));
    }
    found
}

fn endpoint(node: &Node, context: &Context, found: &mut Vec<Finding>) -> Result<()> {
    let settings = &context.settings.apiserver;
    let proxied = settings
        .backends
        .as_ref()
        .is_some_and(|backends| !backends.is_empty());
    let serves = node.role == Role::ControlPlane && node.is_set_up();
    if !proxied {
        found.extend(haproxy::removal(node)?);
    }
    if settings.advertise_address.is_none() && settings.port.is_none() && !proxied {
        if serves && node.args.get(&ApiServer).is_some_and(Result::is_ok) {
            found.extend(left_behind(
                node,
                context,
                node.apiserver_port(),
                "the API server",
            ));
            found.extend(lease_trouble(node, context, advertised(node)));
        }
        return Ok(());
    }
    if !serves && !proxied {
        let problem = "without apiserver.backends, the apiserver settings do nothing on a worker";
        found.extend((node.role == Role::Worker).then(|| Finding::note(problem, "")));
        return Ok(());
    }

    let facts = Facts::gather(node, context)?;
    if let Some(refusal) = facts.refusal(settings, proxied, context.force) {
        found.push(refusal);
        return Ok(());
    }
    let (mut edits, mut remedies) = (Vec::new(), Vec::new());
    let flags = if serves {
        facts.flag_changes()
    } else {
        Vec::new()
    };
    let described = flags
        .iter()
        .map(Op::to_string)
        .collect::<Vec<_>>()
        .join(" and ");
    if serves && !node.args.contains_key(&ApiServer) {
        let problem =
            "the API server's static pod is kubeadm's, and differs from the apiserver settings";
        let remedy = format!(
            "{described} there, with its probes, and in kubeadm's apiServer.extraArgs for upgrades"
        );
        let place =
            crate::syntax::args::Place::file(node.args(ApiServer)?.place("secure-port").file);
        found.extend((!flags.is_empty()).then(|| Finding::manual(problem, remedy).at(place)));
    } else if !flags.is_empty() {
        edits.extend(flags.iter().map(|op| Edit::Args(ApiServer, op.clone())));
        for (kubeconfig, server) in followers(node, &facts)? {
            if let Some(refusal) =
                facts.uncovered(kubeconfig.tls_server_name().unwrap_or(&server.host))?
            {
                found.push(refusal);
                return Ok(());
            }
            edits.push(move_server(&kubeconfig, &server)?);
        }
        if let Some(refusal) = facts
            .cluster_ip()
            .map(|ip| facts.uncovered(&ip.to_string()))
            .transpose()?
            .flatten()
        {
            found.push(refusal);
            return Ok(());
        }
        remedies.push(format!(
            "{described}, and move the kubeconfigs that point at the API server"
        ));
    } else if serves {
        found.extend(left_behind(node, context, facts.port, "the API server"));
    }
    let moves_apiserver = !edits.is_empty();

    let mut needs = Attention::Setting;
    if proxied {
        let proxy = haproxy::files(node, context, &facts, found)?;
        if proxy
            .edits
            .iter()
            .any(|edit| matches!(edit, Edit::File { content: None, .. }))
        {
            needs = Attention::Person;
        }
        remedies.extend((!proxy.edits.is_empty()).then_some(proxy.remedy));
        edits.extend(proxy.edits);
    }
    let expected = facts
        .address
        .filter(|_| serves)
        .map(|address| Endpoint::new(address, facts.port));
    if edits.is_empty() {
        let live = context
            .probe(node)
            .zip(expected)
            .filter(|_| flags.is_empty());
        found.extend(live.and_then(|(probe, expected)| endpoints_mismatch(probe, &expected)));
    } else {
        let change = Finding::change(
            "this node does not follow the apiserver settings",
            remedies.join("; "),
            edits,
        );
        let unnamed = || Endpoint::new("", facts.port);
        let expect_endpoint = moves_apiserver.then(|| expected.unwrap_or_else(unnamed));
        found.push(
            Finding {
                expect_endpoint,
                ..change
            }
            .needing(needs),
        );
    }
    found.extend(lease_trouble(node, context, facts.address).filter(|_| serves));
    Ok(())
}

fn advertised(node: &Node) -> Option<IpAddr> {
    node.flag(ApiServer, "advertise-address")?.parse().ok()
}

fn move_server(kubeconfig: &Kubeconfig, server: &Endpoint) -> Result<Edit> {
    Ok(Edit::write(
        &kubeconfig.path,
        kubeconfig.with_server(server)?,
        format!("point it at {}", server.url()),
    ))
}

/// The kubeconfigs that point at this API server, each with where it must point after the move.
fn followers(node: &Node, facts: &Facts) -> Result<Vec<(Kubeconfig, Endpoint)>> {
    let mut moved = Vec::new();
    for path in node.kubeconfig_paths() {
        let Some(kubeconfig) = node.kubeconfig(&path)? else {
            continue;
        };
        let old = &kubeconfig.server;
        let own = old.is_loopback()
            || old
                .address()
                .is_some_and(|address| facts.own.contains(&address))
            || node
                .hostname
                .as_ref()
                .is_some_and(|name| name.eq_ignore_ascii_case(&old.host));
        let by_advertised = old.address().is_some() && old.address() == advertised(node);
        let new = match facts.address {
            _ if ![node.apiserver_port(), node.profile.apiserver_port].contains(&old.port) => {
                continue;
            }
            _ if own => Endpoint::new(&old.host, facts.port),
            Some(address) if by_advertised => Endpoint::new(address, facts.port),
            _ => continue,
        };
        moved.extend((new != *old).then_some((kubeconfig, new)));
    }
    Ok(moved)
}

/// Kubeconfigs that dial loopback on another port than `listener` has.
fn left_behind(node: &Node, context: &Context, port: u16, listener: &str) -> Vec<Finding> {
    let stray = |path: &std::path::PathBuf| {
        let kubeconfig = node.kubeconfig(path).ok()??;
        let old = &kubeconfig.server;
        // Something that listens on a port of its own is somebody's load balancer.
        let deliberate = || {
            old.port != node.profile.apiserver_port
                && context.may_probe
                && !network::port_is_free(old.port)
        };
        if !old.is_loopback() || old.port == port || deliberate() {
            return None;
        }
        let problem = format!("this kubeconfig dials {old}, but {listener} listens on port {port}");
        let finding = match move_server(&kubeconfig, &Endpoint::new(&old.host, port)) {
            Ok(edit) => Finding::change(problem, format!("point it at port {port}"), vec![edit]),
            Err(why) => Finding::manual(problem, why),
        };
        Some(finding.at(kubeconfig.place()))
    };
    node.kubeconfig_paths().iter().filter_map(stray).collect()
}
