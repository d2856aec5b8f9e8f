//! This machine's addresses, networks, ports and resolver.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};

use anyhow::{Context, Result};
use if_addrs::{IfAddr, Interface};
use ipnet::IpNet;

use crate::host::command;
use crate::node::Endpoint;

fn interfaces() -> Result<Vec<Interface>> {
    if_addrs::get_if_addrs().context("cannot list the network interfaces")
}

pub fn all_addresses() -> Result<Vec<IpAddr>> {
    Ok(interfaces()?.iter().map(Interface::ip).collect())
}

pub fn is_this_machine(server: &Endpoint) -> bool {
    let is_own = |address| all_addresses().is_ok_and(|own| own.contains(&address));
    server.is_loopback() || server.address().is_some_and(is_own)
}

/// The addresses that belong to this node alone. One on `lo`, or a Service's on IPVS' device, may be on every node.
pub fn own_addresses() -> Result<Vec<IpAddr>> {
    let own = interfaces()?
        .into_iter()
        .filter(|i| i.name != "lo" && i.name != "kube-ipvs0" && !i.is_link_local());
    Ok(own.map(|interface| interface.ip()).collect())
}

/// The networks that this machine has an interface in, or an IPv4 route to other than the default one.
pub fn host_networks() -> Result<Vec<IpNet>> {
    let mut networks = Vec::new();
    for interface in interfaces()? {
        let length = match &interface.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) => address.prefixlen,
        };
        if interface.name != "lo"
            && let Ok(network) = IpNet::new(interface.ip(), length)
        {
            networks.push(network.trunc());
        }
    }
    for row in fs_err::read_to_string("/proc/net/route")?.lines() {
        // VPNs cover the default route with two halves.
        if let Some(network) = destination_of(row)
            && network.prefix_len() > 1
            && !row.starts_with("lo\t")
        {
            networks.push(network.trunc());
        }
    }
    Ok(networks)
}

/// The network of a row of `/proc/net/route`.
fn destination_of(row: &str) -> Option<IpNet> {
    let address = |column| {
        let number = u32::from_str_radix(row.split('\t').nth(column)?, 16).ok()?;
        Some(IpAddr::from(number.to_ne_bytes()))
    };
    let destination = address(1)?;
    let mask = address(7)?;
    IpNet::with_netmask(destination, mask).ok()
}

pub fn port_is_free(port: u16) -> bool {
    let taken = |address: IpAddr| {
        TcpListener::bind((address, port))
            .is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    !taken(Ipv4Addr::UNSPECIFIED.into()) && !taken(Ipv6Addr::UNSPECIFIED.into())
}

/// A static binary cannot use the host's name services, so this asks getent.
pub fn resolves(name: &str) -> Result<bool> {
    if name.parse::<IpAddr>().is_ok() {
        return Ok(true);
    }
    let output = command::run("getent", &["hosts", "--", name], 3)?;
    anyhow::ensure!(
        matches!(output.code, Some(0 | 2)),
        "getent failed: {}",
        output.last_error()
    );
    Ok(output.succeeded())
}
