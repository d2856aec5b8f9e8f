//! The files that say where a daemon's arguments are: the kubelet's unit, and MicroK8s' `args/kubelite`.

use crate::support::{Role, Tree};

const UNIT: &str = "/etc/systemd/system/kubelet.service";
const EXTRA: &str = "/etc/default/kubelet";
const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
const STOCK: &str = "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";
const KUBESPRAY: &str = "EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/local/bin/kubelet \\\n  $KUBE_LOG_LEVEL \\\n  $KUBELET_HOSTNAME \\\n  $KUBELET_ARGS";

fn with_unit(service: &str) -> Tree {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(UNIT, format!("[Service]\n{service}\n"));
    node
}

#[test]
fn an_installers_own_variables_name_the_node() {
    let node = with_unit(KUBESPRAY);
    node.write("/etc/hostname", "vm-0042\n")
        .write(
            "kubelet.env",
            "KUBELET_HOSTNAME=\"--hostname-override=w1\"\n",
        )
        .write(EXTRA, "KUBELET_EXTRA_ARGS=--logtostderr\n");
    node.run("hook check")
        .never_says("node-name")
        .never_says("logtostderr");
}

#[test]
fn edits_to_several_variables_of_one_file_are_all_made_and_taken_back() {
    let node = with_unit(KUBESPRAY);
    let before = "KUBE_LOG_LEVEL=\"--v=2\"\nKUBELET_HOSTNAME=--port=1\nKUBELET_ARGS=\"--max-pods=9 \\\n \"\n";
    node.write("kubelet.env", before);
    node.run("hook args set kubelet -- --v=10 --port=22 --address=::")
        .exits(0);
    let after = "KUBE_LOG_LEVEL=\"--v=10\"\nKUBELET_HOSTNAME=--port=22\nKUBELET_ARGS=\"--max-pods=9 \\\n  --address=::\"\n";
    assert_eq!(node.read("kubelet.env"), after);

    node.edit("kubelet.env", "pods=9", "pods=8");
    node.run("hook undo").exits(0);
    let flags = node.run("hook args get kubelet").json()["flags"].take();
    assert_eq!(
        flags,
        serde_json::json!({"--v": "2", "--port": "1", "--max-pods": "8"})
    );
}

#[test]
fn a_removed_flag_goes_from_each_variable_before_a_start() {
    let node = with_unit(KUBESPRAY);
    node.write(
        "kubelet.env",
        "KUBE_LOG_LEVEL=\"--logtostderr=true --v=2\"\nKUBELET_ARGS=\"--logtostderr=true\"\n",
    );
    node.run("hook-refresh --pre-start").exits(0);
    assert_eq!(
        node.read("kubelet.env"),
        "KUBE_LOG_LEVEL=\"--v=2\"\nKUBELET_ARGS=\"\"\n"
    );
}

#[test]
fn a_new_flag_goes_where_it_has_effect_and_hides_nothing() {
    for (service, file) in [
        (STOCK.to_owned(), EXTRA),
        (
            format!("{STOCK} --port=1\nEnvironmentFile=-/etc/kubernetes/proxy.env"),
            EXTRA,
        ),
        (
            STOCK.replace("default", "sysconfig"),
            "/etc/sysconfig/kubelet",
        ),
        (STOCK.replace(" $KUBELET_EXTRA_ARGS", ""), FLAGS),
        (
            format!("{STOCK}\nUnsetEnvironment=KUBELET_EXTRA_ARGS"),
            FLAGS,
        ),
        (
            format!("{STOCK}\nEnvironment=KUBELET_EXTRA_ARGS=--port=1"),
            FLAGS,
        ),
    ] {
        let node = with_unit(&service);
        node.run("hook args set kubelet -- --v=7").exits(0);
        assert!(node.read(file).contains("--v=7"), "{service}");
    }
    with_unit(
        "Environment=A=--port=1\nEnvironmentFile=-/etc/default/kubelet\nExecStart=kubelet $A",
    )
    .run("hook args set kubelet -- --v=7")
    .exits(2)
    .says("daemon-reload")
    .changes_nothing();
}

#[test]
fn a_wrapper_is_unknown_and_no_fault() {
    let node = Tree::kubeadm(Role::Worker);
    node.write(
        UNIT,
        "[Service]\nExecStart=/bin/sh -c 'exec kubelet $(cat /etc/flags)'\n",
    )
    .write("/etc/hostname", "vm-0042\n");
    node.run("hook check").exits(0).says("a shell or a wrapper");
    node.run("hook args set kubelet -- --v=2")
        .exits(2)
        .says("kubelet.service:2");
}

#[test]
fn a_unit_that_systemd_cannot_follow_is_a_finding_with_its_line() {
    for (service, problem) in [
        ("ExecStart=kubelet\nExecStart=kubelet", "second ExecStart"),
        ("\nExecStart=kubelet \"--v=2", "never closed"),
        (
            "ExecStart=kubelet\nEnvironmentFile=/etc/none",
            "/etc/none is missing",
        ),
        (
            "ExecStart=kubelet $A\nEnvironment=A=--v=2 --port=1",
            "ignores flags",
        ),
    ] {
        with_unit(service)
            .run("hook check")
            .exits(1)
            .finds("args-syntax", "manual", problem)
            .says("\"line\": 3");
    }
}

#[test]
fn before_a_join_a_missing_file_is_a_note() {
    Tree::empty("/etc/kubernetes")
        .write("/etc/hostname", "w1\n")
        .write(
            UNIT,
            "[Service]\nEnvironmentFile=/etc/none\nExecStart=kubelet $A\n",
        )
        .run("hook check")
        .exits(0)
        .finds("args-syntax", "note", "not exist yet");
}

#[test]
fn kubelite_says_which_file_a_component_reads() {
    let node = Tree::microk8s("1.31.4", Role::ControlPlane);
    node.write("kubelite", "--kubelet-args-file=$SNAP_DATA/args/own\n")
        .write("own", "--logtostderr=true\n--oom-score-adj=2\n")
        .append("kubelet", "--logtostderr=true\n")
        .append("kube-proxy", "--logtostderr=true\n");
    node.run("hook repair").exits(0);
    assert_eq!(node.read("own"), "--oom-score-adj=2\n");
    assert!(node.read("kubelet").contains("logtostderr"));
    assert!(!node.read("kube-proxy").contains("logtostderr"));

    node.write("kubelite", "\n--kubelet-args-file=\"own\n")
        .run("hook check")
        .exits(1)
        .says("args/kubelite")
        .says("\"line\": 2");
}
