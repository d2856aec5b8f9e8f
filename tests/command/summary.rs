//! `hook summary`, on the documents of real runs.

use serde_json::{Value, json};

use crate::support::{Ran, Role, Tree};

const HOOK: &str = env!("CARGO_BIN_EXE_hook");
const RELEASED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/released-reports"
);

fn worker(name: &str) -> Tree {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.write("/etc/hostname", name);
    node
}

fn checked(node: &Tree) -> String {
    node.run("hook check --only node-name,removed-flags").stdout
}

fn command(folder: &Tree, words: &str) -> duct::Expression {
    duct::cmd(HOOK, format!("summary {words}").split(' ')).dir(&folder.root)
}

fn summary(folder: &Tree, words: &str) -> Ran {
    Ran::of(&command(folder, words).stdin_null())
}

/// The status, the fix and the nodes of each fault that is more than a note.
fn faults(summary: &Ran) -> Value {
    let mut faults = Vec::new();
    for fault in summary.json()["faults"].as_array().unwrap() {
        if fault["status"] != "note" && fault["status"] != "unchecked" {
            faults.push(json!([fault["status"], fault["fix"], fault["nodes"]]));
        }
    }
    faults.into()
}

#[test]
fn nodes_are_grouped_by_fault_with_the_worst_first() {
    let folder = Tree::empty("/");
    for (name, kubelet, proxy) in [
        ("alpha", "", "--hostname-override=old\n"),
        ("beta", "--log-dir=/b\n", "\n--hostname-override=10.0.0.7\n"),
        (
            "gamma",
            "--network-plugin=cni\n--log-dir=/c\n",
            "--hostname-override=fd00::1\n",
        ),
        ("delta", "", ""),
    ] {
        let node = worker(name);
        node.append("kubelet", kubelet).append("kube-proxy", proxy);
        folder.write(&format!("{name}.json"), checked(&node));
    }
    let expected = json!([
        ["fatal", "removed-flags", ["beta", "gamma"]],
        ["fatal", "removed-flags", ["gamma"]],
        ["fixable", "node-name", ["alpha", "beta", "gamma"]],
    ]);
    assert_eq!(faults(&summary(&folder, ". --json").exits(1)), expected);
    summary(&folder, ".")
        .says("on: alpha, beta, gamma\n")
        .says("4 nodes: 3 to attend to, 1 in order.\n");
    summary(&folder, "delta.json").exits(0);
}

#[test]
fn dead_daemons_come_first_and_are_told_apart_by_their_last_words() {
    let folder = Tree::empty("/");
    for (name, words) in [
        ("a", "open 10.0.0.1: denied"),
        ("b", "open 10.0.0.2: denied"),
        ("c", "no cgroups"),
    ] {
        let document = json!({
            "schema": 1, "node": {"name": name}, "daemons": [{"component": "kubelet", "state": "crash-looping"}],
            "findings": [{
                "fix": "daemons", "status": "manual", "message": "", "headline": "kubelet is crash-looping",
                "remedy": "", "details": [format!("last words: {words}"), "next: read the log"],
            }],
        });
        folder.write(&format!("{name}.json"), document.to_string());
    }
    folder.write("0.json", checked(&Tree::broken()));
    let expected = json!([
        ["down", "daemons", ["a", "b"]],
        ["down", "daemons", ["c"]],
        ["fixable", "node-name", ["w1"]],
    ]);
    assert_eq!(faults(&summary(&folder, ". --json").exits(1)), expected);
    summary(&folder, ".")
        .says("no cgroups")
        .says("fix: read the log");
}

#[test]
fn a_fatal_fault_counts_as_down_once_its_daemon_is_dead() {
    let node = Tree::microk8s("1.28.3", crate::support::Role::Worker);
    node.append("kubelet", "--max-pod=9\n");
    let mut document = node.run("hook check").json();
    document["daemons"] = json!([{"component": "kubelet", "state": "down"}]);
    let folder = Tree::empty("/");
    folder.write("w1.json", document.to_string());
    let expected = json!([["down", "unknown-names", ["w1"]]]);
    assert_eq!(faults(&summary(&folder, "w1.json --json")), expected);
}

#[test]
fn the_documents_of_the_first_release_are_read() {
    let ran = summary(&Tree::empty("/"), &format!("--json {RELEASED}")).exits(2);
    let expected = json!([
        ["failed", "run", [format!("{RELEASED}/delta.json")]],
        ["fatal", "removed-flags", ["alpha", "beta"]],
        ["fatal", "removed-flags", ["beta"]],
        ["fixable", "node-name", ["beta"]],
        ["fixable", "node-name", ["alpha"]],
    ]);
    assert_eq!(faults(&ran), expected);
    let fault = &ran.json()["faults"][3];
    let headline = fault["headline"].as_str().unwrap();
    assert!(headline.starts_with("kube-proxy goes by") && headline.ends_with("drop traffic"));
    assert_eq!(fault["remedy"], "drop kube-proxy's --hostname-override");
}

#[test]
fn the_docs_show_a_real_summary() {
    let released = Tree::at(RELEASED, "/");
    let shown = summary(&released, "alpha.json beta.json gamma.json").stdout;
    assert!(
        include_str!("../../docs/fleets.md").contains(&shown),
        "{shown}"
    );
}

#[test]
fn a_thousand_nodes_with_one_fault_fit_a_screen() {
    let document = Tree::broken().run("hook check").stdout;
    let folder = Tree::empty("/");
    for number in 0..1000 {
        let address = format!("10.1.{}.{}", number / 250, number % 250);
        let own = document.replace("w1", &format!("node-{number}"));
        folder.write(
            &format!("{number}.json"),
            own.replace("10.0.0.12", &address),
        );
    }
    let ran = summary(&folder, ".").exits(1).says(" 1000  fixable");
    assert!(ran.stdout.lines().count() < 40, "{ran}");
}

#[test]
fn it_exits_as_the_worst_node_did() {
    let folder = Tree::empty("/");
    for line in ["hook check", "hook repair --dry-run", "hook check --only x"] {
        let ran = Tree::broken().run(line);
        folder.write("w1.json", &ran.stdout);
        summary(&folder, "w1.json").exits(ran.code);
    }
    let mut down = Tree::broken().run("hook check").json();
    down["still_down"] = true.into();
    folder.write("down.json", down.to_string());
    let ran = summary(&folder, "--json w1.json down.json").exits(3);
    assert_eq!(faults(&ran)[0], json!(["down", "run", ["w1"]]));
    assert_eq!(faults(&ran)[1], json!(["failed", "run", ["w1.json"]]));
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_rest_count() {
    let node = Tree::broken();
    let document = checked(&node);
    let folder = Tree::empty("/");
    folder.write("good", &document);
    for (name, text, reason) in [
        ("empty", " \n".into(), "it is empty"),
        ("cut", document[..200].into(), "EOF while parsing"),
        ("text", "w1: microk8s worker".into(), "line 1"),
        ("other", "{}".into(), "no report on a node"),
        (
            "fixes",
            node.run("hook fixes").stdout,
            "no report on a node",
        ),
        ("newer", "{\"schema\": 2}".into(), "schema 2"),
        ("list", "[]".into(), "empty list"),
        ("folder/a.txt", String::new(), "no .json file"),
    ] {
        folder.write(name, text);
        let name = name.split('/').next().unwrap();
        summary(&folder, &format!("{name} good"))
            .exits(2)
            .says(&format!("Cannot read {name}: "))
            .says(reason)
            .says("1 node: 1 to attend to; 1 file not read.");
    }
    let ran = summary(&folder, "--json absent").exits(2);
    assert_eq!(ran.json()["unreadable"][0]["file"], "absent");
}

#[test]
fn documents_are_read_however_they_were_saved() {
    let document = checked(&Tree::broken());
    let marked = format!("\u{feff}{}", document.replace('\n', "\r\n"));
    let folder = Tree::empty("/");
    for (bytes, count) in [
        (marked.clone().into_bytes(), 1),
        (
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            1,
        ),
        (
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            1,
        ),
        (document.repeat(2).into_bytes(), 2),
        (format!("[{document},{document}]").into_bytes(), 2),
    ] {
        let ran = Ran::of(&command(&folder, "--json -").stdin_bytes(bytes)).exits(1);
        let names = &["w1", "w1 (stdin)"][..count];
        let expected = json!([["fixable", "node-name", names]]);
        assert_eq!(faults(&ran), expected);
    }
}

#[test]
fn a_track_is_named_in_the_report_and_in_the_summary() {
    let node = worker("w1");
    let ran = node.run("hook check --track 1.35");
    assert_eq!(ran.json()["track"], "1.35");
    assert_eq!(ran.json()["node"]["version"], "1.28.3");
    let text = duct::cmd!(HOOK, "check", "--track=1.35", "--root", &node.root);
    Ran::of(&text).says("judged for 1.35");

    let folder = Tree::empty("/");
    folder.write("a.json", ran.stdout);
    folder.write("b.json", checked(&node));
    summary(&folder, "a.json").says("1 node, judged for 1.35:");
    summary(&folder, ".").says("2 nodes, 1 judged for 1.35:");
}

#[test]
fn a_document_brings_no_secret_and_no_escape_to_the_terminal() {
    let folder = Tree::empty("/");
    let document = json!({"schema": 1, "error": "bad --token=hunter2 \u{1b}[2J\nline"});
    folder.write("a.json", document.to_string());
    summary(&folder, "a.json")
        .exits(2)
        .never_says("hunter2")
        .never_says("\u{1b}")
        .never_says("\nline");
}
