//! Which cluster a node belongs to, in which role, and under which name. A join, a leave and a reset each change it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Certificate, Kubeconfig, Node};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::kube::Role;
use crate::secrets::digest;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Membership {
    role: Role,
    /// The kubelet's. Nothing, if it runs without one.
    kubeconfig: Option<PathBuf>,
    credentials: KubeletIdentity,
    /// The digest of each CA that the daemons check their clients by.
    authorities: BTreeMap<PathBuf, String>,
}

/// What the kubelet's kubeconfig says. The certificate itself is left out, since it is renewed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
struct KubeletIdentity {
    /// A digest.
    authority: Option<String>,
    /// The certificate's subject or, without a certificate, the host name.
    name: Option<String>,
}

impl Membership {
    pub fn of(node: &Node) -> Self {
        let kubeconfig = node.kubelet_kubeconfig().ok().flatten();
        let mut authorities = BTreeMap::new();
        for component in [Kubelet, ApiServer] {
            if let Some(path) = node.path_flag(component, "client-ca-file")
                && let Some(digest) = authority_at(node, &path)
            {
                authorities.insert(path, digest);
            }
        }
        Self {
            role: node.role,
            credentials: credentials(node, kubeconfig.as_ref()),
            kubeconfig: kubeconfig.map(|kubeconfig| kubeconfig.path),
            authorities,
        }
    }

    pub fn has_credentials(&self) -> bool {
        self.kubeconfig.is_some()
    }

    /// Why the node is not known to be this member any more.
    pub fn ended_on(&self, node: &Node) -> Option<String> {
        if node.role != self.role {
            return Some(format!("the node was a {} then", self.role));
        }
        if node.awaits_setup() {
            return Some("the node has been reset since".into());
        }
        let another_ca = || Some("the cluster's CA has changed since".into());
        for (path, recorded) in &self.authorities {
            if authority_at(node, path).is_some_and(|now| now != *recorded) {
                return another_ca();
            }
        }
        // The edit that is to be taken back may be to the flag that names the kubeconfig, so the one that it names
        // today counts only if it is for another cluster.
        let named = credentials(node, node.kubelet_kubeconfig().ok().flatten().as_ref());
        if named.authority.is_some() && named.authority != self.credentials.authority {
            return another_ca();
        }
        let path = self.kubeconfig.as_ref()?;
        let now = credentials(node, node.kubeconfig(path).ok().flatten().as_ref());
        let lacks_authority = now.authority.is_none() && self.credentials.authority.is_some();
        if lacks_authority || (now.name.is_none() && self.credentials.name.is_some()) {
            return Some(format!(
                "{} or a certificate that it names cannot be read, so the node may have left its cluster",
                path.display()
            ));
        }
        if now.authority != self.credentials.authority {
            return another_ca();
        }
        if now.name != self.credentials.name {
            return Some("the node's identity has changed since".into());
        }
        None
    }
}

/// Nothing for a file that is missing or mangled, which is a fault and no sign of another cluster.
fn authority_at(node: &Node, path: &Path) -> Option<String> {
    let pem = node.files.peek(path).ok()??;
    Certificate::from_pem(path, &pem).ok()?;
    Some(digest(pem.trim_ascii()))
}

fn credentials(node: &Node, kubeconfig: Option<&Kubeconfig>) -> KubeletIdentity {
    let Some(kubeconfig) = kubeconfig else {
        return KubeletIdentity::default();
    };
    let authority = kubeconfig.pem(node, "cluster", "certificate-authority");
    let name = match kubeconfig.pem(node, "user", "client-certificate") {
        Ok(Some(pem)) => Certificate::from_pem(&kubeconfig.path, &pem)
            .ok()
            .map(|certificate| certificate.common_name),
        Ok(None) => node.hostname.clone(),
        Err(_) => None,
    };
    KubeletIdentity {
        authority: authority.ok().flatten().map(|pem| digest(pem.trim_ascii())),
        name,
    }
}
