//! Restarts of a service that belongs to a snap.

use super::{INSTALL, NONE, is_broken, microk8s, microk8s_with_our_snap};
use crate::lab::Lab;
use crate::lab::standin::{self, UNIT, starts, starts_with_args};
use crate::support::{KUBELITE, WRONG_NAME};

#[test]
fn an_install_leaves_a_stopped_service_stopped() {
    let lab = Lab::new();
    let node = microk8s(&lab);
    node.ok("snap stop microk8s.daemon-kubelite");
    node.append("kube-proxy", WRONG_NAME);

    node.ok(INSTALL);
    assert_eq!(starts(&node), NONE);
    assert!(!is_broken(&node));
    node.ok("snap start microk8s.daemon-kubelite");
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_run_killed_before_its_restart_leaves_it_pending_for_the_next() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.append("kube-proxy", WRONG_NAME);
    let killing = standin::intercept_restart(&node, "kill -KILL $PPID; exit");
    node.sh(&format!(
        "{killing} /snap/nodehooks/current/bin/hook repair || exit $?"
    ))
    .exits(137);
    assert_eq!(starts(&node), NONE);
    assert!(!is_broken(&node));

    let report = node.sh("nodehooks.hook check --json").exits(1).json();
    assert_eq!(report["owed"][0], KUBELITE);
    node.sh("nodehooks.hook repair --json")
        .exits(0)
        .changes_nothing()
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_change_that_crashes_the_service_is_rolled_back() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    let before = node.read("kubelet");

    node.sh("nodehooks.hook args set kubelet -- --provider-id=crash")
        .exits(2)
        .says("the provider has crashed")
        .says("Rolled back");
    let all = starts_with_args(&node);
    let crashes = all
        .iter()
        .take_while(|start| start.contains("=crash"))
        .count();
    let restored = &all[crashes..];
    assert!(crashes >= 1, "{all:?}");
    // systemd's own next try may meet the restored file just before our restart does.
    assert!(matches!(restored.len(), 1 | 2), "{all:?}");
    assert!(
        restored.iter().all(|start| !start.contains("=crash")),
        "{all:?}"
    );
    assert_eq!(node.read("kubelet"), before);
    node.ok(&format!("systemctl is-active {UNIT}"));
}
