//! What the daemons need of the machine itself: no swap, room for reservations, their ports and their addresses.

use std::io::ErrorKind;
use std::net::{IpAddr, UdpSocket};

use super::{DaemonSnapshot, DaemonState, Reading, Snapshot};
use crate::checks::{ClaimedPort, listeners};
use crate::host::ports::{self, OpenPort, PortHolder};
use crate::kube::Component::Etcd;
use crate::node::Node;
use crate::probe::{Liveness, Probe, network};

#[derive(Default)]
pub struct HostFacts {
    pub swap_devices: Vec<String>,
    pub capacities: Vec<Capacity>,
    pub held_ports: Vec<HeldPort>,
    /// Those that the node's files name, and the machine does not have.
    pub absent_addresses: Vec<IpAddr>,
    /// Read only where one is absent.
    pub own_addresses: Vec<IpAddr>,
    /// Of etcd's file, which is what counts against its quota.
    pub database_bytes: Option<u64>,
    /// Whether any API server answers that the worker proxy knows. It is asked only for a kubelet that is cut off.
    pub behind_worker_proxy: Liveness,
}

pub struct Capacity {
    /// As the kubelet names it.
    pub resource: &'static str,
    pub amount: f64,
}

/// A port that a daemon needs, and that another process holds.
pub struct HeldPort {
    pub claim: ClaimedPort,
    pub holder: PortHolder,
}

impl HostFacts {
    pub(super) fn read(node: &Node, snapshot: &Snapshot) -> Self {
        let mut facts = Self {
            swap_devices: swap_devices(&read("/proc/swaps")),
            capacities: capacities(node),
            held_ports: held_ports(node, snapshot),
            database_bytes: database_bytes(node),
            ..Self::default()
        };
        if snapshot.answers.kubelet_access.is_down() {
            facts.behind_worker_proxy = Probe(node).behind_worker_proxy();
        }
        for mention in node.address_mentions() {
            if !facts.absent_addresses.contains(&mention.address) && is_absent(mention.address) {
                facts.absent_addresses.push(mention.address);
            }
        }
        if !facts.absent_addresses.is_empty() {
            facts.own_addresses = network::own_addresses().unwrap_or_default();
        }
        facts
    }
}

fn database_bytes(node: &Node) -> Option<u64> {
    Some(
        fs_err::metadata(node.path_flag(Etcd, "data-dir")?.join("member/snap/db"))
            .ok()?
            .len(),
    )
}

fn read(path: &str) -> String {
    fs_err::read_to_string(path).unwrap_or_default()
}

/// The kernel is asked, as it may allow a floating address that is on no interface.
fn is_absent(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
}

fn swap_devices(table: &str) -> Vec<String> {
    let rows = table.lines().skip(1);
    rows.filter_map(|row| row.split_whitespace().next().map(String::from))
        .collect()
}

fn capacities(node: &Node) -> Vec<Capacity> {
    let mut capacities = Vec::new();
    let mut add = |resource, amount| capacities.push(Capacity { resource, amount });
    let memory = read("/proc/meminfo");
    if let Some(Ok(kibibytes)) = memory.split_whitespace().nth(1).map(str::parse::<u64>) {
        add("memory", kibibytes as f64 * 1024.0);
    }
    let statistics = read("/proc/stat");
    let rows = statistics.lines().filter(|row| row.starts_with("cpu"));
    // The first row is their sum.
    if let cores @ 1.. = rows.skip(1).count() {
        add("cpu", cores as f64);
    }
    if let Ok(disk) = rustix::fs::statvfs(node.kubelet_folder())
        && disk.f_blocks > 0
    {
        add(
            "ephemeral-storage",
            disk.f_blocks as f64 * disk.f_frsize as f64,
        );
    }
    capacities
}

fn held_ports(node: &Node, snapshot: &Snapshot) -> Vec<HeldPort> {
    // One that runs on its present settings has its ports, unless it was a stranger there who seemed to answer.
    let is_kubelet_cut_off = snapshot.answers.kubelet_access.is_down();
    let is_in_doubt = |daemon: &&DaemonSnapshot| match daemon.state {
        DaemonState::Running => is_kubelet_cut_off || daemon.reading != Reading::Current,
        state => state.should_run(),
    };
    let in_doubt: Vec<&DaemonSnapshot> = snapshot.daemons.iter().filter(is_in_doubt).collect();
    if in_doubt.is_empty() {
        return Vec::new();
    }
    let open = ports::open();
    let mut held = Vec::new();
    for claim in listeners(node) {
        let Some(daemon) = in_doubt.iter().find(|it| it.component == claim.component) else {
            continue;
        };
        let rivals = open
            .iter()
            .filter(|port| is_in_the_way(port, &claim, daemon));
        let mut holders = rivals.filter_map(OpenPort::holder);
        if let Some(holder) = holders.find(|holder| !belongs_to(holder, daemon)) {
            held.push(HeldPort { claim, holder });
        }
    }
    held
}

fn is_in_the_way(port: &OpenPort, claim: &ClaimedPort, daemon: &DaemonSnapshot) -> bool {
    let address = port.at.ip();
    let overlaps =
        address == claim.address || address.is_unspecified() || claim.address.is_unspecified();
    let own_process = daemon.supervised.process.as_ref();
    port.at.port() == claim.port
        && overlaps
        && !own_process.is_some_and(|process| port.is_held_by(process.pid))
}

/// A crash loop may have started its next process since we looked.
fn belongs_to(holder: &PortHolder, daemon: &DaemonSnapshot) -> bool {
    if daemon.service.is_static_pod() {
        return daemon.service.name.starts_with(&holder.name);
    }
    let unit = format!("/{}", daemon.service.unit);
    holder.control_groups.contains(&unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_is_no_swap() {
        let heading = "Filename\tType\tSize\tUsed\tPriority\n";
        assert!(swap_devices(heading).is_empty());
        let table = format!("{heading}/swap.img  file\t1024\t0\t-2\n");
        assert_eq!(swap_devices(&table), ["/swap.img"]);
    }
}
