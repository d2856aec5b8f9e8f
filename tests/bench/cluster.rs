//! Recovery times on real Kubernetes and HAProxy.

use std::time::{Duration, Instant};

use crate::lab::cluster::{self, CLUSTER_IP, LOCAL_SERVICE, PROXY_SETTINGS, ProxiedCluster, black_hole};
use crate::lab::{Lab, Net, until};
use crate::support::CONFIG;
use crate::{figure, median};

const ROUNDS: usize = 5;

pub fn measure() -> bool {
    node_name();
    failover()
}

fn node_name() {
    let lab = Lab::new();
    let broken = cluster::with_wrong_proxy_name(&lab);
    let start = Instant::now();
    let repair = broken.worker.command("hook repair").stdout_null().start().unwrap();
    until("the Local Service", 30, || broken.client.sh(&format!("curl -sf -m 0.1 {LOCAL_SERVICE}")).code == 0);
    figure("from hook repair to the first good request", start.elapsed().as_secs_f64(), "s", None);
    repair.wait().unwrap();
    figure("hook repair to its end, with the health gate", start.elapsed().as_secs_f64(), "s", None);
}

/// One request after another for seven seconds, with `fault` after the first. Gives how many were made, how many
/// failed, and how long after the fault the last one ended that was slow or failed.
fn load(pod: &Net, fault: impl FnOnce() + Send) -> (usize, usize, f64) {
    let begun = Instant::now();
    let (requests, struck) = std::thread::scope(|scope| {
        let requests = scope.spawn(|| {
            let request = format!("curl -sfk -m 3 -o /dev/null -w '%{{time_total}}' https://{CLUSTER_IP}/version");
            let timed = std::iter::repeat_with(|| (Instant::now(), pod.sh(&request)));
            timed.take_while(|_| begun.elapsed() < Duration::from_secs(7)).collect::<Vec<_>>()
        });
        std::thread::sleep(Duration::from_secs(1));
        fault();
        let struck = Instant::now();
        (requests.join().unwrap(), struck)
    });
    let last_hit = requests.iter().rfind(|(_, ran)| ran.code != 0 || ran.stdout.parse::<f64>().unwrap() > 0.5);
    let ended = last_hit.map(|(start, ran)| *start + Duration::from_secs_f64(ran.stdout.parse().unwrap()));
    let failed = requests.iter().filter(|(_, ran)| ran.code != 0).count();
    (requests.len(), failed, ended.map_or(0.0, |ended| ended.saturating_duration_since(struck).as_secs_f64()))
}

fn failover() -> bool {
    let lab = Lab::new();
    let cluster = cluster::with_two_apiservers(&lab);
    cluster.share_address();
    let ProxiedCluster { worker, second, pod, .. } = &cluster;
    worker.write(CONFIG, PROXY_SETTINGS);
    worker.ok("hook repair");
    let is_up =
        || worker.until(60, "journalctl -u nodehooks-haproxy | grep 'apiserver2 is' | tail -n 1 | grep -q 'is UP'");

    let (mut made, mut failed, mut holes, mut lost) = (0, 0, Vec::new(), 0);
    for _ in 0..ROUNDS {
        let kill =
            second.command("systemctl kill -s KILL snap.k8s.kube-apiserver; systemctl stop snap.k8s.kube-apiserver");
        let (requests, failures, _) = load(pod, || drop(kill.run().unwrap()));
        (made, failed) = (made + requests, failed + failures);
        second.ok("systemctl restart snap.k8s.kube-apiserver");
        is_up();
        let (_, failures, seconds) = load(pod, || black_hole(&second.net, true));
        holes.push(seconds);
        lost += failures;
        black_hole(&second.net, false);
        is_up();
    }
    figure("requests that failed as a back end was black-holed", lost as f64, "", None);
    figure("until no request is slowed by a black hole, median", median(holes.clone()), "s", None);
    figure("  worst", holes.into_iter().fold(0.0, f64::max), "s", Some(3.0))
        & figure(&format!("requests that failed over {ROUNDS} kills, of {made}"), failed as f64, "", Some(0.0))
}
