//! Real nodes whose daemons all answer: `hook check` exits 1 while one does not work, and only then.

use crate::lab::clusters::{self, EXTRA_ARGS, KUBELET_CONFIG, await_up, kubectl};
use crate::lab::{Lab, Machine};

const NETWORK: &str = "/etc/cni/net.d/10-lab.conflist";
const PAUSE: &str = "example.test/pause:1";

const DEAD_WEBHOOK: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dead}
webhooks:
- name: dead.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: gone}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-node-lease}}
  rules: [{apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [leases]}]
";

fn run_pod(control_plane: &Machine, node: &str, name: &str, image: &str, more: &str) {
    let spec = format!(r#"{{"spec":{{"nodeName":"{node}"{more}}}}}"#);
    let run = format!("run {name} --image {image} --image-pull-policy Never --overrides '{spec}'");
    control_plane.until(60, &kubectl(control_plane, &run));
}

fn await_pod(control_plane: &Machine, name: &str) {
    control_plane.until(
        120,
        &kubectl(
            control_plane,
            &format!("wait --timeout 5s --for condition=Ready pod/{name}"),
        ),
    );
}

#[track_caller]
fn names(node: &Machine, words: &str) {
    node.until(150,
        &format!("status=0; hook check >/root/said || status=$?; cat /root/said; test $status = 1; grep -F '{words}' /root/said"),
    );
}

fn start_polling(node: &Machine) {
    node.script("/root/poll", "#!/bin/sh\nwhile sleep 2; do echo >>/root/polls; hook check >/root/last 2>&1 || cat /root/last >>/root/alarms; done\n");
    node.write("/root/alarms", "");
    node.unit(
        "poll",
        "ExecStart=/root/poll\n[Install]\nWantedBy=multi-user.target",
    );
    node.ok("systemctl enable --now poll");
}

#[track_caller]
fn alarms_of(node: &Machine) -> String {
    assert!(node.read("/root/polls").len() > 3);
    node.read("/root/alarms")
}

#[test]
fn a_healthy_life_raises_no_alarm() {
    let lab = Lab::new();
    let (control_plane, worker) = clusters::kubeadm_with_worker(&lab);
    let ask = |arguments| control_plane.ok(&kubectl(&control_plane, arguments));
    start_polling(&control_plane);
    start_polling(&worker);

    run_pod(&control_plane, "w1", "good", PAUSE, "");
    await_pod(&control_plane, "good");
    run_pod(&control_plane, "w1", "bad-image", "example.test/none:1", "");
    control_plane.write(
        "/root/class.yaml",
        "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: none}\nhandler: none\n",
    );
    ask("apply -f /root/class.yaml");
    run_pod(
        &control_plane,
        "w1",
        "bad-class",
        PAUSE,
        r#","runtimeClassName":"none""#,
    );
    worker.until(
        120,
        "test $(journalctl -u kubelet | grep -c 'Error syncing pod.*CreatePodSandbox') -ge 3",
    );
    worker.sh("hook check").exits(0).says("node: Ready");

    ask("drain w1 --force --grace-period 1");
    worker.sh("hook check").exits(0).says("cordoned");
    ask("uncordon w1");
    control_plane.ok("kubeadm certs renew all");

    worker.ok("systemctl stop poll; kubeadm reset --force; rm -f /root/last; systemctl start poll; sleep 5");
    ask("delete node w1");
    let join = control_plane.ok("kubeadm token create --print-join-command");
    worker.ok(&format!("{join} --ignore-preflight-errors=all"));
    await_up(&worker);
    worker.power_off();
    let worker = worker.reboot();
    await_up(&worker);
    assert_eq!(alarms_of(&worker), "");

    assert_eq!(alarms_of(&control_plane), "");

    // In an upgrade and a boot, the daemons of the only control plane are really down for moments.
    control_plane.ok("/opt/lab/kubeadm.sh upgrade; /opt/lab/kubeadm.sh upgrade-kubelet");
    await_up(&control_plane);
    control_plane.power_off();
    let control_plane = control_plane.reboot();
    await_up(&control_plane);
    for alarm in alarms_of(&control_plane).split("cp1: kubeadm").skip(1) {
        let is_down = ["\ndown:", "\ncrash-looping:", "\nnot answering:"]
            .iter()
            .any(|it| alarm.contains(it));
        assert!(is_down, "{alarm}");
    }
    let of_worker = alarms_of(&worker);
    let mut findings = of_worker.lines().filter(|line| line.starts_with("manual"));
    assert!(
        findings.all(|line| line.contains("cannot use its API server")),
        "{of_worker}"
    );
}

#[test]
fn pods_that_cannot_start_or_lose_their_traffic_are_named_with_the_cause() {
    let lab = Lab::new();
    let (control_plane, worker) = clusters::kubeadm_with_worker(&lab);
    worker.ok("mv /usr/lib/cni/ptp /root");
    run_pod(&control_plane, "w1", "web", PAUSE, "");
    names(&worker, "last error, for default/web");
    worker
        .sh("hook check")
        .says("ptp is not in")
        .says("1 finding");
    worker.sh("hook repair").exits(0);
    worker.ok("mv /root/ptp /usr/lib/cni");
    await_pod(&control_plane, "web");
    worker.sh("hook check").exits(0);

    worker.ok("echo 0 >/proc/sys/net/ipv4/ip_forward");
    names(&worker, "sysctl -w net.ipv4.ip_forward=1");
    worker.ok("echo 1 >/proc/sys/net/ipv4/ip_forward");

    worker.ok("ip link set lo down");
    names(&worker, "ip link set lo up");
    worker.ok("ip link set lo up");

    control_plane.write("/root/hook.yaml", DEAD_WEBHOOK);
    control_plane.ok(&kubectl(&control_plane, "apply -f /root/hook.yaml"));
    names(&worker, "failed calling webhook");
    control_plane.ok(&kubectl(&control_plane, "delete -f /root/hook.yaml"));

    worker.ok("mount --bind -o noexec /var/lib/containerd /var/lib/containerd");
    run_pod(&control_plane, "w1", "denied", PAUSE, "");
    names(&worker, "/var/lib/containerd is mounted noexec");

    worker.ok(&format!("rm {NETWORK}"));
    names(&worker, "NotReady, as /etc/cni/net.d has no CNI config");
    worker
        .sh("hook check --prometheus")
        .says("nodehooks_node_condition{condition=\"Ready\"} 0");
    control_plane.ok(&kubectl(&control_plane, "delete node w1"));
    names(&worker, "has no Node for this machine");
}

#[test]
fn each_daemon_is_tried_with_its_own_kubeconfig_and_proxy() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.edit("scheduler.conf", ":6443", ":6444");
    names(&node, "kube-scheduler cannot use its API server");
    node.edit("scheduler.conf", ":6444", ":6443");

    node.append(
        EXTRA_ARGS,
        "HTTPS_PROXY=http://me:hunter%32@127.0.0.1:3128\n",
    );
    node.ok("systemctl restart kubelet");
    names(&node, "add 10.77.0.11 to NO_PROXY");
    node.sh("hook check")
        .never_says("hunter")
        .never_says("balancer");

    // A proxy that does carry the request is no fault.
    node.script("/root/proxy", include_str!("../lab/http-proxy"));
    node.ok("systemd-run /root/proxy 3128 me:hunter2");
    node.until(120, "hook check");
}

#[test]
fn what_the_next_start_would_die_of_is_refused_and_its_steps_work() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let to_static = "hook args set kubelet -- --cpu-manager-policy=static --reserved-cpus=0";
    node.sh(to_static).exits(2).says("cpu_manager_state");
    node.ok(&format!("systemctl stop kubelet; rm /var/lib/kubelet/cpu_manager_state; {to_static}; systemctl start kubelet"));
    await_up(&node);
    node.until(
        60,
        "grep static /var/lib/kubelet/cpu_manager_state && hook check",
    );
    node.sh("hook undo")
        .exits(2)
        .says("holds the policy static");

    node.append(KUBELET_CONFIG, "protectKernelDefaults: true\n");
    node.sh("hook check --only next-boot")
        .exits(1)
        .says("sysctl --system");
    let is_v1 = !node.has("/sys/fs/cgroup/cgroup.controllers");
    node.sh("hook check --track 1.35 --only kernel")
        .exits(is_v1.into());
}

#[test]
fn a_cluster_that_has_lost_its_data_is_told_so() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.ok(
        "mv /var/lib/etcd/member /root; pkill -KILL -x etcd; pkill -KILL -f '^kube-apiserver '",
    );
    names(&node, "the cluster has lost its data");
}
