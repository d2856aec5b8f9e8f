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
    node.ok("hook repair");
    assert!(node.read(APISERVER).contains("--secure-port=7443"));

    for lease in ["kube-controller-manager", "kube-scheduler"] {
        let renewed = kubectl(
            &node,
            &format!("-n kube-system get lease {lease} -o jsonpath={{.spec.renewTime}}"),
        );
        let before = node.ok(&renewed);
        node.until(60, &format!("now=$({renewed}); test $now != {before}"));
    }
}
