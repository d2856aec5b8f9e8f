//! Changes to a real kubeadm cluster: in the editor, before an upgrade, and in kubeadm's own file.

use crate::lab::clusters::{
    self, APISERVER, KUBELET_CONFIG, PODS, await_up, command_line, kubectl,
};
use crate::lab::{Lab, Machine};
use crate::support::Ran;

const POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n";
const AUDIT_FLAGS: &str = r"/- kube-apiserver$/a\    - --audit-policy-file=/etc/audit/policy.yaml\n    - --audit-log-path=/etc/audit/log";
const AUDIT_MOUNT: &str = r"/^    volumeMounts:/a\    - {name: audit, mountPath: /etc/audit}
/^  volumes:/a\  - {name: audit, hostPath: {path: /etc/audit}}";

fn edit(node: &Machine, component: &str, sed_script: &str) -> Ran {
    node.write("/root/edit.sed", format!("{sed_script}\n"));
    node.sh(&format!(
        "EDITOR='sed -i -f /root/edit.sed' hook edit {component} </dev/null"
    ))
}

#[test]
fn audit_logging_is_switched_on_in_the_editor_and_named_before_an_upgrade() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.sh("hook check --track 1.34")
        .exits(0)
        .never_says("kubeadm-upgrade");
    node.write("/etc/audit/policy.yaml", POLICY);
    edit(&node, "kube-apiserver", AUDIT_FLAGS)
        .exits(2)
        .says("outside the pod's mounts");

    let before = command_line(&node, "kube-apiserver");
    edit(&node, "kube-apiserver", AUDIT_MOUNT)
        .exits(0)
        .says("restart kube-apiserver: done");
    assert_ne!(command_line(&node, "kube-apiserver"), before);
    edit(&node, "kube-apiserver", AUDIT_FLAGS).exits(0);
    node.until(30, "test -s /etc/audit/log");

    node.ok("hook args set kubelet -- podPidsLimit=4096");
    node.append(KUBELET_CONFIG, "maxPods: 99\n");
    node.sh("hook check --track 1.34 --json")
        .exits(1)
        .finds("kubeadm-upgrade", "manual", "name: audit-log-path")
        .finds("kubeadm-upgrade", "manual", "apiServer.extraVolumes")
        .finds("kubeadm-upgrade", "manual", "podPidsLimit: 4096")
        .finds("kubeadm-upgrade", "note", "maxPods: 99");
    assert!(node.read(APISERVER).contains("--audit-log-path"));
}

#[test]
fn an_upgrade_is_judged_by_the_config_map_that_it_writes_from() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let gate = "s/^    apiServer: {}/    apiServer: {extraArgs: [{name: feature-gates, value: PodDisruptionConditions=true}]}/";
    let [get, replace] = [
        "-n kube-system get configmap kubeadm-config -o yaml",
        "replace -f -",
    ]
    .map(|it| kubectl(&node, it));
    node.ok(&format!("{get} | sed '{gate}' | {replace}"));
    node.sh("hook check --track 1.34")
        .exits(1)
        .says("kubeadm-config:")
        .says("PodDisruptionConditions");
    node.sh("hook check --track 1.35 --only removed-flags")
        .exits(0)
        .says("the upgrade takes it out by itself");

    node.ok("iptables -I INPUT -p tcp --dport 6443 -j REJECT");
    node.sh("hook check --track 1.34")
        .exits(0)
        .says("could not check the ConfigMap");
}

#[test]
fn the_pods_are_restarted_after_their_certificates_are_renewed() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    let all = [&PODS[..], &["etcd", "/usr/bin/kubelet"]].concat();
    let processes = || Vec::from_iter(all.iter().map(|it| command_line(&node, it)));
    let before = processes();
    node.ok("kubeadm certs renew all; hook restart kube-scheduler kube-controller-manager kube-apiserver etcd kubelet");
    assert!(processes().iter().zip(&before).all(|(new, old)| new != old));
    await_up(&node);

    node.ok("systemctl stop kubelet");
    node.sh("hook restart kube-scheduler")
        .exits(2)
        .says("no working kubelet");
    node.ok("ln -sf /bin/false /usr/bin/kubelet");
    node.sh("hook restart kubelet")
        .exits(3)
        .says("does not work");
}

/// Each seeded configuration is judged as a file, and again as the manifests that kubeadm writes from it.
#[test]
fn the_verdict_on_a_file_is_that_on_kubeadms_manifests() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.script("/root/agreement", include_str!("../lab/kubeadm-agreement"));
    node.sh("systemctl stop kubelet; /root/agreement 1 80")
        .exits(0)
        .says(" 0 disagree")
        .never_says(" 0 fatal")
        .never_says(" 0 sound");
}
