//! Whole clusters: one that real kubeadm has made, and MicroK8s' layout around the real daemons.
//! Each test boots its own copy, on which nodehooks is installed but has never run.

mod disks;

use super::cluster::VERSION;
use super::{Lab, Machine, await_record, sh};
use crate::support::MICROK8S;

pub const PODS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
pub const EXTRA_ARGS: &str = "/etc/default/kubelet";
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const APISERVER: &str = "manifests/kube-apiserver.yaml";
pub const SCHEDULER: &str = "manifests/kube-scheduler.yaml";
pub const KUBELET_ANSWERS: &str = "curl -sf -m 5 127.0.0.1:10248/healthz";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Distribution {
    Kubeadm,
    MicroK8s,
}

impl Distribution {
    fn of(node: &Machine) -> Self {
        if node.has(MICROK8S) {
            Self::MicroK8s
        } else {
            Self::Kubeadm
        }
    }
}

/// cp1 of the kubeadm cluster, at 10.77.0.11.
pub fn kubeadm(lab: &Lab) -> Machine {
    let node = boot_copy(lab, Distribution::Kubeadm, "cp1");
    await_up(&node);
    node
}

/// cp1, and its worker w1 at 10.77.0.21.
pub fn kubeadm_with_worker(lab: &Lab) -> (Machine, Machine) {
    let control_plane = kubeadm(lab);
    let worker = boot_copy(lab, Distribution::Kubeadm, "w1");
    await_up(&worker);
    (control_plane, worker)
}

/// A MicroK8s control plane cp1, at 10.77.0.11.
pub fn microk8s(lab: &Lab) -> Machine {
    let node = boot_copy(lab, Distribution::MicroK8s, "cp1");
    await_up(&node);
    node
}

fn boot_copy(lab: &Lab, distribution: Distribution, name: &str) -> Machine {
    sh(&format!(
        "mkdir {0}; cp -a {1} {0}/upper",
        lab.folder.path().join(name).display(),
        disks::of(distribution).join(name).display()
    ));
    let node = boot(lab, distribution, name);
    node.install_binaries();
    node
}

fn boot(lab: &Lab, distribution: Distribution, name: &str) -> Machine {
    let net = lab.net(name, if name == "cp1" { 11 } else { 21 });
    // Kubernetes finds a node's address by its default route. This one has no gateway, and ends at the lab's switch.
    net.ok("ip route add default dev eth0");
    let args = match distribution {
        Distribution::Kubeadm => "/etc/kubernetes".to_owned(),
        Distribution::MicroK8s => format!("{MICROK8S}/args"),
    };
    Machine::boot(lab.folder.path().join(name), net, name, &args)
}

fn is_control_plane(node: &Machine) -> bool {
    node.name == "cp1"
}

/// A command that asks as the administrator, or on a worker as the kubelet.
pub fn kubectl(node: &Machine, arguments: &str) -> String {
    let kubeconfig = match Distribution::of(node) {
        Distribution::MicroK8s => &format!("{MICROK8S}/credentials/client.config"),
        Distribution::Kubeadm if is_control_plane(node) => "/etc/kubernetes/admin.conf",
        Distribution::Kubeadm => "/etc/kubernetes/kubelet.conf",
    };
    format!(
        "/opt/kubernetes/{VERSION}/bin/kubectl --kubeconfig {kubeconfig} --request-timeout 10s {arguments}"
    )
}

/// Waits until every daemon answers and the node is Ready. It does not ask nodehooks.
#[track_caller]
pub fn await_up(node: &Machine) {
    node.until(240, KUBELET_ANSWERS);
    if is_control_plane(node) {
        for port in [10257, 10259] {
            node.until(240, &format!("curl -sfk https://127.0.0.1:{port}/healthz"));
        }
    }
    node.until(240, &kubectl(node, "get --raw /readyz"));
    // The datastore still holds the Ready of the boot before.
    let status = r#"{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}"#;
    let ask = format!("get node {} -o jsonpath='{status}'", node.name);
    node.until(
        240,
        &format!(
            r#"test "$({})" = "$(cat /proc/sys/kernel/random/boot_id) True""#,
            kubectl(node, &ask)
        ),
    );
}

/// Wires the node, and waits until its settings are recorded and `hook check` finds nothing.
#[track_caller]
pub fn wire(node: &Machine) {
    node.ok("hook-install --wire-only");
    await_record(node, "kubelet");
    if is_control_plane(node) {
        for component in PODS {
            await_record(node, component);
        }
    }
    node.until(120, "hook check");
}

/// Gives kubeadm's kubelet further flags, by hand.
pub fn add_kubelet_flags(node: &Machine, flags: &str) {
    let stock = "--oom-score-adj=0";
    node.edit(EXTRA_ARGS, stock, &format!("{stock} {flags}"));
}

/// The process id and the arguments of a static pod.
pub fn command_line(node: &Machine, component: &str) -> String {
    node.ok(&format!("pgrep --list-full --full '^{component} '"))
}
