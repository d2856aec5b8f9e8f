//! What a certificate says.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result};

use super::Node;
use super::pem::{self, PublicPart};

pub struct Certificate {
    pub common_name: String,
    pub names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub(super) is_own_issuer: bool,
    /// In seconds since 1970, if the end can be read.
    pub valid: Option<RangeInclusive<u64>>,
    pub key: PublicPart,
}

impl Certificate {
    pub fn read(node: &Node, path: &Path) -> Result<Self> {
        Self::from_pem(path, &node.files.require(path)?)
    }

    /// The first certificate in a PEM file, which may also hold a chain or a key.
    pub fn from_pem(path: &Path, pem: &[u8]) -> Result<Self> {
        let first = pem::certificates(pem).into_iter().next();
        first.with_context(|| format!("{} holds no readable certificate", path.display()))
    }

    /// A kubelet signs its own with an authority that it makes up, and names it `HOST@TIME`.
    pub fn is_self_made(&self) -> bool {
        let time = self
            .common_name
            .rsplit_once('@')
            .map(|(_, time)| time.parse::<u64>());
        self.is_own_issuer || matches!(time, Some(Ok(_)))
    }

    /// Whether a client that dials `host` accepts it.
    pub fn covers(&self, host: &str) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.addresses.contains(&address);
        }
        let host = host.to_lowercase();
        let wildcard = host
            .split_once('.')
            .map(|(_, domain)| format!("*.{domain}"));
        self.names
            .iter()
            .any(|name| *name == host || Some(name) == wildcard.as_ref())
    }
}
