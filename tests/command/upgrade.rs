//! `hook repair --track`, and what a downgrade meets.

use crate::support::{KUBELITE, Role, Tree};

const NEW_GATES: &str = "--feature-gates=ListFromCacheSnapshot=false,SizeBasedListCostEstimate=false,DetectCacheInconsistency=false\n";

#[test]
fn what_both_versions_accept_is_done_before_the_upgrade() {
    let node = Tree::microk8s("1.30.3", Role::Worker);
    let before = node.read("kubelet");
    node.append(
        "kubelet",
        "--keep-terminated-pod-volumes\n--feature-gates=APIPriorityAndFairness=true\n",
    );
    node.run("hook repair").exits(0).changes_nothing();
    node.run("hook repair --track 1.31")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(node.read("kubelet"), before);
    node.run("hook check --track 1.31").exits(0);
    assert_eq!(
        node.run("hook history").json()["history"][0]["track"],
        "1.30"
    );
}

#[test]
fn a_flag_that_the_installed_version_needs_must_wait() {
    let node = Tree::microk8s("1.23.6", Role::Worker);
    node.append("kubelet", "--container-runtime=remote\n--logtostderr\n");
    node.run("hook repair --track 1.27")
        .exits(1)
        .finds("removed-flags", "fixed", "--logtostderr")
        .finds(
            "removed-flags",
            "manual",
            "must wait for 1.27, because on 1.23 the default runtime is Docker",
        );
    assert!(
        node.read("kubelet")
            .ends_with("--container-runtime=remote\n")
    );
}

#[test]
fn a_gate_must_wait_until_its_value_is_the_default() {
    for (installed, code) in [("1.21.2", 1), ("1.23.6", 0)] {
        let node = Tree::microk8s(installed, Role::Worker);
        node.append("kubelet", "--feature-gates=EphemeralContainers=true\n");
        node.run("hook repair --track 1.28").exits(code);
        assert_eq!(
            node.read("kubelet").contains("EphemeralContainers"),
            code == 1
        );
    }
}

#[test]
fn a_newer_versions_gates_are_dropped_before_a_revert() {
    let node = Tree::microk8s("1.34.3", Role::ControlPlane);
    let before = node.read("kube-apiserver");
    node.append("kube-apiserver", NEW_GATES);
    node.run("hook repair --track 1.31")
        .exits(0)
        .says("has its default until 1.31");
    assert_eq!(node.read("kube-apiserver"), before);
}

#[test]
fn after_a_downgrade_the_start_drops_a_newer_gate_only_if_it_is_off() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    let before = node.read("kube-apiserver");
    node.append("kube-apiserver", NEW_GATES)
        .run("hook-refresh --pre-start")
        .exits(0);
    assert_eq!(node.read("kube-apiserver"), before);
    node.append(
        "kube-apiserver",
        "--feature-gates=ListFromCacheSnapshot=true\n",
    );
    node.run("hook-refresh --pre-start")
        .changes_nothing()
        .finds("removed-flags", "manual", "ListFromCacheSnapshot");
}
