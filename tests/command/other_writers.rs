//! Another writer that keeps reverting a fix.

use crate::support::{KUBELITE, Role, STATE, Tree, WRONG_NAME};

const CONFLICT: &str = "reverted this fix twice within a day";

/// The fault has been fixed twice, each time with a restart, and is back.
fn reverted_twice(file: &str, fault: &str) -> Tree {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    for _ in 0..2 {
        node.append(file, fault)
            .run("hook-refresh")
            .exits(0)
            .restarts(&[KUBELITE])
            .never_says(CONFLICT);
    }
    node.append(file, fault);
    node
}

#[test]
fn unattended_runs_name_the_conflict_and_restart_nothing() {
    let node = reverted_twice("kube-proxy", WRONG_NAME);
    for command in ["hook-refresh --dry-run", "hook-refresh", "hook-install"] {
        node.run(command)
            .finds("node-name", "manual", CONFLICT)
            .restarts(&[])
            .changes_nothing();
    }
}

#[test]
fn a_start_and_a_persons_repair_still_fix_it() {
    let node = reverted_twice("kube-proxy", WRONG_NAME);
    node.run("hook-refresh --pre-start")
        .exits(0)
        .finds("node-name", "fixed", "");
    node.append("kube-proxy", WRONG_NAME);
    node.run("hook repair").exits(0).restarts(&[KUBELITE]);
}

#[test]
fn a_fatal_fault_is_still_fixed_but_without_a_restart() {
    let node = reverted_twice("kubelet", "--logtostderr\n");
    node.run("hook-refresh")
        .finds("removed-flags", "fixed", CONFLICT)
        .restarts(&[]);
}

#[test]
fn another_fault_still_gets_its_restart() {
    let node = reverted_twice("kube-proxy", WRONG_NAME);
    node.append("kubelet", "--logtostderr\n");
    node.run("hook-refresh")
        .finds("node-name", "manual", CONFLICT)
        .restarts(&[KUBELITE]);
}

#[test]
fn the_conflict_is_forgotten_after_a_day() {
    let node = reverted_twice("kube-proxy", WRONG_NAME);
    for id in [1, 2] {
        let name = format!("{STATE}/history/{id}/entry.json");
        let mut entry: serde_json::Value = serde_json::from_str(&node.read(&name)).unwrap();
        entry["time"] = "2020-01-01T00:00:00Z".into();
        node.write(&name, entry.to_string());
    }
    node.run("hook-refresh").exits(0).restarts(&[KUBELITE]);
}
