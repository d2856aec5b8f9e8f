//! `hook diff` and `hook restore`, on a record in its first format.

use serde_json::json;

use crate::history::with_fixture;
use crate::support::{STATE, Tree, pki};

const KUBECONFIG: &str = "../credentials/kubelet.config";

fn recorded() -> Tree {
    with_fixture("last-good")
}

fn edited() -> Tree {
    let node = recorded();
    node.edit("kubelet", "--v=2", "--v=4");
    node
}

#[test]
fn a_diff_is_of_settings_and_not_of_text() {
    let node = recorded();
    node.edit("kubelet", "--v=2", "# Logs\n--v 2\n--max-pods=110")
        .edit("kubelet.yaml", "maxPods: 110\n", "");
    node.run("hook diff").exits(0);
    let before = node.snapshot();
    node.run("hook restore").exits(0).changes_nothing();
    assert!(node.snapshot() == before);

    node.edit("kubelet.d/10-pods.conf", "9", "8")
        .edit("kubelet", "hunter2", "hunter3");
    let diff = node.run("hook diff kubelet").exits(1).never_says("hunter");
    assert_eq!(
        diff.json()["daemons"][0]["differences"][1],
        json!({
            "setting": "podsPerCore",
            "was": "9",
            "now": "8",
            "file": "/var/snap/microk8s/current/args/kubelet.d/10-pods.conf",
            "line": 3,
        })
    );
}

#[test]
fn a_restore_is_one_change_with_a_dry_run_and_an_undo() {
    let node = recorded();
    let good = node.snapshot();
    node.append("kubelet", "--max-pods=25O\n")
        .edit("kubelet", "hunter2", "hunter3")
        .edit("kubelet.yaml", "maxPods", "\tmaxPods")
        .remove("kubelet.d/10-pods.conf")
        .write("kubelet.d/20-new.conf", "podsPerCore: many\n");
    let broken = node.snapshot();

    let dry_run = node.run("hook restore --dry-run").exits(0);
    assert!(node.snapshot() == broken);
    let restore = node
        .run("hook restore")
        .exits(0)
        .finds("restore", "fixed", "--max-pods")
        .never_says("hunter");
    assert_eq!(restore.json()["diff"], dry_run.json()["diff"]);
    assert!(node.snapshot() == good);
    node.run("hook diff").exits(0);

    node.run("hook undo").exits(0);
    assert!(node.snapshot() == broken);
    node.run("hook restore kubelet").exits(0);
    assert!(node.snapshot() == good);
}

#[test]
fn a_deleted_or_mangled_args_file_comes_back_and_keeps_its_secret() {
    let good = recorded().read("kubelet");
    for text in ["", "--v=\"2\n", "\u{feff}--v=2\r\n"] {
        let node = recorded();
        node.write("kubelet", text);
        node.run("hook restore").exits(0);
        assert_eq!(node.read("kubelet"), good);
    }
    let node = recorded();
    node.remove("kubelet");
    node.run("hook restore").exits(0);
    assert_eq!(node.read("kubelet"), good);
    let permissions = fs_err::metadata(node.path("kubelet"))
        .unwrap()
        .permissions();
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777,
        0o600
    );
}

#[test]
fn a_join_a_leave_or_a_reset_makes_the_record_void() {
    type Event<'a> = &'a dyn Fn(&Tree) -> &Tree;
    let other_cluster = pki::kubeconfig("127.0.0.1:16443", "/CN=system:node:w1");
    let events: [(Event, &str); 5] = [
        (
            &|node| node.write("../certs/ca.crt", pki::authority()),
            "CA has changed",
        ),
        (
            &|node| node.write(KUBECONFIG, &other_cluster),
            "CA has changed",
        ),
        (
            &|node| node.remove("../var/lock/clustered.lock"),
            "was a worker",
        ),
        (
            &|node| node.write("/etc/hostname", "w2\n"),
            "identity has changed",
        ),
        (&|node| node.remove(KUBECONFIG), "may have left"),
    ];
    for (event, reason) in events {
        let node = edited();
        event(&node);
        node.run("hook diff").exits(0).says(reason);
        node.run("hook restore --force").exits(2).says(reason);
        assert!(node.read("kubelet").contains("--v=4"));
    }
}

#[test]
fn a_bad_edit_to_the_kubeconfigs_flag_does_not_make_it_void() {
    let node = recorded();
    let other_user = node
        .read(KUBECONFIG)
        .replace("token: sample", "client-certificate: ../certs/kubelet.crt");
    node.write("../credentials/other.config", other_user);
    for name in ["missing.config", "other.config"] {
        node.edit("kubelet", "kubelet.config", name);
        node.run("hook restore")
            .exits(0)
            .finds("restore", "fixed", "--kubeconfig");
    }
}

#[test]
fn another_version_needs_force() {
    let node = edited();
    node.snap("microk8s", "1.29.0");
    node.run("hook restore").exits(2).says("version 1.28.3");
    node.run("hook restore --force").exits(0);
    assert!(node.read("kubelet").contains("--v=2"));
}

#[test]
fn a_record_that_is_absent_or_damaged_is_named() {
    let node = edited();
    node.run("hook restore kube-proxy")
        .exits(2)
        .says("kube-proxy has no last good settings");
    node.write(&format!("{STATE}/last-good/kubelet.json"), "{");
    node.run("hook restore")
        .exits(2)
        .says("kubelet.json is damaged");
    node.run("hook repair --only node-name").exits(0);

    let node = edited();
    node.write(&format!("{STATE}/last-good/kube-proxy.json"), "{");
    node.run("hook diff").exits(1).says("--v");
    node.run("hook restore")
        .exits(1)
        .says("kube-proxy.json is damaged");
    assert!(node.read("kubelet").contains("--v=2"));
}

#[test]
fn a_shipped_patch_that_a_restore_takes_back_is_held() {
    let node = recorded();
    node.write(
        "/snap/microk8s/current/nodehooks/patches.d/logs.toml",
        "summary = \"More logs\"\n[[edit]]\ncomponent = \"kubelet\"\nflag = \"--v\"\nset = \"4\"\n",
    );
    node.run("hook-refresh --pre-start");
    assert!(node.read("kubelet").contains("--v=4"));
    node.run("hook restore").exits(0);
    node.run("hook-refresh --pre-start");
    assert!(node.read("kubelet").contains("--v=2"));
}

#[test]
fn a_comment_after_a_field_stays() {
    let node = edited();
    node.edit(
        "kubelet.yaml",
        "maxPods: 110",
        "maxPods: 110 # see the ticket",
    );
    node.append("kubelet.yaml", "podPidsLimit: lots\n");
    node.run("hook restore").exits(0);
    let config = node.read("kubelet.yaml");
    assert!(
        config.contains("ticket") && !config.contains("lots"),
        "{config}"
    );
}

#[test]
fn a_deleted_file_comes_back_with_its_recorded_mode() {
    use std::os::unix::fs::MetadataExt;
    let node = recorded();
    let path = format!("{STATE}/last-good/kubelet.json");
    let mut record: serde_json::Value = serde_json::from_str(&node.read(&path)).unwrap();
    let own = node.path("kubelet.yaml").metadata().unwrap();
    record["owners"] = json!({
        "/var/snap/microk8s/current/args/kubelet.yaml": {"user": own.uid(), "group": own.gid(), "mode": 0o640},
    });
    node.write(&path, record.to_string()).remove("kubelet.yaml");
    node.run("hook restore").exits(0);
    assert_eq!(
        node.path("kubelet.yaml").metadata().unwrap().mode() & 0o777,
        0o640
    );
}
