//! Where the checks run: in a report, and before an edit is written.

use crate::support::{Role, Tree};

const PATCH: &str = "/etc/nodehooks/patches.d/pods.toml";

fn worker() -> Tree {
    Tree::microk8s("1.31.4", Role::Worker)
}

#[test]
fn a_finding_says_which_component_it_stops() {
    let node = worker();
    node.append("kubelet", "--max-pods=25O\n");
    let findings = node.run("hook check --only bad-values").exits(1).json()["findings"].take();
    assert_eq!(findings[0]["component"], "kubelet");
    assert_eq!(findings[0]["fatal"], true);
    assert_eq!(findings[0]["line"], 4);
}

#[test]
fn a_check_can_be_skipped_and_does_not_run_before_a_start() {
    let node = worker();
    node.append("kubelet", "--max-pods=25O\n");
    node.run("hook check --skip bad-values").exits(0);
    node.run("hook-refresh --pre-start")
        .exits(0)
        .never_says("25O");
}

#[test]
fn an_edit_is_refused_only_for_a_fault_that_it_brings_in() {
    let node = worker();
    node.append("kubelet", "--max-pods=25O\n--image-gc-high-threshold=85%\n");
    node.run("hook args set kubelet -- --max-pods=many")
        .exits(2)
        .says("--force");
    node.run("hook args set kubelet -- --max-pods=250").exits(0);
    node.run("hook args set kubelet -- --image-gc-high-threshold=85")
        .exits(0);
    node.run("hook check").exits(0);
    node.run("hook args set kubelet --force -- --max-pods=many")
        .exits(0);
    assert!(node.read("kubelet").contains("--max-pods=many"));
}

#[test]
fn a_patch_that_would_stop_a_daemon_is_refused_until_it_is_forced() {
    let node = Tree::broken();
    node.write(
        PATCH,
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--max-pod', set = 250 }]",
    );
    node.run("hook repair")
        .exits(1)
        .finds("pods", "manual", "--max-pods")
        .finds("node-name", "fixed", "");
    assert!(!node.read("kubelet").contains("--max-pod"));
    node.run("hook repair --force").finds("pods", "fixed", "");
}

#[test]
fn another_track_is_judged_by_its_own_flags() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    node.append(
        "kube-apiserver",
        "--shutdown-watch-termination-grace-period=1s\n",
    );
    node.run("hook check --only unknown-names").exits(0);
    node.run("hook check --only unknown-names --track 1.25")
        .exits(1)
        .says("--shutdown-watch-termination-grace-period");
}
