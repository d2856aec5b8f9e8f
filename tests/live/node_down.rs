//! `hook check` on a node that was broken by hand.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::lab::cluster::VERSION;
use crate::lab::clusters::{
    self, APISERVER, EXTRA_ARGS as FLAGS, KUBELET_CONFIG as CONFIG, SCHEDULER, add_kubelet_flags,
    await_up,
};
use crate::lab::standin::{self, UNIT};
use crate::lab::{Lab, Machine};
use crate::support::Ran;

const ETCD: &str = "manifests/etcd.yaml";

/// Checks until the report is as wanted, since a daemon takes its time to fail and to come back.
#[track_caller]
fn check_until(node: &Machine, what: &str, is_wanted: impl Fn(&Ran) -> bool) -> Ran {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        let ran = node.sh("hook check --json");
        if is_wanted(&ran) {
            return ran;
        }
        assert!(Instant::now() < deadline, "expected {what} in {ran}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn list(ran: &Ran, key: &str) -> Vec<Value> {
    ran.json()[key].as_array().unwrap().clone()
}

/// Waits until the one finding that needs attention is of this check, and has all these words.
#[track_caller]
fn only_cause(node: &Machine, check: &str, words: &[&str]) -> Ran {
    let is_wanted = |ran: &Ran| {
        let mut findings = list(ran, "findings");
        findings.retain(|finding| finding["status"] != "note");
        let [finding] = &findings[..] else {
            return false;
        };
        let text = format!("{} {}", finding["message"], finding["details"]);
        finding["fix"] == check && words.iter().all(|words| text.contains(words))
    };
    check_until(node, &format!("only {check} with {words:?}"), is_wanted).exits(1)
}

#[track_caller]
fn all_are(node: &Machine, state: &str) -> Ran {
    let is_wanted = |ran: &Ran| {
        let daemons = list(ran, "daemons");
        ran.code == 0 && !daemons.is_empty() && daemons.iter().all(|it| it["state"] == state)
    };
    check_until(node, &format!("every daemon to be {state}"), is_wanted)
}

fn restart_kubelet(node: &Machine) {
    node.ok("systemctl reset-failed; systemctl restart kubelet");
}

/// Restarts the kubelet on a fault in this file, expects its cause, and puts the file back.
#[track_caller]
fn kubelet_dies(
    node: &Machine,
    file: &str,
    fault: impl FnOnce(),
    check: &str,
    words: &[&str],
) -> Ran {
    let good = node.read(file);
    fault();
    restart_kubelet(node);
    let words = [
        words,
        &["kubelet is crash-looping", "last words: ", "next: "],
    ]
    .concat();
    let ran = only_cause(node, check, &words);
    node.write(file, good);
    ran
}

#[test]
fn each_way_to_break_the_kubelet_is_named_once() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    assert_eq!(list(&all_are(&node, "running"), "daemons").len(), 6);
    node.sh("hook check")
        .says("running: kubelet, kube-apiserver,");

    node.sh("NODEHOOKS_LOG=debug hook check")
        .says("running systemctl")
        .never_says("running kubectl");
    node.until(180, "hook repair; hook diff | grep 'kubelet: unchanged'");

    let flag_is_fatal = |flag: &str, check: &str, words: &str| {
        let setting = format!("setting: {FLAGS}:1: {flag}");
        kubelet_dies(
            &node,
            FLAGS,
            || add_kubelet_flags(&node, flag),
            check,
            &[words, &setting],
        )
    };
    flag_is_fatal("--max-pods=25O", "bad-values", "invalid syntax").says("still running");
    flag_is_fatal(
        "--kube-reserved=memory=9000Gi",
        "reservations",
        "Node Allocatable",
    );
    flag_is_fatal("--root-dir=/etc/passwd", "daemons", "not a directory")
        .says("--root-dir: (not set) -> /etc/passwd")
        .says("next: hook restore kubelet");
    flag_is_fatal("--address=10.77.0.99", "changed-address", "cannot assign");

    let bad_field = || _ = node.append(CONFIG, "maxPods: many\n");
    kubelet_dies(
        &node,
        CONFIG,
        bad_field,
        "config-files",
        &["cannot unmarshal", ": maxPods: many"],
    );
    for (file, check) in [
        (CONFIG, "args-syntax"),
        ("/etc/kubernetes/kubelet.conf", "named-files"),
        ("/etc/kubernetes/pki/ca.crt", "named-files"),
    ] {
        kubelet_dies(
            &node,
            file,
            || _ = node.remove(file),
            check,
            &[file, "no such file"],
        );
    }

    // The container gets a table of its own, and the machine's swap is left alone.
    node.write(
        "/root/swaps",
        "Filename Type Size Used Priority\n/swap.img file 1024 0 -2\n",
    );
    node.ok("mount --bind /root/swaps /proc/swaps");
    let refuse_swap = || _ = node.edit(CONFIG, "failSwapOn: false\n", "");
    kubelet_dies(&node, CONFIG, refuse_swap, "swap", &["/swap.img"]);
    node.ok("umount /proc/swaps");

    node.ok("systemctl stop kubelet");
    check_until(&node, "a stop to be no fault", |ran| ran.code == 0).finds(
        "daemons",
        "note",
        "kubelet is stopped",
    );
    node.unit(
        "squatter",
        "ExecStart=/usr/bin/python3 -m http.server 10250",
    );
    node.ok("systemctl start squatter");
    node.until(60, "curl -s 127.0.0.1:10250");
    restart_kubelet(&node);
    only_cause(
        &node,
        "held-ports",
        &["python3", "port 10250", "address already in use"],
    );

    node.ok("systemctl stop squatter containerd");
    restart_kubelet(&node);
    only_cause(
        &node,
        "runtime-socket",
        &["containerd.sock", "effects: kubelet is crash-looping"],
    );
    node.sh("hook check --json --skip runtime-socket")
        .never_says("runtime-socket");
    node.sh("hook check --json --track 1.34")
        .never_says("runtime-socket");
    node.sh("hook repair --dry-run --json").exits(0);
    node.ok("systemctl start containerd");
    all_are(&node, "running");

    node.ok("systemctl stop containerd");
    only_cause(&node, "runtime-socket", &["no such socket"]);
    node.ok("systemctl start containerd");

    for (unit, check, words) in [
        ("kubelet", "daemons", "kill -CONT"),
        ("containerd", "runtime-socket", "no answer"),
    ] {
        let pid = node.pid_of(unit);
        node.ok(&format!("kill -STOP {pid}"));
        only_cause(&node, check, &[words]);
        node.ok(&format!("kill -CONT {pid}"));
    }

    await_up(&node);
    let good_flags = node.read(FLAGS);
    add_kubelet_flags(&node, "--max-pods=77");
    only_cause(&node, "unread-settings", &["--max-pods: (not set) -> 77"]);
    node.write(FLAGS, good_flags);
    node.append(CONFIG, "maxPods: 66\n");
    only_cause(&node, "unread-settings", &["maxPods: 110 -> 66"]);
    restart_kubelet(&node);
    all_are(&node, "running");

    let config = node.read(CONFIG);
    node.edit(
        CONFIG,
        "staticPodPath: /etc/kubernetes/manifests",
        "staticPodPath: /srv",
    );
    restart_kubelet(&node);
    only_cause(
        &node,
        "daemons",
        &["staticPodPath is /srv", "kube-scheduler is down"],
    );
    node.write(CONFIG, config);
    restart_kubelet(&node);
    all_are(&node, "running");

    node.edit("kubelet.conf", ":6443", ":6444");
    check_until(&node, "the kubeconfig's fault", |ran| {
        ran.code == 1 && ran.stdout.contains("6444")
    });
}

#[test]
fn a_bad_drop_in_that_was_deleted_without_a_reload_is_named() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let drop_in = "/etc/systemd/system/kubelet.service.d/90-tuning.conf";
    node.write(
        drop_in,
        "[Service]\nEnvironment=KUBELET_CONFIG_ARGS=--max-pods=25O\n",
    );
    node.ok("systemctl daemon-reload");
    restart_kubelet(&node);
    only_cause(&node, "bad-values", &["invalid syntax"]).never_says("has not loaded");

    node.remove(drop_in);
    let advice = "systemctl daemon-reload; systemctl restart kubelet";
    only_cause(&node, "daemons", &["has not loaded its unit", advice]);
    node.ok(advice);
    all_are(&node, "running");
}

#[test]
fn each_way_to_break_a_static_pod_is_named_once() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    add_kubelet_flags(&node, "--node-ip=10.77.0.11");
    restart_kubelet(&node);
    all_are(&node, "running");

    let scheduler = node.read(SCHEDULER);
    node.edit(SCHEDULER, "hostNetwork: true", "hostNetwork: maybe");
    only_cause(
        &node,
        "pod-manifests",
        &["kube-scheduler is down", "hostNetwork"],
    );
    node.write(
        SCHEDULER,
        scheduler.replace("    - kube-scheduler", "    - kube-schedule"),
    );
    only_cause(
        &node,
        "daemons",
        &["kube-scheduler is", "executable file not found"],
    );
    node.write(SCHEDULER, scheduler);
    all_are(&node, "running");

    let pid = node.ok("pgrep --full '^kube-apiserver '");
    node.ok(&format!("kill -STOP {pid}"));
    only_cause(
        &node,
        "daemons",
        &[
            "kube-apiserver is not answering",
            &format!("kill -CONT {pid}"),
        ],
    );
    node.ok(&format!("kill -CONT {pid}"));

    let apiserver = node.read(APISERVER);
    node.edit(APISERVER, "pki/apiserver.crt", "pki/sa.pub");
    let setting = "--tls-cert-file=/etc/kubernetes/pki/sa.pub";
    only_cause(
        &node,
        "named-files",
        &["kube-apiserver is", "last words: tls: ", setting],
    );
    // No check of the files can tell that this is the wrong CA.
    node.write(
        APISERVER,
        apiserver.replace("pki/etcd/ca.crt", "pki/ca.crt"),
    );
    only_cause(
        &node,
        "daemons",
        &[
            "unknown authority",
            "--etcd-cafile=/etc/kubernetes/pki/ca.crt",
        ],
    );
    node.write(APISERVER, apiserver);
    await_up(&node);

    let etcd = node.read(ETCD);
    node.remove(ETCD);
    only_cause(&node, "args-syntax", &["etcd.yaml is missing", "effects: "]);
    let program = "    - etcd\n";
    node.write(
        ETCD,
        etcd.replace(
            program,
            &format!("{program}    - --heartbeat-interval=9000\n"),
        ),
    );
    only_cause(
        &node,
        "conflicting-settings",
        &["last words: ", "heartbeat-interval", "etcd.yaml:"],
    );

    node.write(ETCD, &etcd);
    node.ok("ip address delete 10.77.0.11/24 dev eth0; ip address add 10.77.0.12/24 dev eth0");
    let listens = |line: &str| line.contains("--listen-peer-urls");
    let in_etcd = format!("etcd.yaml:{}", etcd.lines().position(listens).unwrap() + 1);
    let places = ["--node-ip", "--advertise-address", &in_etcd];
    only_cause(
        &node,
        "changed-address",
        &[&places[..], &["10.77.0.12"]].concat(),
    );
}

#[test]
fn under_kubelite_the_component_is_named() {
    let lab = Lab::new();
    let node = standin::worker(&lab, "w1", 21);
    all_are(&node, "running").finds("runtime-socket", "note", "does not miss it");
    node.unit("runtime", "ExecStart=/usr/bin/containerd\nType=notify");
    node.write(
        "/etc/containerd/config.toml",
        "version = 2\ndisabled_plugins = [\"io.containerd.internal.v1.opt\"]\n",
    );
    node.ok("systemctl start runtime");
    node.until(180, "hook repair; hook diff | grep 'kube-proxy: unchanged'");
    node.append("kube-proxy", "--ipvs-scheduler=crash\n");
    only_cause(
        &node,
        "unread-settings",
        &["--ipvs-scheduler: (not set) -> crash"],
    );
    node.ok(&format!("systemctl restart {UNIT}"));
    let words = [
        "because of kube-proxy",
        "args/kube-proxy:",
        "--ipvs-scheduler=crash",
    ];
    only_cause(&node, "daemons", &words).never_says("utils.sh");
    node.sh("hook check --skip daemons").exits(0);

    node.edit(
        "kube-proxy",
        "--ipvs-scheduler=crash",
        "--ipvs-scheduler=mute",
    );
    node.ok(&format!("systemctl reset-failed; systemctl restart {UNIT}"));
    only_cause(
        &node,
        "daemons",
        &["is not answering because of kube-proxy"],
    );
    node.ok(&format!("kill {}", node.pid_of(UNIT)));
    only_cause(&node, "daemons", &["is down"]);
    node.ok(&format!(
        "systemctl reset-failed; systemctl start {UNIT}; systemctl stop {UNIT}"
    ));
    all_are(&node, "stopped");
}

#[test]
fn a_kubelet_that_waits_for_a_join_is_a_note() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc/kubernetes");
    node.unit(
        "kubelet",
        &format!("ExecStart=/opt/kubernetes/{VERSION}/bin/kubelet --config={CONFIG}\nRestart=always\nRestartSec=2"),
    );
    node.ok("systemctl start kubelet");
    node.until(120, "journalctl -u kubelet | grep 'command failed'");
    all_are(&node, "awaiting-setup").finds("daemons", "note", "kubeadm init");
}

#[test]
fn a_kube_proxy_that_the_distribution_has_switched_off_is_a_note() {
    let lab = Lab::new();
    let node = crate::lab::cluster::worker(&lab, "10.77.0.11:6443");
    node.unit(
        "snap.k8s.kube-proxy",
        "ExecStart=/snap/k8s/current/run kube-proxy",
    );
    node.remove("kube-proxy");
    node.sh("hook check --json")
        .finds("daemons", "note", "kube-proxy is switched off")
        .never_says("kube-proxy is missing");
}
