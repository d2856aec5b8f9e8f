//! The kubelet's and kube-proxy's config files.

use serde_json::{Value, json};

use crate::support::{KUBELITE, MICROK8S, Role, Tree};

const HEAD: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
pub const PROXY_HEAD: &str =
    "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n";
const KUBEADMS: &str = "/var/lib/kubelet/config.yaml";

fn kubelet(version: &str, fields: &str) -> Tree {
    let node = Tree::microk8s(version, Role::Worker);
    node.append("kubelet", "--config=${SNAP_DATA}/args/kubelet.yaml\n")
        .write("kubelet.yaml", format!("{HEAD}{fields}"));
    node
}

fn add_drop_in(node: &Tree, name: &str, fields: &str) {
    if !node.read("kubelet").contains("--config-dir") {
        node.append("kubelet", "--config-dir=args/conf.d\n");
    }
    node.write(&format!("conf.d/{name}"), format!("{HEAD}{fields}"));
}

fn proxy(fields: &str) -> Tree {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    node.append("kube-proxy", "--config=${SNAP_DATA}/args/proxy.yaml\n")
        .write("proxy.yaml", format!("{PROXY_HEAD}{fields}"));
    node
}

fn get(node: &Tree, component: &str, flag: &str) -> Value {
    node.run(&format!("hook args get {component} -- {flag}"))
        .json()["flags"][flag]
        .take()
}

#[test]
fn drop_ins_merge_in_the_kubelets_order_and_a_flag_wins() {
    let node = kubelet(
        "1.31.4",
        "maxPods: 90\nkubeReserved: {cpu: '1'}\ntlsCertFile: a.crt\nsyncFrequency: 0s\n",
    );
    add_drop_in(
        &node,
        "10/.inner.conf",
        "maxPods: 100\nkubeReserved: {pid: '9'}\n",
    );
    add_drop_in(&node, "10-pods.conf", "maxPods: 150\nkubeReserved:\n");
    add_drop_in(&node, "20.yaml", "maxPods: 1\n");
    let got = node.run("hook args get kubelet").exits(0).json();
    assert_eq!(got["flags"]["--max-pods"], "150");
    let file = format!("{MICROK8S}/args/conf.d/10-pods.conf");
    assert_eq!(
        got["origins"]["--max-pods"],
        json!({"file": file, "line": 3})
    );
    assert_eq!(got["flags"]["--kube-reserved"], "cpu=1,pid=9");
    assert_eq!(
        got["flags"]["--tls-cert-file"],
        format!("{MICROK8S}/args/a.crt")
    );
    assert_eq!(got["flags"]["--sync-frequency"], Value::Null);

    node.run("hook args set kubelet -- --max-pods=150 --kube-reserved=pid=9,cpu=1")
        .exits(0)
        .changes_nothing();
    node.run("hook args set kubelet -- --max-pods=7")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert!(node.read("kubelet").contains("--max-pods=7"));
    assert_eq!(get(&node, "kubelet", "--max-pods"), "7");
    node.run("hook args unset kubelet -- --max-pods")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert_eq!(get(&node, "kubelet", "--max-pods"), Value::Null);
    assert_eq!(
        node.read("conf.d/10-pods.conf"),
        format!("{HEAD}kubeReserved:\n")
    );
}

#[test]
fn a_version_without_drop_ins_reads_none() {
    let node = kubelet("1.27.1", "maxPods: 90\n");
    add_drop_in(&node, "a.conf", "maxPods: 100\n");
    assert_eq!(get(&node, "kubelet", "--max-pods"), "90");
}

#[test]
fn a_flag_says_what_it_drops_and_what_default_it_shifts() {
    let node = kubelet("1.31.4", "systemReserved: {cpu: '1', pid: '9'}\n");
    node.run("hook args set kubelet -- --system-reserved=cpu=2")
        .exits(0)
        .says("and so drops pid;");
    node.run("hook args unset kubelet -- --config")
        .exits(0)
        .says("--authorization-mode defaults to AlwaysAllow");
}

#[test]
fn a_repeated_flag_keeps_the_item_that_the_file_had() {
    let node = kubelet("1.31.4", "allowedUnsafeSysctls: [net.a]\n");
    node.run(
        "hook args set kubelet -- --allowed-unsafe-sysctls=net.a --allowed-unsafe-sysctls=net.b",
    )
    .exits(0);
    assert_eq!(
        get(&node, "kubelet", "--allowed-unsafe-sysctls"),
        "net.a,net.b"
    );
}

#[test]
fn kube_proxy_gets_a_field_for_a_flag_that_it_ignores() {
    let node = proxy("mode: \"\" # stock\nconntrack:\n  min: 1\n");
    node.append(
        "kube-proxy",
        "--proxy-mode=iptables\n--feature-gates=CSIMigration=true\n",
    );
    let flags = node.read("kube-proxy");
    assert_eq!(get(&node, "kube-proxy", "--proxy-mode"), Value::Null);
    node.run("hook check").exits(0);
    node.run("hook args set kube-proxy -- --proxy-mode=ipvs --conntrack-max-per-core=0")
        .exits(0)
        .says("kube-proxy ignores --proxy-mode")
        .restarts(&[KUBELITE]);
    assert_eq!(
        node.read("proxy.yaml"),
        format!("{PROXY_HEAD}mode: \"ipvs\" # stock\nconntrack:\n  min: 1\n  maxPerCore: 0\n")
    );
    assert_eq!(node.read("kube-proxy"), flags);
    node.run("hook args set kube-proxy -- --conntrack-min=many")
        .exits(2)
        .says("must be a number");
    node.run("hook args unset kube-proxy -- --feature-gates")
        .exits(0)
        .restarts(&[]);
}

#[test]
fn a_harmless_gate_goes_before_a_start_and_another_waits_for_a_person() {
    let node = kubelet(
        "1.31.4",
        "featureGates:\n  CSIMigration: true\n  KMSv2: false\n",
    );
    add_drop_in(&node, "a.conf", "featureGates: {CSIMigration: yes}\n");
    node.run("hook-refresh --pre-start");
    assert_eq!(
        node.read("kubelet.yaml"),
        format!("{HEAD}featureGates:\n  KMSv2: false\n")
    );
    assert_eq!(node.read("conf.d/a.conf"), HEAD);
    node.run("hook repair").exits(0).restarts(&[KUBELITE]);
    assert_eq!(node.read("kubelet.yaml"), HEAD);
}

#[test]
fn an_overridden_locked_gate_is_fatal_only_from_1_32() {
    let overridden = |version, gate| {
        let node = kubelet(version, &format!("featureGates:\n  {gate}: false\n"));
        node.append("kubelet", format!("--feature-gates={gate}=true\n"));
        node
    };
    overridden("1.31.4", "KMSv2").run("hook check").exits(0);
    let node = overridden("1.33.4", "SidecarContainers");
    node.run("hook check").exits(1).says("kubelet.yaml:4");
    node.run("hook-refresh --pre-start");
    assert_eq!(node.read("kubelet.yaml"), HEAD);
}

#[test]
fn undo_puts_a_gate_back_beside_someone_elses_edit() {
    for fields in [
        "maxPods: 90\nfeatureGates:\n  CSIMigration: true # old\nport: 1\n",
        "featureGates:\n  CSIMigration: yes\n  MemoryQoS: true\nmaxPods: 90\n",
        "maxPods: 90\nfeatureGates: {MemoryQoS: true, CSIMigration: true}\n",
    ] {
        let node = kubelet("1.31.4", fields);
        node.run("hook repair").exits(0);
        node.edit("kubelet.yaml", "90", "91");
        node.run("hook undo --force").exits(0);
        assert_eq!(
            node.read("kubelet.yaml"),
            format!("{HEAD}{}", fields.replace("90", "91"))
        );
    }
}

#[test]
fn on_kubeadm_an_edit_names_the_config_map() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(
        KUBEADMS,
        format!("{HEAD}maxPods: 9\nfeatureGates:\n  AppArmor: true\n"),
    );
    node.run("hook check")
        .exits(1)
        .says("kubelet-config ConfigMap");
    node.run("hook repair").exits(0).restarts(&["kubelet"]);
    node.run("hook args unset kubelet -- --max-pods")
        .exits(0)
        .says("kubelet-config ConfigMap");
    assert_eq!(node.read(KUBEADMS), HEAD);
}

#[test]
fn a_file_that_cannot_be_read_is_a_finding_and_odd_yaml_is_none() {
    let odd = "maxPods: 1\nmaxPods: &n 2\npodsPerCore: *n\n---\n[\n";
    let node = kubelet("1.31.4", odd);
    node.run("hook check").exits(0);
    assert_eq!(get(&node, "kubelet", "--pods-per-core"), "2");

    let node = kubelet("1.31.4", "maxPods: hunter2: x\n");
    node.run("hook check")
        .exits(1)
        .finds("config-files", "manual", "kubelet.yaml:3")
        .never_says("hunter2");
    node.run("hook args unset kubelet -- --max-pods")
        .exits(2)
        .says("kubelet.yaml:3");
    node.remove("kubelet.yaml");
    node.run("hook check")
        .exits(1)
        .finds("args-syntax", "manual", "kubelet.yaml is missing");

    kubelet("1.31.4", "featureGates: {MemoryQoS: \"true\"}\n")
        .run("hook check")
        .finds("removed-flags", "manual", "neither true nor false");
}

#[test]
fn a_path_into_a_revision_is_fixed_in_the_file() {
    let node = kubelet("1.31.4", "tlsCertFile: /var/snap/microk8s/1/args/a.crt\n");
    node.write("a.crt", "")
        .run("hook repair --only revision-paths")
        .exits(0);
    assert_eq!(
        node.read("kubelet.yaml"),
        format!("{HEAD}tlsCertFile: {MICROK8S}/args/a.crt\n")
    );
}

#[test]
fn a_patch_goes_by_the_value_in_force() {
    let node = kubelet("1.31.4", "maxPods: 90\npodsPerCore: 2\n");
    let flags = node.read("kubelet");
    let patch = "summary = 's'\n[[edit]]\ncomponent = 'kubelet'\nflag = '--max-pods'\nset = 90\n\
        [[edit]]\ncomponent = 'kubelet'\nflag = '--pods-per-core'\nremove = true\nif-value = 2\n";
    node.write("/etc/nodehooks/patches.d/p.toml", patch);
    node.run("hook repair").exits(0).restarts(&[KUBELITE]);
    assert_eq!(node.read("kubelet"), flags);
    assert_eq!(node.read("kubelet.yaml"), format!("{HEAD}maxPods: 90\n"));
    node.run("hook repair").exits(0).changes_nothing();
}

#[test]
fn a_gate_that_is_too_new_is_to_be_removed_from_where_it_is_written() {
    const FIELD: &str = "featureGates: {AtomicFIFO: true}\n";
    const FLAG: &str = "--feature-gates=AtomicFIFO=true\n";
    for (field, flag, place) in [
        (FIELD, "", "featureGates"),
        ("", FLAG, "--feature-gates"),
        (FIELD, FLAG, "--feature-gates and featureGates"),
    ] {
        kubelet("1.31.4", field)
            .append("kubelet", flag)
            .run("hook check")
            .finds("removed-flags", "manual", &format!("from {place}, or"));
    }
}
