//! etcd and dqlite: their settings are checked and edited, and their data and membership are left alone.

use crate::support::{MICROK8S, Role, Tree};

const POD: &str = "manifests/etcd.yaml";
const VARIABLES: &str = "/etc/etcd.env";

fn with_pod(tag: &str, flags: &[&str]) -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    let more: String = flags.iter().map(|flag| format!("    - {flag}\n")).collect();
    let manifest = format!(
        "apiVersion: v1
kind: Pod
metadata: {{name: etcd}}
spec:
  containers:
  - name: etcd
    image: example.test/etcd:{tag}
    command:
    - etcd
    - --name=cp1
    - --data-dir=/var/lib/etcd
    - --listen-client-urls=http://127.0.0.1:2379
    - --advertise-client-urls=http://127.0.0.1:2379
    - --listen-metrics-urls=http://127.0.0.1:2381
{more}    livenessProbe:
      httpGet: {{host: 127.0.0.1, path: /health, port: 2381}}
    volumeMounts:
    - {{name: data, mountPath: /var/lib/etcd}}
  volumes:
  - name: data
    hostPath:
      path: /var/lib/etcd
"
    );
    node.write(POD, manifest);
    node
}

/// As kubespray lays it out, on a node that is no control plane.
fn with_unit(variables: &str) -> Tree {
    let node = Tree::kubeadm(Role::Worker);
    let unit = format!("[Service]\nEnvironmentFile=-{VARIABLES}\nExecStart=/usr/local/bin/etcd\n");
    node.write("/etc/systemd/system/etcd.service", unit)
        .write(VARIABLES, variables);
    node
}

#[test]
fn a_flag_is_judged_by_the_version_in_the_image() {
    let old = "--experimental-initial-corrupt-check=true";
    with_pod("3.6.5-0", &[old]).run("hook check").exits(0);
    with_pod("3.7.0-0", &[old])
        .run("hook check")
        .exits(1)
        .says("--feature-gates=InitialCorruptCheck=true");
    with_pod("3.5.21-0", &["--feature-gates=InitialCorruptCheck=true"])
        .run("hook check")
        .exits(1)
        .says("until etcd is 3.6");
    with_pod("3.5.21-0", &["--snapshot-cuont=1"])
        .run("hook check")
        .exits(1)
        .says("etcd.yaml:15")
        .says("write --snapshot-count");
    with_pod("latest", &["--snapshot-cuont=1"])
        .run("hook check")
        .exits(0)
        .finds("unknown-names", "note", "version is unknown");
    with_pod("3.5.21-0", &["-snapshot-count", "\"5\""])
        .run("hook check")
        .exits(0);
}

#[test]
fn values_and_urls_are_judged_against_each_other() {
    for (flag, words) in [
        ("--quota-backend-bytes=8G", "whole number"),
        ("--listen-peer-urls=10.0.0.10:2380", "each URL"),
        ("--listen-peer-urls=http://cp1:2380", "not a name"),
        (
            "--listen-peer-urls=https://10.0.0.10:2380",
            "--peer-cert-file",
        ),
        ("--listen-peer-urls=http://127.0.0.1:2381", "cannot listen"),
        (
            "--listen-client-urls=http://127.0.0.1:2389",
            "the API server dials",
        ),
        (
            "--listen-metrics-urls=http://127.0.0.1:2391",
            "livenessProbe",
        ),
        ("--heartbeat-interval=500", "five heartbeats"),
        (
            "--initial-cluster=cp2=http://localhost:2380",
            "does not list",
        ),
        (
            "--peer-trusted-ca-file=/etc/ca.crt",
            "outside the pod's mounts",
        ),
    ] {
        with_pod("3.6.5-0", &[flag])
            .run("hook check")
            .exits(1)
            .says(words);
    }
}

#[test]
fn a_member_with_data_goes_by_that_and_not_by_its_first_cluster() {
    let node = with_pod("3.6.5-0", &["--initial-cluster=cp2=http://localhost:2380"]);
    node.write("/var/lib/etcd/member/snap/db", "");
    node.run("hook check").exits(0);
}

#[test]
fn its_probes_follow_the_metrics_port() {
    let node = with_pod("3.6.5-0", &[]);
    node.run("hook args set etcd -- --listen-metrics-urls=http://127.0.0.1:2391")
        .exits(0)
        .says("etcd.local.extraArgs");
    assert!(node.read(POD).contains("port: 2391}"));
}

#[test]
fn its_data_and_membership_need_force_both_ways() {
    for flag in [
        "--data-dir=/var/lib/etcd/new",
        "--name=cp2",
        "--force-new-cluster",
        "--initial-cluster-state=existing",
    ] {
        let node = with_pod("3.6.5-0", &[]);
        node.run(&format!("hook args set etcd -- {flag}"))
            .exits(2)
            .says("--force")
            .changes_nothing();
        node.run(&format!("hook args set etcd --force -- {flag}"))
            .exits(0);
        node.run("hook undo")
            .exits(2)
            .says("undo a recovery")
            .changes_nothing();
    }
}

#[test]
fn no_hook_applies_a_patch_to_a_datastore() {
    let node = with_unit("ETCD_NAME=etcd1\n");
    let patch = "summary = \"s\"\nroles = [\"worker\"]\nedit = [{ component = \"etcd\", flag = \"--snapshot-count\", set = \"5\" }]\n";
    node.write("/etc/nodehooks/patches.d/snapshots.toml", patch);
    for hook in ["hook-refresh", "hook-refresh --pre-start", "hook-join"] {
        node.run(hook).exits(0).changes_nothing();
    }
    node.run("hook repair").exits(0).restarts(&["etcd"]);
}

#[test]
fn variables_are_read_and_edited_as_the_flags_that_they_stand_for() {
    let before = "# Written by Ansible\nETCD_NAME=etcd1\nETCD_QUOTA_BACKEND_BYTES=\"1000\"\nETCD_PROXY=\nETCDCTL_KEY=/k\n";
    let node = with_unit(before);
    assert_eq!(
        node.run("hook check").exits(0).json()["node"]["role"],
        "worker"
    );
    assert_eq!(
        node.run("hook args get etcd").json()["flags"],
        serde_json::json!({"--name": "etcd1", "--quota-backend-bytes": "1000"})
    );
    node.run("hook args set etcd -- --quota-backend-bytes=2000 --snapshot-count=5")
        .exits(0);
    assert_eq!(
        node.read(VARIABLES),
        before.replace("1000", "2000") + "ETCD_SNAPSHOT_COUNT=5\n"
    );
    node.run("hook args unset etcd -- --snapshot-count")
        .exits(0);
    node.append(VARIABLES, "# since then\n");
    node.run("hook undo 1").exits(0);
    assert_eq!(node.read(VARIABLES), format!("{before}# since then\n"));
}

#[test]
fn an_unknown_variable_is_ignored_but_a_bad_or_shadowed_one_is_fatal() {
    with_unit("ETCD_SNAPSHOT_CUONT=5\n")
        .run("hook check")
        .exits(0)
        .says("ignores ETCD_SNAPSHOT_CUONT");
    with_unit("\nETCD_SNAPSHOT_COUNT=many\n")
        .run("hook check")
        .exits(1)
        .says("etcd.env:2");
    let node = with_unit("ETCD_NAME=a\n");
    node.edit(
        "/etc/systemd/system/etcd.service",
        "bin/etcd",
        "bin/etcd --name a",
    );
    node.run("hook check")
        .exits(1)
        .says("both --name and ETCD_NAME");
}

#[test]
fn dqlites_members_are_checked_and_its_folder_needs_force() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    let folder = "${SNAP_DATA}/var/kubernetes/backend";
    node.edit(
        "kube-apiserver",
        "http://127.0.0.1:2379",
        &format!("unix://{folder}/kine.sock:12379"),
    );
    node.write("k8s-dqlite", format!("--storage-dir={folder}/\n"));
    let file = |name| format!("{MICROK8S}/var/kubernetes/backend/{name}.yaml");
    node.write(&file("info"), "Address: 127.0.0.1:19001\nID: 1\nRole: 0\n");
    node.run("hook check")
        .exits(1)
        .says("cluster.yaml is missing");
    node.write(
        &file("cluster"),
        "- Address: 127.0.0.1:19001\n  ID: 1\n- Address: 10.0.0.2\n",
    );
    node.run("hook check").exits(1).says("cluster.yaml:3");
    node.edit(&file("cluster"), "10.0.0.2", "10.0.0.2:19001");
    node.run("hook check").exits(0);

    node.run("hook args set k8s-dqlite -- --storage-dir=/srv")
        .exits(2);
    node.run("hook args set k8s-dqlite -- --watch-query-timeout=soon")
        .exits(2);
    node.run("hook args set k8s-dqlite -- --debug")
        .exits(0)
        .restarts(&["microk8s.daemon-k8s-dqlite"]);
}

#[test]
fn the_low_memory_guard_is_named_on_a_control_plane() {
    for (role, status) in [(Role::ControlPlane, 1), (Role::Worker, 0)] {
        let node = Tree::microk8s("1.31.4", role);
        node.write("../var/lock/low-memory-guard.lock", "");
        node.run("hook check").exits(status);
    }
}

#[test]
fn a_node_that_was_wired_earlier_gains_the_recording_and_no_pre_start_run() {
    let node = Tree::kubeadm(Role::Worker);
    let drop_in = "/etc/systemd/system/containerd.service.d/nodehooks.conf";
    node.run("hook-install").exits(0);
    for command in ["hook-refresh", "hook repair"] {
        node.remove(drop_in);
        node.run("hook check").exits(0);
        node.run(command).exits(0);
        assert!(
            node.read(drop_in).contains("Wants=") && !node.read(drop_in).contains("ExecStartPre")
        );
    }
}
