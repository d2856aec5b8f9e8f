//! Whether each component answers on this node.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::Result;

use super::Probe;
use super::kubectl::Kubectl;
use crate::host::command::Output;
use crate::kube::Component;
use crate::node::Endpoint;

/// One sign of a component's health.
#[derive(Clone, Copy)]
pub enum Check {
    Answers(Component),
    /// The kubelet's own `/healthz` passes with a useless kubeconfig.
    KubeletCredentials,
}

impl Check {
    pub fn all_of(components: &[Component]) -> impl Iterator<Item = Self> {
        let credentials = components
            .contains(&Component::Kubelet)
            .then_some(Self::KubeletCredentials);
        components
            .iter()
            .map(|&component| Self::Answers(component))
            .chain(credentials)
    }

    /// Stored in the state file, so it must not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answers(component) => component.name(),
            Self::KubeletCredentials => "kubelet-to-apiserver",
        }
    }
}

impl Probe<'_> {
    /// Nothing, if the flags put the answer out of reach on purpose.
    pub fn passes(self, check: Check) -> Option<bool> {
        let component = match check {
            Check::Answers(component) => component,
            Check::KubeletCredentials => {
                let kubeconfig = self.0.kubelet_kubeconfig().ok().flatten();
                return Some(
                    kubeconfig
                        .is_some_and(|file| self.kubelet_may_use(&file, &file.server).is_ok()),
                );
            }
        };
        let endpoint = self.health_endpoint(component)?;
        let answer = match (component, self.0.admin_kubeconfig()) {
            (Component::Kubelet | Component::Proxy, _) => {
                return Some(is_healthy(&endpoint).unwrap_or(false));
            }
            (Component::ApiServer, Ok(Some(admin))) => {
                Kubectl::as_user_at(self.0, &admin, &endpoint)
                    .and_then(|kubectl| kubectl.get("/readyz").run())
            }
            _ => Kubectl::anonymous(self.0, &endpoint).get("/healthz").run(),
        };
        Some(answer.is_ok_and(|output| output.succeeded()))
    }

    fn health_endpoint(self, component: Component) -> Option<Endpoint> {
        let flag = |name| self.0.flag(component, name);
        let (address, port, default) = match component {
            Component::ApiServer => return self.0.local_apiserver().ok(),
            Component::Kubelet => (flag("healthz-bind-address"), flag("healthz-port"), 10248),
            // Not 10256: that answers 503 while kube-proxy has the wrong name, or its node is being deleted.
            Component::Proxy => {
                match flag("metrics-bind-address")
                    .map(|text| text.parse::<Endpoint>().map_err(|_| text))
                {
                    Some(Ok(both)) => (Some(both.host), Some(both.port.to_string()), 10249),
                    address => (address.and_then(Result::err), flag("metrics-port"), 10249),
                }
            }
            Component::ControllerManager => (flag("bind-address"), flag("secure-port"), 10257),
            Component::Scheduler => (flag("bind-address"), flag("secure-port"), 10259),
        };
        let default = self
            .0
            .profile
            .health_ports
            .get(&component)
            .copied()
            .unwrap_or(default);
        // A value that does not parse stops the daemon, which the default endpoint then shows.
        let port = port.and_then(|port| port.parse().ok()).unwrap_or(default);
        let address = address
            .and_then(|address| address.parse::<IpAddr>().ok())
            .filter(|a| !a.is_unspecified());
        let address = address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        (port != 0 && address.is_loopback()).then(|| Endpoint::new(address, port))
    }
}

/// A plain GET of `/healthz`. An HTTP client would bring in the resolver, which a static binary pays for in size.
fn is_healthy(endpoint: &Endpoint) -> Result<bool> {
    let limit = Duration::from_secs(2);
    let mut connection = TcpStream::connect_timeout(&endpoint.to_string().parse()?, limit)?;
    connection.set_read_timeout(Some(limit))?;
    connection.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    connection.take(4096).read_to_string(&mut answer)?;
    Ok(answer.split(' ').nth(1) == Some("200"))
}

/// Whether an API server answers behind this proxy, even if only to turn us away.
pub fn passes_through(probe: Probe, proxy: &Endpoint) -> bool {
    let refused = |output: &Output| {
        ["Unauthorized", "Forbidden", "logged in"]
            .iter()
            .any(|word| output.stderr.contains(word))
    };
    Kubectl::anonymous(probe.0, proxy)
        .get("/version")
        .run()
        .is_ok_and(|output| output.succeeded() || refused(&output))
}
