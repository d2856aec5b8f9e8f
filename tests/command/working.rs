//! What the files alone show of a node that does not work, or will not after its next start.

use crate::support::{Role, Tree, pki};

const EXTRA_ARGS: &str = "/etc/default/kubelet";
const CPU_STATE: &str = "/var/lib/kubelet/cpu_manager_state";
const TO_STATIC: &str = "hook args set kubelet -- --cpu-manager-policy=static --reserved-cpus=0";

fn worker(flags: &str) -> Tree {
    let node = Tree::kubeadm(Role::Worker);
    let stock = "--kubeconfig=/etc/kubernetes/kubelet.conf --container-runtime-endpoint=/run/containerd/containerd.sock";
    node.write(
        EXTRA_ARGS,
        format!("KUBELET_EXTRA_ARGS=\"{stock} {flags}\"\n"),
    );
    node.write("/etc/containerd/config.toml", "version = 2\n");
    node
}

#[test]
fn no_edit_and_no_undo_walks_into_a_checkpoint() {
    let node = worker("");
    node.write(CPU_STATE, r#"{"policyName":"none","defaultCpuSet":""}"#);
    node.run("hook check").exits(0);
    node.run(TO_STATIC)
        .exits(2)
        .says("rm /var/lib/kubelet/cpu_manager_state");

    node.remove(CPU_STATE).run(TO_STATIC).exits(0);
    node.write(
        CPU_STATE,
        r#"{"policyName":"static","defaultCpuSet":"0-3"}"#,
    );
    node.run("hook check").exits(0);
    node.run("hook undo")
        .exits(2)
        .says("holds the policy static");

    node.write(
        CPU_STATE,
        r#"{"policyName":"static","defaultCpuSet":"1-3"}"#,
    );
    node.run("hook check").exits(1).says("reserved CPU");
    node.write(CPU_STATE, "{\"poli")
        .run("hook check")
        .exits(1)
        .says("is torn");
}

#[test]
fn protected_defaults_are_judged_by_the_last_file_that_sets_them() {
    let node = worker("--protect-kernel-defaults=true");
    node.run("hook check").exits(0);
    node.write(
        "/usr/lib/sysctl.d/50-vendor.conf",
        "# A\nkernel/panic = 60\r\n",
    );
    node.run("hook check")
        .exits(1)
        .says("50-vendor.conf:2")
        .says("kernel.panic=10");
    node.write(
        "/etc/sysctl.d/90-own.conf",
        "kernel.panic=10\n#kernel.panic=0\n",
    );
    node.run("hook check").exits(0);
    node.write("/etc/sysctl.conf", "vm.overcommit_memory=2\n");
    node.run("hook check").exits(1).says("/etc/sysctl.conf:1");
}

#[test]
fn swap_in_fstab_counts_unless_something_keeps_it_off() {
    const SWAP: &str = "/swap.img none swap sw 0 0\n";
    let check = |flags, fstab: &str, prepare: &dyn Fn(&Tree)| {
        let node = worker(flags);
        prepare(node.write("/etc/fstab", format!("UUID=1 / ext4 defaults 0 1\n{fstab}")));
        node.run("hook check")
    };
    check("", SWAP, &|_| ()).exits(1).says("/etc/fstab:2");
    check("--fail-swap-on=false", SWAP, &|_| ()).exits(0);
    check("", &format!("#{SWAP}"), &|_| ()).exits(0);
    check("", "/swap.img none swap noauto 0 0\n", &|_| ()).exits(0);
    check("", SWAP, &|node| {
        node.write(
            "/etc/systemd/system/noswap.service",
            "[Service]\nExecStart=/sbin/swapoff -a\n",
        );
    })
    .exits(0);
    check("", SWAP, &|node| {
        let unit = node.path("/etc/systemd/system/swap.target");
        fs_err::create_dir_all(unit.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink("/dev/null", unit).unwrap();
    })
    .exits(0);
}

#[test]
fn only_the_first_cni_config_counts_and_an_image_need_have_no_programs() {
    let node = worker("");
    node.run("hook check").exits(0);
    node.write(
        "/etc/cni/net.d/10-a.conflist",
        r#"{"plugins": [{"type": "bridge"}]}"#,
    );
    node.write("/etc/cni/net.d/20-b.conf", "{")
        .run("hook check")
        .exits(0);

    node.write("/usr/libexec/cni/bridge", "");
    node.run("hook check").exits(1).says("bin_dir /opt/cni/bin");
    node.run("hook repair").exits(0);
    node.write("/opt/cni/bin/bridge", "")
        .run("hook check")
        .exits(0);

    node.write("/etc/cni/net.d/05-c.conf", "{\n\"type\": }");
    node.run("hook check").exits(1).says("05-c.conf:2");
}

#[test]
fn from_files_a_proxy_is_a_finding_only_for_a_private_address() {
    for (server, exceptions, status) in [
        ("10.0.0.10:6443", "", 1),
        ("10.0.0.10:6443", "no_proxy=localhost,10.0.0.0/8\n", 0),
        ("203.0.113.7:6443", "", 0),
        ("api.example.test:6443", "", 0),
    ] {
        let node = worker("");
        node.write(
            "kubelet.conf",
            pki::kubeconfig(server, "/CN=system:node:w1"),
        );
        node.append(
            EXTRA_ARGS,
            format!("https_proxy=http://me:hunter2@proxy.example.test:3128\n{exceptions}"),
        );
        node.run("hook check").exits(status).never_says("hunter2");
    }
}
