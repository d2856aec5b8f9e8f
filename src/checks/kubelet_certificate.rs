//! The certificate that the kubelet serves, on which `kubectl logs` and `exec` rest.

use super::condition::Condition;
use super::in_force::InForce;
use super::named_files::reader::{Effect, Reader};
use super::named_files::table::{self, Holds, NamedFile, Naming};
use crate::finding::{Fault, Finding};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::node::{Certificate, Node};
use crate::syntax::Place;
use crate::syntax::args::items;

const FOLDER: &str = "cert-dir";

pub fn folder(kubelet: Reader) -> Naming {
    table::naming(kubelet, FOLDER).unwrap_or_else(|| Naming {
        setting: FOLDER,
        place: Place::file("/var/lib/kubelet/pki/kubelet.crt"),
        path: "/var/lib/kubelet/pki".into(),
    })
}

/// The one that it takes where no setting names another. Nobody verifies one that it has made for itself.
pub fn in_its_folder(node: &Node) -> Option<NamedFile<'_>> {
    let daemon = node.daemon(Kubelet).ok()?;
    let reader = Reader { node, daemon };
    const SERVES_IT: &str =
        "!tls-cert-file enable-server(true)=true !rotate-server-certificates=true";
    if !Condition::all_hold(SERVES_IT, &InForce::of(node, daemon.clone())) {
        return None;
    }
    let mut naming = folder(reader);
    naming.path.push("kubelet.crt");
    let certificate =
        Certificate::from_pem(&naming.path, &reader.bytes(&naming.path).ok()?).ok()?;
    (!certificate.is_self_made()).then_some(NamedFile {
        reader,
        naming,
        holds: Holds::Certificate,
        effect: Effect::Limps,
        key: None,
    })
}

/// Only where this node's own API server is seen to dial the kubelet by its address, and to verify it.
pub fn uncovered(files: &[NamedFile]) -> Option<Finding> {
    let is_it = |file: &&NamedFile| {
        file.reader.daemon.component == Kubelet && file.holds == Holds::Certificate
    };
    let file = files.iter().find(is_it)?;
    let node = file.reader.node;
    node.flag(ApiServer, "kubelet-certificate-authority")?;
    let address_types = node.flag(ApiServer, "kubelet-preferred-address-types")?;
    let addresses = node.flag(Kubelet, "node-ip")?;
    let address: std::net::IpAddr = items(&addresses).next()?.parse().ok()?;
    let certificate =
        Certificate::from_pem(file.path(), &file.reader.bytes(file.path()).ok()?).ok()?;
    let is_dialled =
        ApiServer.runs_on(node.role) && items(&address_types).next() == Some("InternalIP");
    if !is_dialled || address.is_unspecified() || certificate.addresses.contains(&address) {
        return None;
    }
    let path = file.path().display().to_string();
    let problem = format!(
        "the certificate {path} does not cover {address}, so `kubectl logs` and `exec` fail on this node"
    );
    let remedy = format!("issue the certificate again with {address} among its names");
    // One with no address at all was issued for a way by name, which we may not see.
    if certificate.addresses.is_empty() {
        let problem = format!(
            "the certificate {path} names no address, so `kubectl logs` and `exec` may fail"
        );
        return Some(Finding::note(problem, remedy).at(file.naming.place.clone()));
    }
    let fault = Fault::BadSetting {
        component: Kubelet,
        setting: path,
        rule: "not covered",
        value: address.to_string(),
    };
    Some(
        Finding::manual(problem, remedy)
            .about(fault)
            .if_read(node, Kubelet)
            .at(file.naming.place.clone()),
    )
}
