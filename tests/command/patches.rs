use crate::support::{KUBELITE, Role, Tree};

fn patch(node: &Tree, id: &str, head: &str, edit: &str) {
    node.write(
        &format!("/etc/nodehooks/patches.d/{id}.toml"),
        format!("summary = 'A patch'\n{head}\n[[edit]]\ncomponent = 'kubelet'\n{edit}\n"),
    );
}

fn node() -> Tree {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.write("kubelet", "--max-pods=110\n--feature-gates=AllBeta=true\n");
    node
}

#[test]
fn a_patch_acts_only_in_its_scope_and_only_once() {
    let (set, same) = (
        "flag = '--max-pods'\nset = 250",
        "--max-pods=110\n--feature-gates=AllBeta=true\n",
    );
    let raised = "--max-pods=250\n--feature-gates=AllBeta=true\n";
    let cases = [
        (
            "tracks = '>=1.26, <1.30'\nroles = ['worker']",
            set.to_owned(),
            raised,
        ),
        ("tracks = '<1.28'", set.into(), same),
        ("roles = ['control-plane']", set.into(), same),
        ("", format!("{set}\nif-value = '110'"), raised),
        ("", format!("{set}\nif-value = '64'"), same),
        (
            "",
            format!("{set}\nunless = {{ component = 'kube-proxy', flag = '--cluster-cidr' }}"),
            same,
        ),
        (
            "",
            "flag = '--max-pods'\nremove = true".into(),
            "--feature-gates=AllBeta=true\n",
        ),
        (
            "",
            "flag = '--max-pods'\nrename = '--pods-per-core'".into(),
            "--pods-per-core=110\n--feature-gates=AllBeta=true\n",
        ),
        (
            "",
            "flag = '--feature-gates'\nset = 'AllAlpha=false'".into(),
            "--max-pods=110\n--feature-gates=AllBeta=true,AllAlpha=false\n",
        ),
    ];
    for (head, edit, expected) in cases {
        let node = node();
        patch(&node, "p", head, &edit);
        node.run("hook repair")
            .exits(0)
            .restarts(if expected == same { &[] } else { &[KUBELITE] });
        assert_eq!(node.read("kubelet"), expected, "{head} {edit}");
        node.run("hook check").exits(0);
    }
}

#[test]
fn hooks_apply_shipped_and_built_in_patches_and_report_an_operators() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.append("kube-scheduler", "--master='http://127.0.0.1:8080'\n");
    patch(&node, "shipped", "", "flag = '--oom-score-adj'\nset = '2'");
    let shipped = node.read("/etc/nodehooks/patches.d/shipped.toml");
    node.remove("/etc/nodehooks/patches.d/shipped.toml").write(
        "/snap/microk8s/current/nodehooks/patches.d/shipped.toml",
        shipped,
    );
    patch(&node, "mine", "", "flag = '--max-pods'\nset = '2'");
    node.run("hook-refresh --pre-start")
        .finds("shipped", "fixed", "")
        .finds("insecure-master", "fixed", "")
        .finds("mine", "fixable", "");
}

#[test]
fn a_bad_patch_is_manual_names_its_file_and_stops_nothing_else() {
    for (edit, why) in [
        ("flag = '--v'\nsett = '2'", "p.toml:6: unknown field `sett`"),
        ("flag = '--v'\nset = '2'\nremove = true", "exactly one of"),
        ("flag = '--v=2'\nremove = true", "a name alone"),
        ("flag = '--v'\nset = 'a b'", "cannot hold"),
        (
            "flag = '--logtostderr'\nset = true",
            "contradicts the fix removed-flags",
        ),
        (
            "flag = '--hostname-override'\nset = 'x'",
            "contradicts the fix node-name",
        ),
        (
            "flag = '--log-flush-frequency'\nset = '5s'",
            "deletes --log-flush-frequency",
        ),
        (
            "flag = '--v'\nset = 1\n[[edit]]\ncomponent = 'kubelet'\nflag = '--v'\nset = 2",
            "contradict each other",
        ),
    ] {
        let node = Tree::broken();
        let kubelet = node.read("kubelet");
        patch(&node, "p", "", edit);
        node.run("hook repair")
            .exits(1)
            .finds("p", "manual", why)
            .says("/etc/nodehooks/patches.d/p.toml")
            .finds("node-name", "fixed", "");
        assert_eq!(node.read("kubelet"), kubelet);
    }
}

#[test]
fn patches_that_contradict_each_other_are_both_manual() {
    let node = node();
    patch(&node, "a", "", "flag = '--max-pods'\nset = 250");
    for other in ["set = 110", "remove = true", "set = 110\nif-value = 250"] {
        patch(&node, "b", "", &format!("flag = '--max-pods'\n{other}"));
        node.run("hook repair")
            .exits(1)
            .finds("a", "manual", "b.toml")
            .finds("b", "manual", "a.toml")
            .changes_nothing();
    }
    patch(&node, "b", "", "flag = '--max-pods'\nset = 250");
    node.run("hook repair").exits(0).restarts(&[KUBELITE]);
}

#[test]
fn fixes_lists_and_explains() {
    let node = node();
    patch(&node, "old", "tracks = '<=1.25'", "flag = '--v'\nset = 2");
    node.run("hook fixes")
        .exits(0)
        .says("node-name")
        .says("<=1.25");
    node.run("hook fixes --track 1.26")
        .exits(0)
        .says("insecure-master")
        .never_says("<=1.25");
    node.run("hook fixes old")
        .exits(0)
        .says("kubelet: set --v=2")
        .never_says("node-name");
    node.run("hook fixes nope").exits(2).says("no fix or patch");
    Tree::empty("/")
        .run("hook fixes node-name")
        .exits(0)
        .says("Local traffic policy");
}

const MORE_PODS: &str = "flag = '--max-pods'\nset = 250";

#[test]
fn a_patch_keeps_to_its_distributions() {
    let node = node();
    patch(&node, "pods", "distributions = ['kubeadm']", MORE_PODS);
    node.run("hook repair --only pods")
        .exits(0)
        .changes_nothing();
    let listed = node.run("hook fixes pods --track 1.28").exits(0).json();
    assert_eq!(listed["fixes"][0]["applies"], false);
    assert_eq!(listed["fixes"][0]["distributions"][0], "kubeadm");

    patch(
        &node,
        "pods",
        "distributions = ['k8s', 'microk8s']",
        MORE_PODS,
    );
    // It would contradict the first, if it were for this node.
    patch(
        &node,
        "few",
        "distributions = ['k8s']",
        "flag = '--max-pods'\nset = 9",
    );
    node.run("hook repair --only pods").exits(0);
    assert!(node.read("kubelet").contains("--max-pods=250"));
}

#[test]
fn a_distribution_must_have_a_profile() {
    let node = node();
    patch(&node, "pods", "distributions = []", MORE_PODS);
    node.run("hook check")
        .finds("pods", "manual", "distributions is empty");
    patch(&node, "pods", "distributions = ['ours']", MORE_PODS);
    node.run("hook check")
        .finds(
            "pods",
            "manual",
            "pods.toml:2: \"ours\" is no known distribution",
        )
        .says("microk8s, k8s, kubeadm");
    node.run("hook fixes pods").exits(1);

    let profile = include_str!("../../src/node/profiles/microk8s.toml");
    node.write("/etc/nodehooks/profiles.d/ours.toml", profile);
    node.run("hook check")
        .finds("pods", "fixable", "--max-pods=250");
}

#[test]
fn a_finding_gives_the_present_value_beside_the_wanted_one() {
    for (edit, expected) in [
        (MORE_PODS, "--max-pods=250 (found 110)"),
        (
            "flag = '--max-pods'\nremove = true",
            "--max-pods (found 110)",
        ),
        (
            "flag = '--oom-score-adj'\nset = 2",
            "--oom-score-adj=2 (found unset)",
        ),
        (
            "flag = '--feature-gates'\nset = 'AllBeta=false'",
            "(found AllBeta=true)",
        ),
        (
            "flag = '--feature-gates'\nset = 'AllAlpha=false'",
            "(found unset)",
        ),
        ("flag = '--token'\nset = 'hunter3'", "(found <hidden>)"),
    ] {
        let node = node();
        node.append("kubelet", "--token=hunter2\n");
        patch(&node, "p", "", edit);
        node.run("hook check --only p")
            .finds("p", "fixable", expected)
            .never_says("hunter");
    }
}

#[test]
fn a_mistake_that_an_editor_does_not_show_is_named() {
    let text =
        "summary = ''\nedit = [{ component = 'kubelet', flag = '--oom-score-adj', set = 2 }]\n";
    let file = "/etc/nodehooks/patches.d/p.toml";
    let node = node();
    node.write(file, text.replace("edit =", "edit\u{a0}="));
    node.run("hook check")
        .finds("p", "manual", "no-break space")
        .says("p.toml:2");
    let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    node.write(file, utf_16);
    node.run("hook check").finds("p", "manual", "UTF-16");
    node.write(file, text);
    node.run("hook check")
        .finds("p", "fixable", "the patch is not applied");
}

#[test]
fn a_patch_that_is_named_like_a_command_is_held_like_any_other() {
    let node = node();
    patch(&node, "restore", "", "flag = '--max-pods'\nset = 250");
    node.run("hook repair").exits(0);
    node.run("hook undo").exits(0);
    node.run("hook repair").changes_nothing();
}
