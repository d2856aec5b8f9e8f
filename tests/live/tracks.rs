//! The tables and the repaired files, against real binaries.

use crate::lab::{REPO, kubernetes};
use crate::support::{Ran, Role, Tree};

const COMPONENTS: [&str; 5] = [
    "kubelet",
    "kube-proxy",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// Flags are parsed before --version is honoured, so no daemon starts. The kubelet checks its gates only later, and
/// is stopped after that by a missing configuration file.
fn accepts(version: &str, node: &Tree, component: &str) -> Ran {
    let text = node.read(component).replace('"', "");
    let words = text
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(|line| line.split(' '));
    let program = kubernetes(version).join(component);
    Ran::of(&duct::cmd(
        "unshare",
        ["--net", program.to_str().unwrap()]
            .into_iter()
            .chain(words)
            .chain(["--version"]),
    ))
}

#[test]
fn real_binaries_reject_the_old_files_and_accept_the_repaired_ones() {
    let logging = "--logtostderr --log-dir /var/log\n";
    let cases = [
        (
            "1.22.4",
            [
                "--chaos-chance\n0\n",
                "--cleanup-ipvs\n",
                "--kubelet-https=true\n",
                "--horizontal-pod-autoscaler-use-rest-clients\n",
                "--scheduler-name=x\n",
            ],
        ),
        (
            "1.25.3",
            [
                "--network-plugin=cni --experimental_kernel_memcg_notification\n",
                "--masquerade-all false\n",
                "--experimental-encryption-provider-config=/e\n--feature-gates=RemoveSelfLink=false,APIListChunking=true\n",
                "--experimental-cluster-signing-duration 1h\n--address=127.0.0.1\n",
                "--port=0\n",
            ],
        ),
        (
            "1.31.4",
            [
                "--container-runtime=remote\n--keep-terminated-pod-volumes\n",
                logging,
                logging,
                "--volume-host-cidr-denylist=10.0.0.0/8\n",
                "--lock-object-name=a\n",
            ],
        ),
        (
            "1.34.3",
            [
                "--register-schedulable=false\n",
                "--proxy-port-range=1-2\n",
                "--cloud-provider=external\n",
                "--pod-eviction-timeout=1m\n",
                logging,
            ],
        ),
    ];
    for (version, additions) in cases {
        let node = Tree::microk8s(version, Role::ControlPlane);
        for (component, addition) in COMPONENTS.into_iter().zip(additions) {
            accepts(version, &node, component).exits(0);
            node.append(component, addition);
            assert_ne!(
                accepts(version, &node, component).code,
                0,
                "{component} {version} accepted {addition}"
            );
        }
        node.run("hook repair").exits(0);
        COMPONENTS
            .into_iter()
            .for_each(|component| drop(accepts(version, &node, component).exits(0)));
    }
}

#[test]
fn the_tables_agree_with_the_binaries() {
    let check = |tables: &str| {
        let folders = ["1.25.3", "1.34.3"].map(kubernetes);
        Ran::of(&duct::cmd!(
            "unshare",
            "--net",
            format!("{REPO}/tests/check-tables"),
            "--tables",
            tables,
            &folders[0],
            &folders[1]
        ))
    };
    check(&format!("{REPO}/src/kube")).exits(0);

    let wrong = Tree::empty("/");
    crate::lab::sh(&format!(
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
    check(wrong.root.to_str().unwrap())
        .exits(1)
        .says("--cloud-config")
        .says("AppArmor");
}
