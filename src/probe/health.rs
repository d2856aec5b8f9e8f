//! Whether each component answers on this node.

use std::io::{BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::Result;

use super::Probe;
use super::kubectl::Kubectl;
use crate::kube::Component;
use crate::node::Endpoint;

/// One sign of a component's health.
#[derive(Clone, Copy)]
pub enum HealthCheck {
    Answers(Component),
    /// The kubelet's own `/healthz` passes with a useless kubeconfig.
    KubeletCredentials,
}

impl HealthCheck {
    pub fn all_of(components: &[Component]) -> impl Iterator<Item = Self> {
        let mut checks: Vec<Self> = components.iter().copied().map(Self::Answers).collect();
        if components.contains(&Component::Kubelet) {
            checks.push(Self::KubeletCredentials);
        }
        checks.into_iter()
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
    pub fn passes(self, check: HealthCheck) -> Option<bool> {
        match check {
            HealthCheck::Answers(component) => {
                let endpoint = self.health_endpoint(component)?;
                Some(self.is_healthy(component, &endpoint).unwrap_or(false))
            }
            HealthCheck::KubeletCredentials => match self.0.kubelet_kubeconfig() {
                Ok(Some(file)) => Some(self.kubelet_may_use(&file, &file.server).is_ok()),
                _ => Some(false),
            },
        }
    }

    fn is_healthy(self, component: Component, endpoint: &Endpoint) -> Result<bool> {
        if matches!(component, Component::Kubelet | Component::Proxy) {
            return answers_plain_healthz(endpoint.to_string().parse()?);
        }
        let question = if component == Component::ApiServer
            && let Ok(Some(admin)) = self.0.admin_kubeconfig()
        {
            Kubectl::as_user_at(self.0, &admin, endpoint)?.get("/readyz")
        } else {
            Kubectl::anonymous(self.0, endpoint).get("/healthz")
        };
        Ok(question.run()?.succeeded())
    }

    pub(super) fn health_endpoint(self, component: Component) -> Option<Endpoint> {
        let (address_flag, port_flag, usual_port) = match component {
            Component::ApiServer => return self.0.local_apiserver().ok(),
            Component::Kubelet => ("healthz-bind-address", "healthz-port", 10248),
            // Not 10256: that answers 503 while kube-proxy has the wrong name, or its node is being deleted.
            Component::Proxy => ("metrics-bind-address", "metrics-port", 10249),
            Component::ControllerManager => ("bind-address", "secure-port", 10257),
            Component::Scheduler => ("bind-address", "secure-port", 10259),
        };
        let mut address = self.0.flag(component, address_flag);
        // A value that does not parse stops the daemon, which the default endpoint then shows.
        let mut port = self
            .0
            .flag(component, port_flag)
            .and_then(|port| port.parse().ok());
        if component == Component::Proxy
            && let Some(Ok(both)) = address.as_deref().map(str::parse::<Endpoint>)
        {
            address = Some(both.host);
            port = Some(both.port);
        }
        let profile_port = self.0.profile.health_ports.get(&component).copied();
        let port = port.or(profile_port).unwrap_or(usual_port);
        let address = match address.as_deref().map(str::parse::<IpAddr>) {
            Some(Ok(address)) if !address.is_unspecified() => address,
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        if port == 0 || !address.is_loopback() {
            return None;
        }
        Some(Endpoint::new(address, port))
    }
}

/// Only the status counts, which is not worth the 130 KB of an HTTP client.
pub(super) fn answers_plain_healthz(server: SocketAddr) -> Result<bool> {
    let limit = Duration::from_secs(2);
    let mut stream = TcpStream::connect_timeout(&server, limit)?;
    stream.set_read_timeout(Some(limit))?;
    let request = format!("GET /healthz HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    let mut status = [0; "HTTP/1.1 200".len()];
    // With a buffer the whole answer is read, so the server sees no reset.
    BufReader::new(stream).read_exact(&mut status)?;
    Ok(matches!(&status, b"HTTP/1.1 200" | b"HTTP/1.0 200"))
}

/// Whether an API server answers behind this proxy, even if only to turn us away.
pub fn passes_through(probe: Probe, proxy: &Endpoint) -> bool {
    let Ok(output) = Kubectl::anonymous(probe.0, proxy).get("/version").run() else {
        return false;
    };
    let refusals = ["Unauthorized", "Forbidden", "logged in"];
    output.succeeded() || refusals.iter().any(|word| output.stderr.contains(word))
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;
    use std::net::TcpListener;

    use super::*;
    use crate::node::tests::Machine;

    fn server_that_answers(status: &'static str) -> SocketAddr {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let (client, _) = listener.accept().unwrap();
            let mut request = BufReader::new(&client).lines().map(Result::unwrap);
            assert_eq!(request.next().unwrap(), "GET /healthz HTTP/1.1");
            request.find(String::is_empty);
            let answer = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
            (&client).write_all(answer.as_bytes()).unwrap();
        });
        address
    }

    #[test]
    fn the_port_is_the_one_in_force() {
        const ARGS: &str = "/var/snap/k8s/common/args";
        let machine = Machine::snap("k8s", ARGS);
        machine.write(&format!("{ARGS}/kubelet"), "--config=/k.yaml\n");
        machine.write("/k.yaml", "healthzPort: 1001\n");
        machine.write(
            &format!("{ARGS}/kube-proxy"),
            "--config=/p.yaml\n--metrics-bind-address=127.0.0.1:9\n",
        );
        machine.write("/p.yaml", "metricsBindAddress: 0.0.0.0:1002\n");
        let node = machine.node("k8s");
        let port = |component| Probe(&node).health_endpoint(component).unwrap().port;
        assert_eq!(port(Component::Kubelet), 1001);
        assert_eq!(port(Component::Proxy), 1002);
    }

    #[test]
    fn a_server_that_takes_the_connection_and_never_answers_is_given_up() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert!(answers_plain_healthz(listener.local_addr().unwrap()).is_err());
    }

    #[test]
    fn only_200_is_healthy_and_no_redirect_is_followed() {
        assert!(answers_plain_healthz(server_that_answers("200 OK")).unwrap());
        for status in ["503 Service Unavailable", "302 Found\r\nLocation: /other"] {
            assert!(!answers_plain_healthz(server_that_answers(status)).unwrap());
        }
    }
}
