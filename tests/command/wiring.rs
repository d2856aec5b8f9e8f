//! A node that was wired, and no longer is.

use crate::support::{Role, STATE, Tree};

const KUBELITE: &str = "/etc/systemd/system/snap.microk8s.daemon-kubelite.service.d/nodehooks.conf";
const OLD_TRACK: &str = "/etc/systemd/system/snap.microk8s.daemon-proxy.service.d/nodehooks.conf";
const PROGRAM: &str = "/opt/our tools/hook-refresh";
/// As release 0.1.0 writes it.
const DROP_IN: &str = "# Written by hook-install. `hook-install --remove` takes it out.
[Unit]
After=snapd.mounts.target

[Service]
ExecStartPre=-\"/opt/our tools/hook-refresh\" --pre-start
";

fn healthy() -> Tree {
    Tree::microk8s("1.28.3", Role::Worker)
}

fn wired_by_the_first_release() -> Tree {
    let node = healthy();
    node.write(PROGRAM, "")
        .write(KUBELITE, DROP_IN)
        .write(OLD_TRACK, DROP_IN);
    node
}

fn is_wired_to_the_program(node: &Tree) -> bool {
    let start = format!("ExecStart=-\"{PROGRAM}\" --watch\n");
    node.read(KUBELITE)
        .ends_with(DROP_IN.split_once("\n\n").unwrap().1)
        && node
            .read("/etc/systemd/system/nodehooks-watch.service")
            .contains(&start)
}

fn lose_every_drop_in(node: &Tree) {
    fs_err::remove_dir_all(node.path("/etc/systemd/system")).unwrap();
}

#[test]
fn lost_wiring_is_named_and_a_repair_brings_it_back() {
    let node = healthy();
    node.run("hook-install --wire-only").exits(0);
    let wired = node.snapshot();
    lose_every_drop_in(&node);

    node.run("hook check")
        .exits(1)
        .finds("wiring", "fixable", "microk8s.daemon-kubelite");
    let dry_run = node
        .run("hook repair --dry-run")
        .exits(0)
        .finds("wiring", "fixable", "Would do");
    node.run("hook repair --only node-name").exits(0);
    assert!(!node.has(KUBELITE));

    let repair = node
        .run("hook repair")
        .exits(0)
        .finds("wiring", "fixed", "was wired")
        .restarts(&[]);
    assert_eq!(repair.json()["wiring"], "wired");
    assert_eq!(
        repair.json()["wiring_changed"],
        dry_run.json()["wiring_changed"]
    );
    assert!(node.snapshot() == wired);
    node.run("hook check").exits(0);
}

#[test]
fn only_the_service_that_lost_its_drop_in_is_named() {
    let node = Tree::k8s();
    node.run("hook-install --wire-only").exits(0);
    node.remove("/etc/systemd/system/snap.k8s.kube-proxy.service.d/nodehooks.conf");
    node.run("hook check")
        .exits(1)
        .finds("wiring", "fixable", "a start of k8s.kube-proxy;");
}

#[test]
fn a_node_that_was_never_wired_or_was_unwired_on_purpose_gets_no_finding() {
    let node = healthy();
    node.run("hook-install --dry-run").exits(0);
    node.run("hook repair").exits(0).never_says("was wired");

    node.run("hook-install").exits(0);
    lose_every_drop_in(&node);
    node.run("hook-install --remove --dry-run").exits(0);
    node.run("hook check").exits(1);
    node.run("hook-install --remove").exits(0);
    node.run("hook check").exits(0);
    node.run("hook repair").exits(0);
    assert!(!node.has(KUBELITE));
}

#[test]
fn a_drop_in_that_the_first_release_left_shows_the_program() {
    let node = wired_by_the_first_release();
    node.remove(KUBELITE);
    node.run("hook check")
        .exits(1)
        .finds("wiring", "fixable", "was wired");
    assert!(!node.has(STATE));
    node.run("hook repair").exits(0);
    assert!(is_wired_to_the_program(&node));
}

#[test]
fn the_next_run_records_the_first_releases_wiring() {
    let node = wired_by_the_first_release();
    node.run("hook-refresh").exits(0);
    lose_every_drop_in(&node);
    node.run("hook repair").exits(0);
    assert!(is_wired_to_the_program(&node));
}

#[test]
fn a_program_that_is_gone_is_not_wired_again() {
    let node = wired_by_the_first_release();
    node.remove(KUBELITE).remove(PROGRAM);
    node.run("hook repair").exits(0);
    assert!(
        node.read(KUBELITE)
            .contains("=-/usr/local/bin/hook-refresh ")
    );
}

#[test]
fn only_a_node_with_static_pods_gets_the_path_unit_and_a_removal_leaves_nothing() {
    const PATH_UNIT: &str = "/etc/systemd/system/nodehooks-watch.path";
    let snap = healthy();
    snap.run("hook-install --wire-only").exits(0);
    assert!(!snap.has(PATH_UNIT));

    let node = Tree::kubeadm(Role::Worker);
    let before = node.snapshot();
    node.run("hook-install --wire-only").exits(0);
    assert!(
        node.read(PATH_UNIT)
            .ends_with("PathChanged=/etc/kubernetes/manifests\n")
    );
    node.run("hook-install --remove").exits(0);
    assert!(node.snapshot() == before);
}
