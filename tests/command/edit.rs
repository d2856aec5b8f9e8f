//! `hook edit`, `hook restart`, and the fields of `hook args`.

use crate::support::{Ran, Role, Tree};

const CONFIG: &str = "/var/lib/kubelet/config.yaml";
const HEADER: &str =
    "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration # ours\n";

/// The script is the editor, and has the copy in `$1`.
fn edit(node: &Tree, what: &str, script: &str) -> Ran {
    node.script("/editor", &format!("#!/bin/sh\n{script}\n"));
    fs_err::create_dir_all(node.path("/tmp")).unwrap();
    let command = node.command(&format!("hook edit {what}")).stdin_null();
    Ran::of(
        &command
            .env("VISUAL", node.path("/editor"))
            .env("TMPDIR", node.path("/tmp")),
    )
}

fn kept_copies(node: &Tree) -> usize {
    fs_err::read_dir(node.path("/tmp")).unwrap().count()
}

fn with_config() -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(CONFIG, HEADER);
    node
}

#[test]
fn a_sound_edit_is_a_change_and_any_other_is_kept_aside() {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    let before = node.read("kubelet");
    edit(&node, "kubelet", "true").exits(0);
    edit(&node, "kubelet", "echo --max-pods=9 >>$1")
        .exits(0)
        .says("+--max-pods=9");
    assert_eq!(kept_copies(&node), 0);
    node.run("hook undo").exits(0);

    let line = format!("args/kubelet:{}", before.lines().count() + 1);
    edit(&node, "kubelet", "echo --max-pods=25O >>$1")
        .exits(2)
        .says(&line)
        .says("is kept in");
    edit(&node, "kubelet", "echo --v=1 >>$1; exit 1")
        .exits(2)
        .says("has failed");
    assert_eq!(
        (node.read("kubelet"), kept_copies(&node)),
        (before.clone(), 2)
    );

    let both = format!(
        "echo --max-pods=1 >>$1; echo --max-pods=2 >>{}",
        node.path("kubelet").display()
    );
    edit(&node, "kubelet", &both)
        .exits(2)
        .says("has changed while");
    assert_eq!(node.read("kubelet"), before + "--max-pods=2\n");
}

#[test]
fn a_component_means_its_first_kind_of_file_and_no_other_file_is_opened() {
    let node = with_config();
    edit(&node, "kubelet", "echo 'maxPods: 9' >>$1")
        .exits(0)
        .says(CONFIG)
        .says("kubelet-config ConfigMap");
    edit(&node, "kube-scheduler", "echo '    - --v=2' >>$1")
        .exits(0)
        .says("kubeadm-config");
    edit(&node, "kube-scheduler", "echo 'a: [' >>$1")
        .exits(2)
        .says("kube-scheduler.yaml:");
    edit(
        &node,
        "/var/lib/kubelet/kubeadm-flags.env",
        "echo '# mine' >>$1",
    )
    .exits(0);
    edit(&node, "/etc/kubernetes/admin.conf", "echo >>$1")
        .exits(2)
        .says("choose from kubelet");
}

#[test]
fn a_word_without_dashes_is_a_field() {
    let node = with_config();
    let fields = "shutdownGracePeriod=30s evictionHard.memory.available=5% memorySwap.swapBehavior=NoSwap kubeReserved.cpu=1 podPidsLimit=9";
    node.run(&format!("hook args set kubelet -- {fields}"))
        .exits(0);
    let written = node.read(CONFIG);
    for line in [
        "shutdownGracePeriod: 30s",
        "memory.available: 5%",
        "swapBehavior: NoSwap",
        "cpu: \"1\"",
        "podPidsLimit: 9",
    ] {
        assert!(
            written.starts_with(HEADER) && written.contains(line),
            "{written}"
        );
    }
    let got = node
        .run("hook args get kubelet -- evictionHard.memory.available")
        .exits(0);
    assert_eq!(got.json()["flags"]["evictionHard.memory.available"], "5%");

    node.run("hook args set kubelet -- shutdownGracePeriod=soon")
        .exits(2);
    node.run("hook args set kubelet -- shutdownGracePeriods=1s")
        .exits(2)
        .says("write shutdownGracePeriod");
    node.run("hook args set kubelet -- hunter2")
        .exits(2)
        .never_says("hunter2");
    node.run("hook args set kubelet -- --max-pods=9 maxPods=8")
        .exits(2)
        .says("overrides");
    node.run("hook args unset kubelet -- shutdownGracePeriod evictionHard memorySwap.swapBehavior kubeReserved podPidsLimit").exits(0);
    assert_eq!(node.read(CONFIG), HEADER);
    node.run("hook args get kubelet -- shutdownGracePeriod")
        .exits(1);
}

#[test]
fn a_restart_is_refused_where_the_files_would_stop_the_daemon() {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    node.run("hook restart kubelet kube-proxy")
        .exits(0)
        .restarts(&["microk8s.daemon-kubelite"]);
    node.run("hook restart kube-scheduler")
        .exits(2)
        .says("does not run");
    node.append("kube-proxy", "--nope=1\n")
        .run("hook restart kubelet")
        .exits(2)
        .says("--nope");
    node.run("hook restart kubelet --force").exits(0);
}
