//! `hook check` reads a real node rightly, healthy or not.

use std::thread::sleep;
use std::time::Duration;

use super::{KUBELITE, await_failures, restart, says_one_of, wired_control_plane, wired_microk8s};
use crate::lab::clusters::{
    self, EXTRA_ARGS, SCHEDULER, add_kubelet_flags, await_up, command_line, kubectl, wire,
};
use crate::lab::{Lab, Machine, until};

#[track_caller]
fn assert_all_run(node: &Machine, count: usize) {
    let check = node.sh("hook check --json").exits(0);
    let report = check.json();
    let daemons = report["daemons"].as_array().unwrap();
    let running = daemons.iter().filter(|it| it["state"] == "running");
    assert_eq!(running.count(), count, "{check}");
}

#[test]
fn a_crash_loop_is_seen_although_the_wrapper_writes_the_files_again() {
    let lab = Lab::new();
    let node = wired_microk8s(&lab);
    // The kubelet's checkpoint is of another policy.
    node.append(
        "kubelet",
        "--cpu-manager-policy=static\n--kube-reserved=cpu=500m\n",
    );
    restart(&node, KUBELITE);
    await_failures(&node, KUBELITE, 3);
    // At every point of a cycle.
    for _ in 0..10 {
        node.sh("hook check").exits(1).says("checkpoint");
        sleep(Duration::from_millis(1300));
    }
}

#[test]
fn a_clean_boot_is_no_crash_loop() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    node.power_off();
    let node = node.reboot();
    until("every daemon to run", 240, || {
        let check = node.sh("hook check").never_says("crash-looping");
        check.code == 0 && !check.stdout.contains("starting")
    });
    await_up(&node);
    assert_all_run(&node, 6);
}

#[test]
fn an_older_fatal_file_that_keeps_its_time_is_not_vouched_for() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    let good = node.read(EXTRA_ARGS);
    node.write("/root/old", good.replace("--oom", "--no-such-flag=1 --oom"));
    node.ok(&format!(
        "touch -d '1 year ago' /root/old; cp -p /root/old {EXTRA_ARGS}"
    ));

    let check = node.sh("hook check --json").exits(1);
    let report = check.json();
    let is_fatal = |finding: &serde_json::Value| {
        finding["fatal"] == true && finding.to_string().contains("no-such-flag")
    };
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().any(is_fatal), "{check}");
    // A repair records what works, and this file is not that.
    node.sh("hook repair --only node-name");
    node.sh("hook diff").exits(1).says("no-such-flag");
}

#[test]
fn a_pod_with_args_and_no_command_is_matched_to_its_process() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.edit(
        SCHEDULER,
        "- command:\n    - kube-scheduler\n",
        "- args:\n    - --v=1\n",
    );
    node.until(120, "pgrep --full '^kube-scheduler --v=1'");
    await_up(&node);
    wire(&node);
    assert_all_run(&node, 6);

    node.sh("hook args set kube-scheduler --json -- --v=2")
        .exits(0)
        .restarts(&["kube-scheduler"]);
    assert!(command_line(&node, "kube-scheduler").contains("--v=2"));
}

/// Signs a request that has no extensions, which gives version 1.
fn issue_version_1(node: &Machine, name: &str, subject: &str) {
    node.sh(&format!(
        "cd /etc/kubernetes
         openssl req -new -newkey rsa:2048 -nodes -keyout /root/{name}.key -subj {subject} |
             openssl x509 -req -CA pki/ca.crt -CAkey pki/ca.key -days 365 -out /root/{name}.crt
         openssl x509 -in /root/{name}.crt -noout -text"
    ))
    .exits(0)
    .says("Version: 1 ");
}

#[test]
fn version_1_client_certificates_and_no_kubectl_are_no_fault() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    issue_version_1(&node, "admin", "/O=kubeadm:cluster-admins/CN=admin");
    issue_version_1(&node, "kubelet", "/O=system:nodes/CN=system:node:cp1");
    node.ok("cd /root
         kubectl --kubeconfig /etc/kubernetes/admin.conf config set-credentials kubernetes-admin \
             --embed-certs --client-certificate admin.crt --client-key admin.key
         cat kubelet.crt kubelet.key >/var/lib/kubelet/pki/kubelet-client-current.pem
         rm /etc/kubernetes/super-admin.conf /usr/bin/kubectl");
    restart(&node, "kubelet");
    await_up(&node);
    node.ok(&kubectl(&node, "get nodes"));

    wire(&node);
    assert_all_run(&node, 6);
    node.sh("hook args set kubelet --json -- --max-pods=150")
        .exits(0)
        .restarts(&["kubelet"]);
    add_kubelet_flags(&node, "--v=1");
    node.sh("hook check").exits(1).says("--v");
}

#[test]
fn lost_quorum_is_not_blamed_on_leader_election() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    // A second member that never comes. etcd refuses one for a while after its start.
    node.until(
        120,
        "cd /etc/kubernetes/pki/etcd
         ETCDCTL_API=3 etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert peer.crt --key peer.key \
             member add cp2 --peer-urls=https://10.77.0.12:2380",
    );
    for pod in ["kube-controller-manager", "kube-scheduler"] {
        node.until(
            120,
            &format!("grep -rqiE 'leaderelection lost|leader election lost' /var/log/pods/*{pod}*"),
        );
    }
    for _ in 0..3 {
        let check = says_one_of(node.sh("hook check").exits(1), &["etcd", "datastore"]);
        let blames = |line: &str| line.contains("setting:") && line.contains("leader-elect");
        assert!(!check.stdout.lines().any(blames), "{check}");
    }
}
