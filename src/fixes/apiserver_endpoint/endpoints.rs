//! What the `kubernetes` endpoints will show, and what they do show.

use std::net::IpAddr;

use super::checks;
use crate::finding::{Fault, Finding};
use crate::fixes::Context;
use crate::kube::Component::ApiServer;
use crate::node::{Endpoint, Node};
use crate::probe::Probe;

pub fn lease_trouble(node: &Node, context: &Context, address: Option<IpAddr>) -> Option<Finding> {
    let address = address.filter(|address| !address.is_unspecified())?;
    if node.flag(ApiServer, "endpoint-reconciler-type").as_deref() == Some("none") {
        return None;
    }
    if address.is_loopback() {
        let problem = format!(
            "the API server advertises {address}, which Kubernetes does not put in the endpoints"
        );
        let remedy = "set apiserver.advertise-address to an address of this node";
        let origin = node.daemon(ApiServer).ok()?.origin("advertise-address");
        let finding = Finding::manual(problem, remedy).about(Fault::AdvertisesLoopback(address));
        return Some(finding.at(origin));
    }
    // Files alone do not show which addresses are the node's, so there only our own proxy tells of a shared one.
    if !context.may_probe && !context.settings.apiserver.wants_proxy() {
        return None;
    }
    if checks::own_addresses(node, context)
        .ok()?
        .contains(&address)
    {
        return None;
    }
    let problem = format!(
        "API servers that all advertise {address} share one lease, so stopping one empties the kubernetes \
         endpoints for about 6 s"
    );
    let remedy =
        "once the endpoints are right, set --endpoint-reconciler-type=none on every API server";
    Some(Finding::note(problem, remedy))
}

/// A finding unless the `kubernetes` endpoints hold `expected`. An empty host stands for any address.
pub fn endpoints_mismatch(probe: Probe, expected: &Endpoint) -> Option<Finding> {
    let listed = match probe.kubernetes_endpoints() {
        Ok(listed) => listed,
        Err(why) => return Some(Finding::unchecked("the kubernetes endpoints", why)),
    };
    if listed.iter().any(|found| {
        found.port == expected.port && (expected.host.is_empty() || found.host == expected.host)
    }) {
        return None;
    }
    let listed: Vec<String> = listed.iter().map(Endpoint::to_string).collect();
    let problem = format!(
        "the kubernetes endpoints are [{}], without {expected}, so pods may not reach this API server",
        listed.join(", ")
    );
    let remedy = "give every control plane the same port and restart one gracefully; under \
        --endpoint-reconciler-type=none, edit the kubernetes Endpoints and EndpointSlice by hand";
    Some(Finding::manual(problem, remedy).about(Fault::NotInEndpoints(expected.clone())))
}
