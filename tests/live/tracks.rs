//! The tables and the repaired files, against real binaries.

use crate::lab::{REPO, kubernetes, sh};
use crate::support::{Ran, Role, Tree};

const COMPONENTS: [&str; 5] = [
    "kubelet",
    "kube-proxy",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// Flags are parsed before --version is honoured, so no daemon starts. The kubelet checks its gates
/// only later, and is stopped after that by a missing configuration file.
fn accepts(version: &str, node: &Tree, component: &str) -> Ran {
    let text = node.read(component).replace('"', "");
    let program = kubernetes(version).join(component);
    let mut words = vec!["--net", program.to_str().unwrap()];
    for line in text.lines() {
        if !line.starts_with('#') {
            words.extend(line.split(' '));
        }
    }
    words.push("--version");
    Ran::of(&duct::cmd("unshare", words))
}

const LOGGING: &str = "--logtostderr --log-dir /var/log\n";

/// Each of `COMPONENTS` rejects its file with the addition, and accepts it after a repair.
fn rejected_until_repaired(version: &str, additions: [&str; 5]) {
    let node = Tree::microk8s(version, Role::ControlPlane);
    for (component, addition) in COMPONENTS.into_iter().zip(additions) {
        accepts(version, &node, component).exits(0);
        node.append(component, addition);
        let code = accepts(version, &node, component).code;
        assert_ne!(code, 0, "{component} {version} accepted {addition}");
    }
    node.run("hook repair --skip named-files").exits(0);
    for component in COMPONENTS {
        accepts(version, &node, component).exits(0);
    }
}

#[test]
fn kubernetes_1_22_rejects_old_flags_and_accepts_the_repaired_files() {
    let additions = [
        "--chaos-chance\n0\n",
        "--cleanup-ipvs\n",
        "--kubelet-https=true\n",
        "--horizontal-pod-autoscaler-use-rest-clients\n",
        "--scheduler-name=x\n",
    ];
    rejected_until_repaired("1.22.4", additions);
}

#[test]
fn kubernetes_1_25_rejects_old_flags_and_accepts_the_repaired_files() {
    let additions = [
        "--network-plugin=cni --experimental_kernel_memcg_notification\n",
        "--masquerade-all false\n",
        "--experimental-encryption-provider-config=/e\n\
         --feature-gates=RemoveSelfLink=false,APIListChunking=true\n",
        "--experimental-cluster-signing-duration 1h\n--address=127.0.0.1\n",
        "--port=0\n",
    ];
    rejected_until_repaired("1.25.3", additions);
}

#[test]
fn kubernetes_1_31_rejects_old_flags_and_accepts_the_repaired_files() {
    let additions = [
        "--container-runtime=remote\n--keep-terminated-pod-volumes\n",
        LOGGING,
        LOGGING,
        "--volume-host-cidr-denylist=10.0.0.0/8\n",
        "--lock-object-name=a\n",
    ];
    rejected_until_repaired("1.31.4", additions);
}

#[test]
fn kubernetes_1_34_rejects_old_flags_and_accepts_the_repaired_files() {
    let additions = [
        "--register-schedulable=false\n",
        "--proxy-port-range=1-2\n",
        "--cloud-provider=external\n",
        "--pod-eviction-timeout=1m\n",
        LOGGING,
    ];
    rejected_until_repaired("1.34.3", additions);
}

fn check_tables(folder: &str) -> Ran {
    let script = format!("{REPO}/tests/check-tables");
    let [old, new] = ["1.25.3", "1.34.3"].map(kubernetes);
    Ran::of(&duct::cmd!(
        "unshare", "--net", script, "--tables", folder, old, new
    ))
}

#[test]
fn the_tables_agree_with_the_binaries() {
    check_tables(&format!("{REPO}/src/kube")).exits(0);
}

#[test]
fn the_check_of_the_tables_names_each_wrong_row() {
    let wrong = Tree::empty("/");
    sh(&format!(
        "cp {REPO}/src/kube/*.tsv {}",
        wrong.root.display()
    ));
    wrong.edit(
        "removed-flags.tsv",
        "cloud-config\tkubelet\t1.34",
        "cloud-config\tkubelet\t1.35",
    );
    wrong.edit(
        "feature-gates.tsv",
        "AppArmor\t1.20\ttrue\t1.31\t1.33",
        "AppArmor\t1.20\ttrue\t1.31",
    );
    check_tables(wrong.root.to_str().unwrap())
        .exits(1)
        .says("--cloud-config")
        .says("AppArmor");
}
