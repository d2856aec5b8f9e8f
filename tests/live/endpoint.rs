use crate::lab::cluster::{
    self, KUBELET_FLAGS, PROXY_SETTINGS, VERSION, black_hole, kubectl, reaches_api,
};
use crate::lab::{Lab, Machine, until};
use crate::support::CONFIG;

/// A control plane from kubeadm's own phases. No image can be pulled, so systemd runs what the manifest says.
fn kubeadm_behind(lab: &Lab, endpoint: &str) -> Machine {
    let node = lab.machine("cp1", 11, "/etc/kubernetes");
    node.ok(&format!(
        "ln -s /opt/kubernetes/{VERSION}/bin/kube{{adm,let,ctl,-apiserver}} /usr/local/bin"
    ));
    node.write(
        "/root/kubeadm.yaml",
        format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 10.77.0.11}}\n\
             nodeRegistration: {{criSocket: 'unix:///run/containerd/containerd.sock'}}\n---\n\
             apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v{VERSION}\n\
             controlPlaneEndpoint: {endpoint}\nencryptionAlgorithm: ECDSA-P256\nfeatureGates: {{ControlPlaneKubeletLocalMode: false}}\n---\n\
             apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: cgroupfs\n"
        ),
    );
    let start = "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-/etc/default/kubelet\n\
        ExecStart=/usr/local/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
        $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\nRestart=always\nRestartSec=2\n";
    node.unit(
        "kubelet",
        &format!("{start}{}", cluster::confine_kubelet(&node)),
    );
    let extra = format!(
        "KUBELET_EXTRA_ARGS=\"--node-ip=10.77.0.11 --pod-manifest-path=/var/empty {}\"\n",
        KUBELET_FLAGS.join(" ")
    );
    node.write("/etc/default/kubelet", extra);
    node.ok("for phase in 'certs all' 'kubeconfig all' 'control-plane apiserver' kubelet-start; do kubeadm init phase $phase --config /root/kubeadm.yaml; done");
    cluster::start_etcd(
        &node,
        "--listen-client-urls https://127.0.0.1:2379 --advertise-client-urls https://127.0.0.1:2379 \
         --cert-file /etc/kubernetes/pki/etcd/server.crt --key-file /etc/kubernetes/pki/etcd/server.key",
    );
    let flags = node.ok(
        "sed -n 's/^ *- \\(--.*\\)/\\1/p' /etc/kubernetes/manifests/kube-apiserver.yaml | xargs",
    );
    node.unit(
        "apiserver",
        &format!("ExecStart=/usr/local/bin/kube-apiserver {flags}"),
    );
    node
}

#[test]
fn a_kubelet_behind_a_balancer_that_drops_its_own_node_registers_after_the_switch() {
    let lab = Lab::new();
    let (balancer, client) = (lab.net("lb", 5), lab.net("client", 100));
    let config = lab.folder.path().join("lb.cfg");
    fs_err::write(
        &config,
        "listen api\n  bind :6443\n  timeout connect 1s\n  server cp1 10.77.0.11:6443\n",
    )
    .unwrap();
    lab.spawn(&balancer, &format!("haproxy -db -f {}", config.display()));
    balancer.ok("nft 'add table ip lb; add chain ip lb in { type filter hook input priority 0; }; add rule ip lb in ip saddr 10.77.0.11 tcp dport 6443 drop'");
    let node = kubeadm_behind(&lab, "10.77.0.5:6443");
    let original = node.read("kubelet.conf");

    // Before the API server is up, only --force switches.
    node.write(CONFIG, "kubelet.server = \"local\"\n");
    node.sh("hook repair --json --only local-apiserver")
        .exits(1)
        .says("--force")
        .changes_nothing();
    node.sh("hook repair --json --only local-apiserver --force --dry-run")
        .exits(0)
        .says("+    server: https://10.77.0.11:6443");
    node.remove(CONFIG);

    node.ok("systemctl start apiserver");
    until("the balancer", 90, || {
        client
            .sh("curl -sfk -m 2 https://10.77.0.5:6443/readyz")
            .code
            == 0
    });
    node.until(60, "curl -sf 127.0.0.1:10248/healthz");
    let get_node = "kubectl --kubeconfig /etc/kubernetes/super-admin.conf --server https://10.77.0.11:6443 get node cp1";
    node.sh("hook check --json")
        .exits(1)
        .finds("local-apiserver", "manual", "kubelet.server = \"local\"")
        .says(VERSION);
    node.sh(get_node).exits(1).says("NotFound");

    node.write(CONFIG, "kubelet.server = \"local\"\n");
    node.sh("hook-install --json")
        .exits(0)
        .finds("local-apiserver", "fixable", "10.77.0.11")
        .changes_nothing();
    node.sh("hook repair --json")
        .exits(0)
        .finds("local-apiserver", "fixed", "10.77.0.11")
        .restarts(&["kubelet"]);
    assert_eq!(
        node.read("kubelet.conf"),
        original.replace("10.77.0.5:6443", "10.77.0.11:6443")
    );
    node.until(60, get_node);

    // The way back is probed too.
    node.write(CONFIG, "kubelet.server = \"shared\"\n");
    node.sh("hook repair --json --only local-apiserver")
        .exits(1)
        .says("does not work at 10.77.0.5:6443")
        .changes_nothing();

    // The wiring: systemd reads the environment file anew after the pre-start run has edited it.
    node.edit(
        "/etc/default/kubelet",
        "--node-ip",
        "--keep-terminated-pod-volumes --node-ip",
    );
    node.ok("systemctl restart kubelet");
    node.until(60, "curl -sf 127.0.0.1:10248/healthz");
    assert_eq!(node.ok("systemctl show --value -p NRestarts kubelet"), "0");
    assert!(
        !node
            .read("/etc/default/kubelet")
            .contains("--keep-terminated")
    );
}

#[test]
fn a_kubelet_whose_name_resolves_nowhere_is_reached_at_its_address() {
    let lab = Lab::new();
    let node = cluster::control_plane(&lab, 1, "");
    cluster::start(&node, "kubelet");
    node.until(90, &kubectl("get node cp1"));
    node.sh("getent hosts cp1").exits(2);
    let through_apiserver = kubectl("get --raw /api/v1/nodes/cp1/proxy/healthz");
    node.sh(&through_apiserver).exits(1).says("lookup cp1");

    node.sh("hook check --json")
        .exits(1)
        .finds("node-address", "fixable", "does not resolve")
        .never_says("could not check");
    node.sh("hook repair --json")
        .exits(0)
        .restarts(&["k8s.kube-apiserver"]);
    assert_eq!(node.ok(&through_apiserver), "ok");

    // Someone's pending edit: a restart would rename the node, so ours is withheld.
    let pid = node.pid_of("snap.k8s.kubelet");
    node.append("kubelet", "--hostname-override=other\n");
    node.sh("hook check --json").exits(1).finds(
        "node-address",
        "manual",
        "at 10.77.0.11:10250 runs as \"cp1\"",
    );
    node.sh("hook args set kubelet --json -- --max-pods=50")
        .exits(1)
        .finds("restart", "manual", "would rename the running kubelet");
    assert_eq!(node.pid_of("snap.k8s.kubelet"), pid);
    cluster::start(&node, "kube-proxy");
    node.sh("hook repair --json --only node-name")
        .exits(1)
        .finds("restart", "manual", "move kube-proxy alone");
    node.sh("systemctl stop snap.k8s.kube-proxy; hook undo")
        .exits(1)
        .says("undo it");
    node.edit(
        "kubelet",
        "--hostname-override=other\n",
        "--node-ip=10.77.0.99\n",
    );
    node.sh("hook check --json").exits(1).finds(
        "node-address",
        "manual",
        "10.77.0.99 is on no interface",
    );
    node.edit("kubelet", "--node-ip=10.77.0.99\n", "");

    // A new port, with every component under the gate.
    for (daemon, port) in [
        ("kube-scheduler", 10259),
        ("kube-controller-manager", 10257),
    ] {
        cluster::start(&node, daemon);
        node.until(60, &format!("curl -sfk https://127.0.0.1:{port}/healthz"));
    }
    node.write(CONFIG, "apiserver.port = 2040\n");
    node.sh(
        "timeout 20 python3 -c 'import socket, os; s = socket.create_server((\"\", 2040)); os.system(\"hook repair\")'",
    )
    .says("2040 is in use");
    node.write(CONFIG, "apiserver.advertise-address = \"10.77.0.200\"\n");
    node.sh("hook repair --force")
        .exits(1)
        .says("host network 10.77.0.0/24");
    node.write(CONFIG, "apiserver.port = 2040\n");
    // The restarts are paid late: not by a refresh, which spares the API server, and against the old port's health.
    node.ok("hook repair --no-restart");
    node.sh("hook-refresh --json")
        .exits(0)
        .finds("restart", "note", "does not listen yet")
        .never_says("\"done\"");
    let watcher = node
        .command("until grep -A3 -h baseline /var/lib/nodehooks/state.json | grep kube-apiserver; do sleep 0.2; done");
    let watcher = watcher.stdout_null().start().unwrap();
    let daemons = [
        "k8s.kube-apiserver",
        "k8s.kube-controller-manager",
        "k8s.kube-scheduler",
        "k8s.kubelet",
    ];
    node.sh("hook repair --json").exits(0).restarts(&daemons);
    assert!(
        watcher.try_wait().unwrap().is_some(),
        "the API server's health was not in the baseline"
    );
    node.until(
        30,
        &kubectl("get endpoints kubernetes | grep 10.77.0.11:2040"),
    );
}

#[test]
fn a_pod_keeps_reaching_the_cluster_ip_through_the_local_proxy() {
    let lab = Lab::new();
    let cluster = cluster::with_two_apiservers(&lab);
    cluster.share_address();
    let cluster::ProxiedCluster {
        worker,
        first: _first,
        second,
        pod,
    } = cluster;
    assert!(!reaches_api(&pod));

    worker.write(CONFIG, PROXY_SETTINGS);
    worker.ok("mv /usr/sbin/haproxy /usr/sbin/hidden");
    worker
        .sh("hook repair --json")
        .exits(1)
        .says("install the haproxy package")
        .changes_nothing();
    worker.ok("mv /usr/sbin/hidden /usr/sbin/haproxy");
    worker
        .sh("hook repair --json")
        .exits(0)
        .restarts(&["nodehooks-address", "nodehooks-haproxy"])
        .never_says("PRIVATE KEY");
    let keeps_reaching = |when: &str| {
        for _ in 0..25 {
            assert!(reaches_api(&pod), "a request failed {when}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    };
    let second_is = |state: &str| {
        worker.until(
            30,
            &format!("journalctl -u nodehooks-haproxy | grep -E 'apiserver2 is' | tail -n 1 | grep -q 'is {state}'"),
        );
    };
    keeps_reaching("with both servers up");
    for stop in [
        "systemctl stop --no-block snap.k8s.kube-apiserver",
        "systemctl kill -s STOP snap.k8s.kube-apiserver; systemctl kill -s KILL snap.k8s.kube-apiserver; systemctl stop snap.k8s.kube-apiserver",
    ] {
        second.ok(stop);
        keeps_reaching(stop);
        second_is("DOWN");
        second.ok("systemctl restart snap.k8s.kube-apiserver");
        second_is("UP");
    }
    black_hole(&second.net, true);
    // A connection that is still being tried when the server is marked down is closed with its other sessions.
    assert!((0..25).filter(|_| !reaches_api(&pod)).count() <= 1);
    second_is("DOWN");
    keeps_reaching("with one server black-holed");
    black_hole(&second.net, false);

    // A new list is a reload.
    let haproxy = worker.pid_of("nodehooks-haproxy");
    worker.edit(CONFIG, "\"10.77.0.12:2040\"", "\"[fd77::12]:2040\"");
    worker
        .sh("hook repair --json")
        .exits(0)
        .restarts(&["nodehooks-haproxy"]);
    assert_eq!(worker.pid_of("nodehooks-haproxy"), haproxy);
    keeps_reaching("after a reload");

    // Back ends that do not answer are rolled back.
    worker.write(CONFIG, PROXY_SETTINGS.replace(":2040", ":2041"));
    worker
        .sh("hook repair --json")
        .exits(2)
        .says("apiserver-through-proxy");
    keeps_reaching("after a rollback");

    // IPv6, a reboot and lost settings.
    worker.write(CONFIG, PROXY_SETTINGS.replace("172.20.0.1", "fd00::1"));
    worker.sh("hook repair --json").exits(0);
    worker.remove(CONFIG);
    worker
        .sh("hook-refresh --json")
        .exits(0)
        .finds("apiserver-endpoint", "fixable", "no longer set")
        .changes_nothing();
    let worker = worker.reboot();
    worker.until(30, "curl -sfk -m 2 'https://[fd00::1]:2040/version'");
    let addresses = worker.ok("ip -brief address show lo");
    assert!(
        addresses.contains("fd00::1/128") && !addresses.contains("172.20.0.1"),
        "{addresses}"
    );
    worker
        .sh("hook repair --json --only apiserver-endpoint")
        .exits(0);
    worker
        .sh("ip address show lo; pgrep -a haproxy")
        .exits(1)
        .never_says("fd00::1");
}

#[test]
fn a_client_pinned_to_a_dead_server_gets_through_once_affinity_is_off() {
    let lab = Lab::new();
    let cluster::ProxiedCluster {
        worker,
        first,
        second,
        pod,
    } = cluster::with_two_apiservers(&lab);
    worker.until(60, "iptables-save | grep -q 'DNAT.*10.77.0.12:6443'");
    first.ok(&kubectl(
        "patch service kubernetes -p '{\"spec\":{\"sessionAffinity\":\"ClientIP\"}}'",
    ));
    worker.until(30, "iptables-save | grep -q 'kubernetes.*-m recent'");
    assert!(reaches_api(&pod));

    // The server lives on for the others, so its lease keeps it in the endpoints however long the test takes.
    let pinned = worker.ok("conntrack -L -d 10.152.183.1 2>/dev/null; grep -l 10.88.0.2 /proc/net/xt_recent/* | xargs basename | xargs iptables -t nat -S | grep DNAT");
    let (dead, alive) = if pinned.lines().last().unwrap().contains("10.77.0.11") {
        (&first, &second)
    } else {
        (&second, &first)
    };
    dead.net.ok("nft 'add table ip dead; add chain ip dead in { type filter hook input priority 0; }; add rule ip dead in ip saddr 10.88.0.2 tcp dport 6443 reject with tcp reset'");
    assert!((0..20).all(|_| !reaches_api(&pod)));

    alive
        .sh("hook check --json --only session-affinity")
        .exits(1)
        .finds("session-affinity", "fixable", "ClientIP");
    alive
        .sh("hook-refresh --json --only session-affinity")
        .exits(0)
        .finds("session-affinity", "fixable", "ClientIP");
    alive
        .sh("hook repair --json --only session-affinity")
        .exits(0)
        .finds("session-affinity", "fixed", "to reverse that: kubectl")
        .restarts(&[]);
    until("a request to get through", 30, || reaches_api(&pod));

    let affinity = kubectl("get service kubernetes -o 'jsonpath={.spec.sessionAffinity}'");
    assert_eq!(alive.ok(&affinity), "None");
    alive.sh("hook undo").exits(0);
    assert_eq!(alive.ok(&affinity), "ClientIP");
    alive.ok("systemctl kill -s STOP snap.k8s.kube-apiserver");
    alive
        .sh("hook check --json --only session-affinity")
        .exits(0)
        .finds("session-affinity", "note", "could not check");
}
