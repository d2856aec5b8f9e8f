//! Nodes as other installers and administrators lay them out: no false alarm, and no fault that passes unseen.

use crate::support::{Role, Tree};

const APISERVER: &str = "manifests/kube-apiserver.yaml";
const SCHEDULER: &str = "manifests/kube-scheduler.yaml";
const EXTRA_ARGS: &str = "/etc/default/kubelet";

fn with_apiserver_flags(flags: &[&str]) -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    for flag in flags {
        node.append(APISERVER, format!("    - {flag}\n"));
    }
    node
}

fn with_unit(name: &str, service: &str) -> Tree {
    let node = Tree::kubeadm(Role::Worker);
    node.write(
        &format!("/etc/systemd/system/{name}.service"),
        format!("[Service]\n{service}\n"),
    );
    node
}

#[test]
fn a_gate_is_locked_as_of_the_emulated_version() {
    let gate = "--feature-gates=SidecarContainers=false";
    for emulated in ["--emulated-version=1.32", "--emulated-version=kube=1.32"] {
        with_apiserver_flags(&[emulated, gate])
            .run("hook repair")
            .exits(0)
            .changes_nothing();
    }
    with_apiserver_flags(&["--emulated-version=1.33", gate])
        .run("hook check")
        .exits(1)
        .says("locked in 1.33");
}

#[test]
fn an_images_own_version_says_nothing_of_kubernetes() {
    let with_image = |image: &str| {
        let node = Tree::kubeadm(Role::ControlPlane);
        node.append(
            SCHEDULER,
            format!("    - --feature-gates=SchedulerAsyncPreemption=true\n    image: {image}\n"),
        );
        node.run("hook check")
    };
    for own in [
        "a.test:5000/house-scheduler:v1.24.0",
        "kube-scheduler:v1.2.0",
        "kube-scheduler:latest",
    ] {
        with_image(own).exits(0).says("--track");
    }
    with_image("a.test:5000/kube-scheduler:v1.24.0@sha256:00").exits(1);
}

#[test]
fn a_balancer_may_hold_the_port_on_the_loopback_address() {
    let node = with_apiserver_flags(&["--bind-address=10.0.0.10"]);
    node.edit("kubelet.conf", "lb.example.test", "127.0.0.1");
    node.run("hook check --only conflicting-settings")
        .exits(0)
        .says("unless a balancer");
}

#[test]
fn in_an_image_only_a_file_that_is_made_at_boot_may_be_missing() {
    for (folder, status) in [("/run", 0), ("/srv", 1)] {
        let node = Tree::kubeadm(Role::Worker);
        node.write(
            EXTRA_ARGS,
            format!("KUBELET_EXTRA_ARGS=--config={folder}/k.yaml\n"),
        );
        node.run("hook check").exits(status);
    }
}

#[test]
fn a_relative_path_starts_at_the_units_working_folder() {
    let node = with_unit(
        "kubelet",
        "WorkingDirectory=-/opt/k\nExecStart=/usr/bin/kubelet --config=k.yaml",
    );
    node.write("/opt/k/k.yaml", "maxPods: 77\n");
    node.run("hook args get kubelet -- --max-pods").says("77");
    node.run("hook args set kubelet -- --max-pods=78")
        .exits(2)
        .never_says("leads to");
}

#[test]
fn a_manifest_is_found_by_its_content_in_the_kubelets_folder() {
    let node = Tree::kubeadm(Role::ControlPlane);
    let manifest = node.read(SCHEDULER);
    node.remove(SCHEDULER)
        .write("manifests/.hidden.yaml", &manifest);
    node.run("hook check")
        .exits(1)
        .says("has no kube-scheduler");
    node.write("manifests/s.yml", &manifest)
        .run("hook check")
        .exits(0);

    let node = Tree::kubeadm(Role::Worker);
    node.write(
        EXTRA_ARGS,
        "KUBELET_EXTRA_ARGS=--pod-manifest-path=/srv/pods\n",
    );
    node.write(
        "/srv/pods/a.manifest",
        manifest + "    - --leader-elect=maybe\n",
    );
    let ran = node
        .run("hook check --track 1.34")
        .exits(1)
        .says("/srv/pods/a.manifest:9");
    assert_eq!(ran.json()["node"]["role"], "control-plane");
}

#[test]
fn a_plain_unit_is_checked_if_it_is_in_use() {
    let command = "ExecStart=/usr/bin/kube-proxy --hostname-override=10.0.0.12";
    with_unit("kube-proxy", command)
        .run("hook check")
        .exits(1)
        .finds("node-name", "manual", "10.0.0.12");

    let node = Tree::kubeadm(Role::Worker);
    node.write(
        "/usr/lib/systemd/system/kube-proxy.service",
        format!("[Service]\n{command}\n"),
    );
    node.run("hook check").exits(0);
}

#[test]
fn a_manifest_that_the_kubelet_refuses_is_fatal() {
    let probe = |text| format!("    livenessProbe: {text}\n    command:");
    for (old, new, words) in [
        ("kind: Pod", "kind: pod".into(), "kind is not Pod"),
        ("apiVersion: v1", "apiVersion: apps/v1".into(), "is not v1"),
        ("name: kube-apiserver, ", String::new(), "has no name"),
        (
            "    command:",
            probe("{timeoutSeconds: '8'}"),
            "timeoutSeconds is given as text",
        ),
        (
            "    command:",
            probe("{tcpSocket: {port: '6443'}}"),
            "port is given as text",
        ),
    ] {
        let node = Tree::kubeadm(Role::ControlPlane);
        node.edit(APISERVER, old, &new);
        node.run("hook check")
            .exits(1)
            .finds("pod-manifests", "manual", words);
    }
}

#[test]
fn an_alias_hides_no_flag_and_is_not_edited_through() {
    let node = with_apiserver_flags(&["*ttl"]);
    node.edit(APISERVER, "spec:", "x: &ttl --event-ttl=soon\nspec:");
    node.run("hook check").exits(1).says("--event-ttl");
    node.run("hook args set kube-apiserver -- --event-ttl=1h")
        .exits(0);
    assert!(node.read(APISERVER).contains("&ttl --event-ttl=soon"));
}

#[test]
fn what_an_editor_does_not_show_or_a_shell_would_take_is_named() {
    let node = Tree::kubeadm(Role::Worker);
    node.write(EXTRA_ARGS, "export KUBELET_EXTRA_ARGS=--max-pods=50\n");
    node.run("hook check").exits(1).says("begins with export");

    node.write(EXTRA_ARGS, "KUBELET_EXTRA_ARGS=--config=/k.yaml\n");
    let head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
    for slip in ["maxPods:\u{a0}50\nport: 10250\n", "\u{a0}maxPods: 50\n"] {
        node.write("/k.yaml", format!("{head}{slip}"));
        node.run("hook check --track 1.34").says("no-break space");
    }
}

#[test]
fn the_profile_in_the_docs_works() {
    let docs = include_str!("../../docs/architecture.md");
    let profile = docs
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let node = Tree::empty("/etc/house/args");
    node.write("/etc/nodehooks/profiles.d/house.toml", profile)
        .write("/etc/hostname", "w1");
    node.write("kubelet", "--v=2\n")
        .write("kube-proxy", "--v=2\n--hostname-override=10.0.0.12\n");
    node.run("hook repair").exits(0).restarts(&["house-proxy"]);
}
