//! Manifests that the kubelet refuses, and those that only we cannot read.

use crate::support::{Role, Tree};

const APISERVER: &str = "manifests/kube-apiserver.yaml";
const HOST_PATH: &str = "path: /etc/kubernetes/pki}";
const COMMAND: &str = "    command:\n";

fn edited(old: &str, new: &str) -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.edit(APISERVER, old, new);
    node
}

fn fatal_messages(node: &Tree) -> Vec<String> {
    let mut report = node.run("hook check").json();
    let findings = report["findings"].as_array_mut().unwrap();
    findings.retain(|finding| finding["fatal"] == true);
    findings
        .iter()
        .map(|finding| finding["message"].to_string())
        .collect()
}

#[test]
fn each_fault_is_named_once_with_its_line() {
    let env = "    env: [{name: GOMAXPROCS, value: 4}]\n    command:\n";
    let resources = "    resources: {requests: {cpu: 1, memory: 1GB}}\n    command:\n";
    let own_volume = "  volumes:\n  - {name: a, hostPath: {path: /srv/a, type: File}}\n";
    for (old, new, wanted) in [
        (
            "{name: pki, hostPath",
            "{name: pk, hostPath",
            "yaml:10: the pod mounts \\\"pki\\\"",
        ),
        (
            HOST_PATH,
            "path: /etc/kubernetes/pki, type: File}",
            "yaml:6: the volume \\\"pki\\\" is of type File",
        ),
        (
            COMMAND,
            env,
            "yaml:11: the value of GOMAXPROCS is not a string",
        ),
        (COMMAND, resources, "yaml:11: memory: 1GB under requests"),
        (
            "    - --etcd",
            "    - --oidc-groups-prefix=oidc:\n    - --etcd",
            "yaml:13: an item of command after",
        ),
        ("    - --etcd", "   - --etcd", "is not valid YAML"),
    ] {
        let found = fatal_messages(&edited(old, new));
        assert!(found.len() == 1 && found[0].contains(wanted), "{found:#?}");
    }
    let node = edited("  volumes:\n", own_volume);
    node.run("hook check").exits(0);
    node.edit(
        APISERVER,
        COMMAND,
        "    - {name: a, mountPath: /a}\n    command:\n",
    );
    node.run("hook check")
        .finds("pod-manifests", "manual", "/srv/a is missing");
    node.write("/srv/a", "").run("hook check").exits(0);
}

#[test]
fn of_a_key_that_is_given_twice_the_last_counts() {
    let twice = |first, last| {
        let both = format!("  hostNetwork: {first}\n  hostNetwork: {last}\n  containers:\n");
        edited("  containers:\n", &both).run("hook check")
    };
    twice("'true'", "true").exits(0);
    twice("true", "'true'").exits(1);
}

#[test]
fn an_audit_log_needs_a_mount_that_can_be_written() {
    let node = edited(
        "mountPath: /etc/kubernetes/pki}",
        "mountPath: /etc/kubernetes/pki, readOnly: true}",
    );
    node.write(
        "pki/policy",
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n",
    );
    node.run(
        "hook args set kube-apiserver -- --audit-policy-file=/etc/kubernetes/pki/policy \
         --audit-log-path=/etc/kubernetes/pki/log",
    )
    .exits(2)
    .says("read-only mount");
}

#[test]
fn a_control_plane_without_its_kubelets_kubeconfig_is_still_checked() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.remove("kubelet.conf").remove("pki/sa.key");
    node.run("hook check")
        .finds("named-files", "manual", "sa.key, which is missing");
}
