//! An address that the node has lost, while its files still name it.

use std::net::IpAddr;

use super::Diagnosis;
use crate::finding::Finding;
use crate::kube::Component::ApiServer;
use crate::node::{AddressMention, AddressUse};

pub struct LostAddress {
    pub address: IpAddr,
    pub finding: Finding,
    pub stops_datastore: bool,
}

pub fn lost(diagnosis: &Diagnosis) -> Vec<LostAddress> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    if snapshot.host.absent_addresses.is_empty() {
        return Vec::new();
    }
    let mut mentions = node.address_mentions();
    mentions.retain(|mention| snapshot.host.absent_addresses.contains(&mention.address));
    let is_dialled_in_vain = |address| {
        let local = node
            .local_apiserver()
            .ok()
            .and_then(|local| local.address());
        local == Some(address) && snapshot.state(ApiServer).is_dead()
    };
    let mut lost: Vec<LostAddress> = Vec::new();
    for AddressMention { address, .. } in &mentions {
        let all: Vec<&AddressMention> = mentions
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
        let mut finding = finding(*address, &all, &snapshot.host.own_addresses);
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

fn finding(address: IpAddr, mentions: &[&AddressMention], own: &[IpAddr]) -> Finding {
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
    for AddressMention { place, setting, .. } in mentions {
        finding
            .details
            .push(format!("named by: {place}: {setting}"));
    }
    finding
}
