use crate::config_files::PROXY_HEAD;
use crate::support::{KUBELITE, MICROK8S, Role, Tree, WRONG_NAME, pki};

fn worker(kubelet: &str, proxy: &str) -> Tree {
    let node = Tree::microk8s("1.25.16", Role::Worker);
    node.append("kubelet", kubelet).append("kube-proxy", proxy);
    node
}

#[test]
fn kube_proxy_moves_to_the_kubelets_name() {
    let cases = [
        ("", WRONG_NAME, "", true),
        (
            "# --hostname-override=10.0.0.12\n",
            "--v=2 --hostname_override\r\n'10.0.0.12'\r\n",
            "--v=2\r\n",
            true,
        ),
        ("", "--hostname-override=W1\n", "", false),
        (
            "--hostname-override=Edge-7\n",
            "--v=2",
            "--v=2\n--hostname-override=edge-7\n",
            true,
        ),
        (
            "--hostname-override edge-7\n",
            "--hostname-override \"x\"\n",
            "--hostname-override \"edge-7\"\n",
            true,
        ),
        (
            "--hostname-override=x\n--hostname-override=\n",
            "--hostname-override=x\n",
            "",
            true,
        ),
        (
            "--hostname-override=Edge-7\n",
            "--hostname-override=edge-7\n",
            "--hostname-override=edge-7\n",
            false,
        ),
        ("--hostname-override=w1\n", "", "", false),
        ("--cloud-provider=external\n", WRONG_NAME, "", true),
    ];
    let base = worker("", "").read("kube-proxy");
    for (kubelet, proxy, left, restarts) in cases {
        let node = worker(kubelet, proxy);
        let untouched = node.read("kubelet");
        node.run("hook repair")
            .exits(0)
            .restarts(if restarts { &[KUBELITE] } else { &[] });
        assert_eq!(
            (node.read("kube-proxy"), node.read("kubelet")),
            (format!("{base}{left}"), untouched)
        );
        node.run("hook repair").exits(0).changes_nothing();
    }
}

#[test]
fn a_finding_gives_the_fault_its_effect_its_place_and_the_cure() {
    let node = Tree::broken();
    node.run("hook check")
        .exits(1)
        .finds(
            "node-name",
            "fixable",
            "\"10.0.0.12\" but the kubelet by \"w1\"",
        )
        .changes_nothing();
    let ran = node
        .run("hook repair")
        .finds("node-name", "fixed", "args/kube-proxy:3: ")
        .says("drop traffic. Done: drop kube-proxy's");
    assert_eq!(
        ran.json()["changed"][0],
        format!("{MICROK8S}/args/kube-proxy")
    );
}

#[test]
fn every_hook_repairs_it_on_every_layout() {
    for (command, restarts) in [
        ("hook-install", &[KUBELITE][..]),
        ("hook-join", &[KUBELITE]),
        ("hook-refresh", &[KUBELITE]),
        ("hook-refresh --pre-start", &[]),
    ] {
        Tree::broken()
            .run(command)
            .exits(0)
            .finds("node-name", "fixed", "")
            .restarts(restarts);
    }
    Tree::microk8s("1.20.13", Role::Worker)
        .append("kube-proxy", WRONG_NAME)
        .run("hook repair")
        .restarts(&["microk8s.daemon-proxy"]);
    Tree::broken()
        .write("../var/lock/stopped.lock", "")
        .run("hook repair")
        .finds("node-name", "fixed", "")
        .restarts(&[]);
    let node = Tree::k8s();
    node.write("/etc/hostname", "other\n")
        .append("kubelet", "--hostname-override=\"w1\"\n");
    node.run("hook repair")
        .exits(0)
        .restarts(&["k8s.kube-proxy"]);
    assert!(
        node.read("kube-proxy")
            .ends_with("\n--hostname-override=\"w1\"\n")
    );
}

#[test]
fn kube_proxys_config_file_counts() {
    const CONFIG: &str = "--config=${SNAP_DATA}/args/proxy.yaml\n";
    let right = "--hostname-override=w1\n";
    for (in_file, flag, left) in [
        ("old", right, right),
        ("old", WRONG_NAME, right),
        ("old", "", right),
        ("W1", WRONG_NAME, ""),
        ("''", WRONG_NAME, ""),
    ] {
        let node = worker("", &format!("{CONFIG}{flag}"));
        node.write(
            "proxy.yaml",
            format!("{PROXY_HEAD}hostnameOverride: {in_file}\n"),
        )
        .run("hook repair")
        .exits(0);
        assert!(
            node.read("kube-proxy")
                .ends_with(&format!("{CONFIG}{left}")),
            "{in_file} {flag}"
        );
    }
    worker("", CONFIG)
        .run("hook repair")
        .exits(1)
        .finds("node-name", "manual", "proxy.yaml is missing")
        .changes_nothing();
}

#[test]
fn under_a_provider_that_names_the_node_the_override_is_never_dropped() {
    let node = worker(
        "--cloud-provider=aws\n",
        "--hostname-override=ip-1.ec2.internal\n",
    );
    node.run("hook repair")
        .exits(1)
        .finds("node-name", "manual", "aws")
        .changes_nothing();
    node.write(
        "../credentials/kubelet.config",
        pki::kubeconfig("127.0.0.1:16443", "/CN=system:node:ip-1.ec2.internal"),
    );
    node.run("hook repair").exits(0).changes_nothing();
}

#[test]
fn a_name_that_is_invalid_or_unknown_is_left_to_a_person() {
    let manual = |node: &Tree, text: &str| {
        drop(
            node.run("hook repair")
                .exits(1)
                .finds("node-name", "manual", text)
                .changes_nothing(),
        )
    };
    manual(
        Tree::broken().write("/etc/hostname", "lab_box\n"),
        "rejects \"lab_box\"",
    );
    manual(Tree::broken().remove("/etc/hostname"), "/etc/hostname");
    manual(
        Tree::broken().append("kubelet", "--hostname-override=${NAME}\n"),
        "kubelet:4",
    );
    manual(
        Tree::broken().write("kubelet", "# nothing\n"),
        "args/kubelet is empty",
    );
    manual(
        Tree::broken().remove("kube-proxy"),
        "args/kube-proxy is missing",
    );
    let node = Tree::k8s();
    manual(
        node.append(
            "kubelet",
            format!("--hostname-override=$(touch {}/ran)\n", node.root.display()),
        ),
        "cannot be known",
    );
    assert!(!node.has("/ran"));
}

#[test]
fn a_credential_for_another_name_does_not_stop_the_repair() {
    let renamed = |node: &Tree| node.write("/etc/hostname", "new\n").run("hook repair");
    renamed(&Tree::broken())
        .exits(0)
        .finds("node-name", "note", "is for \"w1\"")
        .restarts(&[KUBELITE]);
    renamed(Tree::k8s().append("kube-proxy", WRONG_NAME))
        .exits(1)
        .finds("node-name", "manual", "\"w1\"")
        .restarts(&["k8s.kube-proxy"]);
    let node = Tree::kubeadm(Role::Worker);
    renamed(&node)
        .exits(1)
        .finds("node-name", "manual", "Node authorizer");
    node.write(
        "/etc/systemd/system/kubelet.service.d/20.conf",
        "[Service]\nEnvironment=\"KUBELET_EXTRA_ARGS=--hostname-override=w1\"\n",
    );
    node.run("hook check").exits(0);
}
