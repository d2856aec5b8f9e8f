//! The check unknown-names.

use crate::support::{Ran, Role, Tree};

const CHECK: &str = "unknown-names";

fn checked(version: &str, file: &str, addition: &str) -> Ran {
    let node = Tree::microk8s(version, Role::ControlPlane);
    node.append(file, format!("{addition}\n")).run("hook check")
}

#[test]
fn a_flag_without_its_dashes_or_in_camel_case_is_named_and_another_word_is_not() {
    for word in ["max-pods=200", "--maxPods=200"] {
        let node = Tree::k8s();
        node.append("kubelet", format!("{word}\nhunter2=x\n"));
        node.run("hook check")
            .exits(1)
            .says("stands for --max-pods")
            .never_says("hunter2");
    }
}

#[test]
fn an_unknown_name_is_fatal_and_says_what_to_write() {
    let cases = [
        ("kubelet", "--max-pod=200", "write --max-pods"),
        ("kubelet", "--registry-pull-qps=2", "write --registry-qps"),
        ("kubelet", "--made-up", "remove it"),
        (
            "kubelet",
            "--shutdown-grace-period=30s",
            "set shutdownGracePeriod in the file",
        ),
        ("kube-apiserver", "--max-pods=200", "flags of kubelet"),
        ("kube-proxy", "--strict-arp", "--ipvs-strict-arp"),
        (
            "kube-scheduler",
            "--min-compatibility-version=1.31",
            "until the node runs 1.35",
        ),
        ("kubelet", "--feature-gates=NodeSwop=true", "write NodeSwap"),
        (
            "kubelet",
            "--feature-gates=kube:NodeSwap=true",
            "write NodeSwap alone",
        ),
        (
            "kube-scheduler",
            "--feature-gates=kube:NodeSwap=true,AllBeta=true",
            "take kube: off",
        ),
    ];
    for (file, addition, advice) in cases {
        checked("1.31.4", file, addition)
            .exits(1)
            .says(&format!("args/{file}:"))
            .says("does not start")
            .says(advice);
    }
}

#[test]
fn hidden_and_backported_names_are_known() {
    let cases = [
        ("1.31.4", "kube-proxy", "--healthz-port=10256"),
        ("1.31.4", "kubelet", "--max_pods=200"),
        ("1.31.4", "kubelet", "--feature-gates=AllAlpha=false"),
        (
            "1.31.4",
            "kube-scheduler",
            "--feature-gates=kube:NodeSwap=true",
        ),
        (
            "1.25.16",
            "kube-apiserver",
            "--feature-gates=UnauthenticatedHTTP2DOSMitigation=true",
        ),
        (
            "1.25.3",
            "kube-proxy",
            "--feature-gates=ContextualLogging=true",
        ),
        ("1.22.4", "kube-apiserver", "--storage-dir=/var/backend"),
    ];
    for (version, file, addition) in cases {
        checked(version, file, addition).exits(0).never_says(CHECK);
    }
}

#[test]
fn a_doubt_is_a_note() {
    let cases = [
        ("1.45.0", "--made-up=1", "do not cover 1.45"),
        ("1.31.4-vendor.2", "--made-up=1", "do not cover this build"),
        ("1.38.0", "--feature-gates=MadeUp=true", "do not cover 1.38"),
        (
            "1.24.9",
            "--aggregator-reject-forwarding-redirect",
            "some releases of 1.24 may have it",
        ),
    ];
    for (version, addition, why) in cases {
        let node = Tree::microk8s(version, Role::ControlPlane);
        node.append("kube-apiserver", format!("{addition}\n"))
            .run("hook check --json")
            .exits(0)
            .finds(CHECK, "note", why);
    }
}

#[test]
fn what_was_removed_is_reported_once() {
    let addition = "--network-plugin=cni\n--feature-gates=DevicePlugins=true";
    checked("1.31.4", "kubelet", addition)
        .exits(1)
        .says("removed-flags")
        .never_says(CHECK);
}

#[test]
fn a_gate_in_a_config_file_is_found_on_its_line() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    let config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n\
        featureGates:\n  NodeSwap: true\n  NodeSwop: true\n";
    node.write("/etc/kubelet.yaml", config)
        .append("kubelet", "--config=/etc/kubelet.yaml\n");
    let shown = node.run("hook check").exits(1).says("kubelet.yaml:5");
    let findings = shown.json()["findings"].to_string();
    assert_eq!(findings.matches(CHECK).count(), 1);
}
