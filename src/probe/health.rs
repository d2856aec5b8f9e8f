//! Where each component says how it is, and what its answer means.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use serde_json::Value as Json;

use super::datastore::ETCD_HEALTH;
use super::http::{Answer, Client, NoReply, Question};
use super::{Liveness, Probe, network};
use crate::kube::Component;
use crate::node::Endpoint;

/// The API server gives its datastore 2 s before it names that in `/readyz`.
pub(super) const TIME_FOR_READYZ: Duration = Duration::from_millis(3500);
/// The check that is left out asks the datastore a second time, which would take 2 s more.
const READYZ: &str = "/readyz?exclude=etcd-readiness";

pub(super) type Asking = Result<Question, NoReply>;

impl Probe<'_> {
    /// Nothing, if the settings put the answer out of reach on purpose.
    pub(super) fn ask_health(self, component: Component, limit: Duration) -> Option<Asking> {
        if component == Component::Etcd {
            return Some(
                self.etcd_client()?
                    .map(|it| it.waiting(limit).ask(ETCD_HEALTH)),
            );
        }
        let endpoint = self.health_endpoint(component)?;
        let (client, path) = match component {
            Component::Kubelet | Component::Proxy => (Ok(Client::plain(&endpoint)), "/healthz"),
            Component::ApiServer => {
                let client = Client::as_admin(self.0).or_else(|_| Client::anonymous(&endpoint));
                (client, READYZ)
            }
            _ => (Client::anonymous(&endpoint), "/healthz"),
        };
        Some(client.map(|client| client.waiting(limit).ask(path)))
    }

    /// The `httpGet` probes of a static pod, as the kubelet makes them.
    pub(super) fn ask_pod_probes(self, component: Component) -> Vec<Asking> {
        let daemon = self.0.find_daemon(component);
        let Some(manifest) = daemon.and_then(|daemon| daemon.manifest()) else {
            return Vec::new();
        };
        let mut asked = Vec::new();
        for probe in manifest.http_probes() {
            let (Some(host), Some(port)) = (probe.host, probe.port) else {
                continue;
            };
            let server = Endpoint::new(host, port);
            if !network::is_this_machine(&server) || probe.has_headers {
                continue;
            }
            let client = if probe.is_https {
                Client::anonymous(&server)
            } else {
                Ok(Client::plain(&server))
            };
            asked.push(client.map(|client| client.ask(probe.path)));
        }
        asked
    }

    fn health_endpoint(self, component: Component) -> Option<Endpoint> {
        let (address_flag, port_flag, usual_port) = match component {
            Component::ApiServer => return self.0.local_apiserver().ok(),
            Component::Kubelet => ("healthz-bind-address", "healthz-port", 10248),
            // Not 10256: that answers 503 while kube-proxy has the wrong name, or its node is being deleted.
            Component::Proxy => ("metrics-bind-address", "metrics-port", 10249),
            Component::ControllerManager => ("bind-address", "secure-port", 10257),
            Component::Scheduler => ("bind-address", "secure-port", 10259),
            Component::Containerd | Component::Etcd | Component::Dqlite => return None,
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
            None if component == Component::Proxy && self.proxy_defaults_to_ipv6() => {
                Ipv6Addr::LOCALHOST.into()
            }
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        if port == 0 || !address.is_loopback() {
            return None;
        }
        Some(Endpoint::new(address, port))
    }

    /// A config file's defaults follow the family of its `bindAddress`. Those of the flags are fixed before they are read.
    fn proxy_defaults_to_ipv6(self) -> bool {
        let bound = self.0.flag(Component::Proxy, "bind-address");
        self.0.flag(Component::Proxy, "config").is_some()
            && bound.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
    }
}

pub(super) fn health(answer: Answer) -> Liveness {
    let reply = match answer {
        Ok(reply) if reply.is_ok() => return Liveness::Up,
        Ok(reply) => reply,
        Err(NoReply::Untrusted(why)) => return Liveness::TurnsAway(why),
        Err(other) => return other.into(),
    };
    if matches!(reply.status, 401 | 403) {
        return Liveness::TurnsAway(reply.complaint());
    }
    if let Ok(of_etcd) = serde_json::from_str::<Json>(&reply.body)
        && of_etcd["health"] == "false"
    {
        // Before 3.5 it gives no reason.
        let reason = of_etcd["reason"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or("its quorum or an alarm");
        return Liveness::Failing(vec![reason.into()]);
    }
    // A health page marks each with `[-]`.
    let rests = reply.body.split("[-]").skip(1);
    let failed: Vec<String> = rests
        .filter_map(|rest| rest.split(' ').next().map(String::from))
        .collect();
    if failed.is_empty() {
        return Liveness::Down(reply.complaint());
    }
    Liveness::Failing(failed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::tests::Machine;
    use crate::probe::http::Reply;

    const ARGS: &str = "/var/snap/k8s/common/args";

    #[test]
    fn the_port_is_the_one_in_force() {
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
    fn a_kube_proxy_that_is_bound_to_ipv6_has_its_metrics_there() {
        let machine = Machine::snap("k8s", ARGS);
        machine.write(&format!("{ARGS}/kube-proxy"), "--config=/p.yaml\n");
        machine.write("/p.yaml", "bindAddress: \"::\"\n");
        let endpoint = Probe(&machine.node("k8s")).health_endpoint(Component::Proxy);
        assert_eq!(endpoint.unwrap().to_string(), "[::1]:10249");
    }

    #[test]
    fn a_health_page_names_its_failing_checks() {
        let of = |status, body: &str| {
            let body = body.into();
            health(Ok(Reply { status, body }))
        };
        assert_eq!(of(200, "ok"), Liveness::Up);
        let page = "[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed\n";
        let failed = vec!["etcd".into(), "informer-sync".into()];
        assert_eq!(of(500, page), Liveness::Failing(failed));
        assert!(matches!(of(401, "Unauthorized"), Liveness::TurnsAway(_)));
        assert!(matches!(of(404, "File not found"), Liveness::Down(_)));
    }
}
