//! What the `kubernetes` endpoints will show, and what they do show.

use std::net::IpAddr;

use super::checks;
use crate::fixes::{Context, Finding};
use crate::kube::Component::ApiServer;
use crate::node::{Endpoint, Node};
use crate::probe::Probe;

pub fn lease_trouble(node: &Node, context: &Context, address: Option<IpAddr>) -> Option<Finding> {
    let address = address.filter(|address| !address.is_unspecified())?;
    let reconciles = node
        .flag(ApiServer, "endpoint-reconciler-type")
        .is_none_or(|kind| kind != "none");
    if reconciles && address.is_loopback() {
        let problem = format!(
            "the API server advertises {address}, which Kubernetes does not put in the endpoints"
        );
        let place = node.args(ApiServer).ok()?.place("advertise-address");
        return Some(
            Finding::manual(
                problem,
                "set apiserver.advertise-address to an address of this node",
            )
            .at(place),
        );
    }
    (reconciles && !checks::own_addresses(node, context).ok()?.contains(&address)).then(|| {
        let problem = format!(
            "API servers that all advertise {address} share one lease, so stopping one empties the kubernetes \
             endpoints for about 6 s"
        );
        let remedy = "once the endpoints are right, set --endpoint-reconciler-type=none on every API server";
        Finding::note(problem, remedy)
    })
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
    Some(Finding::manual(problem, remedy))
}
