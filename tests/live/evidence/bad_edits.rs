//! An edit that does kill its daemon is taken back, with no more than is needed, and `hook check` says so.

use super::{
    KUBELITE, TYPO, UNFORESEEN, assert_has, await_removal, restart, restore_automatically,
    says_one_of, wired_microk8s, wired_worker,
};
use crate::lab::clusters::{
    self, EXTRA_ARGS, KUBELET_ANSWERS, add_kubelet_flags, await_up, kubectl,
};
use crate::lab::{Lab, Machine};

#[track_caller]
fn assert_the_gate_rolls_back(node: &Machine, file: &str) {
    let good = node.read(file);
    node.sh(&format!("hook args set kubelet -- {UNFORESEEN}"))
        .exits(2)
        .says("not a directory")
        .says("Rolled back");
    assert_eq!(node.read(file), good);
    node.ok(KUBELET_ANSWERS);
}

/// Whether a metric counts something that was taken back.
fn a_metric_tells(node: &Machine) -> bool {
    let words = ["rollback", "rolled", "restore", "revert", "unattended"];
    let metrics = node.sh("hook check --prometheus").stdout;
    metrics
        .lines()
        .filter(|line| !line.starts_with('#') && !line.ends_with(" 0"))
        .any(|line| words.iter().any(|word| line.contains(word)))
}

#[test]
fn on_kubeadm_the_gate_rolls_it_back() {
    let lab = Lab::new();
    let (_control_plane, node) = clusters::kubeadm_with_worker(&lab);
    assert_the_gate_rolls_back(&node, EXTRA_ARGS);
}

#[test]
fn on_microk8s_the_gate_rolls_it_back() {
    let lab = Lab::new();
    let node = clusters::microk8s(&lab);
    assert_the_gate_rolls_back(&node, "kubelet");
}

#[test]
fn an_unattended_rollback_is_told_of() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    node.ok(&format!(
        "hook args set kubelet --no-restart -- {UNFORESEEN}"
    ));
    assert_has(&node, EXTRA_ARGS, UNFORESEEN);
    assert!(!a_metric_tells(&node));

    restart(&node, "kubelet");
    await_removal(&node, EXTRA_ARGS, UNFORESEEN);
    await_up(&node);
    says_one_of(node.sh("hook check"), &["rolled back", "rollback"]).says("root-dir");
    assert!(a_metric_tells(&node));
}

#[test]
fn on_kubeadm_it_is_restored_automatically() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    restore_automatically(&node);
    let good = node.read(EXTRA_ARGS);
    assert!(!a_metric_tells(&node));

    add_kubelet_flags(&node, UNFORESEEN);
    restart(&node, "kubelet");
    await_removal(&node, EXTRA_ARGS, UNFORESEEN);
    await_up(&node);
    assert_eq!(node.read(EXTRA_ARGS), good);
    node.sh("hook check").says("restored").says("root-dir");
    assert!(a_metric_tells(&node));
}

#[test]
fn on_microk8s_an_automatic_restore_takes_the_typo_and_leaves_rbac_on() {
    let lab = Lab::new();
    let node = wired_microk8s(&lab);
    restore_automatically(&node);
    let good = node.read("kubelet");
    node.edit("kube-apiserver", "AlwaysAllow", "RBAC,Node");
    restart(&node, KUBELITE);
    await_up(&node);

    // Before RBAC can have been recorded.
    node.append("kubelet", format!("{TYPO}\n"));
    restart(&node, KUBELITE);
    await_removal(&node, "kubelet", TYPO);
    await_up(&node);
    assert_eq!(node.read("kubelet"), good);
    assert_has(&node, "kube-apiserver", "RBAC,Node");
    node.sh(&kubectl(&node, "get secrets --as nobody"))
        .exits(1)
        .says("Forbidden");
    node.sh("hook check").says("max-pods");
}
