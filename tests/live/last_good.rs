//! The last good settings of a real kubelet and of real static pods: `hook diff`, `hook restore` and
//! `restore = "auto"`.

use crate::lab::clusters::{
    self, APISERVER, EXTRA_ARGS, KUBELET_ANSWERS, KUBELET_CONFIG, PODS, SCHEDULER,
    add_kubelet_flags, await_up, command_line, kubectl,
};
use crate::lab::{Lab, Machine, await_record, await_refusal, cluster};
use crate::support::{CONFIG, STATE, pki};

/// No file tells that the machine has less.
const TOO_MUCH: &str = "--kube-reserved=memory=9000Gi";

fn await_failure(node: &Machine, unit: &str) {
    node.until(
        120,
        &format!("test $(systemctl show --value -p NRestarts {unit}) -gt 0"),
    );
}

#[test]
fn a_kubelet_that_was_broken_by_hand_is_restored_by_a_person_and_then_unattended() {
    let lab = Lab::new();
    let (_control_plane, node) = clusters::kubeadm_with_worker(&lab);
    let good = node.read(EXTRA_ARGS);
    node.sh("hook restore").exits(2).says("no last good");
    node.ok("hook-install --wire-only");
    await_record(&node, "kubelet");
    node.sh("hook diff").exits(0).says("kubelet: unchanged");
    assert_eq!(
        node.ok(&format!(
            "cd {STATE}; stat -c %a last-good last-good/kubelet.json"
        )),
        "700\n600"
    );

    // The process still runs on the last good settings, so it is not restarted.
    let pid = node.pid_of("kubelet");
    add_kubelet_flags(&node, TOO_MUCH);
    node.sh("hook restore --json").exits(0).restarts(&[]);
    assert_eq!(node.pid_of("kubelet"), pid);

    add_kubelet_flags(&node, TOO_MUCH);
    node.ok("systemctl restart kubelet");
    await_failure(&node, "kubelet");
    node.sh("hook diff")
        .exits(1)
        .says("--kube-reserved: (not set) -> memory=9000Gi  (/etc/default/kubelet:1)");
    node.sh("hook restore kubelet --dry-run --json")
        .exits(0)
        .restarts(&["kubelet"]);
    assert_ne!(node.read(EXTRA_ARGS), good);
    node.sh("hook restore kubelet --json")
        .exits(0)
        .restarts(&["kubelet"]);
    assert_eq!(node.read(EXTRA_ARGS), good);
    node.ok("curl -sf 127.0.0.1:10248/healthz");
    node.sh("hook undo --dry-run").exits(0).says(TOO_MUCH);

    node.write(CONFIG, "restore = \"auto\"\n");
    node.ok("systemctl stop containerd");
    add_kubelet_flags(&node, TOO_MUCH);
    node.ok("systemctl restart kubelet");
    await_refusal(&node, "the container runtime is down");
    node.ok(&format!(
        "mv {KUBELET_CONFIG} /root; systemctl start containerd"
    ));
    await_refusal(&node, "would fail too");
    assert!(!node.has(KUBELET_CONFIG));
    assert_ne!(node.read(EXTRA_ARGS), good);

    node.ok(&format!("mv /root/config.yaml {KUBELET_CONFIG}"));
    node.until(120, &format!("! grep -q 9000Gi {EXTRA_ARGS}"));
    node.until(120, KUBELET_ANSWERS);
    assert_eq!(node.read(EXTRA_ARGS), good);
    node.sh("hook check").says("restored automatically");

    // As `kubeadm reset` leaves a node.
    node.ok("systemctl stop kubelet; rm -r /etc/kubernetes/* /var/lib/kubelet/{pki,config.yaml}");
    node.sh("hook restore --force").exits(2).says("is void");
}

#[test]
fn a_static_pod_is_recorded_after_an_edit_and_restored_only_by_a_person() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.write(CONFIG, "restore = \"auto\"\n");
    node.ok("hook-install --wire-only");
    for component in PODS {
        await_record(&node, component);
    }
    // Nothing stays resident.
    node.until(300, "! systemctl is-active nodehooks-watch.service");

    let kubelet = node.pid_of("kubelet");
    let add = |flag: &str| {
        let program = "    - kube-apiserver\n";
        node.edit(APISERVER, program, &format!("{program}    - {flag}\n"));
    };
    add("--event-ttl=2h");
    node.sh("hook diff").exits(1).says("--event-ttl");
    node.until(300, "hook diff");
    let good = node.read(APISERVER);

    add("--token-auth-file=/etc/kubernetes/pki/ca.crt");
    node.until(300, "grep -rqs 'token file' /var/log/pods/*kube-apiserver*");
    assert!(node.read(APISERVER).contains("token-auth-file"));
    node.sh("hook restore --json")
        .exits(0)
        .restarts(&["kube-apiserver"]);
    assert_eq!(node.read(APISERVER), good);
    node.ok(&kubectl(&node, "get --raw /readyz"));
    await_up(&node);
    assert!(command_line(&node, "kube-apiserver").contains("--event-ttl=2h"));
    assert_eq!(node.pid_of("kubelet"), kubelet);

    // Neither a mistyped tag nor a manifest that is gone stands in the way of a restore.
    node.edit(SCHEDULER, "kube-scheduler:v1.", "kube-scheduler:v11.");
    node.sh("hook restore --dry-run")
        .says("a restore leaves this edit to kube-scheduler");
    node.remove(SCHEDULER);
    node.sh("hook restore --dry-run")
        .says("a restore leaves out kube-scheduler");
}

#[test]
fn an_api_server_is_not_restored_without_its_datastore_nor_after_a_change_of_ca() {
    let lab = Lab::new();
    let node = cluster::control_plane(&lab, 1);
    // Not wired, so it is `hook repair` that records.
    node.until(
        120,
        "hook repair --only node-name; hook diff | grep 'kube-apiserver: unchanged'",
    );
    node.write(CONFIG, "restore = \"auto\"\n");
    node.ok("hook-install --wire-only; systemctl stop datastore");
    node.append("kube-apiserver", "--event-ttl=2h\n");
    let unit = cluster::APISERVER_UNIT;
    node.ok(&format!("systemctl kill --signal=KILL {unit}"));
    await_refusal(&node, "the datastore is down");
    node.sh("hook diff").exits(1);

    let other = pki::issue("/CN=another cluster", &[]).certificate;
    node.write("/etc/kubernetes/pki/ca.crt", other);
    node.sh("hook restore").exits(2).says("CA has changed");
}
