//! Real Kubernetes daemons, one systemd service each, started from the node's args files as the k8s
//! snap does.

use super::{Lab, Machine, Net, until};
use crate::support::pki;

pub const VERSION: &str = "1.34.3";
pub const CLUSTER_IP: &str = "10.152.183.1";
pub const LOCAL_SERVICE: &str = "http://10.77.0.21:30080";
pub const CLUSTER_SERVICE: &str = "http://10.77.0.21:30081";
pub const APISERVER_UNIT: &str = "snap.k8s.kube-apiserver";
const ARGS: &str = "/var/snap/k8s/common/args";
const PKI: &str = "/etc/kubernetes/pki";

/// What a kubelet needs to register where it can run no pod.
pub const KUBELET_FLAGS: [&str; 5] = [
    "--container-runtime-endpoint=unix:///run/containerd/containerd.sock",
    "--fail-swap-on=false",
    "--cgroups-per-qos=false",
    "--enforce-node-allocatable=",
    "--oom-score-adj=0",
];

/// The kubelet insists on setting sysctls of the whole machine, so it gets stand-in files, and
/// read-only cgroups.
pub fn confine_kubelet(node: &Machine) -> String {
    let sysctls = [
        "kernel/panic",
        "kernel/panic_on_oops",
        "vm/overcommit_memory",
        "vm/panic_on_oom",
        "kernel/keys/root_maxkeys",
        "kernel/keys/root_maxbytes",
    ];
    let mut unit = "BindReadOnlyPaths=/opt/cgroup:/sys/fs/cgroup\n".to_owned();
    for sysctl in sysctls {
        node.write(&format!("/var/lib/sysctl/{sysctl}"), "0\n");
        unit += &format!("BindPaths=/var/lib/sysctl/{sysctl}:/proc/sys/{sysctl}\n");
    }
    node.write(
        "/etc/containerd/config.toml",
        "version = 2\ndisabled_plugins = [\"io.containerd.internal.v1.opt\"]\n",
    );
    node.ok("ln -sf /dev/null /dev/kmsg");
    node.unit("runtime", "ExecStart=/usr/bin/containerd\nType=notify");
    node.ok("systemctl start runtime");
    unit
}

pub fn start_etcd(node: &Machine, flags: &str) {
    let command = format!(
        "/usr/bin/etcd --data-dir /var/lib/datastore \
         --heartbeat-interval 20 --election-timeout 200 {flags}"
    );
    node.unit("datastore", &format!("ExecStart={command}"));
    node.ok("systemctl start datastore");
}

fn node(lab: &Lab, name: &str, number: u8, server: &str) -> Machine {
    let node = lab.machine(name, number, ARGS);
    node.snap("k8s", VERSION);
    super::kubernetes(VERSION);
    node.ok(&format!(
        "ln -s /opt/kubernetes/{VERSION}/bin /snap/k8s/current/bin
         ln -s /snap/k8s/current/bin/kubectl /usr/local/bin"
    ));
    node.script(
        "/snap/k8s/current/run",
        &format!(
            r#"#!/bin/bash
declare -a args="($(cat {ARGS}/$1))"
exec /snap/k8s/current/bin/$1 "${{args[@]}}"
"#
        ),
    );
    node.write(&format!("{PKI}/ca.crt"), pki::authority());
    node.write(
        "/etc/kubernetes/kubelet.conf",
        pki::kubeconfig(server, &format!("/O=system:nodes/CN=system:node:{name}")),
    );
    node.write(
        "/etc/kubernetes/proxy.conf",
        pki::kubeconfig(server, "/CN=system:kube-proxy"),
    );
    let address = &node.net.address;
    node.write(
        "kubelet",
        format!(
            "--kubeconfig=/etc/kubernetes/kubelet.conf\n\
             --node-ip={address}\n\
             --cert-dir={PKI}\n\
             --client-ca-file={PKI}/ca.crt\n\
             --anonymous-auth=false\n"
        ),
    );
    node.append("kubelet", KUBELET_FLAGS.join("\n") + "\n");
    // Without the last flag kube-proxy would set nf_conntrack_max, which is the whole machine's.
    node.write(
        "kube-proxy",
        "--kubeconfig=/etc/kubernetes/proxy.conf\n\
         --cluster-cidr=10.88.0.0/16\n\
         --conntrack-max-per-core=0\n",
    );
    node
}

pub fn start(node: &Machine, daemon: &str) {
    let extra = if daemon == "kubelet" {
        confine_kubelet(node)
    } else {
        String::new()
    };
    node.unit(
        &format!("snap.k8s.{daemon}"),
        &format!(
            "ExecStart=/snap/k8s/current/run {daemon}\n\
             Restart=on-failure\n\
             TimeoutStopSec=30\n\
             {extra}"
        ),
    );
    node.ok(&format!("systemctl start snap.k8s.{daemon}"));
}

/// Control plane N, at 10.77.0.1N, with its API server ready on port 6443.
pub fn control_plane(lab: &Lab, n: u8) -> Machine {
    let node = stopped_control_plane(lab, n, 6443);
    start(&node, "kube-apiserver");
    await_ready(&node);
    node
}

/// The files of control plane N. The first also runs the datastore.
pub fn stopped_control_plane(lab: &Lab, n: u8, port: u16) -> Machine {
    let server = format!("127.0.0.1:{port}");
    let node = node(lab, &format!("cp{n}"), 10 + n, &server);
    let address = &node.net.address;
    if n == 1 {
        start_etcd(
            &node,
            "--listen-client-urls http://10.77.0.11:2379 \
             --advertise-client-urls http://10.77.0.11:2379",
        );
    }
    let serving = pki::issue(
        "/O=system:masters/CN=kube-apiserver",
        &["127.0.0.1", address, CLUSTER_IP],
    );
    node.write(&format!("{PKI}/apiserver.crt"), serving.certificate)
        .write(&format!("{PKI}/apiserver.key"), serving.key);
    for (file, subject) in [
        ("admin", "/O=system:masters/CN=admin"),
        ("scheduler", "/CN=system:kube-scheduler"),
    ] {
        node.write(
            &format!("/etc/kubernetes/{file}.conf"),
            pki::kubeconfig(&server, subject),
        );
    }
    node.write(
        "kube-scheduler",
        "--kubeconfig=/etc/kubernetes/scheduler.conf\n",
    );
    node.write(
        "kube-controller-manager",
        "--kubeconfig=/etc/kubernetes/admin.conf\n",
    );
    node.write(
        "kube-apiserver",
        format!(
            "--etcd-servers=http://10.77.0.11:2379\n\
             --advertise-address={address}\n\
             --secure-port={port}\n\
             --tls-cert-file={PKI}/apiserver.crt\n\
             --tls-private-key-file={PKI}/apiserver.key\n\
             --client-ca-file={PKI}/ca.crt\n\
             --kubelet-client-certificate={PKI}/apiserver.crt\n\
             --kubelet-client-key={PKI}/apiserver.key\n\
             --service-account-key-file={PKI}/apiserver.crt\n\
             --service-account-signing-key-file={PKI}/apiserver.key\n\
             --service-account-issuer=https://kubernetes.default.svc\n\
             --service-cluster-ip-range=10.152.183.0/24\n\
             --authorization-mode=Node,RBAC\n\
             --shutdown-watch-termination-grace-period=1s\n"
        ),
    );
    node
}

/// Control plane 1, whose kubelet has registered and answers.
pub fn single_node(lab: &Lab) -> Machine {
    let node = control_plane(lab, 1);
    start_kubelet(&node, &node);
    node.until(120, "curl -sf 127.0.0.1:10248/healthz");
    node.until(120, "curl -sk https://10.77.0.11:10250/healthz");
    node
}

pub fn await_ready(control_plane: &Machine) {
    control_plane.until(180, &kubectl("get --raw /readyz"));
}

/// Starts the kubelet of `node`, and waits for it to register.
pub fn start_kubelet(node: &Machine, control_plane: &Machine) {
    start(node, "kubelet");
    control_plane.until(180, &kubectl(&format!("get node {}", node.name)));
}

pub fn create(control_plane: &Machine, yaml: &str) {
    control_plane.write("/tmp/objects.yaml", yaml);
    control_plane.ok(&kubectl("create --validate=false -f /tmp/objects.yaml"));
}

pub fn kubectl(arguments: &str) -> String {
    format!("kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 10s {arguments}")
}

/// Worker w1, at 10.77.0.21, with no daemon started yet.
pub fn worker(lab: &Lab, server: &str) -> Machine {
    let node = node(lab, "w1", 21, server);
    node.write("../lock/worker", "");
    node
}

pub struct BrokenCluster {
    pub worker: Machine,
    pub control_plane: Machine,
    pub client: Net,
}

/// A NodePort Service for the pod on w1. No controller runs, so its EndpointSlice is written here.
fn node_port_service(policy: &str, port: u16) -> String {
    let name = policy.to_lowercase();
    format!(
        "
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  type: NodePort
  externalTrafficPolicy: {policy}
  ports:
  - port: 80
    targetPort: 8080
    nodePort: {port}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {name}
  labels:
    kubernetes.io/service-name: {name}
addressType: IPv4
ports:
- name: ''
  port: 8080
endpoints:
- addresses: [10.88.0.2]
  nodeName: w1
  conditions:
    ready: true
"
    )
}

/// A worker whose kube-proxy is named after its address, with a pod behind a Local and a Cluster
/// NodePort.
pub fn with_wrong_proxy_name(lab: &Lab) -> BrokenCluster {
    let control_plane = control_plane(lab, 1);
    let worker = worker(lab, "10.77.0.11:6443");
    let client = lab.net("client", 100);
    let pod = lab.pod(&worker.net);
    lab.spawn(&pod, &format!("python3 {}/tests/lab/peer.py", super::REPO));
    worker.append("kube-proxy", "--hostname-override=\"10.77.0.21\"\n");
    start(&worker, "kube-proxy");
    start_kubelet(&worker, &control_plane);
    create(&control_plane, &node_port_service("Local", 30080));
    create(&control_plane, &node_port_service("Cluster", 30081));
    // kube-proxy first waits 30 s for a Node of the wrong name.
    until("the Cluster Service", 180, || {
        client.succeeds(&format!("curl -sf -m 1 {CLUSTER_SERVICE}"))
    });
    BrokenCluster {
        worker,
        control_plane,
        client,
    }
}

/// Starts the worker's daemons, and gives it a pod that the API servers have a route to.
pub fn start_worker_with_pod(lab: &Lab, worker: &Machine, servers: &[&Machine]) -> Net {
    let pod = lab.pod(&worker.net);
    for server in servers {
        server.net.ok("ip route add 10.88.0.0/24 via 10.77.0.21");
    }
    start_kubelet(worker, servers[0]);
    start(worker, "kube-proxy");
    pod
}

/// Two API servers, and a worker with kube-proxy and a pod.
pub struct TwoServers {
    pub worker: Machine,
    pub first: Machine,
    pub second: Machine,
    pub pod: Net,
}

/// Each API server advertises its own address, and the pod reaches them through the ClusterIP.
pub fn with_two_apiservers(lab: &Lab) -> TwoServers {
    let first = control_plane(lab, 1);
    let second = control_plane(lab, 2);
    let worker = worker(lab, "10.77.0.11:6443");
    let pod = start_worker_with_pod(lab, &worker, &[&first, &second]);
    until("the ClusterIP", 120, || reaches_api(&pod));
    TwoServers {
        worker,
        first,
        second,
        pod,
    }
}

pub fn reaches_api(pod: &Net) -> bool {
    pod.succeeds(&format!("curl -sfk -m 15 https://{CLUSTER_IP}/version"))
}
