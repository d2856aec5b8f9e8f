//! Recovery times on real Kubernetes and HAProxy.

use std::time::{Duration, Instant, SystemTime};

use crate::lab::cluster::{self, APISERVER_UNIT, CLUSTER_IP, LOCAL_SERVICE, TwoServers};
use crate::lab::proxy::{self, BLACK_HOLE};
use crate::lab::{Lab, Machine, Net, REPO, until};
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
            .succeeds(&format!("curl -sf -m 0.1 {LOCAL_SERVICE}"))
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

/// The journal's time for HAProxy's line is that much later than the event, at most.
const LOG_DELAY: f64 = 0.02;

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// When HAProxy last marked a server down.
fn marked_down(worker: &Machine) -> f64 {
    let time = worker.ok(
        "journalctl -u nodehooks-haproxy -o short-unix | grep ' is DOWN' | tail -n 1 | cut -d ' ' -f 1",
    );
    time.parse().unwrap()
}

/// The requests of a steady load, with `fault` at another point of HAProxy's cycle of checks in
/// each round.
fn load(pod: &Net, round: u32, fault: impl FnOnce()) -> Vec<Request> {
    let client = pod.command(&format!(
        "python3 {REPO}/tests/bench/load.py https://{CLUSTER_IP}/version"
    ));
    let client = client.stdout_capture().start().unwrap();
    std::thread::sleep(Duration::from_secs(1) + Duration::from_millis(1070) * round / ROUNDS);
    fault();
    let struck = now();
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

/// Prints how many of the requests failed, and tells whether that is within the goal.
fn failures(what: &str, requests: &[Request], at_most: Option<f64>) -> bool {
    let failed = requests.iter().filter(|request| !request.answered).count();
    let name = format!("failed of {} requests in {ROUNDS} {what}", requests.len());
    figure(&name, failed as f64, "", at_most)
}

/// When the last request that failed or was slow came to its end.
fn recovery_time(requests: &[Request]) -> f64 {
    requests
        .iter()
        .filter(|request| !request.answered || request.end - request.start > 0.5)
        .map(|request| request.end)
        .fold(0.0, f64::max)
}

fn failover() -> bool {
    let lab = Lab::new();
    let cluster = proxy::with_two_backends(&lab);
    let TwoServers {
        worker,
        second,
        pod,
        ..
    } = &cluster;

    let mut dying = Vec::new();
    let mut at_mark_down = Vec::new();
    let mut others = Vec::new();
    let mut holes = Vec::new();
    let mut recoveries = Vec::new();
    for round in 0..ROUNDS {
        let mut killing = 0.0;
        let mut killed = 0.0;
        let requests = load(pod, round, || {
            killing = now();
            second.ok(&format!(
                "systemctl kill -s KILL {APISERVER_UNIT}
                 systemctl stop {APISERVER_UNIT}"
            ));
            killed = now();
        });
        let mark = marked_down(worker) - killed;
        for request in requests {
            // A pass-through proxy cannot repeat what it has sent, and it closes a dead server's sessions.
            if request.start < 0.0 && request.end > killing - killed {
                dying.push(request);
            } else if request.start <= mark && request.end >= mark - LOG_DELAY {
                at_mark_down.push(request);
            } else {
                others.push(request);
            }
        }
        second.ok("systemctl reset-failed");
        second.ok(&format!("systemctl restart {APISERVER_UNIT}"));
        proxy::await_second_backend(worker, "UP");

        let requests = load(pod, round, || second.net.block(BLACK_HOLE));
        recoveries.push(recovery_time(&requests));
        holes.extend(requests);
        second.net.unblock();
        proxy::await_second_backend(worker, "UP");
    }

    failures("black holes", &holes, None);
    failures("kills, in flight while it died", &dying, None);
    failures(
        "kills, in flight as it was marked down",
        &at_mark_down,
        None,
    );
    let worst = recoveries.iter().copied().fold(0.0, f64::max);
    let name = "until no request is slowed by a black hole, median";
    figure(name, median(recoveries), "s", None);
    let recovers_in_time = figure("  worst", worst, "s", Some(3.0));
    let loses_nothing = failures("kills, at any other time", &others, Some(0.0));
    recovers_in_time && loses_nothing
}
