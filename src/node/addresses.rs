//! The places where a node's files name an address of its own.

use std::net::IpAddr;
use std::path::Path;

use super::Node;
use crate::kube::Component::{self, ApiServer};
use crate::kube::go;
use crate::syntax::Place;
use crate::syntax::args::items;

const LISTENING_FLAGS: [&str; 2] = ["bind-address", "address"];
/// etcd's flags, and dqlite's key.
const DATASTORE_LISTENS: [&str; 3] = ["listen-client-urls", "listen-peer-urls", "Address"];
const DATASTORE_PUBLISHES: [&str; 2] = ["advertise-client-urls", "initial-advertise-peer-urls"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AddressUse {
    Listens(Component),
    DatastoreListens,
    /// It may rightly be a balancer's or a NAT's address.
    Publishes,
    NodeIp,
}

pub struct AddressMention {
    pub address: IpAddr,
    pub setting: String,
    pub place: Place,
    pub used: AddressUse,
}

impl Node {
    pub fn address_mentions(&self) -> Vec<AddressMention> {
        let mut found = Vec::new();
        for daemon in self
            .daemons()
            .filter(|daemon| daemon.component.runs_on(self.role))
        {
            let mut settings = vec![
                ("advertise-address", AddressUse::Publishes),
                ("node-ip", AddressUse::NodeIp),
            ];
            // kube-proxy's --bind-address only tells it the node's address.
            if daemon.component != Component::Proxy {
                settings.extend(
                    LISTENING_FLAGS.map(|name| (name, AddressUse::Listens(daemon.component))),
                );
            }
            for (name, used) in settings {
                let value = daemon.value(name).unwrap_or_default();
                found.extend(
                    items(&value)
                        .filter_map(go::ip)
                        .map(|address| AddressMention {
                            address,
                            setting: format!("{}'s --{name}", daemon.component),
                            place: daemon.origin(name),
                            used,
                        }),
                );
            }
        }
        if ApiServer.runs_on(self.role) {
            let profile = &self.profile;
            let mut paths = Vec::from_iter(&profile.datastore_manifest);
            if has_own_datastore(self) {
                paths.extend(&profile.datastore_files);
            }
            for path in paths {
                if let Ok(Some(bytes)) = self.files.disk.read(path) {
                    found.extend(in_datastore_file(path, &String::from_utf8_lossy(&bytes)));
                }
            }
        }
        found
    }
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
fn in_datastore_file(path: &Path, text: &str) -> Vec<AddressMention> {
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
                found.push(AddressMention {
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
        let shown = |it: &AddressMention| format!("{} {} {:?}", it.place, it.address, it.used);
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
