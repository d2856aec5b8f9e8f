//! Edits to real static pods, on a control plane made by real kubeadm.

use crate::lab::clusters::{self, APISERVER, SCHEDULER, command_line, kubectl};
use crate::lab::{Lab, Machine};

fn assert_only_the_manifests_are_there(node: &Machine) {
    assert_eq!(
        node.ok("ls -A /etc/kubernetes/manifests"),
        "etcd.yaml\nkube-apiserver.yaml\nkube-controller-manager.yaml\nkube-scheduler.yaml"
    );
}

/// Not /readyz, which fails whenever a busy machine keeps the datastore waiting.
#[track_caller]
fn assert_the_apiserver_serves(node: &Machine) {
    node.ok(&kubectl(node, "get --raw /version"));
}

#[test]
fn a_good_edit_waits_for_the_new_container_and_leaves_the_kubelet_alone() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let kubelet = node.pid_of("kubelet");
    node.sh("hook args set kube-apiserver --json -- --event-ttl=2h")
        .exits(0)
        .says("ClusterConfiguration")
        .restarts(&["kube-apiserver"]);
    assert!(command_line(&node, "kube-apiserver").contains("--event-ttl=2h"));
    assert_the_apiserver_serves(&node);
    assert_eq!(node.pid_of("kubelet"), kubelet);
    assert_only_the_manifests_are_there(&node);
}

#[test]
fn a_bad_edit_is_rolled_back_with_the_containers_own_error() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let before = node.read(APISERVER);
    node.sh("hook args set kube-apiserver --force -- --token-auth-file=/missing.csv")
        .exits(2)
        .says("open /missing.csv: no such file or directory")
        .says("Rolled back");
    assert_eq!(node.read(APISERVER), before);
    assert_the_apiserver_serves(&node);
    assert_only_the_manifests_are_there(&node);
}

#[test]
fn an_undo_brings_the_old_arguments_back_into_force() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let before = node.read(SCHEDULER);
    node.sh("hook args set kube-scheduler --no-restart -- --v=3")
        .exits(2)
        .says("as soon as its manifest changes");
    node.ok("hook args set kube-scheduler -- --v=3");
    node.sh("hook undo --json")
        .exits(0)
        .restarts(&["kube-scheduler"]);
    assert_eq!(node.read(SCHEDULER), before);
    assert!(!command_line(&node, "kube-scheduler").contains("--v=3"));
}
