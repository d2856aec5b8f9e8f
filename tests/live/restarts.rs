//! Pending restarts and rollbacks under real systemd, with a stand-in for kubelite.

use crate::lab::standin::{
    UNIT, broken_worker, during_the_wait, intercept_restart, starts, worker,
};
use crate::lab::{Lab, Machine};
use crate::support::{KUBELITE, WRONG_NAME};

const BAD_PATCH: &str =
    "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--provider-id', set = 'crash' }]";

fn healthy_worker(lab: &Lab) -> Machine {
    worker(lab, "w1", 21)
}

fn await_failure(node: &Machine) {
    node.until(60, &format!("systemctl is-failed {UNIT}"));
}

fn assert_answers(node: &Machine) {
    node.ok("curl -sf 127.0.0.1:10248");
}

#[test]
fn twenty_runs_at_once_make_one_change_and_one_restart() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.ok("hook-install --skip node-name");
    node.ok(
        r#"for _ in $(seq 20); do hook repair & pids="$pids $!"; done
               for pid in $pids; do wait $pid; done"#,
    );
    assert_eq!(starts(&node), ["kubelite"]);
    let history = node.sh("hook history --json").json()["history"].take();
    assert_eq!(history.as_array().unwrap().len(), 1);
}

#[test]
fn a_pending_restart_is_settled_by_someone_elses_start() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.sh("hook repair --no-restart --json")
        .exits(0)
        .says("\"owed\"");
    node.sh("hook check --json")
        .exits(1)
        .finds("restart", "fixable", "pending restart");
    node.ok(&format!("systemctl restart {UNIT}"));
    node.sh("hook check").exits(0);
    node.sh("hook repair --json").exits(0).restarts(&[]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_change_that_is_undone_before_it_is_read_needs_no_restart() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.ok("hook args set kubelet --no-restart -- --provider-id=crash");
    node.sh("hook undo --json").exits(0).restarts(&[]);
    node.sh("hook check").exits(0);
    assert!(starts(&node).is_empty());
}

#[test]
fn a_late_rollback_keeps_a_hand_edit() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let before = node.read("kubelet");
    node.ok("hook args set kubelet --no-restart -- --provider-id=crash");
    node.append("kubelet", "--max-pods=7\n");
    node.sh("hook repair").exits(2).says("was rolled back");
    assert_eq!(node.read("kubelet"), before + "--max-pods=7\n");
}

#[test]
fn a_refresh_leaves_an_api_servers_restart_pending() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.remove("../var/lock/clustered.lock");
    let report = node.sh("hook-refresh --json").exits(0).json();
    assert_eq!(report["restarts"][0]["status"], "owed");
    assert!(starts(&node).is_empty());
}

#[test]
fn someone_elses_fatal_edit_withholds_the_restart_until_it_is_forced() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.append("kubelet", "stray\n");
    node.sh("hook repair --json")
        .exits(1)
        .finds("restart", "manual", "fatal fault");
    assert!(starts(&node).is_empty());
    node.sh("hook repair --force --json")
        .exits(1)
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_probe_that_stays_worse_is_rolled_back_by_a_later_run_and_held() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.write(
        "/snap/microk8s/current/nodehooks/patches.d/mute.toml",
        "summary = 'x'\nedit = [{ component = 'kube-proxy', flag = '--ipvs-scheduler', set = 'mute' }]",
    );
    node.sh("hook-refresh").exits(0).says("stays on trial");
    node.sh("hook repair")
        .exits(2)
        .says("kube-proxy answered before the restart");
    assert_eq!(starts(&node), ["kubelite", "kubelite"]);
    node.sh("hook-refresh --json")
        .exits(0)
        .finds("node-name", "manual", "held")
        .changes_nothing();
}

#[test]
fn a_component_that_was_silent_before_is_not_held_against_a_change() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.append("kube-proxy", "--ipvs-scheduler=mute\n");
    node.ok(&format!("systemctl restart {UNIT}"));
    starts(&node);
    node.sh("hook repair --json").exits(0).restarts(&[KUBELITE]);
}

#[test]
fn a_service_that_is_no_better_after_the_rollback_exits_3() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.write("/etc/crash-always", "");
    node.sh("hook args set kubelet -- --max-pods=5")
        .exits(3)
        .says("still down");
    assert!(!node.read("kubelet").contains("--max-pods"));
}

#[test]
fn after_ctrl_c_the_next_run_finishes_the_check_with_no_second_restart() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let interrupting = intercept_restart(&node, "kill -INT $PPID");
    node.sh(&format!("{interrupting} hook repair"))
        .exits(1)
        .says("interrupted during the health check");
    node.sh("hook repair --json")
        .exits(0)
        .changes_nothing()
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn after_a_kill_the_next_run_still_rolls_a_bad_change_back() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let killing = intercept_restart(&node, "/usr/bin/systemctl \"$@\"; kill -KILL $PPID; exit");
    node.sh(&format!(
        "{killing} hook args set kubelet -- --provider-id=crash || exit $?"
    ))
    .exits(137);
    await_failure(&node);
    node.sh("hook check --json")
        .exits(1)
        .finds("restart", "fixable", "has failed on change 1");
    node.sh("hook repair").exits(2).says("was rolled back");
    assert_answers(&node);
}

#[test]
fn a_hang_up_does_not_end_the_health_check() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let hanging_up = intercept_restart(&node, "kill -HUP $PPID");
    node.sh(&format!(
        "{hanging_up} hook args set kubelet -- --provider-id=crash"
    ))
    .exits(2)
    .says("was rolled back");
}

#[test]
fn a_restart_that_systemctl_does_not_make_stays_pending() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let refusing = intercept_restart(&node, "echo 'Connection timed out' >&2; exit 1");
    node.sh(&format!("{refusing} hook repair --json"))
        .exits(1)
        .finds("restart", "manual", "Connection timed out");
    assert!(starts(&node).is_empty() && !node.read("kube-proxy").contains(WRONG_NAME));
    node.sh("hook repair --json").exits(0).restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn nothing_is_written_while_systemctl_hangs() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.script("/opt/shim/systemctl", "#!/bin/sh\nsleep 600\n");
    node.sh("PATH=/opt/shim:$PATH hook repair")
        .exits(2)
        .says("`systemctl show` did not finish");
    assert!(node.read("kube-proxy").contains(WRONG_NAME));
}

#[test]
fn a_rollback_spares_an_earlier_change_that_a_process_has_run_on() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.ok(&format!(
        "hook repair --no-restart; systemctl restart {UNIT}"
    ));
    starts(&node);
    node.sh("hook args set kubelet -- --provider-id=crash")
        .exits(2)
        .says("change 2 was rolled back");
    assert!(!node.read("kube-proxy").contains(WRONG_NAME));
}

#[test]
fn a_rollback_spares_a_change_that_the_failing_service_does_not_read() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.ok("hook args set kubelet --no-restart -- --provider-id=crash");
    node.sh("hook args set kube-scheduler --json -- --v=2")
        .exits(1)
        .finds("args", "fixed", "")
        .finds("restart", "manual", "rolled back");
    assert!(
        node.read("kube-scheduler").contains("--v=2") && !node.read("kubelet").contains("=crash")
    );
}

#[test]
fn a_rollback_spares_the_fix_of_a_fatal_fault() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let before = node.read("kubelet");
    node.write("/etc/strict", "")
        .append("kubelet", "--logtostderr\n");
    node.write("/etc/nodehooks/patches.d/bad.toml", BAD_PATCH);
    let report = node
        .sh("hook repair --json")
        .exits(1)
        .finds("removed-flags", "fixed", "--logtostderr")
        .finds("restart", "manual", "all but its fix of a fatal fault")
        .json();
    assert_eq!(report["holds"].as_array().unwrap().len(), 1);
    assert_eq!(report["holds"][0]["fix"], "bad");
    assert_eq!(node.read("kubelet"), before);
    assert_answers(&node);
}

#[test]
fn a_rollback_that_cannot_write_says_so_and_is_tried_again() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let args = "/var/snap/microk8s/100/args";
    let freezing = intercept_restart(&node, &format!("mount -o bind,ro {args} {args}"));
    node.sh(&format!(
        "{freezing} hook args set kubelet -- --provider-id=crash"
    ))
    .exits(3)
    .says("the rollback failed");
    node.ok(&format!("umount {args}"));
    await_failure(&node);
    node.sh("hook repair").exits(2).says("was rolled back");
    assert_answers(&node);
}

#[test]
fn a_service_that_starts_just_before_the_write_is_restarted() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.script(
        "/opt/shim/systemctl",
        &format!(
            r#"#!/bin/sh
/usr/bin/systemctl "$@"
[ -e /tmp/once ] || {{ touch /tmp/once; /usr/bin/systemctl start {UNIT}; until curl -s 127.0.0.1:10248; do :; done; }}
"#
        ),
    );
    node.ok(&format!("systemctl stop {UNIT}"));
    node.sh("PATH=/opt/shim:$PATH hook repair --json")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite", "kubelite"]);
}

#[test]
fn a_stop_during_the_wait_is_no_fault_of_the_change() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    let stopping = during_the_wait(&node, &format!("systemctl stop {UNIT}"));
    node.sh(&format!("{stopping} hook args set kubelet -- --max-pods=5"))
        .exits(0);
    node.ok(&format!("[ $(systemctl is-active {UNIT}) = inactive ]"));
    assert!(node.read("kubelet").contains("--max-pods=5"));
}

#[test]
fn a_service_that_had_failed_before_is_fixed_but_not_started() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.write("/etc/strict", "")
        .append("kubelet", "--logtostderr\n");
    node.ok(&format!("systemctl restart {UNIT}"));
    await_failure(&node);
    node.sh("hook repair --json")
        .exits(1)
        .restarts(&[])
        .finds("removed-flags", "fixed", "")
        .finds("restart", "manual", "systemctl start");
}

#[test]
fn a_failure_after_a_reboot_is_only_reported() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.ok("hook args set kubelet -- --max-pods=5");
    node.write("/etc/crash-always", "");
    let node = node.reboot();
    await_failure(&node);
    node.sh("hook repair --json")
        .exits(1)
        .finds("restart", "manual", "is not rolled back");
    assert!(node.read("kubelet").contains("--max-pods=5"));
}

#[test]
fn a_daemon_that_exits_with_an_error_when_it_is_stopped_stays_stopped() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.edit(
        "/opt/daemon.py",
        "name, folder =",
        "import os, signal\nsignal.signal(15, lambda *_: os._exit(1))\nname, folder =",
    );
    node.ok(&format!(
        "hook args set kubelet -- --max-pods=5; systemctl stop {UNIT}"
    ));
    await_failure(&node);
    node.sh("hook repair --json").exits(0).restarts(&[]);
    assert!(node.read("kubelet").contains("--max-pods=5"));
    node.ok(&format!("systemctl is-failed {UNIT}"));
}

#[test]
fn a_daemon_that_quits_without_an_error_is_rolled_back_and_started() {
    let lab = Lab::new();
    let node = healthy_worker(&lab);
    node.edit(
        "/opt/daemon.py",
        "meets_removed_flag =",
        "if '--max-pods=5' in words:\n    sys.exit(0)\nmeets_removed_flag =",
    );
    node.sh("hook args set kubelet -- --max-pods=5")
        .exits(2)
        .says("it exited");
    assert_answers(&node);
}
