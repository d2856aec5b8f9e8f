//! A kubeadm control plane behind a balancer that drops what comes from the node itself.

use crate::lab::cluster::VERSION;
use crate::lab::{Lab, Machine, kubeadm, until};
use crate::support::CONFIG;

const BALANCER: &str = "10.77.0.5:6443";
const LOCAL: &str = "kubelet.server = \"local\"\n";
const BALANCER_CONFIG: &str = "
listen api
  bind :6443
  timeout connect 1s
  server cp1 10.77.0.11:6443
";

fn behind_a_balancer_that_drops_it(lab: &Lab) -> Machine {
    let balancer = lab.net("lb", 5);
    let config = lab.folder.path().join("lb.cfg");
    fs_err::write(&config, BALANCER_CONFIG).unwrap();
    lab.spawn(&balancer, &format!("haproxy -db -f {}", config.display()));
    balancer.block("ip saddr 10.77.0.11 tcp dport 6443 drop");

    let node = kubeadm::control_plane(lab, BALANCER);
    kubeadm::start_apiserver(&node);
    let client = lab.net("client", 100);
    until("the balancer to serve other hosts", 120, || {
        client.succeeds(&format!("curl -sfk -m 2 https://{BALANCER}/readyz"))
    });
    node
}

#[test]
fn before_the_apiserver_is_up_only_force_switches() {
    let lab = Lab::new();
    let node = kubeadm::control_plane(&lab, BALANCER);
    node.write(CONFIG, LOCAL);
    node.sh("hook repair --json --only local-apiserver")
        .exits(1)
        .says("--force")
        .changes_nothing();
    node.sh("hook repair --json --only local-apiserver --force --dry-run")
        .exits(0)
        .says("+    server: https://10.77.0.11:6443");
}

#[test]
fn the_kubelet_registers_after_the_switch_to_its_own_apiserver() {
    let lab = Lab::new();
    let node = behind_a_balancer_that_drops_it(&lab);
    let original = node.read("kubelet.conf");
    let get_node = kubeadm::kubectl("get node cp1");
    node.sh("hook check --json")
        .exits(1)
        .finds("local-apiserver", "manual", LOCAL.trim())
        .says(VERSION);
    node.sh(&get_node).exits(1).says("NotFound");

    node.write(CONFIG, LOCAL);
    // An unattended run only reports it.
    node.sh("hook-install --json")
        .exits(0)
        .finds("local-apiserver", "fixable", "10.77.0.11")
        .changes_nothing();
    node.sh("hook repair --json")
        .exits(0)
        .finds("local-apiserver", "fixed", "10.77.0.11")
        .restarts(&["kubelet"]);
    assert_eq!(
        node.read("kubelet.conf"),
        original.replace(BALANCER, "10.77.0.11:6443")
    );
    node.until(120, &get_node);
}

#[test]
fn the_way_back_to_the_balancer_is_refused_while_it_does_not_work() {
    let lab = Lab::new();
    let node = behind_a_balancer_that_drops_it(&lab);
    node.write(CONFIG, LOCAL);
    node.ok("hook repair --only local-apiserver --no-restart");

    node.write(CONFIG, "kubelet.server = \"shared\"\n");
    node.sh("hook repair --json --only local-apiserver --no-restart")
        .exits(1)
        .says("does not work at 10.77.0.5:6443")
        .changes_nothing();
}
