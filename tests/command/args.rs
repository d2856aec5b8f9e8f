use crate::support::{KUBELITE, Role, Tree};

#[test]
fn set_get_and_unset() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    let before = node.read("kubelet");
    node.run(
        "hook args set kubelet -- --max-pods 200 --node-labels=pool=gpu --rotate-certificates",
    )
    .exits(0)
    .restarts(&[KUBELITE]);
    let flags = node.run("hook args get kubelet").exits(0).json()["flags"].take();
    assert_eq!(
        (&flags["--max-pods"], &flags["--rotate-certificates"]),
        (&"200".into(), &"true".into())
    );
    assert!(
        flags["--node-labels"]
            .as_str()
            .unwrap()
            .starts_with("site=a,")
    );
    node.run("hook args set kubelet -- --max_pods=200")
        .exits(0)
        .changes_nothing()
        .restarts(&[]);
    node.run("hook args unset kubelet -- --max-pods --node-labels=pool --rotate-certificates")
        .exits(0);
    assert_eq!(node.read("kubelet"), before);
    node.run("hook args get kubelet -- --max-pods").exits(1);
    node.run("hook args set kube-scheduler -- --v=2")
        .exits(0)
        .restarts(&[]);
}

#[test]
fn our_own_options_after_the_dashes_never_reach_the_file() {
    let node = Tree::broken();
    let before = node.snapshot();
    node.run("hook args set kubelet -- --max-pods=200 --dry-run")
        .exits(0)
        .says("+--max-pods=200")
        .never_says("+--dry-run");
    assert_eq!(node.snapshot(), before);
}

#[test]
fn what_would_stop_the_daemon_is_refused() {
    let node = Tree::broken();
    let before = node.snapshot();
    for (flags, why) in [
        ("--a=$(id)", "cannot hold"),
        ("--max-pods", "needs a value"),
        ("--logtostderr", "rejects --logtostderr"),
        ("--profiling=no", "true or false"),
        ("--feature-gates=NodeSwap", "neither true nor false"),
        ("--hostname-override=my_node", "as a node's name"),
    ] {
        node.run(&format!("hook args set kubelet -- --v=1 {flags}"))
            .exits(2)
            .says(why);
    }
    assert_eq!(node.snapshot(), before);
    node.run("hook args set kubelet --force -- --logtostderr")
        .exits(0);
}

#[test]
fn on_kubeadm_a_new_flag_goes_into_the_administrators_file() {
    let node = Tree::kubeadm(Role::Worker);
    node.run("hook args set kubelet -- --max-pods=200 --node-ip=10.0.0.11")
        .exits(0)
        .restarts(&["kubelet"]);
    assert_eq!(
        node.read("/etc/default/kubelet"),
        "KUBELET_EXTRA_ARGS=\"--max-pods=200\"\n"
    );
    assert_eq!(
        node.read("/var/lib/kubelet/kubeadm-flags.env"),
        "KUBELET_KUBEADM_ARGS=\"--node-ip=10.0.0.11\"\n"
    );
    node.run("hook undo").exits(0);
    assert!(!node.has("/etc/default/kubelet"));
    node.write("/etc/sysconfig/kubelet", "KUBELET_EXTRA_ARGS=\n")
        .run("hook args set kubelet -- --v=2")
        .exits(0);
    assert_eq!(
        node.read("/etc/sysconfig/kubelet"),
        "KUBELET_EXTRA_ARGS=--v=2\n"
    );
    node.run("hook args set kube-proxy -- --v=2")
        .exits(2)
        .says("runs as a pod");
}

#[test]
fn a_secret_is_written_and_never_shown() {
    let node = Tree::broken();
    for command in [
        "args set kubelet -- --storage-driver-password=hunter2",
        "args get kubelet",
        "history",
        "undo",
        "check",
    ] {
        node.run(&format!("hook {command}")).never_says("hunter2");
        assert!(!command.starts_with("args") || node.read("kubelet").contains("hunter2"));
    }
    for verb in ["set", "unset"] {
        let ran = node.run(&format!(
            "hook args {verb} kube-apiserver -- --etcd-servers=https://root:hunter2@a:2379"
        ));
        ran.exits(0)
            .finds("args", "fixed", "@a:2379")
            .never_says("hunter2");
    }
    assert!(!node.read("/var/lib/nodehooks/log").contains("hunter2"));
}

#[test]
fn a_list_that_is_not_cut_at_commas_keeps_one_line_for_each_item() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    let flag = "--service-account-key-file";
    let stock = format!("{flag}=${{SNAP_DATA}}/certs/serviceaccount.key\n");
    node.write(
        "kube-apiserver",
        node.read("kube-apiserver").replace(&stock, ""),
    );
    for name in ["/a", "../b", "/c"] {
        node.write(name, node.read("../certs/serviceaccount.key"));
    }
    let before = node.read("kube-apiserver");
    let set =
        format!("hook args set kube-apiserver -- {flag}=/a {flag}=${{SNAP_DATA}}/b {flag}=/c");
    node.run(&set).exits(0);
    node.append("kube-apiserver", "--v=2\n")
        .run(&set)
        .exits(0)
        .changes_nothing();
    node.run(&format!(
        "hook args unset kube-apiserver -- {flag}=${{SNAP_DATA}}/b"
    ))
    .exits(0);
    assert_eq!(
        node.read("kube-apiserver"),
        format!("{before}{flag}=/a\n{flag}=/c\n--v=2\n")
    );
}

#[test]
fn on_kubeadm_the_drop_ins_are_read_and_name_the_administrators_file() {
    let node = Tree::kubeadm(Role::Worker);
    let unit = "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS=--config=/c.yaml\"\nEnvironmentFile=-/etc/sysconfig/kubelet\n\
        ExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS --hostname-override=edge $KUBELET_EXTRA_ARGS\n";
    node.write(
        "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
        unit,
    );
    let flags = node.run("hook args get kubelet").exits(0).json()["flags"].take();
    assert_eq!(
        flags,
        serde_json::json!({"--config": "/c.yaml", "--hostname-override": "edge", "--node-ip": "10.0.0.10"})
    );
    node.run("hook args unset kubelet -- --config")
        .exits(2)
        .says("10-kubeadm.conf sets the arguments in a systemd drop-in");
    node.run("hook args set kubelet -- --v=2");
    assert!(
        node.read("/etc/sysconfig/kubelet").contains("--v=2") && !node.has("/etc/default/kubelet")
    );

    node.write(
        "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
        "[Service]\n",
    );
    node.run("hook args get kubelet -- --config").exits(1);
}

#[test]
fn a_repeated_flag_is_read_as_its_own_component_reads_it() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    for (component, expected) in [
        ("kubelet", "Webhook"),
        ("kube-apiserver", "AlwaysAllow,Webhook"),
    ] {
        node.write(
            component,
            "--authorization-mode=AlwaysAllow\n--authorization-mode=Webhook\n",
        );
        let shown = node
            .run(&format!("hook args get {component}"))
            .exits(0)
            .json();
        assert_eq!(shown["flags"]["--authorization-mode"], expected);
    }
}
