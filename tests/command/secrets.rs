//! What is secret follows from its place in a file.

use crate::support::{Role, Tree};

const APISERVER: &str = "manifests/kube-apiserver.yaml";

#[test]
fn a_header_is_hidden_under_its_key() {
    let node = Tree::kubeadm(Role::Worker);
    node.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--config=/var/lib/kubelet/k.yaml\n",
    );
    node.write(
        "/var/lib/kubelet/k.yaml",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n\
         staticPodURLHeader:\n  X-Site:\n  - a\n  - hunter2\n",
    );
    for line in [
        "hook args unset kubelet -- --manifest-url-header",
        "hook history 1",
        "hook undo",
    ] {
        node.run(line)
            .exits(0)
            .says("staticPodURLHeader")
            .never_says("hunter2");
    }
}

#[test]
fn a_password_needs_no_scheme_to_be_hidden() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.edit(APISERVER, "http://127.0.0.1", "root:hunter2@127.0.0.1");
    node.run("hook args get kube-apiserver")
        .says("<hidden>@127.0.0.1")
        .never_says("hunter2");
}
