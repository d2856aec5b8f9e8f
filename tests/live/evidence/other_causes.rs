//! A daemon fails after a good edit, for another reason. The edit stays.

use super::{
    KUBELITE, TYPO, assert_has, await_failures, restart, restore_automatically, wired_microk8s,
    wired_worker,
};
use crate::lab::clusters::{EXTRA_ARGS, add_kubelet_flags, await_up};
use crate::lab::{Lab, Machine};

/// Looks once the recovered kubelet's settings are recorded, which gives a late rollback its time.
#[track_caller]
fn assert_it_recovers_with(node: &Machine, flag: &str) {
    await_up(node);
    node.until(240, "hook diff");
    assert_has(node, EXTRA_ARGS, flag);
}

#[test]
fn one_kill_of_the_kubelet_costs_no_edit() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    let flag = "--tls-min-version=VersionTLS13";
    node.ok(&format!("hook args set kubelet -- {flag}"));

    let killed = node.pid_of("kubelet");
    node.ok(&format!("kill -KILL {killed}"));
    node.until(60, &format!("test ! -e /proc/{killed}"));
    assert_it_recovers_with(&node, flag);
}

#[test]
fn a_runtime_that_is_down_costs_no_edit() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    node.ok("hook args set kubelet -- --max-pods=150");

    node.ok("systemctl stop containerd");
    restart(&node, "kubelet");
    await_failures(&node, "kubelet", 3);
    node.ok("systemctl start containerd");
    assert_it_recovers_with(&node, "--max-pods=150");
}

#[test]
fn a_port_that_another_program_holds_costs_no_edit() {
    let lab = Lab::new();
    let (_control_plane, node) = wired_worker(&lab);
    restore_automatically(&node);
    node.ok("systemctl stop kubelet; systemd-run --unit squatter python3 -m http.server 10250");
    node.until(60, "curl -s 127.0.0.1:10250");

    add_kubelet_flags(&node, "--max-pods=150");
    restart(&node, "kubelet");
    await_failures(&node, "kubelet", 3);
    node.ok("systemctl stop squatter");
    assert_it_recovers_with(&node, "--max-pods=150");
}

#[test]
fn someone_elses_typo_does_not_take_our_repair_back() {
    let lab = Lab::new();
    let node = wired_microk8s(&lab);
    node.append("kube-proxy", "--hostname-override=10.77.0.11\n");
    node.sh("hook repair --json")
        .exits(0)
        .finds("node-name", "fixed", "kube-proxy");
    let repaired = node.read("kube-proxy");

    node.append("kubelet", format!("{TYPO}\n"));
    restart(&node, KUBELITE);
    await_failures(&node, KUBELITE, 4);
    assert_eq!(node.read("kube-proxy"), repaired);
    let check = node.sh("hook check --json").exits(1).says("max-pods");
    assert_eq!(check.json()["holds"], serde_json::json!([]), "{check}");
}
