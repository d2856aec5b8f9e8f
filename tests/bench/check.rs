//! `hook check` on a real kubeadm control plane, healthy and dead; and an automatic restore.

use std::time::Instant;

use crate::lab::{Lab, Machine, await_record, clusters};
use crate::support::CONFIG;
use crate::{figure, median};

const PAIRS: usize = 60;
const READYZ: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw /readyz";

pub fn measure() -> bool {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.until(
        120,
        "hook check | grep '^running: .*scheduler' && hook check",
    );
    let mut met = side_by_side(&node, "with the kubelet's version not stored", 2.0);
    node.ok("hook repair");
    met &= side_by_side(&node, "with the kubelet's version stored", 1.0);
    met &= automatic_restore(&node);

    node.ok("kill -STOP $(pgrep --full '^(kube-|/usr/bin/kubelet|etcd |/usr/bin/containerd$)')");
    met &= on_a_dead_node(&node, "hook check with every daemon frozen");
    node.net.block("meta l4proto tcp drop");
    met & on_a_dead_node(&node, "the same with every address a black hole")
}

/// The clock is read inside the container, so that entering it is not counted.
fn side_by_side(node: &Machine, condition: &str, goal: f64) -> bool {
    let printed = node.ok(&format!(
        "timed() {{ local start=${{EPOCHREALTIME/./}}; \"$@\" >/dev/null; took=$((${{EPOCHREALTIME/./}} - start)); }}
         for _ in $(seq {}); do
             timed hook check; ours=$took; timed {READYZ}; echo $ours $took
             timed {READYZ}; theirs=$took; timed hook check; echo $took $theirs
         done",
        PAIRS / 2
    ));
    let mut ratios = Vec::new();
    let mut milliseconds = Vec::new();
    for pair in printed.lines() {
        let (ours, theirs) = pair.split_once(' ').unwrap();
        let [ours, theirs] = [ours, theirs].map(|time| time.parse::<f64>().unwrap());
        ratios.push(ours / theirs);
        milliseconds.push(theirs / 1000.0);
    }
    figure(
        "kubectl get --raw /readyz",
        median(milliseconds),
        "ms",
        None,
    );
    let name = format!("hook check against it, {condition}");
    figure(&name, median(ratios), "times", Some(goal))
}

/// Counted from the restart, which is a little before the first failure.
fn automatic_restore(node: &Machine) -> bool {
    node.write(CONFIG, "restore = \"auto\"\n");
    node.ok("hook-install --wire-only; systemctl restart kubelet");
    await_record(node, "kubelet");
    node.append(
        "/var/lib/kubelet/config.yaml",
        "kubeReserved: {memory: 9000Gi}\n",
    );
    let start = Instant::now();
    node.ok("systemctl restart kubelet");
    node.until(
        120,
        "! grep 9000Gi /var/lib/kubelet/config.yaml && curl -sf 127.0.0.1:10248/healthz",
    );
    let took = start.elapsed().as_secs_f64();
    node.until(120, "hook check");
    figure(
        "from a bad edit's restart to a restored kubelet",
        took,
        "s",
        Some(30.0),
    )
}

fn on_a_dead_node(node: &Machine, name: &str) -> bool {
    let start = Instant::now();
    node.sh("hook check").exits(1);
    figure(name, start.elapsed().as_secs_f64(), "s", Some(10.0))
}
