//! Restarts, the health gate and rollbacks, under real systemd.

use crate::lab::Lab;
use crate::lab::standin::{UNIT, broken_worker, intercept_restart, starts};
use crate::support::{KUBELITE, WRONG_NAME};

#[test]
fn twenty_runs_at_once_make_one_change_and_one_restart() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.ok("hook-install --skip node-name");
    node.ok("for _ in $(seq 20); do hook repair & pids=\"$pids $!\"; done; for pid in $pids; do wait $pid; done");
    assert_eq!(starts(&node), ["kubelite"]);
    assert_eq!(
        node.sh("hook history --json").json()["history"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn an_owed_restart_is_paid_once_or_settled_by_a_start() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.sh("hook repair --no-restart --json")
        .exits(0)
        .says("\"owed\"");
    node.sh("hook check --json")
        .exits(1)
        .finds("restart", "fixable", "owed");
    node.ok(&format!("systemctl restart {UNIT}"));
    node.sh("hook repair --json").exits(0).restarts(&[]);
    assert_eq!(starts(&node), ["kubelite"]);

    // A change that is undone before the process has read it needs no restart.
    node.ok("hook args set kubelet --no-restart -- --crash=true");
    node.sh("hook undo --json").exits(0).restarts(&[]);
    node.sh("hook check").exits(0);
    assert!(starts(&node).is_empty());

    // The restart that is paid late still takes its change back.
    node.ok("hook args set kubelet --no-restart -- --crash=true");
    node.sh("hook repair").exits(2).says("was rolled back");
    assert!(!node.read("kubelet").contains("--crash"));
    starts(&node);

    // A refresh leaves an API server's restart owed.
    node.remove("../var/lock/clustered.lock")
        .append("kube-proxy", WRONG_NAME);
    assert_eq!(
        node.sh("hook-refresh --json").exits(0).json()["restarts"][0]["status"],
        "owed"
    );
    assert!(starts(&node).is_empty());

    // Someone else's fatal edit withholds the restart.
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
fn only_what_is_worse_than_before_is_rolled_back() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.write(
        "/snap/microk8s/current/nodehooks/patches.d/mute.toml",
        "summary = 'x'\nedit = [{ component = 'kube-proxy', flag = '--mute-proxy', set = true }]",
    );
    node.sh("hook-refresh")
        .exits(2)
        .says("kube-proxy answered before the restart");
    assert_eq!(starts(&node), ["kubelite", "kubelite"]);
    node.sh("hook-refresh --json")
        .exits(0)
        .finds("node-name", "manual", "held")
        .changes_nothing();

    node.append("kube-proxy", "--mute-proxy=true\n");
    node.ok(&format!("systemctl restart {UNIT}"));
    starts(&node);
    node.sh("hook repair --only node-name --json")
        .exits(0)
        .restarts(&[KUBELITE]);

    node.write("/etc/crash-always", "");
    node.sh("hook args set kubelet -- --max-pods=5")
        .exits(3)
        .says("still down");
    assert!(!node.read("kubelet").contains("--max-pods"));
}

#[test]
fn ctrl_c_and_a_hung_systemctl() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let interrupting =
        intercept_restart(&node, "(sleep 1; kill -INT $PPID) >/dev/null 2>&1 & true");
    node.sh(&format!("{interrupting} hook repair"))
        .exits(1)
        .says("interrupted during the health check");
    node.sh("hook repair --json")
        .exits(0)
        .changes_nothing()
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);

    // Killed while a bad change is being watched: the next run still takes it back.
    let killing = intercept_restart(&node, "/usr/bin/systemctl \"$@\"; kill -KILL $PPID; exit");
    node.sh(&format!(
        "{killing} hook args set kubelet -- --crash=true || exit $?"
    ))
    .exits(137);
    node.until(30, &format!("systemctl is-failed {UNIT}"));
    node.sh("hook repair").exits(2).says("was rolled back");
    starts(&node);

    let before = node.read("kubelet");
    let hanging = intercept_restart(&node, "sleep 600");
    node.sh(&format!("{hanging} hook args set kubelet -- --max-pods=5"))
        .exits(2)
        .says("did not finish within");
    node.script("/opt/shim/systemctl", "#!/bin/sh\nsleep 600\n");
    node.sh(&format!("{hanging} hook args set kubelet -- --max-pods=5"))
        .exits(2)
        .says("`systemctl show` did not finish");
    assert_eq!(node.read("kubelet"), before);
}

#[test]
fn a_rollback_takes_back_no_more_than_it_must() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    // The running process has proven the first change.
    node.ok(&format!(
        "hook repair --no-restart; systemctl restart {UNIT}"
    ));
    starts(&node);
    node.sh("hook args set kubelet -- --crash=true")
        .exits(2)
        .says("so change 2 was rolled back");
    assert!(!node.read("kube-proxy").contains(WRONG_NAME));
    starts(&node);

    // This run's change is to a file that the failing service does not read.
    node.ok("hook args set kubelet --no-restart -- --crash=true");
    node.sh("hook args set kube-scheduler --json -- --v=2")
        .exits(1)
        .finds("args", "fixed", "")
        .finds("restart", "manual", "rolled back");
    assert!(
        node.read("kube-scheduler").contains("--v=2") && !node.read("kubelet").contains("--crash")
    );
    starts(&node);

    // Someone's pending edit is fatal, and its cure shares a change with a bad patch.
    let before = node.read("kubelet");
    node.write("/etc/strict", "")
        .append("kubelet", "--logtostderr\n");
    node.write(
        "/etc/nodehooks/patches.d/bad.toml",
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--crash', set = true }]",
    );
    let report = node
        .sh("hook repair --json")
        .exits(1)
        .finds("restart", "manual", "made again")
        .json();
    assert_eq!(
        (
            report["holds"].as_array().unwrap().len(),
            &report["holds"][0]["fix"]
        ),
        (1, &"bad".into())
    );
    assert_eq!(node.read("kubelet"), before);
    node.ok("curl -sf 127.0.0.1:10248");
}

#[test]
fn a_rollback_that_cannot_write_says_so_and_is_tried_again() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let args = "/var/snap/microk8s/100/args";
    let freezing = intercept_restart(&node, &format!("mount -o bind,ro {args} {args}"));
    node.sh(&format!("{freezing} hook args set kubelet -- --crash=true"))
        .exits(3)
        .says("the rollback failed");
    node.ok(&format!("umount {args}"));
    node.until(30, &format!("systemctl is-failed {UNIT}"));
    node.sh("hook repair --skip node-name")
        .exits(2)
        .says("was rolled back");
    node.ok("curl -sf 127.0.0.1:10248");
}

#[test]
fn services_that_are_down_or_start_meanwhile_and_a_hang_up() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    // It starts, with the old files, just after it was seen to be stopped.
    let show = format!(
        "/usr/bin/systemctl \"$@\"; [ -e /tmp/once ] || {{ touch /tmp/once; /usr/bin/systemctl start {UNIT}; sleep 1; }}"
    );
    node.script("/opt/shim/systemctl", &format!("#!/bin/sh\n{show}\n"));
    node.ok(&format!("systemctl stop {UNIT}"));
    node.sh("PATH=/opt/shim:$PATH hook repair --json")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite", "kubelite"]);

    let hanging_up = intercept_restart(&node, "kill -HUP $PPID");
    node.sh(&format!(
        "{hanging_up} hook args set kubelet -- --crash=true"
    ))
    .exits(2)
    .says("was rolled back");
    starts(&node);

    // `microk8s stop` during the wait is no fault of the change's.
    let marker = "/var/snap/microk8s/current/var/lock/stopped.lock";
    let stopping = intercept_restart(
        &node,
        &format!("(sleep 2; touch {marker}; systemctl stop {UNIT}) >/dev/null 2>&1 & true"),
    );
    node.sh(&format!("{stopping} hook args set kubelet -- --max-pods=5"))
        .exits(0);
    node.sh(&format!("rm {marker}; systemctl is-active {UNIT}"))
        .says("inactive");

    node.write("/etc/strict", "")
        .append("kubelet", "--logtostderr\n");
    node.ok(&format!("systemctl restart {UNIT}"));
    node.until(30, &format!("systemctl is-failed {UNIT}"));
    let ran = node.sh("hook repair --json").exits(1).restarts(&[]);
    ran.finds("removed-flags", "fixed", "")
        .finds("restart", "manual", "systemctl start");
}
