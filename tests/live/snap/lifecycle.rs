//! Installs, refreshes, reverts and removals, of our snap and of the distribution's.

use super::{
    INSTALL, NONE, is_broken, kubelite_args_after_both_started, microk8s, microk8s_with_our_snap,
    wiring,
};
use crate::lab::Lab;
use crate::lab::standin::{self, UNIT, starts};
use crate::support::WRONG_NAME;

#[test]
fn an_install_repairs_and_wires_the_node() {
    let lab = Lab::new();
    let node = microk8s(&lab);
    node.append("kube-proxy", WRONG_NAME);

    node.ok(INSTALL);
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(!is_broken(&node));
    node.sh("cat /var/lib/nodehooks/log")
        .says("hook-install")
        .says("restart microk8s.daemon-kubelite: done");
    let report = node.sh("nodehooks.hook check --json").exits(0).json();
    assert_eq!(report["wiring"], "wired");
}

#[test]
fn an_install_and_a_refresh_on_a_healthy_node_restart_nothing() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.ok(INSTALL);
    assert_eq!(starts(&node), NONE);
}

#[test]
fn a_new_version_of_the_distribution_never_meets_a_removed_flag() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.append("kubelet", "--logtostderr\n");

    standin::install(&node, "1.26.15", |_| {});
    let args = kubelite_args_after_both_started(&node);
    assert!(!args.contains("--logtostderr"), "{args}");
    node.sh("nodehooks.hook repair --json")
        .exits(0)
        .restarts(&[]);
}

#[test]
fn a_revert_of_the_distribution_repairs_the_old_revisions_files() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.append("kubelet", "--logtostderr\n");
    standin::install(&node, "1.26.15", |_| {});
    kubelite_args_after_both_started(&node);

    // A revert runs no refresh hook, and brings back the old revision's files.
    node.append("/var/snap/microk8s/x1/args/kube-proxy", WRONG_NAME);
    node.ok("snap revert --classic microk8s");
    let args = kubelite_args_after_both_started(&node);
    assert!(args.contains("--logtostderr"), "{args}");
    assert!(!args.contains("10.0.0.12"), "{args}");
}

#[test]
fn a_removal_takes_the_wiring_and_keeps_the_repair() {
    let lab = Lab::new();
    let node = microk8s(&lab);
    node.append("kube-proxy", WRONG_NAME);
    node.ok(INSTALL);
    assert_eq!(starts(&node), ["kubelite"]);

    node.ok("snap remove nodehooks");
    assert_eq!(wiring(&node), "");
    assert!(!is_broken(&node));
    node.sh(&format!("systemctl show -p ExecStartPre {UNIT}"))
        .never_says("hook-refresh");

    // What the removal leaves behind gives a new install no reason to restart.
    node.ok(INSTALL);
    assert_eq!(starts(&node), NONE);
}

#[test]
fn a_boot_repairs_the_node_before_the_first_start() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.append("kube-proxy", WRONG_NAME);

    let node = node.reboot();
    node.until(120, "grep -q kubelite /var/log/starts");
    node.until(120, "grep -q containerd /var/log/starts");
    let args = kubelite_args_after_both_started(&node);
    assert!(!args.contains("10.0.0.12"), "{args}");
}

#[test]
fn a_failed_install_leaves_no_wiring() {
    let lab = Lab::new();
    let node = microk8s(&lab);
    node.ok("unsquashfs -q -d /opt/tree /opt/nodehooks.snap");
    node.script("/opt/tree/meta/hooks/configure", "#!/bin/sh\nexit 1\n");
    node.ok("mksquashfs /opt/tree /opt/failing.snap -comp lzo");

    node.sh("snap install --dangerous --classic /opt/failing.snap")
        .exits(1);
    assert_eq!(wiring(&node), "");
}
