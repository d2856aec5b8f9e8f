use proptest::prelude::*;

use crate::kube::Component::Kubelet;
use crate::node::tests::{EXTRA_ARGS, Machine};
use crate::node::{FileChange, Node};
use crate::seeded;

const ARGS: &str = "/var/snap/microk8s/current/args";

fn taken_back(path: &str, [before, after, now]: [&str; 3]) -> (Node, String, Vec<String>) {
    let (machine, distribution) = if path.starts_with("/etc") {
        (Machine::kubeadm(), "kubeadm")
    } else {
        (Machine::snap("microk8s", ARGS), "microk8s")
    };
    machine.write(path, now);
    let mut node = machine.node(distribution);
    let change = FileChange {
        path: path.into(),
        before: (!before.is_empty()).then(|| before.as_bytes().into()),
        after: Some(after.as_bytes().into()),
        ownership: None,
    };
    let conflicts = node.take_back(&change).unwrap();
    let bytes = node.files.require(path.as_ref()).unwrap();
    (node, String::from_utf8_lossy(&bytes).into(), conflicts)
}

#[track_caller]
fn check(path: &str, versions: [&str; 3], expected: &str, expected_conflicts: &[&str]) {
    let (_, text, conflicts) = taken_back(path, versions);
    assert_eq!(text, expected);
    assert_eq!(conflicts, expected_conflicts);
}

#[test]
fn a_value_comes_back_as_written_beside_other_edits() {
    check(
        &format!("{ARGS}/kubelet"),
        [
            "--cert-dir=$SNAP_DATA/a\n--fail-swap-on\n--v=1\n",
            "--cert-dir=/b\n--v=1\n",
            "--v=3\n# mine\n--cert-dir=\"/b\"\n",
        ],
        "--v=3\n# mine\n--cert-dir=\"$SNAP_DATA/a\"\n--fail-swap-on\n",
        &[],
    );
}

#[test]
fn a_third_value_stays_and_is_named_while_the_rest_goes_back() {
    check(
        &format!("{ARGS}/kubelet"),
        [
            "--v=1\n--node-labels=a=1,b=1\n",
            "--v=2\n--node-labels=a=2,b=2,c=2\n",
            "--v=3\n--node-labels=d=3,c=2,b=3,a=2\n",
        ],
        "--v=3\n--node-labels=d=3,b=3,a=1\n",
        &["--v", "b in --node-labels"],
    );
}

#[test]
fn a_list_goes_back_by_item_only_where_that_is_sure() {
    let path = format!("{ARGS}/kube-apiserver");
    let list = |items: &str| format!("--authorization-mode={items}\n");
    let [old, ours, now] = ["Node,RBAC", "RBAC,ABAC", "RBAC,ABAC,Webhook"].map(list);
    check(&path, [&old, &ours, &now], &list("Node,RBAC,Webhook"), &[]);
    for old in ["--v=1\n".into(), list("ABAC,RBAC")] {
        let (_, text, conflicts) = taken_back(&path, [&old, &ours, &now]);
        assert!(text.starts_with(&now));
        assert_eq!(conflicts, ["--authorization-mode"]);
    }
}

#[test]
fn a_file_that_we_created_keeps_what_others_added() {
    let ours = "KUBELET_EXTRA_ARGS=\"--v=2\"\n";
    let same_line = "KUBELET_EXTRA_ARGS=\"--v=2 --max-pods=9\"\n";
    let theirs = "KUBELET_EXTRA_ARGS=\"--max-pods=9\"\n";
    check(EXTRA_ARGS, ["", ours, same_line], theirs, &[]);
    let next_line = format!("{ours}A=1\n");
    check(EXTRA_ARGS, ["", ours, &next_line], "A=1\n", &[]);
    check("/etc/nodehooks/a", ["", ours, &next_line], "A=1\n", &[]);
}

#[test]
fn a_syntax_correction_comes_back_by_a_clean_merge_only() {
    let path = format!("{ARGS}/kubelet");
    let [faulty, corrected] = ["--v=2 # why\n--a=1\n", "# why\n--v=2\n--a=1\n"];
    let now = format!("{corrected}--b=1\n");
    let expected = format!("{faulty}--b=1\n");
    check(&path, [faulty, corrected, &now], &expected, &[]);
    let now = "# why\n--v=3\n--a=1\n";
    check(
        &path,
        [faulty, corrected, now],
        now,
        &["the corrected lines"],
    );
}

#[test]
fn a_kubeconfig_keeps_its_new_certificate_and_clusters() {
    let path = "/etc/kubernetes/kubelet.conf";
    let file = |first: &str, ca: &str, server: &str| {
        format!("clusters:\n{first}- name: k\n  cluster: {{ca: {ca}, server: {server}}}\n")
    };
    let other = "- name: o\n  cluster: {server: b}\n";
    let [old, ours] = [file("", "x", "a"), file("", "x", "b")];
    let rotated = file(other, "y", "b");
    check(path, [&old, &ours, &rotated], &file(other, "y", "a"), &[]);
    let moved = file("", "x", "c");
    let conflict = "clusters.k.cluster.server";
    check(path, [&old, &ours, &moved], &moved, &[conflict]);
}

/// Three flags and then three labels, each unset or with a value.
type Settings = [Option<u8>; 6];
const FLAGS: [&str; 3] = ["v", "max-pods", "port"];

fn words(settings: &Settings) -> Vec<String> {
    let mut words = Vec::new();
    let mut labels = Vec::new();
    for (index, value) in settings.iter().enumerate() {
        match (FLAGS.get(index), value) {
            (Some(name), Some(value)) => words.push(format!("--{name}={value}")),
            (None, Some(value)) => labels.push(format!("k{index}={value}")),
            (_, None) => {}
        }
    }
    if !labels.is_empty() {
        words.push(format!("--node-labels={}", labels.join(",")));
    }
    words
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_one_elses_edit_is_lost(
        [old, ours, theirs] in prop::array::uniform3(prop::array::uniform6(prop::option::of(1..3u8))),
        in_one_line: bool,
        sorted: bool,
    ) {
        let text = |comment: &str, words: Vec<String>| match in_one_line {
            true => format!("{comment}\nKUBELET_EXTRA_ARGS=\"{}\"\n", words.join(" ")),
            false => format!("{comment}\n{}\n", words.join("\n")),
        };
        let path = if in_one_line { EXTRA_ARGS.into() } else { format!("{ARGS}/kubelet") };
        let mut their_words = words(&theirs);
        if sorted {
            their_words.sort();
        }
        let versions = [text("#", words(&old)), text("#", words(&ours)), text("# theirs", their_words)];
        let (node, result, conflicts) = taken_back(&path, versions.each_ref().map(String::as_str));

        let mut expected = theirs;
        let mut third_values = 0;
        for index in 0..expected.len() {
            if theirs[index] == ours[index] {
                expected[index] = old[index];
            } else if old[index] != ours[index] && theirs[index] != old[index] {
                third_values += 1;
            }
        }
        let kubelet = node.daemon(Kubelet).unwrap();
        let reading = kubelet.args.files.last().unwrap();
        let meaning = |text: &str| {
            let files = vec![reading.reparsed(text.as_bytes().into())];
            crate::syntax::args::Args { files }.meaning()
        };
        prop_assert_eq!(meaning(&result), meaning(&text("#", words(&expected))));
        prop_assert_eq!(conflicts.len(), third_values);
        prop_assert!(result.starts_with("# theirs\n"));
    }
}
