//! Where a server listens.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::kube;

/// A host and a port. An IPv6 host is kept without brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn new(host: impl ToString, port: u16) -> Self {
        Self {
            host: host.to_string(),
            port,
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    pub fn url(&self) -> String {
        format!("https://{self}")
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return Some(Self::new(socket.ip(), socket.port()));
        }
        let (host, port) = text.rsplit_once(':')?;
        let host = host.to_lowercase();
        // Digits and dots alone are a mistyped address, not a name.
        let has_letter = host.contains(|c: char| c.is_ascii_lowercase());
        if !has_letter || !kube::is_dns_name(host.trim_end_matches('.')) {
            return None;
        }
        Some(Self::new(host, port.parse().ok()?))
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::parse(text) {
            Some(endpoint) if endpoint.port != 0 => Ok(endpoint),
            _ => {
                Err("expected HOST:PORT, such as \"10.0.0.10:6443\" or \"[fd00::10]:6443\"".into())
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}
