//! What no command does without `--force`, and what is told of an unattended revert.

use crate::history::with_fixture;
use crate::support::{Role, STATE, Tree, pki};

const APISERVER: &str = "manifests/kube-apiserver.yaml";

#[test]
fn encryption_comes_off_only_by_force() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    node.run("hook args set kube-apiserver --force -- --encryption-provider-config=/keys.yaml");
    node.write(
        "/etc/nodehooks/patches.d/plain.toml",
        "summary = 'x'\nedit = [{ component = 'kube-apiserver', flag = '--encryption-provider-config', remove = true }]",
    );
    let unset = "hook args unset kube-apiserver -- --encryption-provider-config";
    for command in [unset, "hook undo"] {
        node.run(command)
            .exits(2)
            .says("encryption")
            .changes_nothing();
    }
    node.run("hook repair --only plain")
        .finds("plain", "manual", "takes encryption off")
        .changes_nothing();
    node.run("hook undo --force").exits(0);
    assert!(!node.read("kube-apiserver").contains("encryption"));
}

#[test]
fn a_change_from_before_a_reset_is_not_undone() {
    let node = Tree::kubeadm(Role::Worker);
    let own = "/var/lib/kubelet/pki/kubelet";
    node.pair(own, "/CN=w1", &["w1"]);
    node.run("hook args set kubelet -- --max-pods=50").exits(0);
    node.run("hook undo --dry-run").exits(0);
    // The kubelet's own certificate is renewed by deleting it.
    node.pair(own, "/CN=w1", &["w1"]);
    node.run("hook undo --dry-run").exits(0);
    // A reset, and a new join of the same cluster under the same name.
    let credentials = pki::kubeconfig("lb.example.test:6443", "/CN=system:node:w1");
    node.write("kubelet.conf", credentials);
    node.run("hook undo")
        .exits(2)
        .says("before this node was reset");
    node.run("hook undo --force").exits(0);
}

#[test]
fn a_record_stays_void_after_the_node_has_joined_and_left() {
    let node = with_fixture("last-good");
    let authority = node.read("../certs/ca.crt");
    node.write("../certs/ca.crt", pki::authority());
    node.run("hook-refresh");
    node.write("../certs/ca.crt", authority)
        .edit("kubelet", "--v=2", "--v=4");
    node.run("hook restore").exits(2).says("is void");
}

#[test]
fn a_protection_that_a_process_has_answered_on_stays() {
    let node = with_fixture("last-good");
    // The process answered with one more flag than the last good settings have.
    let record = node.read(&format!("{STATE}/last-good/kubelet.json"));
    let mut answered: serde_json::Value = serde_json::from_str(&record).unwrap();
    answered["settings"]["tls-min-version"] =
        serde_json::json!({"name": "--tls-min-version", "value": "VersionTLS13"});
    node.write(
        &format!("{STATE}/answered/kubelet.json"),
        answered.to_string(),
    );
    node.append(
        "kubelet",
        "--tls-min-version=VersionTLS13\n--max-pods=25O\n",
    );

    node.run("hook restore kubelet")
        .exits(2)
        .says("TLS that is in force")
        .changes_nothing();
    node.run("hook restore")
        .exits(0)
        .finds("restore", "note", "--tls-min-version");
    assert!(node.read("kubelet").contains("TLS13") && !node.read("kubelet").contains("25O"));
    node.run("hook restore kubelet --force").exits(0);
    assert!(!node.read("kubelet").contains("TLS13"));
}

/// The fixture has a change on trial that a process has answered on, and an unattended rollback of an earlier one.
#[test]
fn an_unattended_rollback_is_told_of_for_a_week() {
    let node = Tree::k8s();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/unattended-rollback"
    );
    node.copy_in(&Tree::at(fixture, "/"), STATE);
    let entry = format!("{STATE}/history/2/entry.json");
    let set_times = |time: &str| {
        for id in 1..=3 {
            let path = entry.replace("/2/", &format!("/{id}/"));
            let mut entry: serde_json::Value = serde_json::from_str(&node.read(&path)).unwrap();
            entry["time"] = time.into();
            node.write(&path, entry.to_string());
        }
    };
    set_times("2020-01-01T00:00:00Z");
    node.run("hook check").exits(0).never_says("rolled back");
    set_times("2200-01-01T00:00:00Z");
    node.run("hook check").exits(0).finds(
        "restore",
        "note",
        "--v of kubelet, which was rolled back",
    );
    let metrics = duct::cmd!(
        env!("CARGO_BIN_EXE_hook"),
        "check",
        "--prometheus",
        "--root",
        &node.root
    )
    .read()
    .unwrap();
    let labels = r#"{change="2",kind="rollback",component="kubelet",setting="--v"} 7258118400"#;
    assert!(metrics.contains(labels), "{metrics}");
}

#[test]
fn a_flag_that_the_pods_own_probes_would_fail_on_is_refused() {
    let with_probe = |name: &str, request: &str| {
        let node = Tree::kubeadm(Role::ControlPlane);
        node.append(
            APISERVER,
            format!("    {name}: {{httpGet: {{{request}}}}}\n"),
        );
        node
    };
    let closing = "hook args set kube-apiserver -- --anonymous-auth=false";
    let stock = "port: 6443, scheme: HTTPS";
    with_probe("livenessProbe", stock)
        .run(closing)
        .exits(2)
        .says("livenessProbe is anonymous");
    with_probe("readinessProbe", stock).run(closing).exits(0);
    let with_token = format!("{stock}, httpHeaders: [{{name: Authorization, value: a}}]");
    with_probe("livenessProbe", &with_token)
        .run(closing)
        .exits(0);
    for (request, words) in [
        ("port: 6444, scheme: HTTPS", "asks at port 6444"),
        ("port: 6443", "plain HTTP"),
    ] {
        with_probe("startupProbe", request)
            .run("hook check")
            .exits(1)
            .finds("pod-probes", "manual", words);
    }
}

#[test]
fn the_k8s_snaps_kubelet_takes_its_two_role_labels_and_no_other() {
    let node = Tree::k8s();
    let label = |role: &str| {
        node.run(&format!(
            "hook args set kubelet -- --node-labels=node-role.kubernetes.io/{role}="
        ))
    };
    label("worker").exits(0);
    label("control-plane").exits(0);
    label("gpu").exits(2);
}
