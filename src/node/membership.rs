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
    /// The digest of the certificate that a bootstrapped kubelet makes for itself. A reset deletes it, so it tells of
    /// one even after a new join of the same cluster.
    #[serde(default)]
    own_certificate: Option<String>,
    /// The digest of the kubelet's client certificate. People renew the other one by deleting it, which leaves this.
    #[serde(default)]
    client_certificate: Option<String>,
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
            client_certificate: client_certificate(node),
            authorities,
            own_certificate: own_certificate(node),
        }
    }

    pub fn has_credentials(&self) -> bool {
        self.kubeconfig.is_some()
    }

    /// Whether the node was set up then, and has been wiped since.
    pub fn was_reset(&self, node: &Node) -> bool {
        let is_another = |then: &Option<String>, now: Option<String>| {
            then.is_some() && now.is_some() && *then != now
        };
        let is_bootstrapped = node.profile.bootstrap_kubeconfig.is_some();
        let has_joined_again = is_another(&self.own_certificate, own_certificate(node))
            && is_another(&self.client_certificate, client_certificate(node));
        (self.has_credentials() && node.awaits_setup())
            || has_joined_again
            || (is_bootstrapped && self.has_another_authority(node))
    }

    fn has_another_authority(&self, node: &Node) -> bool {
        let differs = |(path, recorded): (&PathBuf, &String)| {
            authority_at(node, path).is_some_and(|now| now != *recorded)
        };
        // The edit that is to be taken back may be to the flag that names the kubeconfig, so the one that it names
        // today counts only if it is for another cluster.
        let named = credentials(node, node.kubelet_kubeconfig().ok().flatten().as_ref());
        let is_another = |now: Option<String>| {
            self.has_credentials() && now.is_some() && now != self.credentials.authority
        };
        self.authorities.iter().any(differs)
            || is_another(named.authority)
            || is_another(self.credentials_on(node).authority)
    }

    /// Those in the same kubeconfig today.
    fn credentials_on(&self, node: &Node) -> KubeletIdentity {
        let kubeconfig = self
            .kubeconfig
            .as_ref()
            .and_then(|path| node.kubeconfig(path).ok()?);
        credentials(node, kubeconfig.as_ref())
    }

    /// Why the node is known to be another member now.
    pub fn left_by(&self, node: &Node) -> Option<String> {
        if node.role != self.role {
            return Some(format!("the node was a {} then", self.role));
        }
        if self.has_another_authority(node) {
            return Some("the cluster's CA has changed since".into());
        }
        if node.awaits_setup() || self.was_reset(node) {
            return Some("the node has been reset since".into());
        }
        let name = self.credentials_on(node).name;
        (name.is_some() && name != self.credentials.name)
            .then(|| "the node's identity has changed since".into())
    }

    /// Why the node is not known to be this member any more.
    pub fn ended_on(&self, node: &Node) -> Option<String> {
        if let Some(why) = self.left_by(node) {
            return Some(why);
        }
        let path = self.kubeconfig.as_ref()?;
        (self.credentials_on(node) != self.credentials).then(|| {
            format!(
                "{} or a certificate that it names cannot be read, so the node may have left its cluster",
                path.display()
            )
        })
    }
}

fn own_certificate(node: &Node) -> Option<String> {
    node.profile.bootstrap_kubeconfig.as_ref()?;
    authority_at(node, &node.profile.kubelet_certificate)
}

fn client_certificate(node: &Node) -> Option<String> {
    node.profile.bootstrap_kubeconfig.as_ref()?;
    let kubeconfig = node.kubelet_kubeconfig().ok()??;
    let pem = kubeconfig.pem(node, "user", "client-certificate").ok()??;
    Some(digest(pem.trim_ascii()))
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
