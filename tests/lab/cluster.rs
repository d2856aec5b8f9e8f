//! Real Kubernetes daemons, one systemd service each, started from the node's args files as the k8s snap does.

use super::{Lab, Machine, Net, until};
use crate::support::pki;

pub const VERSION: &str = "1.34.3";
pub const CLUSTER_IP: &str = "10.152.183.1";
pub const LOCAL_SERVICE: &str = "http://10.77.0.21:30080";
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

/// The kubelet insists on setting sysctls of the whole machine, so it gets stand-in files, and read-only cgroups.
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
    node.unit("datastore", &format!("ExecStart=/usr/bin/etcd --data-dir /var/lib/datastore --heartbeat-interval 20 --election-timeout 200 {flags}"));
    node.ok("systemctl start datastore");
}

fn node(lab: &Lab, name: &str, number: u8, server: &str) -> Machine {
    let node = lab.machine(name, number, ARGS);
    node.snap("k8s", VERSION);
    super::kubernetes(VERSION);
    node.ok(&format!(
        "ln -s /opt/kubernetes/{VERSION}/bin /snap/k8s/current/bin; ln -s /snap/k8s/current/bin/kubectl /usr/local/bin"
    ));
    node.script(
        "/snap/k8s/current/run",
        &format!(
            "#!/bin/bash\ndeclare -a args=\"($(cat {ARGS}/$1))\"\nexec /snap/k8s/current/bin/$1 \"${{args[@]}}\"\n"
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
    let own = format!(
        "--kubeconfig=/etc/kubernetes/kubelet.conf\n--node-ip={}\n--cert-dir={PKI}\n--client-ca-file={PKI}/ca.crt\n--anonymous-auth=false",
        node.net.address
    );
    node.write("kubelet", format!("{own}\n{}\n", KUBELET_FLAGS.join("\n")));
    // Without the last flag kube-proxy would set nf_conntrack_max, which is the whole machine's.
    node.write(
        "kube-proxy",
        "--kubeconfig=/etc/kubernetes/proxy.conf\n--cluster-cidr=10.88.0.0/16\n--conntrack-max-per-core=0\n",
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
        &format!("ExecStart=/snap/k8s/current/run {daemon}\nRestart=on-failure\nTimeoutStopSec=30\n{extra}"),
    );
    node.ok(&format!("systemctl start snap.k8s.{daemon}"));
}

/// Control plane N, at 10.77.0.1N. The first has the datastore.
pub fn control_plane(lab: &Lab, n: u8, flags: &str) -> Machine {
    let node = node(lab, &format!("cp{n}"), 10 + n, "127.0.0.1:6443");
    let address = &node.net.address;
    if n == 1 {
        start_etcd(
            &node,
            "--listen-client-urls http://10.77.0.11:2379 --advertise-client-urls http://10.77.0.11:2379",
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
            pki::kubeconfig("127.0.0.1:6443", subject),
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
    let files = format!(
        "--tls-cert-file={PKI}/apiserver.crt\n--tls-private-key-file={PKI}/apiserver.key\n--client-ca-file={PKI}/ca.crt\n\
         --kubelet-client-certificate={PKI}/apiserver.crt\n--kubelet-client-key={PKI}/apiserver.key\n\
         --service-account-key-file={PKI}/apiserver.crt\n--service-account-signing-key-file={PKI}/apiserver.key\n"
    );
    node.write(
        "kube-apiserver",
        format!(
            "--etcd-servers=http://10.77.0.11:2379\n--advertise-address={address}\n--secure-port=6443\n{files}\
             --service-cluster-ip-range=10.152.183.0/24\n--authorization-mode=Node,RBAC\n\
             --service-account-issuer=https://kubernetes.default.svc\n--shutdown-watch-termination-grace-period=1s\n{flags}"
        ),
    );
    start(&node, "kube-apiserver");
    await_ready(&node);
    node
}

pub fn await_ready(control_plane: &Machine) {
    control_plane.until(90, &kubectl("get --raw /readyz"));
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

/// A worker whose kube-proxy is named after its address, with a pod behind a Local and a Cluster NodePort.
pub fn with_wrong_proxy_name(lab: &Lab) -> BrokenCluster {
    let (control_plane, worker) = (control_plane(lab, 1, ""), worker(lab, "10.77.0.11:6443"));
    let (client, pod) = (lab.net("client", 100), lab.pod(&worker.net));
    lab.spawn(&pod, &format!("python3 {}/tests/lab/peer.py", super::REPO));
    worker.append("kube-proxy", "--hostname-override=\"10.77.0.21\"\n");
    start(&worker, "kube-proxy");
    start(&worker, "kubelet");
    control_plane.until(90, &kubectl("get node w1"));
    // No controller runs, so each EndpointSlice is written by hand.
    for (name, policy, port) in [("local", "Local", 30080), ("cluster", "Cluster", 30081)] {
        let objects = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{type: NodePort, externalTrafficPolicy: {policy}, \
             ports: [{{port: 80, targetPort: 8080, nodePort: {port}}}]}}}}\n---\n\
             {{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{{name: '', port: 8080}}], \
             metadata: {{name: {name}, labels: {{kubernetes.io/service-name: {name}}}}}, \
             endpoints: [{{addresses: [10.88.0.2], nodeName: w1, conditions: {{ready: true}}}}]}}\n"
        );
        control_plane.write("/tmp/objects.yaml", format!("# YAML\n{objects}"));
        control_plane.ok(&kubectl("create --validate=false -f /tmp/objects.yaml"));
    }
    // kube-proxy first waits 30 s for a Node of the wrong name.
    until("the Cluster Service", 120, || {
        client.sh("curl -sf -m 1 http://10.77.0.21:30081").code == 0
    });
    BrokenCluster {
        worker,
        control_plane,
        client,
    }
}

pub struct ProxiedCluster {
    pub worker: Machine,
    pub first: Machine,
    pub second: Machine,
    pub pod: Net,
}

pub const PROXY_SETTINGS: &str = "[apiserver]\nadvertise-address = \"172.20.0.1\"\nport = 2040\nbackends = [\"10.77.0.11:2040\", \"10.77.0.12:2040\"]\n";

/// Two API servers, and a worker with kube-proxy and a pod.
pub fn with_two_apiservers(lab: &Lab) -> ProxiedCluster {
    let (first, second) = (control_plane(lab, 1, ""), control_plane(lab, 2, ""));
    let worker = worker(lab, "10.77.0.11:6443");
    let pod = lab.pod(&worker.net);
    for server in [&first, &second] {
        server.net.ok("ip route add 10.88.0.0/24 via 10.77.0.21");
    }
    start(&worker, "kubelet");
    first.until(90, &kubectl("get node w1"));
    start(&worker, "kube-proxy");
    until("the ClusterIP", 60, || reaches_api(&pod));
    ProxiedCluster {
        worker,
        first,
        second,
        pod,
    }
}

pub fn reaches_api(pod: &Net) -> bool {
    pod.sh(&format!("curl -sfk -m 4 https://{CLUSTER_IP}/version"))
        .code
        == 0
}

impl ProxiedCluster {
    /// Moves both API servers to 172.20.0.1:2040. The worker is left for the caller.
    pub fn share_address(&self) {
        for server in [&self.first, &self.second] {
            server.write(crate::support::CONFIG, PROXY_SETTINGS);
            server
                .sh("hook repair --json --only apiserver-endpoint")
                .exits(1)
                .says("strands each worker")
                .changes_nothing();
            let moved = server.sh("hook repair --json --only apiserver-endpoint --force");
            moved
                .finds(
                    "apiserver-endpoint",
                    "note",
                    "--endpoint-reconciler-type=none",
                )
                .finds("apiserver-endpoint", "fixed", "2040");
        }
        // A server writes its port there only as it stops, so the endpoints keep the old one until the remedy.
        let check = "hook check --json --only apiserver-endpoint";
        self.second.sh(check).exits(1).finds(
            "apiserver-endpoint",
            "manual",
            "restart one gracefully",
        );
        self.second.ok("systemctl restart snap.k8s.kube-apiserver");
        self.first.until(
            60,
            &format!(
                "[[ $({}) == *' 172.20.0.1:2040 '* ]]",
                kubectl("get endpoints kubernetes")
            ),
        );
        self.first.sh(check).exits(0);
        // One after the other, each would empty the endpoints as it stopped. A kill leaves them as they are.
        for server in [&self.first, &self.second] {
            server
                .sh("hook args set kube-apiserver --no-restart -- --endpoint-reconciler-type=none")
                .exits(0);
            server.ok("systemctl kill -s KILL snap.k8s.kube-apiserver");
            await_ready(server);
        }
        self.worker
            .edit("/etc/kubernetes/kubelet.conf", ":6443", ":2040")
            .edit("/etc/kubernetes/proxy.conf", ":6443", ":2040");
        self.worker.ok("systemctl restart snap.k8s.kube-proxy");
        self.worker
            .until(60, "iptables-save | grep -q 'DNAT.*172.20.0.1:2040'");
    }
}

pub fn black_hole(server: &Net, on: bool) {
    let rule = "add table inet hole; add chain inet hole in { type filter hook input priority 0; }; add rule inet hole in iifname eth0 tcp dport 2040 drop";
    server.ok(&format!(
        "nft '{}'",
        if on { rule } else { "delete table inet hole" }
    ));
}
