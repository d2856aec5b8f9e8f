//! When a change's trial ends, and when it does not.

use super::{
    assert_has, await_failures, await_removal, restart, restore_automatically, wired_control_plane,
    wired_worker,
};
use crate::lab::clusters::{APISERVER, EXTRA_ARGS, add_kubelet_flags, await_up};
use crate::lab::{Lab, await_refusal};
use crate::support::STATE;

#[test]
fn a_trial_ends_when_an_upgrade_has_dropped_its_edit() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    let is_on_trial = format!("grep kube-apiserver {STATE}/state.json");
    node.ok("hook args set kube-apiserver -- --event-ttl=2h");
    node.ok(&is_on_trial);

    node.ok("/opt/lab/kubeadm.sh upgrade");
    // The new kubelet replaces the pods once more.
    let apiserver = node.ok("pgrep --full '^kube-apiserver '");
    node.ok("/opt/lab/kubeadm.sh upgrade-kubelet");
    node.until(240, &format!("test ! -e /proc/{apiserver}"));
    await_up(&node);
    let upgraded = node.read(APISERVER);
    assert!(!upgraded.contains("--event-ttl"));
    node.until(120, "hook check");
    node.sh("hook repair --json")
        .exits(0)
        .changes_nothing()
        .restarts(&[]);
    node.sh(&is_on_trial).exits(1);
    assert_eq!(node.read(APISERVER), upgraded);
}

#[test]
fn a_change_that_never_came_up_stays_on_trial_through_a_reboot() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    // The kubelet dials its runtime before it finds that the machine has less.
    let flag = "--kube-reserved=memory=9000Gi";
    node.ok(&format!(
        "hook args set kubelet --no-restart --force -- {flag}
         systemctl stop containerd"
    ));
    restart(&node, "kubelet");
    await_failures(&node, "kubelet", 1);
    assert_has(&node, EXTRA_ARGS, flag);

    let node = node.reboot();
    await_removal(&node, EXTRA_ARGS, flag);
    await_up(&node);
    node.sh("hook check").says("kube-reserved");
}

#[test]
fn an_edit_returns_once_if_taking_it_back_changes_nothing() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    restore_automatically(&node);
    let flag = "--max-pods=150";
    add_kubelet_flags(&node, flag);
    // No check looks there, and the last words name no setting.
    node.ok("cd /var/lib/kubelet; mv plugins plugins.moved; touch plugins");
    restart(&node, "kubelet");
    node.until(180, "hook history | grep 'automatic return'");
    assert_has(&node, EXTRA_ARGS, flag);
    await_refusal(&node, "taken back once before");
    assert_has(&node, EXTRA_ARGS, flag);
    node.sh("hook check").exits(1).says("returned");
}
