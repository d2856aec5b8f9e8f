//! The checks on a running node.

use crate::lab::Lab;
use crate::lab::standin::{UNIT, broken_worker, starts, worker};
use crate::support::KUBELITE;

#[test]
fn a_restart_is_withheld_while_someone_elses_edit_would_kill_the_daemon() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    node.append("kubelet", "--max-pods=25O\n");
    node.sh("hook repair --json")
        .exits(1)
        .finds("restart", "manual", "25O");
    assert!(starts(&node).is_empty());
    node.sh("hook args set kubelet --json -- --max-pods=250")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_daemon_that_runs_with_a_flag_outranks_the_tables() {
    let lab = Lab::new();
    let node = worker(&lab, "w1", 21);
    node.append("kubelet", "--flag-of-a-fork=1\n");
    node.sh("hook check --json")
        .exits(1)
        .finds("unknown-names", "manual", "--flag-of-a-fork");
    node.ok(&format!("systemctl restart {UNIT}"));
    starts(&node);
    node.sh("hook check --json").exits(0).finds(
        "unknown-names",
        "note",
        "is running on these settings",
    );
    node.sh("hook args set kubelet --json -- --max-pods=50")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn a_deleted_file_is_a_finding_though_the_daemon_runs() {
    let lab = Lab::new();
    let node = worker(&lab, "w1", 21);
    node.remove("../certs/ca.crt");
    node.sh("hook check --json")
        .exits(1)
        .finds("named-files", "manual", "certs/ca.crt");
}
