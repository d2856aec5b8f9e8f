//! What the health gate blames, and what it does not, on real Kubernetes daemons.

use crate::lab::cluster::{self, kubectl};
use crate::lab::standin::during_the_wait;
use crate::lab::{Lab, Machine};

const UNIT: &str = "snap.k8s.kubelet";
const WRAPPER: &str = "/snap/k8s/current/run";

/// A worker whose kubelet runs, under a wrapper that traces itself as MicroK8s' does.
fn worker(lab: &Lab) -> Machine {
    let node = cluster::worker(lab, "127.0.0.1:6443");
    node.edit(
        WRAPPER,
        "declare -a",
        "set -x\nfor _ in $(seq 20); do true; done\ndeclare -a",
    );
    cluster::start(&node, "kubelet");
    await_kubelet(&node);
    node
}

fn await_kubelet(node: &Machine) {
    node.until(120, "curl -sf 127.0.0.1:10248/healthz");
}

/// Runs `command` in the wrapper, just before the daemon.
fn before_each_start(node: &Machine, command: &str) {
    node.edit(WRAPPER, "exec ", &format!("{command}\nexec "));
}

fn crash(node: &Machine) {
    node.ok(&format!("systemctl kill --signal=KILL {UNIT}"));
}

fn changes(node: &Machine) -> usize {
    node.sh("hook history --json").json()["history"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn someone_elses_restart_during_the_wait_is_no_crash() {
    let lab = Lab::new();
    let node = worker(&lab);
    node.append("kubelet", "--logtostderr=\"true\"\n");
    let restarting = during_the_wait(&node, &format!("systemctl restart {UNIT}"));
    node.sh(&format!(
        "{restarting} hook repair --json --only removed-flags --only args-syntax"
    ))
    .exits(0)
    .restarts(&["k8s.kubelet"]);
    node.until(
        60,
        &format!("journalctl _PID=1 UNIT={UNIT}.service | grep -c Started | grep -x 3"),
    );
    assert!(!node.read("kubelet").contains("logtostderr"));
    assert_eq!(changes(&node), 1);
}

#[test]
fn a_slow_start_stays_on_trial_and_a_later_run_settles_it() {
    let lab = Lab::new();
    let node = worker(&lab);
    before_each_start(&node, "sleep 65");
    node.append("kubelet", "--logtostderr=\"true\"\n");
    node.sh("hook-refresh --json")
        .exits(0)
        .finds("restart", "manual", "stays on trial");
    let pid = node.pid_of(UNIT);
    node.sh("hook repair --json --only removed-flags")
        .exits(0)
        .restarts(&["k8s.kubelet"]);
    assert_eq!(node.pid_of(UNIT), pid);
    assert_eq!(changes(&node), 1);
}

#[test]
fn a_crash_never_brings_a_fatal_flag_back() {
    let lab = Lab::new();
    let node = worker(&lab);
    before_each_start(&node, "[ ! -e /etc/unrelated-fault ] || exit 1");
    node.write("/etc/unrelated-fault", "")
        .append("kubelet", "--logtostderr=\"true\"\n");
    node.sh("hook repair --only removed-flags")
        .exits(3)
        .says("known to be fatal");
    assert!(!node.read("kubelet").contains("logtostderr"));
    node.sh("hook undo").says("brings back a fatal fault");
    assert!(node.read("kubelet").contains("logtostderr"));
}

#[test]
fn a_failed_query_is_asked_again() {
    let lab = Lab::new();
    let node = worker(&lab);
    node.script(
        "/opt/shim/systemctl",
        r#"#!/bin/sh
echo >>/tmp/calls
if [ "$1" = show ] && [ $(($(wc -l </tmp/calls) % 2)) = 0 ]; then exit 1; fi
exec /usr/bin/systemctl "$@"
"#,
    );
    node.sh("PATH=/opt/shim:$PATH hook args set kubelet --json -- --max-pods=50")
        .exits(0)
        .restarts(&["k8s.kubelet"]);
    assert_eq!(changes(&node), 1);
}

#[test]
fn the_report_names_the_service_that_failed_and_shows_its_own_error() {
    let lab = Lab::new();
    let node = worker(&lab);
    cluster::start(&node, "kube-proxy");
    node.write(
        "/etc/nodehooks/patches.d/both.toml",
        "summary = 'x'
         edit = [
             { component = 'kube-proxy', flag = '--v', set = 1 },
             { component = 'kubelet', flag = '--root-dir', set = '/dev/null/kubelet' },
         ]",
    );
    let report = node
        .sh("hook repair --json --only both")
        .exits(2)
        .finds("restart", "manual", "k8s.kubelet was worse")
        .never_says("k8s.kube-proxy was worse")
        .json();
    let log = report["log"].as_array().unwrap();
    assert!(
        log.last().unwrap().as_str().unwrap().contains("/dev/null"),
        "{log:?}"
    );
    assert!(
        log.iter()
            .all(|line| !line.as_str().unwrap().starts_with('+')),
        "{log:?}"
    );
    await_kubelet(&node);
}

#[test]
fn a_kubelet_that_dies_after_the_wait_is_rolled_back_by_its_next_start() {
    let lab = Lab::new();
    let node = worker(&lab);
    let before = node.read("kubelet");
    // As a bug would end it, once the test lets it.
    before_each_start(
        &node,
        "(until rm /run/crash 2>/dev/null; do sleep 0.2; done; kill -ABRT $$) &",
    );
    node.ok("hook-install --wire-only; hook args set kubelet -- --max-pods=50");
    node.append("kubelet", "--v=\"1\"\n");
    node.ok("touch /run/crash");
    node.until(60, "hook history | grep rolled-back");
    await_kubelet(&node);
    assert_eq!(node.read("kubelet"), before + "--v=\"1\"\n");
    node.sh(&format!("cat /proc/{}/cmdline", node.pid_of(UNIT)))
        .says("--v=1")
        .never_says("max-pods");
    assert_eq!(
        node.sh("hook check --json").json()["owed"],
        serde_json::json!([])
    );
}

#[test]
fn an_edit_that_kills_the_controller_manager_once_it_leads_is_rolled_back() {
    let lab = Lab::new();
    let node = cluster::control_plane(&lab, 1);
    node.append(
        "kube-controller-manager",
        "--controllers=\"serviceaccount-token\"\n--leader-elect-lease-duration=\"30s\"\n",
    );
    let before = node.read("kube-controller-manager");
    cluster::start(&node, "kube-controller-manager");
    node.until(
        120,
        &kubectl("--namespace kube-system get lease kube-controller-manager"),
    );
    node.ok("hook-install --wire-only");
    node.sh("hook args set kube-controller-manager --force -- --service-account-private-key-file=/etc/hostname").exits(0);
    node.until(120, "hook history | grep rolled-back");
    assert_eq!(node.read("kube-controller-manager"), before);
    node.until(
        30,
        "grep 'error reading key for service account token controller' /var/lib/nodehooks/log",
    );
}

#[test]
fn the_watch_settles_a_change_after_two_minutes_and_a_later_crash_leaves_it() {
    let lab = Lab::new();
    let node = worker(&lab);
    node.ok("hook-install --wire-only; hook args set kubelet -- --max-pods=50");
    let is_on_trial = "grep kubelet /var/lib/nodehooks/state.json";
    node.ok(is_on_trial);
    node.until(240, &format!("! {is_on_trial}"));
    let pid = node.pid_of(UNIT);
    node.ok(&format!("[ $(ps -o etimes= -p {pid}) -ge 119 ]"));
    crash(&node);
    node.until(
        60,
        &format!("systemctl show --value -p MainPID {UNIT} | grep -vxE '0|{pid}'"),
    );
    assert!(node.read("kubelet").contains("--max-pods"));
    assert_eq!(changes(&node), 1);
}
