//! Session affinity on the `kubernetes` Service, with real API servers and kube-proxy.

use crate::lab::cluster::{self, APISERVER_UNIT, TwoServers, kubectl, reaches_api};
use crate::lab::{Lab, Machine, until};

const CHECK: &str = "hook check --json --only session-affinity";
const REPAIR: &str = "hook repair --json --only session-affinity";

fn turn_affinity_on(server: &Machine) {
    let patch = r#"{"spec": {"sessionAffinity": "ClientIP"}}"#;
    server.until(
        60,
        &kubectl(&format!("patch service kubernetes -p '{patch}'")),
    );
}

fn affinity(server: &Machine) -> String {
    server.ok(&kubectl(
        "get service kubernetes -o 'jsonpath={.spec.sessionAffinity}'",
    ))
}

#[test]
fn a_client_pinned_to_a_dead_server_gets_through_once_affinity_is_off() {
    let lab = Lab::new();
    let cluster = cluster::with_two_apiservers(&lab);
    let TwoServers {
        worker,
        first,
        second,
        pod,
    } = &cluster;
    worker.until(120, "iptables-save | grep -q 'DNAT.*10.77.0.12:6443'");
    turn_affinity_on(first);
    worker.until(120, "iptables-save | grep -q 'kubernetes.*-m recent'");
    until("the ClusterIP", 120, || reaches_api(pod));

    // Each endpoint has a chain, and a list of its recent clients under the same name.
    let pinned_to = worker.ok("list=$(grep -l 10.88.0.2 /proc/net/xt_recent/*)
                               iptables -t nat -S $(basename $list) | grep DNAT");
    let (dead, alive) = if pinned_to.contains("10.77.0.11") {
        (first, second)
    } else {
        (second, first)
    };
    // It is dead to the pod alone, so its lease keeps it in the endpoints throughout the test.
    dead.net
        .block("ip saddr 10.88.0.2 tcp dport 6443 reject with tcp reset");
    assert!((0..20).all(|_| !reaches_api(pod)));

    alive
        .sh(CHECK)
        .exits(1)
        .finds("session-affinity", "fixable", "ClientIP");
    alive
        .sh(REPAIR)
        .exits(0)
        .finds("session-affinity", "fixed", "to reverse that: kubectl")
        .restarts(&[]);
    until("a request to get through", 120, || reaches_api(pod));
}

#[test]
fn a_refresh_only_reports_it() {
    let lab = Lab::new();
    let server = cluster::control_plane(&lab, 1);
    turn_affinity_on(&server);
    server
        .sh("hook-refresh --json --only session-affinity")
        .exits(0)
        .finds("session-affinity", "fixable", "ClientIP");
    assert_eq!(affinity(&server), "ClientIP");
}

#[test]
fn undo_turns_it_back_on() {
    let lab = Lab::new();
    let server = cluster::control_plane(&lab, 1);
    turn_affinity_on(&server);
    server.ok(REPAIR);
    assert_eq!(affinity(&server), "None");
    server.ok("hook undo");
    assert_eq!(affinity(&server), "ClientIP");
}

#[test]
fn a_frozen_apiserver_gives_a_note_and_no_alarm() {
    let lab = Lab::new();
    let server = cluster::control_plane(&lab, 1);
    turn_affinity_on(&server);
    server.ok(&format!("systemctl kill -s STOP {APISERVER_UNIT}"));
    server
        .sh(CHECK)
        .exits(0)
        .finds("session-affinity", "note", "could not check");
}
