//! removed-flags, args-syntax and revision-paths.

use crate::support::{KUBELITE, Role, Tree};

/// What is left of `addition` after `command`.
fn left(version: &str, file: &str, addition: &str, command: &str) -> String {
    let node = Tree::microk8s(version, Role::ControlPlane);
    let base = node.read(file);
    node.append(file, addition).run(command).exits(0);
    node.read(file).strip_prefix(&base).unwrap().into()
}

#[test]
fn the_harmless_part_is_done_before_a_start() {
    let cases = [
        (
            "1.26.0",
            "kubelet",
            "--container-runtime=remote\n",
            "--container-runtime=remote\n",
        ),
        (
            "1.27.0",
            "kubelet",
            "--container_runtime\nremote\n--container-runtime-endpoint=x\n",
            "--container-runtime-endpoint=x\n",
        ),
        (
            "1.31.0",
            "kubelet",
            "--keep-terminated-pod-volumes true --max-pods=1\n",
            "--max-pods=1\n",
        ),
        (
            "1.34.0",
            "kubelet",
            "--register-schedulable\n--made-up=1\n",
            "--made-up=1\n",
        ),
        ("1.26.0", "kube-proxy", "--proxy-mode=userspace\n", ""),
        (
            "1.24.0",
            "kube-apiserver",
            "--experimental-encryption-provider-config a\n",
            "--encryption-provider-config a\n",
        ),
        (
            "1.25.0",
            "kube-apiserver",
            "--service-account-api-audiences=a\n--api-audiences=b\n",
            "--api-audiences=b\n",
        ),
        (
            "1.28.0",
            "kubelet",
            "--feature-gates=MadeUp=true,DevicePlugins=true\n--feature-gates=TTLAfterFinished=true\n",
            "--feature-gates=MadeUp=true\n",
        ),
        (
            "1.33.0",
            "kube-apiserver",
            "--feature-gates=kube:AppArmor=true,kube:WatchList=false\n",
            "--feature-gates=kube:WatchList=false\n",
        ),
        (
            "1.31.0",
            "kubelet",
            "--feature-gates=AppArmor=true\n",
            "--feature-gates=AppArmor=true\n",
        ),
        (
            "1.22.0",
            "kube-proxy",
            "--proxy_mode=ipvs\n",
            "--proxy-mode=ipvs\n",
        ),
    ];
    for (version, file, addition, expected) in cases {
        assert_eq!(
            left(version, file, addition, "hook-refresh --pre-start"),
            expected,
            "{version}"
        );
    }
}

#[test]
fn what_changes_behaviour_waits_for_a_person() {
    for (version, file, addition) in [
        ("1.34.0", "kubelet", "--register-schedulable=false\n"),
        (
            "1.31.0",
            "kube-controller-manager",
            "--volume-host-cidr-denylist=10.0.0.0/8\n",
        ),
        ("1.23.0", "kube-scheduler", "--policy-config-file=p\n"),
        ("1.31.0", "kubelet", "--feature-gates=AppArmor=false\n"),
        ("1.33.0", "kubelet", "--feature-gates=AppArmor=false\n"),
    ] {
        assert_eq!(left(version, file, addition, "hook-refresh"), addition);
        assert_eq!(left(version, file, addition, "hook repair"), "");
    }
    let node = Tree::microk8s("1.34.0", Role::Worker);
    node.append("kubelet", "--register-schedulable=false\n--logtostderr\n")
        .write("../var/lock/no-arg-sanitisation", "");
    node.run("hook-refresh")
        .exits(0)
        .finds("removed-flags", "fixable", "--logtostderr")
        .changes_nothing();
    node.run("hook repair").exits(0).finds(
        "removed-flags",
        "fixed",
        "after which the node registers as schedulable",
    );
}

#[test]
fn removed_values_and_newer_gates_are_manual() {
    for (file, addition, text) in [
        (
            "kube-apiserver",
            "--enable-admission-plugins=NodeRestriction,PodSecurityPolicy\n",
            "PodSecurityPolicy",
        ),
        ("kubelet", "--cloud-provider=azure\n", "in-tree azure"),
        (
            "kubelet",
            "--feature-gates=AtomicFIFO=true\n",
            "came in 1.36",
        ),
    ] {
        let node = Tree::microk8s("1.30.0", Role::ControlPlane);
        node.append(file, addition)
            .run("hook repair")
            .exits(1)
            .finds("removed-flags", "manual", text)
            .changes_nothing();
    }
}

#[test]
fn a_file_that_this_role_does_not_read_causes_no_restart() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.append("kube-apiserver", "--insecure-port=0\n")
        .run("hook repair")
        .exits(0)
        .finds("removed-flags", "fixed", "")
        .restarts(&[]);
}

#[test]
fn a_check_before_the_upgrade_names_each_file_and_line() {
    let node = Tree::microk8s("1.30.3", Role::Worker);
    node.append(
        "kubelet",
        "--v=1 # moved\n--keep-terminated-pod-volumes\n--feature-gates=APIPriorityAndFairness=true\n",
    );
    node.run("hook check --track 1.31")
        .exits(1)
        .says("kubelet:5: Kubernetes 1.31 rejects --keep")
        .says("kubelet:6: Kubernetes 1.31 rejects the gate");
    node.run("hook check --track 1.40")
        .finds("removed-flags", "note", "newer than the tables");
}

#[test]
fn kubeadms_kubelet_files_are_covered() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.edit(
        "/var/lib/kubelet/kubeadm-flags.env",
        "\"--",
        "\"--pod-infra-container-image=p --",
    );
    node.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--pod-infra-container-image p\n",
    );
    node.write(
        "/var/lib/kubelet/config.yaml",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nfeatureGates:\n  AppArmor: true\n",
    );
    node.run("hook repair")
        .exits(0)
        .restarts(&["kubelet"])
        .finds("removed-flags", "fixed", "config.yaml:4");
    assert_eq!(node.read("/etc/default/kubelet"), "KUBELET_EXTRA_ARGS=\n");
    assert_eq!(
        node.read("/var/lib/kubelet/kubeadm-flags.env"),
        "KUBELET_KUBEADM_ARGS=\"--node-ip=10.0.0.10\"\n"
    );
    Tree::kubeadm(Role::Worker)
        .run("hook check")
        .exits(0)
        .finds("removed-flags", "note", "--track");
}

#[test]
fn syntax_is_judged_by_the_files_own_dialect() {
    let addition = "--eviction-hard=memory.available<1Gi # low\n";
    assert_eq!(
        left("1.28.3", "kubelet", addition, "hook repair"),
        "# low\n--eviction-hard=memory.available<1Gi\n"
    );
    assert_eq!(
        left("1.20.0", "kubelet", addition, "hook repair"),
        "--eviction-hard=\"memory.available<1Gi\" # low\n"
    );
    assert_eq!(
        left(
            "1.28.3",
            "kube-proxy",
            "--v=0  --profiling=1\n",
            "hook repair"
        ),
        "--v=0  --profiling=1\n"
    );
    assert_eq!(
        left(
            "1.28.3",
            "kube-proxy",
            "--oom-score-adj  1\n",
            "hook repair"
        ),
        "--oom-score-adj 1\n"
    );
    Tree::k8s()
        .append("kubelet", "--v=1\r\n")
        .run("hook repair")
        .exits(0)
        .restarts(&["k8s.kubelet"]);
    Tree::broken()
        .append("kubelet", "--a=\"x y\"\n")
        .run("hook repair")
        .exits(1)
        .finds("args-syntax", "manual", "kubelet:4");
}

#[test]
fn an_empty_file_names_the_best_copy() {
    let node = Tree::broken();
    let restore_from = |copy: &str| {
        node.write("kubelet", "")
            .run("hook check")
            .exits(1)
            .finds("args-syntax", "manual", copy)
    };
    restore_from("this one has no copy");
    node.write("/var/snap/microk8s/98/args/kubelet", "--v=1\n")
        .write("/var/snap/microk8s/99/args/kubelet", "--v=1\n");
    restore_from("/var/snap/microk8s/99/args/kubelet");
    node.write("kubelet.backup", "--v=1\n");
    restore_from("kubelet.backup");
    node.write("kubelet", "--v=1\n")
        .run("hook args set kubelet -- --v=2")
        .exits(0);
    restore_from("/var/lib/nodehooks/history/1/0.after");
    assert_eq!(node.read("/var/lib/nodehooks/history/1/0.after"), "--v=2\n");
}

#[test]
fn a_revision_becomes_current_only_where_nothing_can_be_lost() {
    let (old, new) = (
        "/var/snap/microk8s/x9/certs/kubelet.crt",
        "/var/snap/microk8s/current/certs/kubelet.crt",
    );
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.append("kubelet", format!("# {old}\n--tls-cert-file=\"{old}\"\n"))
        .write(old, "another key");
    node.append(
        "../credentials/proxy.config",
        format!("- name: file\n  user:\n    client-certificate: {old}\n"),
    );
    node.run("hook repair --only revision-paths")
        .exits(1)
        .finds("revision-paths", "manual", "differs")
        .changes_nothing();
    node.write(old, node.read(new))
        .run("hook repair --only revision-paths")
        .exits(0)
        .restarts(&[KUBELITE])
        .never_says("client-key-data");
    assert!(
        node.read("kubelet")
            .ends_with(&format!("# {old}\n--tls-cert-file=\"{new}\"\n"))
    );
    assert!(
        node.read("../credentials/proxy.config")
            .ends_with(&format!(": {new}\n"))
    );
    node.append("kubelet", "--root-dir=/var/snap/microk8s/7/gone\n")
        .run("hook repair --only revision-paths")
        .exits(1)
        .finds("revision-paths", "manual", "does not exist");
}

#[test]
fn a_renamed_flags_value_is_not_lost_to_an_empty_new_flag() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    let before = node.read("kube-apiserver");
    node.append(
        "kube-apiserver",
        "--encryption-provider-config=\n--experimental-encryption-provider-config=/keys\n",
    );
    node.run("hook repair --only removed-flags").exits(0);
    assert_eq!(
        node.read("kube-apiserver"),
        before + "--encryption-provider-config=/keys\n"
    );
}

#[test]
fn a_revision_inside_a_longer_path_is_not_one() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.append(
        "kubelet",
        "--tls-cert-file=/backup/var/snap/microk8s/7/certs/kubelet.crt\n",
    );
    node.run("hook repair --only revision-paths")
        .exits(0)
        .changes_nothing();
}

#[test]
fn an_unknown_name_in_skip_lets_a_start_cure_what_is_fatal_and_nothing_else() {
    let node = Tree::broken();
    node.append("kubelet", "--logtostderr\n")
        .write("/etc/nodehooks/config.toml", "skip = ['node-nam']");
    node.run("hook repair")
        .exits(2)
        .says("no fix or patch")
        .changes_nothing();
    let ran = node
        .run("hook-refresh --pre-start")
        .exits(0)
        .says("no fix or patch");
    ran.finds("removed-flags", "fixed", "--logtostderr")
        .finds("node-name", "fixable", "");
}

#[test]
fn a_torn_file_is_given_a_copy_that_holds_flags() {
    let node = Tree::broken();
    node.write("kubelet", [0; 64])
        .write("kubelet.backup", "# nothing\n");
    node.write("/var/snap/microk8s/99/args/kubelet", "--v=2\n");
    node.run("hook check").exits(1).finds(
        "args-syntax",
        "manual",
        "restore the file from /var/snap/microk8s/99/args/kubelet",
    );
}
