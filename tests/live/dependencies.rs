//! The real containerd and etcd as daemons: their state, their last words, the health gate and the restore.

use crate::lab::clusters::{self, await_up, command_line, wire};
use crate::lab::{Lab, Machine, await_record};
use crate::support::{CONFIG, Role, Tree};

const RUNTIME: &str = "/etc/containerd/config.toml";
const ETCD: &str = "manifests/etcd.yaml";

fn wired(node: Machine) -> Machine {
    wire(&node);
    await_record(&node, "containerd");
    node
}

#[test]
fn containerd_is_named_for_its_own_mistakes_and_its_pods_outlive_the_restore() {
    let lab = Lab::new();
    let node = wired(clusters::kubeadm(&lab));
    let etcd = command_line(&node, "etcd");

    // No table of ours knows that this file system is not btrfs.
    node.edit(RUNTIME, "\"native\"", "\"btrfs\"");
    node.ok("systemctl restart containerd");
    node.sh("hook check")
        .exits(1)
        .says("CRI plugin has not loaded")
        .says("failed to find snapshotter")
        .says("config.toml:")
        .says("next: hook restore containerd")
        .never_says("container-runtime-endpoint");
    node.sh("hook diff containerd")
        .exits(1)
        .says("\"native\" -> \"btrfs\"");
    node.ok("hook restore");
    assert!(node.read(RUNTIME).contains("\"native\""));
    assert_eq!(command_line(&node, "etcd"), etcd);

    node.append(
        RUNTIME,
        "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.a.auth]\npassword = \"hunter2\"\n",
    );
    node.sh("hook diff containerd")
        .exits(1)
        .says("password")
        .never_says("hunter2");
    node.sh("hook restore containerd --dry-run")
        .exits(0)
        .says("-password")
        .never_says("hunter2");
}

#[test]
fn an_automatic_restore_brings_containerd_back_and_leaves_etcd_to_a_person() {
    let lab = Lab::new();
    let node = wired(clusters::kubeadm(&lab));
    await_record(&node, "etcd");
    node.write(CONFIG, "restore = \"auto\"\n");
    node.append(RUNTIME, "oops\n");
    node.sh("systemctl restart containerd");
    node.until(120, &format!("! grep oops {RUNTIME} && ctr version"));

    node.edit(ETCD, "--snapshot-count=", "--snapshot-cuont=");
    node.until(
        120,
        "hook check | grep 'last words: flag provided but not defined'",
    );
    node.sh("hook check")
        .exits(1)
        .says("etcd.yaml:")
        .says("next: hook restore etcd")
        .never_says("--etcd-servers");
    assert!(node.read(ETCD).contains("cuont"));
    node.ok("hook restore");
    await_up(&node);
}

#[test]
fn a_restore_does_not_undo_a_recovery_and_damaged_data_gets_no_restart() {
    let lab = Lab::new();
    let node = wired(clusters::kubeadm(&lab));
    await_record(&node, "etcd");
    node.ok("cp -a /var/lib/etcd /var/lib/recovered; printf damaged%16384s | dd conv=notrunc of=/var/lib/recovered/member/snap/db");
    node.edit(ETCD, "path: /var/lib/etcd", "path: /var/lib/recovered");
    node.until(150, "hook check | grep 'its data is damaged'");
    node.sh("hook check")
        .exits(1)
        .says("Operating etcd clusters")
        .never_says("hook restore");
    node.sh("hook restore etcd").exits(2).says("hostPath");
    node.append(ETCD, "broken: [\n");
    node.sh("hook restore etcd")
        .exits(2)
        .says("may name the datastore's data");
    node.ok("hook restore etcd --force");
}

#[test]
fn on_microk8s_containerd_is_restarted_under_the_gate_unless_that_would_end_its_pods() {
    let lab = Lab::new();
    let node = wired(clusters::microk8s(&lab));
    let unit = "snap.microk8s.daemon-containerd";
    node.sh("hook check")
        .exits(0)
        .says("containerd, k8s-dqlite, microk8s.daemon-cluster-agent");
    node.sh("hook args set containerd -- --state=/etc/passwd")
        .exits(2)
        .says("Rolled back");

    node.write(
        &format!("/etc/systemd/system/{unit}.service.d/kill.conf"),
        "[Service]\nKillMode=control-group\n",
    );
    node.ok("systemctl daemon-reload");
    let before = node.pid_of(unit);
    node.sh("hook args set containerd -- --log-level=warn")
        .exits(1)
        .says("KillMode=")
        .says("withheld");
    assert_eq!(node.pid_of(unit), before);
}

#[test]
fn a_service_of_the_distribution_is_a_fault_only_if_it_has_failed() {
    let lab = Lab::new();
    let node = clusters::microk8s(&lab);
    node.until(120, "hook check");
    for (script, status) in [("echo no key >&2; exit 1", 1), ("exit 0", 0)] {
        node.script(
            "/snap/microk8s/current/run-cluster-agent",
            &format!("#!/bin/sh\n{script}\n"),
        );
        node.ok(
            "systemctl reset-failed; systemctl restart snap.microk8s.daemon-cluster-agent; sleep 5",
        );
        let ran = node.sh("hook check").exits(status);
        assert_eq!(
            ran.stdout.contains("last words: no key"),
            status == 1,
            "{ran}"
        );
    }
}

/// Three members, of which the first is a unit with `ETCD_*` variables.
#[test]
fn a_member_is_restarted_only_while_the_others_make_a_quorum() {
    let lab = Lab::new();
    let node = lab.machine("w1", 31, "/etc/kubernetes");
    node.copy_in(&Tree::kubeadm(Role::Worker), "/");
    let peer = |number| format!("http://10.77.0.3{number}:2380");
    let variables = |number| {
        format!(
            "ETCD_NAME=e{number}\nETCD_DATA_DIR=/var/lib/e{number}\nETCD_LISTEN_PEER_URLS={0}\nETCD_INITIAL_ADVERTISE_PEER_URLS={0}\n\
             ETCD_INITIAL_CLUSTER=e1={1},e2={2},e3={3}\n",
            peer(number),
            peer(1),
            peer(2),
            peer(3)
        )
    };
    let others = [2, 3].map(|number| lab.machine(&format!("e{number}"), 30 + number, "/etc"));
    for (machine, number) in [&node, &others[0], &others[1]].into_iter().zip(1..) {
        machine.write("/etc/etcd.env", variables(number));
        machine.write(
            "/etc/systemd/system/etcd.service",
            "[Service]\nEnvironmentFile=/etc/etcd.env\nExecStart=/usr/bin/etcd\n",
        );
        machine.ok("systemctl daemon-reload; systemctl start etcd");
    }
    node.until(60, "curl -sf localhost:2379/health");
    let set = |count: u32| node.sh(&format!("hook args set etcd -- --snapshot-count={count}"));
    set(5000).exits(0).says("restart etcd: done");
    node.ok("grep -z ETCD_SNAPSHOT_COUNT=5000 /proc/$(pgrep -x etcd)/environ");

    others[0].ok("systemctl stop etcd");
    set(6000).exits(2).says("only 1 of its cluster's 3 members");
    others[1].ok("systemctl stop etcd");
    node.until(
        120,
        "hook check --only datastore | grep \"bring back its cluster's other members\"",
    );
    node.ok("systemctl stop etcd");
    set(6000).exits(0);
}
