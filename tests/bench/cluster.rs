//! Recovery times on real Kubernetes and HAProxy.

use std::time::{Duration, Instant, SystemTime};

use crate::lab::cluster::{
    self, CLUSTER_IP, LOCAL_SERVICE, PROXY_SETTINGS, ProxiedCluster, black_hole,
};
use crate::lab::{Lab, Net, REPO, until};
use crate::support::CONFIG;
use crate::{figure, median};

const ROUNDS: u32 = 10;

pub fn measure() -> bool {
    node_name();
    failover()
}

fn node_name() {
    let lab = Lab::new();
    let broken = cluster::with_wrong_proxy_name(&lab);
    let start = Instant::now();
    let repair = broken
        .worker
        .command("hook repair")
        .stdout_null()
        .start()
        .unwrap();
    until("the Local Service", 30, || {
        broken
            .client
            .sh(&format!("curl -sf -m 0.1 {LOCAL_SERVICE}"))
            .code
            == 0
    });
    figure(
        "from hook repair to the first good request",
        start.elapsed().as_secs_f64(),
        "s",
        None,
    );
    repair.wait().unwrap();
    figure(
        "hook repair to its end, with the health gate",
        start.elapsed().as_secs_f64(),
        "s",
        None,
    );
}

/// Times are in seconds from when the fault was in place.
#[derive(Debug)]
struct Request {
    start: f64,
    end: f64,
    answered: bool,
}

/// The requests of a steady load, with `fault` at another point of HAProxy's cycle of checks in each round.
fn load(pod: &Net, round: u32, fault: impl FnOnce()) -> Vec<Request> {
    let client = pod.command(&format!(
        "python3 {REPO}/tests/bench/load.py https://{CLUSTER_IP}/version"
    ));
    let client = client.stdout_capture().start().unwrap();
    std::thread::sleep(Duration::from_secs(1) + Duration::from_millis(1070) * round / ROUNDS);
    fault();
    let struck = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let request = |line: &str| {
        let cells: Vec<f64> = line.split(' ').map(|cell| cell.parse().unwrap()).collect();
        Request {
            start: cells[0] - struck,
            end: cells[1] - struck,
            answered: cells[2] == 1.0,
        }
    };
    String::from_utf8_lossy(&client.wait().unwrap().stdout)
        .lines()
        .map(request)
        .collect()
}

fn failover() -> bool {
    let lab = Lab::new();
    let cluster = cluster::with_two_apiservers(&lab);
    cluster.share_address();
    let ProxiedCluster {
        worker,
        second,
        pod,
        ..
    } = &cluster;
    worker.write(CONFIG, PROXY_SETTINGS);
    worker.ok("hook repair");
    let is_up = || {
        worker.until(
            60,
            "journalctl -u nodehooks-haproxy | grep 'apiserver2 is' | tail -n 1 | grep -q 'is UP'",
        )
    };

    let (mut kills, mut holes, mut recoveries) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let kill = "systemctl kill -s KILL snap.k8s.kube-apiserver; systemctl stop snap.k8s.kube-apiserver";
        kills.extend(load(pod, round, || drop(second.ok(kill))));
        second.ok("systemctl reset-failed; systemctl restart snap.k8s.kube-apiserver");
        is_up();
        let requests = load(pod, round, || black_hole(&second.net, true));
        let hit = requests
            .iter()
            .filter(|request| !request.answered || request.end - request.start > 0.5);
        recoveries.push(hit.map(|request| request.end).fold(0.0, f64::max));
        holes.extend(requests);
        black_hole(&second.net, false);
        is_up();
    }
    let failed = |what: &str, requests: &[Request], goal| {
        let count = requests.iter().filter(|request| !request.answered).count();
        figure(
            &format!("failed of {} requests in {ROUNDS} {what}", requests.len()),
            count as f64,
            "",
            goal,
        )
    };
    failed("black holes", &holes, None);
    // No pass-through proxy can save a connection that the dying process had already accepted.
    let (dying, dead): (Vec<_>, Vec<_>) =
        kills.into_iter().partition(|request| request.start < 0.0);
    failed("kills, begun before the process was gone", &dying, None);
    figure(
        "until no request is slowed by a black hole, median",
        median(recoveries.clone()),
        "s",
        None,
    );
    figure(
        "  worst",
        recoveries.into_iter().fold(0.0, f64::max),
        "s",
        Some(3.0),
    ) & failed("kills, begun after it was gone", &dead, Some(0.0))
}
