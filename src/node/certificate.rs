//! The names in a certificate.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use x509_cert::der::DecodePem;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::Node;

pub struct Certificate {
    pub common_name: String,
    pub names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    is_own_issuer: bool,
}

impl Certificate {
    pub fn read(node: &Node, path: &Path) -> Result<Self> {
        Self::from_pem(path, &node.files.require(path)?)
    }

    /// The first certificate in a PEM file, which may also hold a chain or a key.
    pub fn from_pem(path: &Path, pem: &[u8]) -> Result<Self> {
        Self::first(&String::from_utf8_lossy(pem))
            .with_context(|| format!("{} holds no readable certificate", path.display()))
    }

    fn first(pem: &str) -> Option<Self> {
        const END: &str = "-----END CERTIFICATE-----";
        let block = &pem[pem.find("-----BEGIN CERTIFICATE-----")?..];
        let certificate =
            x509_cert::Certificate::from_pem(&block[..block.find(END)? + END.len()]).ok()?;
        let certificate = certificate.tbs_certificate();
        let common_name = certificate
            .subject()
            .common_name()
            .ok()?
            .map(|name| name.value().into_owned());
        let mut found = Self {
            common_name: common_name.unwrap_or_default(),
            names: Vec::new(),
            addresses: Vec::new(),
            is_own_issuer: certificate.issuer() == certificate.subject(),
        };
        for name in certificate
            .get_extension::<SubjectAltName>()
            .ok()?
            .into_iter()
            .flat_map(|(_, names)| names.0)
        {
            match name {
                GeneralName::DnsName(name) => found.names.push(name.as_str().to_lowercase()),
                GeneralName::IpAddress(bytes) => {
                    let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(IpAddr::from);
                    found
                        .addresses
                        .extend(v4.or(<[u8; 16]>::try_from(bytes.as_bytes()).map(IpAddr::from)));
                }
                _ => {}
            }
        }
        Some(found)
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
