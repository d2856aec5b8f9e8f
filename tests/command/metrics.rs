//! `hook check --prometheus`. The live tests give its output to promtool.

use crate::support::{CONFIG, Ran, Role, Tree, WRONG_NAME};

const HOOK: &str = env!("CARGO_BIN_EXE_hook");

fn metrics(node: &Tree) -> Ran {
    Ran::of(&duct::cmd!(
        HOOK,
        "check",
        "--prometheus",
        "--root",
        &node.root
    ))
}

fn series(metrics: &Ran) -> Vec<&str> {
    let samples = metrics.stdout.lines().filter(|line| !line.starts_with('#'));
    samples
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect()
}

#[test]
fn a_fault_changes_values_and_no_series() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    let healthy = metrics(&node)
        .exits(0)
        .says("nodehooks_check_success 1\n")
        .says("nodehooks_findings{fix=\"node-name\",status=\"fixable\"} 0\n")
        .says("nodehooks_fatal_findings 0\n")
        .says("nodehooks_wired 0\n");
    node.append("kube-proxy", WRONG_NAME);
    node.append("kubelet", "--token=hunter2\n");
    let broken = metrics(&node)
        .exits(1)
        .says("nodehooks_findings{fix=\"node-name\",status=\"fixable\"} 1\n")
        .says("nodehooks_fatal_findings 1\n")
        .never_says("hunter2");
    assert_eq!(series(&healthy), series(&broken));
}

#[test]
fn holds_and_wiring_are_counted() {
    let node = Tree::broken();
    node.run("hook-install").exits(0);
    node.run("hook undo");
    metrics(&node)
        .says("nodehooks_holds 1\n")
        .says("nodehooks_wired 1\n");
}

#[test]
fn the_expiry_is_that_of_the_first_certificate_that_a_daemon_uses() {
    let ending_in = |year| {
        let mut params = rcgen::CertificateParams::new([]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        params.self_signed(&key).unwrap().pem()
    };
    let node = Tree::microk8s("1.28.3", Role::Worker);
    // A bundle lasts as long as its last member, and a worker runs no API server.
    node.write("../certs/ca.crt", ending_in(2090) + &ending_in(2100));
    node.write("../certs/server.crt", ending_in(2080));
    metrics(&node).says("nodehooks_certificate_expiry_timestamp_seconds 4102444800\n");
}

#[test]
fn a_check_that_fails_says_so_and_vouches_for_nothing() {
    let damaged = Tree::broken();
    damaged.write(CONFIG, "mode = ");
    for node in [damaged, Tree::empty("/")] {
        let ran = metrics(&node)
            .exits(2)
            .says("nodehooks_check_success 0\n")
            .says("nodehooks_check_timestamp_seconds ")
            .never_says("nodehooks_findings");
        assert!(ran.stderr.starts_with("error: "), "{ran}");
    }
}

#[test]
fn metrics_and_json_exclude_each_other() {
    let ran = Tree::broken().run("hook check --prometheus").exits(2);
    ran.says("cannot be used with").never_says("# HELP");
}
