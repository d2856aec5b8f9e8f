//! What is recorded as good, and what `hook restore` and `hook undo` leave alone.

use super::{TYPO, assert_has, await_failures, restart, wired_control_plane, wired_worker};
use crate::lab::clusters::{
    APISERVER, EXTRA_ARGS, KUBELET_ANSWERS, KUBELET_CONFIG, add_kubelet_flags, await_up, kubectl,
};
use crate::lab::{Lab, Machine};
use crate::support::STATE;

const ENCRYPTION: &str = "apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: test, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}
  - identity: {}
";

fn break_the_kubelet(node: &Machine) {
    add_kubelet_flags(node, TYPO);
    restart(node, "kubelet");
    await_failures(node, "kubelet", 1);
}

#[test]
fn a_restore_for_a_dead_kubelet_leaves_a_healthy_api_server_its_encryption() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    // With no watch, the API server's record stays one without encryption.
    node.ok("hook-install --remove");
    node.write("pki/encryption.yaml", ENCRYPTION);
    let flag = "--encryption-provider-config=/etc/kubernetes/pki/encryption.yaml";
    node.ok(&format!("hook args set kube-apiserver -- {flag}"));
    node.ok(&kubectl(&node, "create secret generic sealed"));

    break_the_kubelet(&node);
    node.sh("hook restore").exits(0).says("kube-apiserver");
    node.ok(KUBELET_ANSWERS);
    assert_has(&node, APISERVER, flag);

    node.sh("hook args unset kube-apiserver -- --encryption-provider-config")
        .exits(2)
        .says("--force");
    assert_has(&node, APISERVER, flag);
    node.ok(&kubectl(&node, "get secret sealed"));
}

#[test]
fn settings_that_stop_the_control_plane_are_not_recorded_as_good() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    let good = node.read(KUBELET_CONFIG);
    node.edit(KUBELET_CONFIG, "/manifests", "/manifest");
    restart(&node, "kubelet");
    // Over twice the time that a record takes.
    let kubelet = node.pid_of("kubelet");
    node.until(120, &format!("test $(ps -o etimes= -p {kubelet}) -ge 70"));
    node.sh("hook diff").exits(1).says("staticPodPath");

    node.ok("hook restore");
    assert_eq!(node.read(KUBELET_CONFIG), good);
    await_up(&node);
}

#[test]
fn a_full_state_disk_does_not_keep_the_node_down() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    let good = node.read(EXTRA_ARGS);
    node.ok(&format!(
        "systemctl stop nodehooks-watch
         cp -a {STATE} /root/state
         mount -t tmpfs -o size=512k,mode=700 small {STATE}
         cp -a /root/state/. {STATE}"
    ));
    node.sh(&format!("cat /dev/zero >{STATE}/fill"))
        .says("No space left");

    break_the_kubelet(&node);
    node.sh("hook restore kubelet").says("history");
    assert_eq!(node.read(EXTRA_ARGS), good);
    node.until(60, KUBELET_ANSWERS);
}

#[test]
fn in_the_middle_of_an_upgrade_a_restore_needs_force() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    let good = node.read(EXTRA_ARGS);
    node.ok("systemd-run --unit upgrade /opt/lab/kubeadm.sh upgrade");
    node.until(
        240,
        &format!("grep kube-apiserver:v1.34 /etc/kubernetes/{APISERVER}"),
    );
    // This holds kubeadm between one pod and the next.
    node.ok("systemctl kill --signal STOP upgrade");
    node.until(
        240,
        &(kubectl(&node, "get --raw /version") + " | grep v1.34"),
    );

    break_the_kubelet(&node);
    node.sh("hook restore kubelet")
        .exits(2)
        .says("upgrade")
        .says("--force");
    assert_has(&node, EXTRA_ARGS, TYPO);
    node.ok("hook restore kubelet --force");
    assert_eq!(node.read(EXTRA_ARGS), good);
}

#[test]
fn a_change_from_before_a_reset_cannot_be_undone() {
    let lab = Lab::new();
    let (control_plane, node) = wired_worker(&lab);
    node.ok("hook args set kubelet -- --max-pods=150");
    node.sh("hook undo --dry-run").exits(0).says("max-pods");

    node.ok("kubeadm reset --force");
    control_plane.ok(&kubectl(&control_plane, "delete node w1"));
    let join = control_plane.ok("kubeadm token create --print-join-command");
    node.ok(&format!("{join} --ignore-preflight-errors=all"));
    await_up(&node);

    node.sh("hook undo").exits(2).says("reset");
    assert_has(&node, EXTRA_ARGS, "--max-pods=150");
}
