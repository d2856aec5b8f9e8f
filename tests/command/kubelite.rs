//! kubelite is one process, with one set of gates and of logging settings.

use crate::support::{Role, Tree, pki};

#[test]
fn from_1_28_a_log_level_is_set_for_all_or_for_none() {
    let one = "hook args set kubelet -- --v=4";
    Tree::microk8s("1.27.9", Role::ControlPlane)
        .run(one)
        .exits(0);
    Tree::k8s().run(one).exits(0);

    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.run(one).exits(2).says("hook args set all -- --v=4");
    node.run("hook args set kubelet -- --v=0").exits(0);
    let before = node.read("kube-scheduler");
    let ran = node.run("hook args set all -- --v=4").exits(0);
    assert_eq!(ran.json()["changed"].as_array().unwrap().len(), 5);
    node.run("hook check").exits(0);
    node.run("hook undo").exits(0);
    assert_eq!(node.read("kube-scheduler"), before);
    node.run("hook args set all -- --max-pods=9")
        .exits(2)
        .changes_nothing();
}

#[test]
fn on_a_worker_all_is_the_kubelet_and_kube_proxy() {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    let ran = node.run("hook args set all -- --v=4").exits(0);
    assert_eq!(ran.json()["changed"].as_array().unwrap().len(), 2);
    node.run("hook args unset kube-proxy -- --v").exits(2);
    node.run("hook args unset all -- --v").exits(0);
}

#[test]
fn a_gate_of_one_component_holds_for_the_others_that_run() {
    for (role, status) in [(Role::ControlPlane, 0), (Role::Worker, 1)] {
        let node = Tree::microk8s("1.31.4", role);
        node.append(
            "kube-apiserver",
            "--feature-gates=CustomCPUCFSQuotaPeriod=true\n",
        );
        node.append("kubelet", "--cpu-cfs-quota-period=50ms\n");
        node.run("hook check").exits(status);
    }
}

#[test]
fn the_kubelets_certificate_must_cover_the_address_at_which_it_is_verified() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    node.append(
        "kubelet",
        "--cert-dir=${SNAP_DATA}/certs\n--node-ip=10.0.0.7\n",
    );
    let certify = |address| {
        node.write(
            "../certs/kubelet.crt",
            pki::issue("/CN=system:node:w1", &[address]).certificate,
        )
    };
    let check = "hook check --only certificates";
    certify("10.0.0.8").run(check).exits(0);
    node.append(
        "kube-apiserver",
        "--kubelet-certificate-authority=${SNAP_DATA}/certs/ca.crt\n--kubelet-preferred-address-types=InternalIP\n",
    );
    node.run(check).exits(1).says("does not cover 10.0.0.7");
    certify("w1").run(check).exits(0).says("names no address");
    certify("10.0.0.7").run(check).exits(0);
}
