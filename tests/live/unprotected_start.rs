//! Whatever the pre-start run meets, the daemon gets its start, and without a fatal fault where that can be done.

use std::time::{Duration, Instant};

use crate::lab::standin::{self, UNIT, starts, starts_with_args};
use crate::lab::{Lab, Machine};
use crate::support::{CONFIG, STATE};

const FATAL: &str = "--logtostderr\n";
/// Far above the run's own limit, for a busy machine, and below the 90 s after which systemd would end it.
const HUNG_FOR_GOOD: Duration = Duration::from_secs(45);
const HANG: &str = "#!/bin/sh\ntouch /run/hung\nsleep 600\n";

fn wired_worker(lab: &Lab) -> Machine {
    let node = standin::worker(lab, "w1", 21);
    node.ok("hook-install");
    node
}

#[track_caller]
fn assert_a_start_fixes_a_fatal_fault(node: &Machine) {
    node.append("kubelet", FATAL);
    node.ok(&format!("systemctl restart {UNIT}"));
    let started = starts_with_args(node);
    assert_eq!(started.len(), 1, "{started:?}");
    assert!(!started[0].contains(FATAL.trim()), "{started:?}");
}

#[track_caller]
fn assert_ends_by_itself(node: &Machine, script: &str) {
    let began = Instant::now();
    node.ok(script);
    assert!(began.elapsed() < HUNG_FOR_GOOD, "{:?}", began.elapsed());
}

#[track_caller]
fn assert_a_child_hung_and_is_gone(node: &Machine) {
    assert!(node.has("/run/hung"));
    node.until(60, "test -z \"$(pgrep -x sleep)\"");
}

#[test]
fn with_a_full_state_disk() {
    let lab = Lab::new();
    let node = wired_worker(&lab);
    node.ok(&format!(
        "mount -t tmpfs -o size=64k,mode=700 tmpfs {STATE}"
    ));
    node.sh(&format!("cat /dev/zero >{STATE}/filler"))
        .says("No space left");
    assert_a_start_fixes_a_fatal_fault(&node);
    node.until(
        60,
        &format!("journalctl -u {UNIT} | grep 'only fatal faults were fixed'"),
    );
}

#[test]
fn with_settings_or_state_that_others_can_write() {
    let lab = Lab::new();
    let node = wired_worker(&lab);
    node.write(CONFIG, "");
    for path in [CONFIG, STATE] {
        node.ok(&format!("chmod o+w {path}"));
        assert_a_start_fixes_a_fatal_fault(&node);
        node.until(
            60,
            &format!("journalctl -u {UNIT} | grep 'chmod go-w {path}'"),
        );
        node.ok(&format!("chmod o-w {path}"));
    }
}

#[test]
fn with_settings_on_a_dead_mount() {
    let lab = Lab::new();
    let node = wired_worker(&lab);
    node.write("/opt/settings/config.toml", "");
    node.ok(
        "mksquashfs /opt/settings /opt/settings.img -quiet -no-progress
             mkdir -p /etc/nodehooks
             systemd-run --unit settings squashfuse -f /opt/settings.img /etc/nodehooks",
    );
    node.until(60, "mountpoint /etc/nodehooks");
    node.ok("systemctl kill --signal STOP settings");
    node.sh(&format!("timeout -s KILL 1 cat {CONFIG} || exit 9"))
        .exits(9);

    assert_ends_by_itself(&node, &format!("systemctl restart {UNIT}"));
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn with_a_kubelet_that_hangs_when_asked_for_its_version() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/var/lib/kubelet");
    node.script("/usr/local/bin/kubelet", HANG);
    node.write(
        "kubeadm-flags.env",
        "KUBELET_KUBEADM_ARGS=\"--v=2 --fail-swap-on false\"\n",
    );
    assert_ends_by_itself(&node, "hook-refresh --pre-start");
    assert!(
        node.read("kubeadm-flags.env")
            .contains("--fail-swap-on=false")
    );
    assert_a_child_hung_and_is_gone(&node);
}

#[test]
fn with_a_systemctl_that_hangs_while_a_change_is_on_trial() {
    let lab = Lab::new();
    let node = wired_worker(&lab);
    node.ok("hook args set kubelet -- --max-pods=50");
    node.script("/opt/shim/systemctl", HANG);
    node.append("kubelet", FATAL);
    assert_ends_by_itself(&node, "PATH=/opt/shim:$PATH hook-refresh --pre-start");
    assert!(!node.read("kubelet").contains(FATAL));
    assert_a_child_hung_and_is_gone(&node);
}
