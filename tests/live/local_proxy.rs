//! The worker's proxy to the API servers, on real HAProxy, as a pod sees it through the ClusterIP.

use std::time::Duration;

use crate::lab::cluster::{self, APISERVER_UNIT, reaches_api};
use crate::lab::proxy::{self, BLACK_HOLE, ONE_BACKEND, OneServer, await_second_backend};
use crate::lab::{Lab, Net};
use crate::support::CONFIG;

/// Makes requests one at a time, spread over more than two of HAProxy's health checks.
fn failed_requests(pod: &Net) -> usize {
    let mut failed = 0;
    for _ in 0..25 {
        if !reaches_api(pod) {
            failed += 1;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    failed
}

#[track_caller]
fn keeps_reaching_api(pod: &Net) {
    assert_eq!(failed_requests(pod), 0, "failed requests");
}

#[test]
fn without_haproxy_nothing_is_changed() {
    let lab = Lab::new();
    let worker = cluster::worker(&lab, "10.77.0.11:2040");
    worker.write(CONFIG, ONE_BACKEND);
    worker.remove("/usr/sbin/haproxy");
    worker
        .sh("hook repair --json")
        .exits(1)
        .says("install the haproxy package")
        .changes_nothing();
}

/// The second server goes down by `stop`, at the cost of at most `may_fail` requests, and the
/// proxy takes it back.
fn fails_over_when(stop: &str, may_fail: usize) {
    let lab = Lab::new();
    let cluster = proxy::with_two_backends(&lab);
    keeps_reaching_api(&cluster.pod);

    cluster.second.ok(stop);
    let failed = failed_requests(&cluster.pod);
    assert!(failed <= may_fail, "{failed} requests failed");
    await_second_backend(&cluster.worker, "DOWN");
    keeps_reaching_api(&cluster.pod);

    cluster
        .second
        .ok(&format!("systemctl restart {APISERVER_UNIT}"));
    await_second_backend(&cluster.worker, "UP");
}

#[test]
fn only_requests_in_flight_fail_when_a_server_stops() {
    // One may be in flight as the server closes, and one as it is marked down.
    fails_over_when(&format!("systemctl stop --no-block {APISERVER_UNIT}"), 2);
}

#[test]
fn only_a_request_in_flight_fails_when_a_server_is_killed() {
    let kill = format!(
        "systemctl kill -s STOP {APISERVER_UNIT}
         systemctl kill -s KILL {APISERVER_UNIT}
         systemctl stop {APISERVER_UNIT}"
    );
    // It is dead before the first request, so one can be in flight only as it is marked down.
    fails_over_when(&kill, 1);
}

#[test]
fn at_most_one_request_fails_when_a_server_goes_silent() {
    let lab = Lab::new();
    let cluster = proxy::with_two_backends(&lab);
    cluster.second.net.block(BLACK_HOLE);

    // A connection still being tried when the server is marked down is closed with its others.
    let failed = (0..25).filter(|_| !reaches_api(&cluster.pod)).count();
    assert!(failed <= 1, "{failed} requests failed");
    await_second_backend(&cluster.worker, "DOWN");
    keeps_reaching_api(&cluster.pod);
}

#[test]
fn a_new_list_of_backends_is_a_reload() {
    let lab = Lab::new();
    let cluster = proxy::with_one_backend(&lab);
    let OneServer { worker, pod, .. } = &cluster;
    let haproxy = worker.pid_of("nodehooks-haproxy");

    worker.edit(CONFIG, "10.77.0.11:2040", "[fd77::11]:2040");
    worker
        .sh("hook repair --json")
        .exits(0)
        .restarts(&["nodehooks-haproxy"]);
    assert_eq!(worker.pid_of("nodehooks-haproxy"), haproxy);
    keeps_reaching_api(pod);
}

#[test]
fn backends_that_do_not_answer_are_rolled_back() {
    let lab = Lab::new();
    let cluster = proxy::with_one_backend(&lab);
    let OneServer { worker, pod, .. } = &cluster;

    worker.edit(CONFIG, ":2040", ":2041");
    worker
        .sh("hook repair --json")
        .exits(2)
        .says("apiserver-through-proxy");
    keeps_reaching_api(pod);
}

#[test]
fn a_new_ipv6_address_replaces_the_old_one_and_outlasts_a_reboot() {
    let lab = Lab::new();
    let cluster = proxy::with_one_backend(&lab);
    cluster.worker.edit(CONFIG, "172.20.0.1", "fd00::1");
    cluster.worker.ok("hook repair");
    // The units must stand on their own.
    cluster.worker.remove(CONFIG);

    let worker = cluster.worker.reboot();
    worker.until(120, "curl -sfk -m 2 'https://[fd00::1]:2040/version'");
    worker
        .sh("ip -brief address show lo")
        .says("fd00::1/128")
        .never_says("172.20.0.1");
}

#[test]
fn once_the_settings_are_gone_only_a_repair_removes_the_proxy() {
    let lab = Lab::new();
    let worker = cluster::worker(&lab, "10.77.0.11:2040");
    let _server = proxy::backend(&lab, 1);
    worker.write(CONFIG, ONE_BACKEND.replace("172.20.0.1", "fd00::1"));
    worker.ok("hook repair");
    worker.remove(CONFIG);

    worker
        .sh("hook-refresh --json")
        .exits(0)
        .finds("apiserver-endpoint", "fixable", "no longer set")
        .changes_nothing();
    worker.sh("ip address show lo").says("fd00::1");

    worker.ok("hook repair --only apiserver-endpoint");
    worker
        .sh("ip address show lo")
        .exits(0)
        .never_says("fd00::1");
    worker.sh("pgrep -a haproxy").exits(1);
}
