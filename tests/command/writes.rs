//! Where a write may land, and how large it may be.

use std::os::unix::fs::symlink;

use crate::support::{Role, Tree, WRONG_NAME};

const SET: &str = "hook args set kube-proxy --force -- --v=2";

#[test]
fn no_link_leads_a_write_to_another_kind_of_file() {
    for (name, text) in [
        (
            "../certs/ca.key",
            "-----BEGIN KEY-----\nabc\n-----END KEY-----\n",
        ),
        ("../credentials/known_tokens.csv", "abc,admin,admin\n"),
        ("../var/lock/some.lock", ""),
        ("containerd-env", "A=1\n"),
    ] {
        for is_hard in [false, true] {
            let node = Tree::microk8s("1.28.3", Role::Worker);
            node.write(name, text).remove("kube-proxy");
            if is_hard {
                fs_err::hard_link(node.path(name), node.path("kube-proxy")).unwrap();
            } else {
                symlink(name, node.path("kube-proxy")).unwrap();
            }
            let before = node.snapshot();
            node.run(SET).exits(2);
            assert_eq!(node.snapshot(), before, "{name}");
        }
    }
}

#[test]
fn a_linked_folder_is_followed_to_arguments_but_not_to_an_earlier_revision() {
    for (folder, code) in [("args.real", 0), ("../99", 2)] {
        let node = Tree::microk8s("1.28.3", Role::Worker);
        let args = node.path("").with_file_name("args");
        fs_err::rename(&args, args.with_file_name(folder)).unwrap();
        symlink(folder, &args).unwrap();
        node.run(SET).exits(code);
        assert_eq!(node.read("kube-proxy").contains("--v=2"), code == 0);
    }
}

#[test]
fn a_file_that_is_reached_by_two_paths_is_edited_once() {
    let node = Tree::broken();
    let config = "../credentials/kubelet.config";
    node.append(
        config,
        "    tokenFile: /var/snap/microk8s/100/certs/kubelet.crt\n",
    )
    .append(
        "kube-proxy",
        "--kubeconfig=${SNAP_DATA}/args/../credentials/kubelet.config\n",
    );
    node.run("hook repair").exits(0);
    assert!(!node.read("kube-proxy").contains(WRONG_NAME));
    assert!(node.read(config).contains("/current/certs/kubelet.crt"));
}

#[test]
fn an_edit_past_the_size_limit_is_refused() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    let room = (1 << 20) - node.read("kube-proxy").len();
    node.append("kube-proxy", "\n".repeat(room - 2));
    node.run(SET).exits(2).says("past the limit");
}
