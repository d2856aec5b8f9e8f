use crate::lab::cluster::{self, BrokenCluster, LOCAL_SERVICE};
use crate::lab::{Lab, until};

#[test]
fn a_local_service_answers_once_kube_proxy_has_the_kubelets_name() {
    let lab = Lab::new();
    let BrokenCluster {
        worker,
        client,
        control_plane: _control_plane,
    } = cluster::with_wrong_proxy_name(&lab);
    let request = format!("curl -sf -m 2 {LOCAL_SERVICE}");
    // 28 is a time-out. Without any rule for the port, the connection would be refused.
    client.sh(&request).exits(28);
    let kubelet = worker.pid_of("snap.k8s.kubelet");

    worker
        .sh("hook check --json")
        .exits(1)
        .finds("node-name", "fixable", "10.77.0.21");
    let repair = worker
        .sh("hook repair --json")
        .exits(0)
        .finds("node-name", "fixed", "w1")
        .restarts(&["k8s.kube-proxy"]);
    assert_eq!(repair.json()["restarts"][0]["status"], "done");

    until("the Local Service", 20, || client.sh(&request).code == 0);
    assert_eq!(client.ok(&request), client.address);
    assert_eq!(worker.pid_of("snap.k8s.kubelet"), kubelet);
    worker.sh("hook check").exits(0);

    // The gate, on the real daemon: kube-proxy refuses this mode, and gets its old file back.
    let before = worker.read("kube-proxy");
    worker
        .sh("hook args set kube-proxy -- --proxy-mode=nonsense")
        .exits(2)
        .says("did not stay up")
        .says("nonsense");
    assert_eq!(worker.read("kube-proxy"), before);
    worker.ok("curl -sf 127.0.0.1:10249/healthz");
}
