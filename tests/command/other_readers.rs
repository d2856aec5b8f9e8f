//! Files that k8sd, the distribution's scripts and systemd read or write too.

use crate::support::{Role, Tree};

const EXTRA: &str = "/etc/default/kubelet";

#[test]
fn lines_that_k8sd_cannot_match_are_corrected_without_a_restart() {
    let node = Tree::k8s();
    let stock = node.read("kubelet");
    node.append(
        "kubelet",
        "--max-pods 200\n--v='2' --port=1 # why\n--root-dir=$SNAP_COMMON/k \\\n\"--address=::\"\n--fail-swap-on\n",
    );
    node.run("hook check")
        .exits(1)
        .finds("args-syntax", "fixable", "k8sd");
    node.run("hook repair").exits(0).restarts(&[]);
    let corrected = "--max-pods=\"200\"\n--v=\"2\"\n# why\n--port=1\n--root-dir=\"/var/snap/k8s/common/k\"\n\
        --address=\"::\"\n--fail-swap-on\n";
    assert_eq!(node.read("kubelet"), stock + corrected);
    node.run("hook check").exits(0);
}

#[test]
fn a_line_that_k8sd_cannot_match_is_left_where_its_meaning_is_not_sure() {
    for line in [
        "--provider-id=$ID\n",
        "--provider-id='$ID'\n",
        "--unheard-of a\n",
    ] {
        let node = Tree::k8s();
        node.append("kubelet", line)
            .run("hook repair")
            .exits(1)
            .finds("args-syntax", "manual", "k8sd")
            .changes_nothing();
    }
}

#[test]
fn undo_keeps_what_k8sd_has_sorted_and_added() {
    let node = Tree::k8s();
    let stock = node.read("kubelet");
    node.run("hook args set kubelet -- --address=::1").exits(0);
    let theirs = format!("--cluster-dns=\"10.0.0.1\"\n{stock}");
    node.write("kubelet", format!("--address=\"::1\"\n{theirs}"));
    node.run("hook undo").exits(0);
    assert_eq!(node.read("kubelet"), theirs);
}

#[test]
fn an_edit_of_an_owned_flag_is_made_and_names_the_owner() {
    let node = Tree::k8s();
    node.run("hook args set kubelet -- --cluster-dns=10.0.0.53")
        .exits(0)
        .finds("args", "note", "k8sd owns");
    assert!(node.read("kubelet").contains("10.0.0.53"));
    node.run("hook args set kubelet -- --v=2")
        .never_says("owns");

    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.run("hook args set kubelet -- --resolv-conf=/a")
        .exits(0)
        .never_says("owns");
    node.run("hook args unset kubelet -- --resolv-conf")
        .exits(0)
        .finds("args", "note", "wrapper owns");
    node.run("hook args set kubelet -- --log-flush-frequency=1s")
        .exits(0)
        .finds("args", "note", "deletes it");
}

#[test]
fn the_apiservers_flags_say_whether_the_node_authorizer_is_on() {
    for (flag, status) in [
        ("--authorization-mode=Node,RBAC", "manual"),
        ("--authorization-mode=Node,AlwaysAllow", "note"),
        ("--authorization-config=/etc/authz.yaml", "manual"),
        ("--v=2", "note"),
    ] {
        let node = Tree::microk8s("1.31.4", Role::ControlPlane);
        node.write("/etc/hostname", "new\n")
            .write(
                "/etc/authz.yaml",
                "authorizers:\n- {type: Node, name: node}\n",
            )
            .append("kube-apiserver", flag)
            .run("hook check")
            .finds("node-name", status, "Node authorizer");
    }
}

#[test]
fn an_assignment_that_systemd_may_drop_is_reported_with_its_line() {
    for (text, problem) in [
        ("\n# old \\\nKUBELET_EXTRA_ARGS=--v=2\n", "backslash"),
        ("\nKUBELET_EXTRA_ARGS\u{a0}=--v=2\n", "no-break space"),
    ] {
        let node = Tree::kubeadm(Role::Worker);
        node.write(EXTRA, text)
            .run("hook repair")
            .exits(1)
            .finds("args-syntax", "manual", problem)
            .says("\"line\": 2")
            .changes_nothing();
    }
}

#[test]
fn a_new_assignment_stays_clear_of_a_continued_comment() {
    let node = Tree::kubeadm(Role::Worker);
    node.write(EXTRA, "# old \\\n").run("hook check").exits(0);
    node.run("hook args set kubelet -- --v=2").exits(0);
    assert_eq!(
        node.read(EXTRA),
        "# old \\\n\nKUBELET_EXTRA_ARGS=\"--v=2\"\n"
    );
}

#[test]
fn a_gate_with_an_empty_value_is_reported() {
    for gates in ["Unheard=", "MemoryQoS=,MemoryQoS=true"] {
        Tree::k8s()
            .append("kubelet", format!("--feature-gates={gates}\n"))
            .run("hook check")
            .finds("removed-flags", "manual", "neither true nor false");
    }
    Tree::kubeadm(Role::Worker)
        .write(
            "/var/lib/kubelet/config.yaml",
            "featureGates:\n  CPUManager:\n",
        )
        .run("hook check --track 1.31")
        .finds("removed-flags", "fixable", "CPUManager=false");
}
