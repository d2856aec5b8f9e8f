//! Joins of the stand-in for MicroK8s, with our wrapper and without.

use super::{BOTH, INSTALL, NONE, microk8s_with_our_snap};
use crate::lab::Lab;
use crate::lab::standin::{self, starts, starts_with_args};

#[test]
fn an_install_that_came_before_the_distribution_corrects_a_stock_join() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    node.ok(INSTALL);
    node.sh("snap list nodehooks").never_says("blocked");
    standin::install(&node, "1.26.15", |_| {});
    assert_eq!(starts(&node), BOTH);

    node.ok("microk8s join 10.0.0.10:25000/token");
    let started = starts_with_args(&node);
    assert_eq!(started.len(), 2, "{started:?}");
    for start in started {
        assert!(!start.contains("hostname-override"), "{start}");
    }
}

#[test]
fn a_wrapped_join_keeps_the_nodes_own_flags_and_hides_the_token() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    let own = [
        "--hostname-override=edge-7",
        "--node-ip=10.77.0.21,fd77::21",
        "--register-with-taints=gpu=true:NoSchedule",
        "--max-pods=250",
    ];
    node.write("kubelet", own.join("\n") + "\n");
    node.append(
        "kubelet",
        "--cluster-dns=10.152.183.10\n--node-labels=pool=gpu\n",
    );

    node.sh("nodehooks.hook-join -- microk8s join 10.0.0.10:25000/s3cr3t")
        .exits(0)
        .says("--max-pods")
        .never_says("s3cr3t");
    let started = starts_with_args(&node);
    assert_eq!(started.len(), 2, "{started:?}");
    let first = &started[0];
    let from_the_join = [
        "--node-labels=pool=gpu,node.kubernetes.io/microk8s-worker=microk8s-worker",
        "--cluster-dns=10.96.0.10",
    ];
    for flag in own.into_iter().chain(from_the_join) {
        assert!(
            first.contains(flag),
            "the first start lacked {flag}: {first}"
        );
    }
    // Once for the kubelet, and once for kube-proxy.
    assert_eq!(first.matches("--hostname-override=edge-7").count(), 2);
    node.sh("grep -r s3cr3t /var/lib/nodehooks").exits(1);
}

#[test]
fn a_refused_join_keeps_its_exit_code_and_restarts_nothing() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.sh("nodehooks.hook-join -- microk8s join refused")
        .exits(7);
    assert_eq!(starts(&node), NONE);
}
