//! API servers that all advertise 172.20.0.1:2040, and a worker that proxies that address to them.

use super::cluster::{self, TwoServers};
use super::{Lab, Machine, Net};
use crate::support::CONFIG;

pub const ONE_BACKEND: &str = r#"[apiserver]
advertise-address = "172.20.0.1"
port = 2040
backends = ["10.77.0.11:2040"]
"#;

pub const TWO_BACKENDS: &str = r#"[apiserver]
advertise-address = "172.20.0.1"
port = 2040
backends = ["10.77.0.11:2040", "10.77.0.12:2040"]
"#;

/// A rule for `Net::block` that silently drops what other hosts send to an API server.
pub const BLACK_HOLE: &str = "iifname eth0 tcp dport 2040 drop";

/// With the reconciler off, no API server writes this.
const ENDPOINTS: &str = "
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kubernetes
  labels:
    kubernetes.io/service-name: kubernetes
addressType: IPv4
ports:
- name: https
  port: 2040
endpoints:
- addresses: [172.20.0.1]
  conditions:
    ready: true
";

/// Control plane N, started at the shared address, which is much quicker than moving it there.
pub fn backend(lab: &Lab, n: u8) -> Machine {
    let node = cluster::stopped_control_plane(lab, n, 2040);
    let own = format!("--advertise-address={}", node.net.address);
    node.edit("kube-apiserver", &own, "--advertise-address=172.20.0.1");
    node.append("kube-apiserver", "--endpoint-reconciler-type=none\n");
    cluster::start(&node, "kube-apiserver");
    cluster::await_ready(&node);
    node
}

/// A worker with a pod, whose ClusterIP leads to the shared address.
fn worker_with_pod(lab: &Lab, servers: &[&Machine]) -> (Machine, Net) {
    cluster::create(servers[0], ENDPOINTS);
    let worker = cluster::worker(lab, "10.77.0.11:2040");
    let pod = cluster::start_worker_with_pod(lab, &worker, servers);
    await_shared_endpoint(&worker);
    (worker, pod)
}

pub struct OneServer {
    pub worker: Machine,
    pub server: Machine,
    pub pod: Net,
}

/// The worker's proxy is running.
pub fn with_one_backend(lab: &Lab) -> OneServer {
    let server = backend(lab, 1);
    let (worker, pod) = worker_with_pod(lab, &[&server]);
    worker.write(CONFIG, ONE_BACKEND);
    worker.ok("hook repair");
    OneServer {
        worker,
        server,
        pod,
    }
}

/// The worker's proxy is running.
pub fn with_two_backends(lab: &Lab) -> TwoServers {
    let first = backend(lab, 1);
    let second = backend(lab, 2);
    let (worker, pod) = worker_with_pod(lab, &[&first, &second]);
    worker.write(CONFIG, TWO_BACKENDS);
    worker.ok("hook repair");
    TwoServers {
        worker,
        first,
        second,
        pod,
    }
}

/// Waits until kube-proxy sends the ClusterIP to the shared address.
pub fn await_shared_endpoint(worker: &Machine) {
    worker.until(120, "iptables-save | grep -q 'DNAT.*172.20.0.1:2040'");
}

/// Waits until HAProxy's last word on the second server is `state`: UP or DOWN.
pub fn await_second_backend(worker: &Machine, state: &str) {
    let last_word = "journalctl -u nodehooks-haproxy | grep 'apiserver2 is' | tail -n 1";
    worker.until(120, &format!("{last_word} | grep -q 'is {state}'"));
}
