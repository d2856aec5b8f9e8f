//! The places where a node's files name an address of its own.

use std::net::IpAddr;

use super::Node;
use crate::kube::Component::{self, Etcd};
use crate::kube::go;
use crate::syntax::Place;
use crate::syntax::args::items;

const LISTENING_FLAGS: [&str; 2] = ["bind-address", "address"];
const OF_ETCD: [(&str, AddressUse); 4] = [
    ("listen-client-urls", AddressUse::DatastoreListens),
    ("listen-peer-urls", AddressUse::DatastoreListens),
    ("advertise-client-urls", AddressUse::Publishes),
    ("initial-advertise-peer-urls", AddressUse::Publishes),
];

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
            if daemon.component == Etcd {
                settings = OF_ETCD.into();
            } else if daemon.component != Component::Proxy && daemon.component.is_kubernetes() {
                settings.extend(
                    LISTENING_FLAGS.map(|name| (name, AddressUse::Listens(daemon.component))),
                );
            }
            for (name, used) in settings {
                let value = daemon.value(name).unwrap_or_default();
                found.extend(
                    items(&value)
                        .filter_map(|item| {
                            go::ip(go::server_url(item).map_or(item, |url| url.host))
                        })
                        .map(|address| AddressMention {
                            address,
                            setting: format!("{}'s --{name}", daemon.component),
                            place: daemon.origin(name),
                            used,
                        }),
                );
            }
        }
        for member in self
            .dqlite_members("info.yaml")
            .ok()
            .flatten()
            .unwrap_or_default()
        {
            found.extend(member.address.address().map(|address| AddressMention {
                address,
                setting: "dqlite's Address".into(),
                place: member.place,
                used: AddressUse::DatastoreListens,
            }));
        }
        found
    }
}
