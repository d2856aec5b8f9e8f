//! kubeadm's control plane.

use crate::support::{CONFIG, Ran, Role, Tree, pki};

const APISERVER: &str = "manifests/kube-apiserver.yaml";
const SCHEDULER: &str = "manifests/kube-scheduler.yaml";
const CONTROLLERS: &str = "manifests/kube-controller-manager.yaml";

/// kubeadm names the port from 1.34, and gives its number before.
const NAMED_PORT: &str = "probe-port";
const NUMBERED_PORT: &str = "6443";

fn with_probes(port: &str) -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    let pod = node.read(APISERVER).replace(
        "metadata: {name: kube-apiserver, namespace: kube-system}\n",
        "",
    );
    node.write(
        APISERVER,
        format!(
            "metadata:\n  name: kube-apiserver\n  annotations:\n    kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: \
             10.0.0.10:6443\n{pod}    - --secure-port=6443\n    livenessProbe:\n      httpGet:\n        scheme: HTTPS\n        host: 10.0.0.10\n        \
             port: {port}\n    ports:\n    - containerPort: 6443\n      name: probe-port\n"
        ),
    );
    node
}

fn manifests(node: &Tree) -> Vec<String> {
    let entries = fs_err::read_dir(node.path("manifests")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn only_a_person_edits_a_pod() {
    let node = Tree::kubeadm(Role::ControlPlane);
    let healthy = node.read(SCHEDULER);
    node.append(SCHEDULER, "    - --port=0\n");
    node.run("hook-refresh --pre-start").changes_nothing();
    node.run("hook-refresh")
        .finds("removed-flags", "fixable", "--port")
        .changes_nothing();
    node.run("hook repair")
        .exits(0)
        .says("ClusterConfiguration")
        .says("scheduler.extraArgs");
    assert_eq!(node.read(SCHEDULER), healthy);
}

#[test]
fn a_shipped_patch_waits_for_a_person_too() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.append(CONTROLLERS, "    - --master=http://127.0.0.1:8080\n");
    node.run("hook-refresh").changes_nothing();
    node.run("hook repair")
        .finds("insecure-master", "fixed", "")
        .says("controllerManager.extraArgs");
}

#[test]
fn a_flag_with_a_field_of_its_own_names_that() {
    Tree::kubeadm(Role::ControlPlane)
        .run("hook args set kube-controller-manager -- --cluster-cidr=10.1.0.0/16")
        .exits(0)
        .says("networking.podSubnet")
        .never_says("extraArgs");
}

#[test]
fn a_fatal_fault_in_a_pod_does_not_withhold_the_kubelets_restart() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.append(SCHEDULER, "    - stray\n");
    node.run("hook args set kubelet -- --v=2")
        .restarts(&["kubelet"]);
}

#[test]
fn a_pod_is_judged_by_its_image_unless_a_track_is_given() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.append(
        SCHEDULER,
        "    - --port=0\n    image: example.test/kube-scheduler:v1.22.4\n",
    );
    node.run("hook check").exits(0);
    node.run("hook check --track 1.35")
        .exits(1)
        .finds("removed-flags", "fixable", "--port");
}

#[test]
fn a_damaged_or_missing_manifest_is_a_finding() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.append(SCHEDULER, "    - --v\n    - 2\n")
        .remove(APISERVER);
    node.run("hook check")
        .exits(1)
        .says("kube-scheduler.yaml:10: an item of command is not a string")
        .finds("args-syntax", "manual", "kube-apiserver.yaml is missing");
    Tree::kubeadm(Role::Worker)
        .run("hook check")
        .exits(0)
        .never_says("manifests");
}

#[test]
fn probes_move_with_the_port_and_back_after_another_edit() {
    for port in [NAMED_PORT, NUMBERED_PORT] {
        let node = with_probes(port);
        let before = node.read(APISERVER);
        node.run("hook args set kube-apiserver -- --secure-port=7443 --v=2")
            .exits(0)
            .says("no longer answers on port 6443");
        let moved = before.replace("6443", "7443");
        assert_eq!(
            node.read(APISERVER),
            moved.replace("=7443\n", "=7443\n    - --v=2\n")
        );

        node.edit(APISERVER, "- --v=2\n", "- --v=2\n    - --profiling=false\n");
        node.run("hook undo").exits(0);
        let kept = before.replace("=6443\n", "=6443\n    - --profiling=false\n");
        assert_eq!(node.read(APISERVER), kept);
    }
}

#[test]
fn probes_move_with_the_address() {
    let node = with_probes(NAMED_PORT);
    let before = node.read(APISERVER);
    node.run("hook args set kube-apiserver -- --advertise-address=10.0.0.11")
        .exits(0);
    assert_eq!(
        node.read(APISERVER),
        before.replace("10.0.0.10", "10.0.0.11")
    );
    node.run("hook args set kube-apiserver -- --bind-address=127.0.0.1")
        .exits(0);
    let bound = node.read(APISERVER);
    assert!(bound.contains("host: 127.0.0.1") && bound.contains("endpoint: 10.0.0.11:6443"));
}

#[test]
fn a_port_stays_a_number_beside_an_address_that_needs_quotes() {
    let node = with_probes(NUMBERED_PORT);
    node.run("hook args set kube-apiserver -- --advertise-address=fd00::5 --secure-port=7443 --service-cluster-ip-range=fd01::/112")
        .exits(0);
    let moved = node.read(APISERVER);
    for line in [
        "endpoint: \"[fd00::5]:7443\"\n",
        " port: 7443\n",
        "containerPort: 7443\n",
    ] {
        assert!(moved.contains(line), "{moved}");
    }
}

#[test]
fn the_port_setting_moves_the_pod_and_its_kubeconfigs() {
    let node = with_probes(NUMBERED_PORT);
    let before = node.read(APISERVER);
    node.append(
        SCHEDULER,
        "    - --kubeconfig=/etc/kubernetes/scheduler.conf\n    \
         volumeMounts: [{name: conf, mountPath: /etc/kubernetes}]\n  \
         volumes: [{name: conf, hostPath: {path: /etc/kubernetes}}]\n",
    )
    .write("scheduler.conf", pki::kubeconfig("10.0.0.10:6443", "/CN=s"))
    .write(CONFIG, "apiserver.port = 2040\n");
    node.run("hook-refresh").changes_nothing();
    node.run("hook repair").exits(0);
    assert_eq!(node.read(APISERVER), before.replace("6443", "2040"));
    assert!(node.read("scheduler.conf").contains("10.0.0.10:2040"));
    assert!(node.read("admin.conf").contains("lb.example.test:6443"));
}

#[test]
#[cfg(debug_assertions)]
fn a_killed_edit_leaves_nothing_that_the_kubelet_would_run() {
    let mut staged = 0;
    for step in 1.. {
        let node = Tree::kubeadm(Role::ControlPlane);
        let command = node.command("hook args set kube-scheduler -- --v=2");
        if Ran::of(&command.env("NODEHOOKS_FAIL", format!("kill:{step}"))).code == 0 {
            break;
        }
        let mut names = manifests(&node);
        staged += names.len() - 3;
        names.retain(|name| !name.starts_with('.'));
        assert_eq!(names.len(), 3, "step {step}: {names:?}");
        node.run("hook-refresh --pre-start").exits(0);
        assert_eq!(manifests(&node).len(), 3, "step {step}");
    }
    assert!(staged > 0);
}
