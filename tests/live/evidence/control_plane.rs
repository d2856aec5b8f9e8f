//! Edits to kubeadm's API server that would pass its own health check, and harm the node later.

use crate::lab::Lab;
use crate::lab::clusters::{self, APISERVER, kubectl};
use crate::support::CONFIG;

#[test]
fn an_edit_that_the_pods_own_probes_would_fail_on_is_refused() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let good = node.read(APISERVER);
    for option in ["--dry-run", ""] {
        node.sh(&format!(
            "hook args set kube-apiserver {option} -- --anonymous-auth=false"
        ))
        .exits(2)
        .says("probe");
    }
    assert_eq!(node.read(APISERVER), good);
}

#[test]
fn a_moved_port_takes_the_controller_manager_and_the_scheduler_along() {
    let lab = Lab::new();
    let node = super::wired_control_plane(&lab);
    node.write(CONFIG, "[apiserver]\nport = 7443\n");
    // Left alone, both would lose their leases, exit, and come back on the new port some time later.
    let repair = node.sh("hook repair --json").exits(0);
    let report = repair.json();
    let restarts = report["restarts"].as_array().unwrap();
    assert!(node.read(APISERVER).contains("--secure-port=7443"));

    for pod in ["kube-controller-manager", "kube-scheduler"] {
        let is_done = |it: &serde_json::Value| it["service"] == pod && it["status"] == "done";
        assert!(restarts.iter().any(is_done), "{pod} in {repair}");
        let renewed = kubectl(
            &node,
            &format!("-n kube-system get lease {pod} -o jsonpath={{.spec.renewTime}}"),
        );
        let before = node.ok(&renewed);
        node.until(60, &format!("now=$({renewed}); test $now != {before}"));
    }
}
