//! The system calls of the run before a daemon's start.

use crate::lab::cluster::VERSION;
use crate::lab::{Lab, Machine, clusters};
use crate::support::{Role, WRONG_NAME};

const CHILD_OR_CONNECTION: [&str; 4] = ["clone", "fork", "execve", "socket"];
const WRITE: [&str; 5] = ["rename", "mkdir", "unlink", "O_WRONLY", "O_RDWR"];

fn wired_control_plane(lab: &Lab) -> Machine {
    let node = lab.machine("w1", 21, "/var/snap/microk8s/current/args");
    node.fill_microk8s("1.34.3", Role::ControlPlane);
    node.ok("hook-install");
    node
}

/// The calls after the first, which starts the hook itself.
fn trace_pre_start(node: &Machine) -> String {
    node.ok(
        "strace -f -e trace=%process,%network,%file -o /tmp/trace hook-refresh --pre-start
             tail -n +2 /tmp/trace",
    )
}

#[test]
fn on_a_healthy_node_it_has_no_child_connection_or_write() {
    let lab = Lab::new();
    let trace = trace_pre_start(&wired_control_plane(&lab));
    assert!(trace.contains("args/kube-apiserver"), "{trace}");
    for call in CHILD_OR_CONNECTION.into_iter().chain(WRITE) {
        assert!(!trace.contains(call), "{call} in {trace}");
    }
}

#[test]
fn while_it_repairs_it_has_no_child_or_connection() {
    let lab = Lab::new();
    let node = wired_control_plane(&lab);
    node.append("kube-proxy", WRONG_NAME);
    let trace = trace_pre_start(&node);
    assert!(trace.contains("rename"), "{trace}");
    for call in CHILD_OR_CONNECTION {
        assert!(!trace.contains(call), "{call} in {trace}");
    }
}

#[test]
fn on_kubeadm_only_the_first_run_after_the_kubelet_changes_asks_its_version() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let stored = "/var/lib/nodehooks/kubelet-version.json";
    node.sh("hook check; hook repair --dry-run; hook-refresh --pre-start --dry-run");
    node.ok("test ! -e /var/lib/nodehooks");

    // Under strace on a busy machine, the real one may not answer in the time that a start allows.
    node.remove("/usr/bin/kubelet").script(
        "/usr/bin/kubelet",
        &format!("#!/bin/sh\necho Kubernetes v{VERSION}\n"),
    );
    let new_binary = "cd /usr/bin; cp -L kubelet new; mv new kubelet";
    for event in ["true", new_binary, &format!("echo '{{' >{stored}")] {
        node.ok(event);
        let first = trace_pre_start(&node);
        let asked = first.matches("execve(\"/usr/bin/kubelet\"").count();
        assert_eq!(asked, 1, "after {event}: {first}");

        let trace = trace_pre_start(&node);
        assert!(trace.contains("manifests/kube-apiserver.yaml"), "{trace}");
        for call in CHILD_OR_CONNECTION.into_iter().chain(WRITE) {
            assert!(!trace.contains(call), "{call} in {trace}");
        }
    }
}

/// A stopwatch would measure how busy the machine is, so this reads the timer that the kernel is given.
#[test]
fn it_has_itself_killed_within_ten_seconds() {
    let lab = Lab::new();
    wired_control_plane(&lab)
        .sh("strace -e trace=timer_create,timer_settime hook-refresh --pre-start")
        .says("sigev_signo=SIGKILL")
        .says("it_value={tv_sec=9, tv_nsec=0}");
}
