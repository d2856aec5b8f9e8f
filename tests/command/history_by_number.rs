//! `hook history ID` and `hook undo ID`.

use crate::history::with_fixture;
use crate::support::{KUBELITE, Ran, Role, STATE, Tree, WRONG_NAME};

/// Each edit is a change of the kubelet's flags.
fn with_changes(edits: &[&str]) -> Tree {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    for edit in edits {
        let (verb, flags) = edit.split_once(' ').unwrap();
        node.run(&format!("hook args {verb} kubelet -- {flags}"))
            .exits(0);
    }
    node
}

fn history_as_text(node: &Tree, id: &str) -> Ran {
    let hook = env!("CARGO_BIN_EXE_hook");
    Ran::of(&duct::cmd!(hook, "--root", &node.root, "history", id))
}

#[track_caller]
fn assert_refused(node: &Tree, id: u32, why: &str) {
    let before = node.snapshot();
    for option in [" --dry-run", ""] {
        node.run(&format!("hook undo {id}{option}"))
            .exits(2)
            .says(why);
    }
    assert!(node.snapshot() == before);
}

#[test]
fn one_change_is_shown_with_its_own_diff() {
    let node = with_changes(&["set --max-pods=200", "set --oom-score-adj=3"]);
    history_as_text(&node, "1")
        .exits(0)
        .says("(applied)")
        .says("\n+--max-pods=200\n")
        .never_says("--oom-score-adj=3");

    let mut expected = node.run("hook history").json()["history"][1].take();
    let file = "/var/snap/microk8s/current/args/kubelet";
    let line = node.read("kubelet").lines().count() - 1;
    expected["diff"] = format!(
        "--- {file}\n+++ {file}\n@@ -{},0 +{line} @@\n+--max-pods=200\n",
        line - 1
    )
    .into();
    assert_eq!(
        node.run("hook history 1").json()["history"],
        serde_json::json!([expected])
    );
    node.run("hook history 3")
        .exits(2)
        .says("there is no change 3");
}

#[test]
fn damage_to_the_node_or_to_another_entry_hides_nothing() {
    let node = with_changes(&["set --max-pods=200", "set --oom-score-adj=3"]);
    node.write(&format!("{STATE}/history/2/entry.json"), "{");
    node.run("hook history 2").exits(2).says("history/2");
    // It could be the undo of change 1.
    assert_refused(&node, 1, "history/2");
    fs_err::remove_dir_all(node.path("/var/snap")).unwrap();
    node.run("hook history 1").exits(0).says("+--max-pods=200");
}

#[test]
fn no_secret_is_shown_of_a_file_that_the_node_no_longer_names() {
    let node = with_changes(&["set --manifest-url-header=Authorization:s3cr3t"]);
    history_as_text(&node, "1")
        .exits(0)
        .says("+--manifest-url-header")
        .never_says("s3cr3t");

    let entry = format!("{STATE}/history/1/entry.json");
    let mut record: serde_json::Value = serde_json::from_str(&node.read(&entry)).unwrap();
    record["files"][0]["path"] = "/etc/kubernetes/old.conf".into();
    for (side, port) in [("before", 6443), ("after", 2040)] {
        let kubeconfig = format!(
            r#"{{"clusters": [{{"cluster": {{"server": "https://a:{port}"}}}}], "users": [{{"user": {{"exec": {{"args": ["s3cr3t"]}}}}}}]}}"#
        );
        record["files"][0][side] = kubeconfig.len().into();
        node.write(&format!("{STATE}/history/1/0.{side}"), kubeconfig);
    }
    node.write(&entry, record.to_string());
    for shown in [history_as_text(&node, "1"), node.run("hook history 1")] {
        shown.exits(0).says("+<hidden>").never_says("s3cr3t");
    }
}

#[test]
fn entries_in_format_1_are_shown_and_undone() {
    let node = with_fixture("format-1");
    for (id, standing, line) in [
        ("1", "(undone)", "\n---hostname-override=10.0.0.12"),
        (
            "2",
            "takes back change 1",
            "\n+--hostname-override=10.0.0.12",
        ),
        ("3", "(interrupted)", "\n+--v=3"),
    ] {
        history_as_text(&node, id)
            .exits(0)
            .says(standing)
            .says(line);
    }
    for command in ["hook undo 3 --dry-run", "hook undo 3"] {
        node.run(command).exits(0).says("change 3 (kube-scheduler");
    }
    assert!(!node.read("kube-scheduler").contains("--v=3"));
    assert_refused(&node, 1, "undone already");
}

#[test]
fn an_undo_takes_back_that_change_alone_and_holds_it() {
    let node = Tree::broken();
    node.run("hook repair").exits(0);
    node.run("hook args set kube-proxy -- --oom-score-adj=3")
        .exits(0);
    let dry_run = node.run("hook undo 1 --dry-run").exits(0).json();
    let undo = node
        .run("hook undo 1")
        .exits(0)
        .restarts(&[KUBELITE])
        .json();
    assert_eq!(dry_run["diff"], undo["diff"]);
    let flags = node.read("kube-proxy");
    assert!(flags.contains(WRONG_NAME) && flags.contains("--oom-score-adj=3"));
    node.run("hook repair").finds("node-name", "manual", "held");

    node.run("hook undo").exits(0).says("change 2 (");
    node.run("hook undo").exits(2).says("no change to undo");
}

#[test]
fn only_a_change_that_stands_can_be_undone() {
    let node = with_changes(&["set --max-pods=200"]);
    node.run("hook undo 1").exits(0);
    assert_refused(&node, 0, "there is no change 0");
    assert_refused(&node, 1, "change 1 has been undone already");
    assert_refused(&node, 2, "change 2 is itself an undo");
    assert_refused(&node, 3, "there is no change 3");

    let entry = format!("{STATE}/history/2/entry.json");
    node.edit(&entry, r#""kind": "undo""#, r#""kind": "rollback""#);
    assert_refused(&node, 1, "change 1 has been rolled back already");
    assert_refused(&node, 2, "change 2 is a rollback");
}

#[test]
fn a_later_change_of_the_same_setting_must_be_undone_first() {
    for later in [
        &["set --oom-score-adj=3"][..],
        &["unset --oom-score-adj"],
        &["set --oom-score-adj=3", "set --oom-score-adj=2"],
    ] {
        let node =
            with_changes(&[&["set --oom-score-adj=2"], later, &["set --max-pods=200"]].concat());
        for id in (2..2 + later.len()).rev() {
            assert_refused(&node, 1, &format!("change {id} has changed again"));
            node.run(&format!("hook undo {id}")).exits(0);
        }
        node.run("hook undo 1").exits(0);
        let flags = node.read("kubelet");
        assert!(
            !flags.contains("--oom-score-adj=") && flags.contains("--max-pods=200"),
            "{flags}"
        );
    }
}

#[test]
fn a_later_change_of_another_key_of_the_same_flag_stays() {
    let node = with_changes(&["set --node-labels=a=1", "set --node-labels=b=2"]);
    node.run("hook undo 1").exits(0);
    let flags = node.read("kubelet");
    assert!(!flags.contains("a=1") && flags.contains("b=2"), "{flags}");
}

#[test]
fn a_change_that_someone_has_taken_out_by_hand_still_ends_as_undone() {
    let node = with_changes(&["set --max-pods=200", "set --oom-score-adj=3"]);
    node.edit("kubelet", "--oom-score-adj=3\n", "");
    node.run("hook undo")
        .exits(0)
        .changes_nothing()
        .restarts(&[]);
    assert_refused(&node, 2, "undone already");
    node.run("hook undo").exits(0).says("change 1 (");
}
