//! What `hook check` finds in config files. Each verdict is that of the real daemon.

use crate::config_files::PROXY_HEAD;
use crate::support::{Role, Tree};

const KUBELET: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const SCHEDULER: &str =
    "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
const CHECK: &str = "hook check --only config-files";

fn with_config(version: &str, component: &str, text: &str) -> Tree {
    let node = Tree::microk8s(version, Role::ControlPlane);
    node.append(component, "--config=${SNAP_DATA}/args/c.yaml\n")
        .write("c.yaml", text);
    node
}

fn kubelet(version: &str, fields: &str) -> Tree {
    with_config(version, "kubelet", &format!("{KUBELET}{fields}\n"))
}

#[test]
fn what_stops_the_kubelet_is_named_with_its_line() {
    for (fields, problem) in [
        ("maxPods: 'hunter2'", "maxPods cannot hold this text"),
        ("clusterDNS: 10.96.0.10", "write a list"),
        ("kubeReserved: {cpu: 1}", "write text, in quotes"),
        ("syncFrequency:", "cannot hold an empty value"),
        ("reservedMemory: [{limits: {memory: 1GB}}]", "a quantity"),
        (" maxPods: hunter2", "not valid YAML"),
        ("shutdownGracePeriodCriticalPods: 30s", "no longer than"),
        ("imageMaximumGCAge: 1m", "longer than imageMinimumGCAge"),
        ("memorySwap: {swapBehavior: UnlimitedSwap}", "NoSwap or"),
        ("maxParallelImagePulls: 2\nserializeImagePulls: on", "be 1"),
        ("reservedMemory: [{limits: {cpu: 1}}]", "only for memory"),
        ("podLogsDir: /logs/", "no spare slash"),
    ] {
        let run = kubelet("1.31.4", fields).run(CHECK).exits(1);
        run.says("c.yaml:3").says(problem).never_says("hunter2");
    }
}

#[test]
fn what_the_kubelet_accepts_is_no_fault() {
    for fields in [
        "serializeImagePulls: no",
        "maxPods: x\nmaxPods: 1",
        "MaxPods: x",
        "podLogsDir: logs",
        "maxParallelImagePulls: 5",
        "cpuCFSQuotaPeriod:\nlogging: {flushFrequency: 0}\nimageMaximumGCAge: 0s",
        "shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 30s",
        "clusterDNS: [\n10.96.0.10\n]",
        "clusterDomain: \"a\"#b",
    ] {
        let node = kubelet("1.31.4", fields);
        node.run("hook check --only config-files --only args-syntax")
            .exits(0);
    }
}

#[test]
fn an_unknown_field_is_a_note_except_to_the_scheduler() {
    let run = kubelet("1.25.3", "maxPod: 1\nmode: x\npodLogsDir: x").run(CHECK);
    run.exits(0)
        .says("write maxPods")
        .says("indent it as authorization.mode")
        .says("until 1.30");
    let proxy = with_config("1.31.4", "kube-proxy", &format!("{PROXY_HEAD}mod: ipvs\n"));
    proxy.run(CHECK).exits(0).says("write mode");
    for (fields, problem) in [
        ("paralelism: 1", "write parallelism"),
        ("parallelism: 1\nparallelism: 2", "given twice"),
        ("percentageOfNodesToScore: 101", "from 0 to 100"),
        ("extenders: [{prioritizeVerb: a}]", "a weight"),
        ("profiles: [{}, {schedulerName: a}]", "schedulerName"),
    ] {
        let text = format!("{SCHEDULER}{fields}\n");
        let scheduler = with_config("1.31.4", "kube-scheduler", &text);
        scheduler.run(CHECK).exits(1).says(problem);
        let uncovered = with_config("1.99.0", "kube-scheduler", &text);
        uncovered.run(CHECK).exits(0).says(problem);
    }
}

#[test]
fn an_api_version_and_a_gate_are_judged_by_track() {
    let beta = SCHEDULER.replace("/v1", "/v1beta2");
    let node = with_config("1.25.3", "kube-scheduler", &beta);
    node.run(CHECK).exits(0);
    let node = with_config("1.28.0", "kube-scheduler", &beta);
    node.run(CHECK)
        .exits(1)
        .says("`apiVersion: kubescheduler.config.k8s.io/v1`");

    let node = kubelet("1.29.4", "imageMaximumGCAge: 1h");
    node.run(CHECK).exits(1).says("the gate ImageMaximumGCAge");
    node.append("kubelet", "--feature-gates=ImageMaximumGCAge=true\n");
    node.run(CHECK).exits(0);
}

#[test]
fn a_file_that_is_no_config_is_fatal() {
    for component in ["kubelet", "kube-proxy", "kube-scheduler"] {
        for (text, problem) in [
            ("# nothing\n", "has no kind"),
            ("kind: Pod\n", "write `kind: Kube"),
            ("{\"kind\": \"a\",}", "not valid JSON"),
            ("- a\n", "not a map"),
        ] {
            let node = with_config("1.31.4", component, text);
            node.run(CHECK).exits(1).says(problem);
        }
        let node = with_config("1.31.4", component, "");
        node.remove("c.yaml");
        let run = node.run("hook check").exits(1);
        run.says("c.yaml is missing");
        node.write("c.yaml/inner", "");
        node.run(CHECK).exits(1).says("c.yaml is a folder");
    }
}

#[test]
fn drop_ins_are_judged_as_they_are_merged() {
    let node = kubelet("1.34.3", "shutdownGracePeriodCriticalPods: 5s");
    node.append("kubelet", "--config-dir=args/conf.d\n");
    let first = "maxPods: x\nsyncFrequency:\nshutdownGracePeriod: 9s\n";
    node.write("conf.d/1.conf", format!("{KUBELET}{first}"));
    node.run(CHECK).exits(1).says("1.conf:3");
    node.write("conf.d/2.conf", format!("{KUBELET}maxPods: 9\n"));
    node.run(CHECK).exits(0);
    node.write("conf.d/3.conf", "maxPods: 9\n");
    node.run(CHECK).exits(1).says("has no kind");
}

#[test]
fn a_static_pods_file_is_read_through_its_mount() {
    let node = Tree::kubeadm(Role::ControlPlane);
    let manifest = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: kube-scheduler\n    \
        image: kube-scheduler:v1.31.4\n    command: [kube-scheduler, --config=/in/c.yaml]\n    \
        volumeMounts: [{name: c, mountPath: /in}]\n  volumes: [{name: c, hostPath: {path: /srv}}]\n";
    node.write("/etc/kubernetes/manifests/kube-scheduler.yaml", manifest)
        .write("/srv/c.yaml", format!("{SCHEDULER}parallelism: 0\n"));
    node.run(CHECK).exits(1).says("/srv/c.yaml:3");
    node.write("/srv/c.yaml", SCHEDULER);
    node.run(CHECK).exits(0);
    let unmounted = manifest.replace("--config=/in", "--config=/srv");
    node.write("/etc/kubernetes/manifests/kube-scheduler.yaml", unmounted);
    node.run(CHECK).exits(1).says("outside the pod's mounts");
}
