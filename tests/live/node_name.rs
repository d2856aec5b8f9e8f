//! The name that kube-proxy and the kubelet must share, on real daemons.

use crate::lab::cluster::{self, BrokenCluster, LOCAL_SERVICE};
use crate::lab::{Lab, Machine, until};

#[test]
fn a_local_service_answers_once_kube_proxy_has_the_kubelets_name() {
    let lab = Lab::new();
    let BrokenCluster {
        worker,
        client,
        control_plane: _control_plane,
    } = cluster::with_wrong_proxy_name(&lab);
    let request = format!("curl -sf -m 2 {LOCAL_SERVICE}");
    // 28 is a time-out. Without any rule for the port, the connection would be refused.
    client.sh(&request).exits(28);
    let kubelet = worker.pid_of("snap.k8s.kubelet");

    worker
        .sh("hook check --json")
        .exits(1)
        .finds("node-name", "fixable", "10.77.0.21");
    let repair = worker
        .sh("hook repair --json")
        .exits(0)
        .finds("node-name", "fixed", "w1")
        .restarts(&["k8s.kube-proxy"]);
    assert_eq!(repair.json()["restarts"][0]["status"], "done");

    until("the Local Service", 60, || client.succeeds(&request));
    assert_eq!(client.ok(&request), client.address);
    assert_eq!(worker.pid_of("snap.k8s.kubelet"), kubelet);
    worker.sh("hook check").exits(0);
}

#[test]
fn a_mode_that_kube_proxy_refuses_is_rolled_back() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
    cluster::start(&node, "kube-proxy");
    node.until(120, "curl -sf 127.0.0.1:10249/healthz");
    let before = node.read("kube-proxy");

    node.sh("hook args set kube-proxy --force -- --proxy-mode=nonsense")
        .exits(2)
        .says("did not stay up")
        .says("nonsense");
    assert_eq!(node.read("kube-proxy"), before);
    node.ok("curl -sf 127.0.0.1:10249/healthz");
}

/// Leaves someone's edit of the kubelet's name unread, and tries a change that needs a restart.
fn change_a_kubelet_with_an_unread_name(node: &Machine) {
    node.append("kubelet", "--hostname-override=other\n");
    node.sh("hook args set kubelet --json -- --max-pods=50")
        .exits(1)
        .finds("restart", "manual", "would rename the running kubelet");
}

#[test]
fn a_restart_that_would_rename_the_kubelet_is_withheld() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
    let pid = node.pid_of("snap.k8s.kubelet");
    change_a_kubelet_with_an_unread_name(&node);
    assert_eq!(node.pid_of("snap.k8s.kubelet"), pid);
}

#[test]
fn kube_proxy_is_not_renamed_ahead_of_the_running_kubelet() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
    change_a_kubelet_with_an_unread_name(&node);
    cluster::start(&node, "kube-proxy");
    node.until(120, "curl -sf 127.0.0.1:10249/healthz");
    node.sh("hook repair --json --only node-name")
        .exits(1)
        .finds("restart", "manual", "move kube-proxy alone");

    // The change stays in the history, where it can be undone.
    node.ok("systemctl stop snap.k8s.kube-proxy");
    node.sh("hook undo").exits(1).says("undo it");
}
