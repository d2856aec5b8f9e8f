//! The address at which a real API server reaches a real kubelet.

use crate::lab::Lab;
use crate::lab::cluster::{self, kubectl};

#[test]
fn a_kubelet_whose_name_resolves_nowhere_is_reached_at_its_address() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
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
    node.until(120, &format!("{through_apiserver} | grep -x ok"));
}

#[test]
fn a_kubelet_that_runs_under_another_name_than_its_file_gives_is_reported() {
    let lab = Lab::new();
    let node = cluster::single_node(&lab);
    node.append("kubelet", "--hostname-override=other\n");
    node.sh("hook check --json").exits(1).finds(
        "node-address",
        "manual",
        "at 10.77.0.11:10250 runs as \"cp1\"",
    );
}

#[test]
fn a_node_ip_that_is_on_no_interface_is_reported() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 6443);
    node.append("kubelet", "--node-ip=10.77.0.99\n");
    node.sh("hook check --json").exits(1).finds(
        "node-address",
        "manual",
        "10.77.0.99 is on no interface",
    );
}

#[test]
fn a_denial_by_an_authorizer_is_no_fault() {
    let lab = Lab::new();
    let control_plane = cluster::control_plane(&lab, 1);
    let worker = cluster::worker(&lab, "10.77.0.11:6443");
    worker.append(
        "kubelet",
        "--authorization-mode=Webhook\n--client-ca-file=/etc/kubernetes/pki/ca.crt\n",
    );
    cluster::start_kubelet(&worker, &control_plane);
    let ask_own_kubelet = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf --insecure-skip-tls-verify \
        --server https://10.77.0.21:10250 get --raw /metrics";
    worker.until(
        60,
        &format!("{ask_own_kubelet} 2>&1 | grep 'user=system:node:w1'"),
    );
    worker
        .sh("hook check --json --only node-address")
        .exits(0)
        .never_says("could not check");
}

#[test]
fn a_kubelet_whose_certificate_names_no_host_gets_no_note() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 6443);
    node.pair("/etc/kubernetes/pki/kubelet", "/CN=system:node:cp1", &[])
        .edit("kube-apiserver", "Node,RBAC", "AlwaysAllow");
    cluster::start(&node, "kubelet");
    node.until(120, "curl -sk https://10.77.0.11:10250");
    node.sh("hook check --only node-address")
        .never_says("the running kubelet's name");
}
