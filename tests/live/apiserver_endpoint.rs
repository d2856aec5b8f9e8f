//! Moving real API servers to another port or to a shared address.

use crate::lab::cluster::{self, APISERVER_UNIT, TwoServers, kubectl, reaches_api};
use crate::lab::{Lab, proxy, until};
use crate::support::CONFIG;

#[test]
fn a_port_that_is_in_use_is_refused() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 6443);
    node.unit(
        "squatter",
        "ExecStart=/usr/bin/python3 -m http.server 2040 --directory /mnt",
    );
    node.ok("systemctl start squatter");
    node.until(60, "curl -sf 127.0.0.1:2040");

    node.write(CONFIG, "apiserver.port = 2040\n");
    node.sh("hook repair --only apiserver-endpoint")
        .says("2040 is in use");
}

#[test]
fn a_shared_address_in_the_hosts_network_is_refused_even_with_force() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 6443);
    node.write(CONFIG, "apiserver.advertise-address = \"10.77.0.200\"\n");
    node.sh("hook repair --force --only apiserver-endpoint")
        .exits(1)
        .says("host network 10.77.0.0/24");
}

#[test]
fn a_deferred_port_move_restarts_every_daemon_at_the_next_repair() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
    for (daemon, port) in [
        ("kube-scheduler", 10259),
        ("kube-controller-manager", 10257),
    ] {
        cluster::start(&node, daemon);
        node.until(120, &format!("curl -sfk https://127.0.0.1:{port}/healthz"));
    }
    node.write(CONFIG, "skip = [\"node-address\"]\napiserver.port = 2040\n");
    node.ok("hook repair --no-restart");

    // A refresh spares the API server, so its clients must wait too.
    let processes = "systemctl show -p MainPID 'snap.k8s.*' | sort";
    let before = node.ok(processes);
    node.sh("hook-refresh --json")
        .exits(0)
        .finds("restart", "note", "does not listen yet");
    assert_eq!(node.ok(processes), before);

    // The health to keep is that of the old port. It is on disk only during the restart.
    let watcher = node.command(
        "until grep -A3 baseline /var/lib/nodehooks/state.json | grep kube-apiserver; do
             sleep 0.2
         done",
    );
    let watcher = watcher.stdout_null().start().unwrap();
    node.sh("hook repair --json").exits(0).restarts(&[
        "k8s.kube-apiserver",
        "k8s.kube-controller-manager",
        "k8s.kube-scheduler",
        "k8s.kubelet",
    ]);
    assert!(
        watcher.try_wait().unwrap().is_some(),
        "the API server's health was not in the baseline"
    );
    node.until(
        120,
        &kubectl("get endpoints kubernetes | grep 10.77.0.11:2040"),
    );
}

/// The documented procedure, from end to end.
#[test]
fn a_pod_reaches_the_cluster_ip_after_the_move_to_a_shared_address() {
    let lab = Lab::new();
    let cluster = cluster::with_two_apiservers(&lab);
    let TwoServers {
        worker,
        first,
        second,
        pod,
    } = &cluster;
    for server in [first, second] {
        server.write(CONFIG, proxy::TWO_BACKENDS);
        server
            .sh("hook repair --json --only apiserver-endpoint")
            .exits(1)
            .says("strands each worker")
            .changes_nothing();
        server
            .sh("hook repair --json --only apiserver-endpoint --force")
            .finds(
                "apiserver-endpoint",
                "note",
                "--endpoint-reconciler-type=none",
            )
            .finds("apiserver-endpoint", "fixed", "2040");
    }

    // A server writes its port to the endpoints only as it stops, so they still have the old one.
    let check = "hook check --json --only apiserver-endpoint";
    second
        .sh(check)
        .exits(1)
        .finds("apiserver-endpoint", "manual", "restart one gracefully");
    second.ok(&format!("systemctl restart {APISERVER_UNIT}"));
    first.until(
        120,
        &kubectl("get endpoints kubernetes | grep ' 172.20.0.1:2040 '"),
    );
    first.sh(check).exits(0);

    // Each server would empty the endpoints as it stopped. A kill leaves them as they are.
    for server in [first, second] {
        server.ok("hook args set kube-apiserver --no-restart -- --endpoint-reconciler-type=none");
        server.ok(&format!("systemctl kill -s KILL {APISERVER_UNIT}"));
        cluster::await_ready(server);
    }

    worker.edit("/etc/kubernetes/kubelet.conf", ":6443", ":2040");
    worker.edit("/etc/kubernetes/proxy.conf", ":6443", ":2040");
    worker.ok("systemctl restart snap.k8s.kube-proxy");
    proxy::await_shared_endpoint(worker);
    assert!(!reaches_api(pod));

    worker.write(CONFIG, proxy::TWO_BACKENDS);
    worker
        .sh("hook repair --json")
        .exits(0)
        .restarts(&["nodehooks-address", "nodehooks-haproxy"])
        .never_says("PRIVATE KEY");
    until("the ClusterIP", 120, || reaches_api(pod));
}
