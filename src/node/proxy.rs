//! The proxy that a daemon's variables send a request through, by Go's rules.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Endpoint, Kubeconfig, Node};
use crate::kube::{Component, go};
use crate::syntax::Place;

#[derive(Clone)]
pub struct HttpProxy {
    /// It may hold a password.
    pub url: String,
    /// As it is written, in capitals or not.
    pub variable: String,
    pub place: Place,
}

impl Node {
    /// For a request over TLS.
    pub fn proxy_for(&self, component: Component, server: &Endpoint) -> Option<HttpProxy> {
        let environment = self.environment_of(component);
        let (name, proxy) = environment.proxy_variable("HTTPS_PROXY")?;
        let exceptions = environment
            .proxy_variable("NO_PROXY")
            .map_or("", |(_, it)| &it.value);
        // A shell or the kubelet fills in the rest.
        let is_unknown = exceptions.contains('$') || proxy.value.starts_with('$');
        if is_unknown || goes_direct(server, exceptions) {
            return None;
        }
        Some(HttpProxy {
            url: proxy.value.clone(),
            variable: name.clone(),
            place: proxy.place.clone(),
        })
    }

    /// The kubeconfig by which it finds its API server. Nothing, if it has none or another setting outranks it.
    pub fn client_kubeconfig(&self, component: Component) -> Option<Kubeconfig> {
        let daemon = self.daemon(component).ok()?;
        let is_outranked = daemon.mentions("master")
            || (component == Component::Scheduler && daemon.mentions("config"));
        if is_outranked || !component.runs_on(self.role) {
            return None;
        }
        self.kubeconfig(&self.path_flag(component, "kubeconfig")?)
            .ok()?
    }
}

fn goes_direct(server: &Endpoint, exceptions: &str) -> bool {
    let exceptions = exceptions.to_lowercase();
    server.is_loopback()
        || exceptions
            .split(',')
            .any(|entry| covers(entry.trim(), server))
}

fn covers(entry: &str, server: &Endpoint) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return server
            .address()
            .is_some_and(|address| range.contains(&address));
    }
    let (host, port) = go::host_and_port(entry).unwrap_or((entry, ""));
    if host.is_empty() || !(port.is_empty() || port == server.port.to_string()) {
        return false;
    }
    if let Some(address) = server.address() {
        return host.parse::<IpAddr>() == Ok(address);
    }
    let name = server.host.to_lowercase();
    // With a leading dot it stands only for the names below it.
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(domain) => name.ends_with(&format!(".{domain}")),
        None => name == host || name.ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_read_as_go_reads_them() {
        for (server, exceptions, expected) in [
            ("127.0.0.1:6443", "", true),
            ("10.0.0.1:6443", "", false),
            ("10.0.0.1:6443", "a, 10.0.0.0/8", true),
            ("10.0.0.1:6443", "10.0.0.*", false),
            ("10.0.0.1:6443", "10.0.0.1:443", false),
            ("10.0.0.1:6443", "10.0.0.1:6443", true),
            ("10.0.0.1:6443", "10.0.0.2 10.0.0.1", false),
            ("10.0.0.1:6443", "*", true),
            ("[fd00::1]:6443", "fd00::/8", true),
            ("[fd00::1]:6443", "fd00:0::1", true),
            ("api.example.test:6443", "Example.test", true),
            ("api.example.test:6443", "*.example.test", true),
            ("example.test:6443", ".example.test", false),
            ("myexample.test:6443", "example.test", false),
        ] {
            assert_eq!(
                goes_direct(&server.parse().unwrap(), exceptions),
                expected,
                "{server} {exceptions}"
            );
        }
    }
}
