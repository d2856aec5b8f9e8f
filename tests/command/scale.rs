//! Results on large inputs. How the time grows is the benchmark's to measure.

use crate::support::{MICROK8S, Role, Tree};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|number| line(number) + "\n").collect()
}

fn worker() -> Tree {
    Tree::microk8s("1.28.3", Role::Worker)
}

fn label_patch(node: &Tree, id: &str, label: &str) {
    let edit = format!("{{ component = 'kubelet', flag = '--node-labels', set = '{label}' }}");
    let path = format!("/etc/nodehooks/patches.d/{id}.toml");
    node.write(&path, format!("summary = 'A label'\nedit = [{edit}]\n"));
}

#[test]
fn among_a_hundred_patches_to_one_flag_only_the_two_that_contradict_are_left() {
    let node = worker();
    node.write("kubelet", "--node-labels=n50=a\n");
    for number in 1..100 {
        label_patch(&node, &format!("p{number}"), &format!("n{number}=a"));
    }
    label_patch(&node, "rival", "n50=b");
    node.run("hook repair")
        .exits(1)
        .finds("p50", "manual", "rival.toml")
        .finds("rival", "manual", "p50.toml");
    assert_eq!(node.read("kubelet").matches("=a").count(), 99);
    node.remove("/etc/nodehooks/patches.d/rival.toml");
    node.run("hook check").exits(0);
}

#[test]
fn a_diff_shows_each_of_thousands_of_changed_lines() {
    let node = Tree::k8s();
    node.append(
        "kubelet",
        lines(5000, |n| format!("--node-labels=n{n}=a\r")),
    );
    let report = node.run("hook repair --dry-run").exits(0).json();
    let diff = report["diff"].as_str().unwrap();
    assert!(diff.contains("@@ -2,5000 +2,5000 @@\n"));
    assert!(diff.ends_with(&lines(5000, |n| format!("+--node-labels=n{n}=a"))));
}

#[test]
fn a_thousand_revisions_are_each_found_on_their_line_and_rewritten() {
    let node = worker();
    let flag = |folder: &str| format!("--tls-cert-file={folder}/certs/kubelet.crt");
    node.write(
        "kubelet",
        lines(1000, |n| {
            flag(&format!("/var/snap/microk8s/{}", n + 10_000))
        }),
    );
    node.run("hook repair --only revision-paths")
        .exits(0)
        .finds(
            "revision-paths",
            "fixed",
            "kubelet:777: /var/snap/microk8s/10777/",
        );
    assert_eq!(node.read("kubelet"), lines(1000, |_| flag(MICROK8S)));
}

#[test]
fn thousands_of_faulty_lines_are_all_corrected() {
    let node = worker();
    node.write("kubelet", lines(2000, |n| format!("--max-pods={n} # c{n}")));
    node.run("hook repair").exits(0);
    assert_eq!(
        node.read("kubelet"),
        lines(2000, |n| format!("# c{n}\n--max-pods={n}"))
    );
}

#[test]
fn a_join_takes_a_thousand_flags_and_leaves_the_harmful_one() {
    let node = worker();
    // Its maker may have added any flag.
    node.snap("microk8s", "1.28.3-vendor");
    let flags = lines(1000, |n| format!("--flag-{n}=a"));
    let args = format!("--cloud-provider=openstack\n{flags}");
    node.write(
        "/response",
        serde_json::json!({"kubelet_args": args}).to_string(),
    );
    let response = node.path("/response");
    node.run(&format!("hook-join --response {}", response.display()))
        .finds("join", "manual", "--cloud-provider is not taken");
    let kubelet = node.read("kubelet");
    assert!(kubelet.contains(&flags) && !kubelet.contains("openstack"));
}
