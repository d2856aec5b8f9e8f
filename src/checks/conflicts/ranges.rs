//! Addresses and ranges that must fit each other.

use std::net::IpAddr;

use super::conflict;
use crate::checks::condition::Condition;
use crate::checks::in_force::InForce;
use crate::finding::Finding;
use crate::kube::{Minor, go};

const SERVICES: &str = "service-cluster-ip-range";
const ADVERTISE: &str = "advertise-address";

/// The address goes into the endpoints of the `kubernetes` Service, so it must be of that Service's family.
pub fn advertised_address(apiserver: &InForce) -> Option<Finding> {
    let ranges = apiserver.known_or(SERVICES, "10.0.0.0/24")?;
    let first = go::cidr(ranges.split(',').next()?)?;
    let advertised = apiserver.known(ADVERTISE)?;
    let address: IpAddr = go::ip(&advertised)?;
    if apiserver.minor < Some(Minor(25))
        || address.is_unspecified()
        || address.is_ipv4() == first.address.is_ipv4()
        || !Condition::all_hold("!endpoint-reconciler-type=none", apiserver)
    {
        return None;
    }
    let what = format!(
        "{} and {}, which are of different IP families",
        apiserver.with_value(SERVICES, &ranges),
        apiserver.with_value(ADVERTISE, &advertised)
    );
    let name = if apiserver.is_flag(SERVICES) {
        SERVICES
    } else {
        ADVERTISE
    };
    let remedy = "put first a range of the advertised address's family";
    Some(conflict(apiserver, name, "family", &what, remedy))
}

pub fn service_node_port(apiserver: &InForce) -> Option<Finding> {
    const PORT: &str = "kubernetes-service-node-port";
    const RANGE: &str = "service-node-port-range";
    let port = u16::try_from(go::int(&apiserver.known(PORT)?, 64)?).ok()?;
    let range = apiserver.known_or(RANGE, "30000-32767")?;
    if port == 0 || go::port_range(&range)?.contains(&port) {
        return None;
    }
    let what = format!("--{PORT}={port} outside --{RANGE}={range}");
    Some(conflict(
        apiserver,
        PORT,
        "outside",
        &what,
        "choose a port in the range",
    ))
}

/// Each node's share must fit in the cluster's range.
pub fn node_masks(manager: &InForce) -> Option<Finding> {
    const ALLOCATES: &str = "allocate-node-cidrs(false)=true controllers(*)~* !controllers~-nodeipam \
        !controllers~-node-ipam-controller cidr-allocator-type(RangeAllocator)=RangeAllocator";
    const SINGLE: &str = "node-cidr-mask-size";
    if manager.minor < Some(Minor(21)) || !Condition::all_hold(ALLOCATES, manager) {
        return None;
    }
    let ranges = manager.known("cluster-cidr")?;
    let single = go::int(&manager.known_or(SINGLE, "0")?, 32)?;
    if single != 0 && ranges.contains(',') {
        let what = format!("--{SINGLE} and two ranges in --cluster-cidr");
        let remedy = format!("use --{SINGLE}-ipv4 and --{SINGLE}-ipv6");
        return Some(conflict(manager, SINGLE, "dual-stack", &what, &remedy));
    }
    for text in ranges.split(',') {
        let range = go::cidr(text)?;
        let (of_family, width, default) = match range.address {
            IpAddr::V4(_) => ("node-cidr-mask-size-ipv4", 32, 24),
            IpAddr::V6(_) => ("node-cidr-mask-size-ipv6", 128, 64),
        };
        let (name, mask) = match go::int(&manager.known_or(of_family, "0")?, 32)? {
            _ if single != 0 => (SINGLE, single),
            0 => (of_family, default),
            mask => (of_family, mask),
        };
        let prefix = width - i64::from(range.host_bits);
        let remedy = if mask < prefix {
            "make the cluster's range at least as large as one node's"
        } else if range.address.is_ipv6() && mask - prefix > 16 {
            "keep the two prefix lengths within 16 of each other"
        } else {
            continue;
        };
        let what = format!("{text} in --cluster-cidr and a --{name} of {mask}");
        return Some(conflict(manager, "cluster-cidr", "mask", &what, remedy));
    }
    None
}
