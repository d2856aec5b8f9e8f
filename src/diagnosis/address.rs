//! An address that the node has lost, while its files still name it.

use std::io::ErrorKind;
use std::net::{IpAddr, UdpSocket};
use std::path::Path;

use super::Examination;
use crate::fixes::Finding;
use crate::kube::Component::{self, ApiServer};
use crate::kube::go;
use crate::node::Node;
use crate::probe::network;
use crate::syntax::args::{Place, items};

const LISTENING_FLAGS: [&str; 2] = ["bind-address", "address"];
/// etcd's flags, and dqlite's key.
const DATASTORE_LISTENS: [&str; 3] = ["listen-client-urls", "listen-peer-urls", "Address"];
const DATASTORE_PUBLISHES: [&str; 2] = ["advertise-client-urls", "initial-advertise-peer-urls"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum AddressUse {
    Listens(Component),
    DatastoreListens,
    /// It may rightly be a balancer's or a NAT's address.
    Publishes,
    NodeIp,
}

struct Mention {
    address: IpAddr,
    setting: String,
    place: Place,
    used: AddressUse,
}

pub struct LostAddress {
    pub address: IpAddr,
    pub finding: Finding,
    pub stops_datastore: bool,
}

pub fn lost(examination: &Examination) -> Vec<LostAddress> {
    let Examination { node, seen, .. } = examination;
    let mut mentions = mentions(node);
    mentions.retain(|mention| is_gone(mention.address));
    let is_dialled_in_vain = |address| {
        let local = node
            .local_apiserver()
            .ok()
            .and_then(|local| local.address());
        local == Some(address) && seen.state(ApiServer).is_dead()
    };
    let mut lost: Vec<LostAddress> = Vec::new();
    for Mention { address, .. } in &mentions {
        let all: Vec<&Mention> = mentions
            .iter()
            .filter(|it| it.address == *address)
            .collect();
        let has = |wanted: AddressUse| all.iter().any(|mention| mention.used == wanted);
        let mut stopped = Vec::new();
        for mention in &all {
            if let AddressUse::Listens(component) = mention.used {
                stopped.push(component);
            }
        }
        // `node-address` reports a --node-ip that stands alone.
        let is_proven = !stopped.is_empty()
            || has(AddressUse::DatastoreListens)
            || (has(AddressUse::Publishes)
                && (has(AddressUse::NodeIp) || is_dialled_in_vain(*address)));
        if !is_proven || lost.iter().any(|known| known.address == *address) {
            continue;
        }
        let mut finding = finding(*address, &all);
        finding.component = stopped.first().copied();
        finding.fatal_to = finding.component;
        finding.also_fatal_to = stopped;
        lost.push(LostAddress {
            address: *address,
            finding,
            stops_datastore: has(AddressUse::DatastoreListens),
        });
    }
    lost
}

fn finding(address: IpAddr, mentions: &[&Mention]) -> Finding {
    let own = network::own_addresses().unwrap_or_default();
    let mut own: Vec<String> = own.iter().map(IpAddr::to_string).collect();
    own.truncate(4);
    if own.is_empty() {
        own.push("none".into());
    }
    let problem = format!(
        "{address} is no address of this node, which has {}, but its files still name it",
        own.join(", ")
    );
    let remedy = "bring that address back; or change it in each of these places, in the datastore's list of \
        members and in the kubeconfigs, and issue the certificates again";
    let mut finding = Finding::manual(problem, remedy).at(mentions[0].place.clone());
    for Mention { place, setting, .. } in mentions {
        finding
            .details
            .push(format!("named by: {place}: {setting}"));
    }
    finding
}

/// The kernel is asked, as it may allow a floating address that is on no interface.
fn is_gone(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
}

fn mentions(node: &Node) -> Vec<Mention> {
    let mut found = Vec::new();
    for daemon in node
        .daemons()
        .filter(|daemon| daemon.component.runs_on(node.role))
    {
        let mut settings = vec![
            ("advertise-address", AddressUse::Publishes),
            ("node-ip", AddressUse::NodeIp),
        ];
        // kube-proxy's --bind-address only tells it the node's address.
        if daemon.component != Component::Proxy {
            settings
                .extend(LISTENING_FLAGS.map(|name| (name, AddressUse::Listens(daemon.component))));
        }
        for (name, used) in settings {
            let value = daemon.value(name).unwrap_or_default();
            found.extend(items(&value).filter_map(go::ip).map(|address| Mention {
                address,
                setting: format!("{}'s --{name}", daemon.component),
                place: daemon.origin(name),
                used,
            }));
        }
    }
    if ApiServer.runs_on(node.role) {
        let profile = &node.profile;
        let mut paths = Vec::from_iter(&profile.datastore_manifest);
        if has_own_datastore(node) {
            paths.extend(&profile.datastore_files);
        }
        for path in paths {
            if let Ok(Some(bytes)) = node.files.disk.read(path) {
                found.extend(in_datastore_file(path, &String::from_utf8_lossy(&bytes)));
            }
        }
    }
    found
}

/// A node that has moved to an external datastore may keep the files of its own.
fn has_own_datastore(node: &Node) -> bool {
    let servers = node.flag(ApiServer, "etcd-servers");
    servers.is_none_or(|servers| {
        node.profile
            .served_by
            .keys()
            .any(|end| servers.contains(end))
    })
}

/// A manifest, an args file and dqlite's `info.yaml` all have one setting on a line.
fn in_datastore_file(path: &Path, text: &str) -> Vec<Mention> {
    let mut found = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line = line.trim_start_matches([' ', '\t', '-', '"', '\'']);
        let Some((name, urls)) = line.split_once(['=', ':', ' ']) else {
            continue;
        };
        let used = if DATASTORE_LISTENS.contains(&name) {
            AddressUse::DatastoreListens
        } else if DATASTORE_PUBLISHES.contains(&name) {
            AddressUse::Publishes
        } else {
            continue;
        };
        for url in items(urls) {
            let server = url
                .rsplit("://")
                .next()
                .unwrap_or(url)
                .trim_matches([' ', '"', '\'', '/']);
            if let Some(address) = go::host_and_port(server).and_then(|(host, _)| go::ip(host)) {
                found.push(Mention {
                    address,
                    setting: format!("the datastore's {name}"),
                    place: Place {
                        file: path.into(),
                        line: Some(index + 1),
                    },
                    used,
                });
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_datastores_own_addresses_are_found_and_its_peers_are_not() {
        let text = "Address: 10.0.0.1:19001\n\
            \x20   - --listen-client-urls=https://127.0.0.1:2379,https://[fd00::1]:2379\n\
            --initial-cluster=\"a=https://10.0.0.2:2380\"\n\
            # --listen-peer-urls=https://10.0.0.3:2380\n\
            --advertise-client-urls=\"https://10.0.0.4:2379\"\n";
        let found = in_datastore_file(Path::new("f"), text);
        let shown = |it: &Mention| format!("{} {} {:?}", it.place, it.address, it.used);
        assert_eq!(
            found.iter().map(shown).collect::<Vec<_>>(),
            [
                "f:1 10.0.0.1 DatastoreListens",
                "f:2 127.0.0.1 DatastoreListens",
                "f:2 fd00::1 DatastoreListens",
                "f:5 10.0.0.4 Publishes"
            ]
        );
    }
}
