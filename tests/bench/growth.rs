//! Ten times the input may take at most 15 times as long.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::lab::BUILT;
use crate::support::{Role, STATE, Tree};
use crate::{figure, median};

const DRY_RUN: &str = "hook repair --dry-run";

struct GrowthCase {
    name: &'static str,
    /// The smaller of the two sizes.
    size: usize,
    command: &'static str,
    node: fn(usize) -> Tree,
}

const CASES: [GrowthCase; 12] = [
    GrowthCase {
        name: "mounts of a pod",
        size: 500,
        command: "hook check",
        node: |count| {
            let node = Tree::kubeadm(Role::ControlPlane);
            let volumes = lines(count, |n| {
                format!("  - {{name: v{n}, hostPath: {{path: /v{n}}}}}")
            });
            let mounts = lines(count, |n| format!("    - {{name: v{n}, mountPath: /v{n}}}"));
            let pod = "manifests/kube-apiserver.yaml";
            node.edit(pod, "volumes:\n", &format!("volumes:\n{volumes}"));
            node.edit(pod, "Mounts:\n", &format!("Mounts:\n{mounts}"));
            node
        },
    },
    GrowthCase {
        name: "fields and flags in a diff",
        size: 2000,
        command: "hook diff",
        node: |count| {
            let node = Tree::broken();
            let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/last-good");
            node.copy_in(&Tree::at(format!("{fixture}/state"), "/"), STATE);
            node.copy_in(&Tree::at(format!("{fixture}/node"), "/"), "/");
            node.append("kubelet.yaml", lines(count, |n| format!("field{n}: 1")));
            node.append(
                "kubelet",
                lines(count, |n| format!("--flag-{n}=a --max-pods={n}")),
            );
            node
        },
    },
    GrowthCase {
        name: "patches that hold",
        size: 10,
        command: DRY_RUN,
        node: |count| {
            let node = patched(count, |n| format!("flag = 'node-labels', set = 'n{n}=a'"));
            node.append("kubelet", lines(count, |n| format!("--node-labels=n{n}=a")));
            node
        },
    },
    GrowthCase {
        name: "patches to apply",
        size: 10,
        command: DRY_RUN,
        node: |count| patched(count, |n| format!("flag = 'node-labels', set = 'n{n}=a'")),
    },
    GrowthCase {
        name: "patches that contradict",
        size: 10,
        command: DRY_RUN,
        node: |count| patched(count, |n| format!("flag = 'max-pods', set = {n}")),
    },
    GrowthCase {
        name: "Windows line ends",
        size: 2000,
        command: DRY_RUN,
        node: |count| {
            let node = Tree::k8s();
            node.append(
                "kubelet",
                lines(count, |n| format!("--node-labels=n{n}=a\r")),
            );
            node
        },
    },
    GrowthCase {
        name: "revision paths",
        size: 200,
        command: DRY_RUN,
        node: |count| {
            with_lines(count, |n| {
                format!("--tls-cert-file=/var/snap/microk8s/{n}/certs/kubelet.crt")
            })
        },
    },
    GrowthCase {
        name: "quotes",
        size: 5000,
        command: DRY_RUN,
        node: |count| worker_with(&format!("--logtostderr={}\n", "\"".repeat(count))),
    },
    GrowthCase {
        name: "faulty lines",
        size: 2000,
        command: DRY_RUN,
        node: |count| with_lines(count, |n| format!("--max-pods={n} # why")),
    },
    GrowthCase {
        name: "stray words",
        size: 2000,
        command: DRY_RUN,
        node: |count| with_lines(count, |n| format!("word{n}")),
    },
    GrowthCase {
        name: "feature gates",
        size: 50,
        command: DRY_RUN,
        node: |count| {
            let rows = include_str!("../../src/kube/feature-gates.tsv").lines();
            let gates = rows
                .filter(|row| !row.starts_with('#'))
                .filter_map(|row| row.split('\t').next());
            let flags: String = gates
                .take(count)
                .map(|gate| format!("--feature-gates={gate}=true\n"))
                .collect();
            worker_with(&flags)
        },
    },
    GrowthCase {
        name: "flags in a join",
        size: 200,
        command: "hook-join --dry-run --response response",
        node: |count| {
            let node = worker_with("");
            let args = lines(count, |n| format!("--flag-{n}=a"));
            node.write(
                "/response",
                serde_json::json!({"kubelet_args": args}).to_string(),
            );
            node
        },
    },
];

fn lines(count: usize, line: fn(usize) -> String) -> String {
    (1..=count).map(|number| line(number) + "\n").collect()
}

fn worker_with(flags: &str) -> Tree {
    let node = Tree::microk8s("1.34.3", Role::Worker);
    node.append("kubelet", flags);
    node
}

fn with_lines(count: usize, line: fn(usize) -> String) -> Tree {
    worker_with(&lines(count, line))
}

fn patched(count: usize, edit: fn(usize) -> String) -> Tree {
    let node = worker_with("");
    for number in 1..=count {
        node.write(
            &format!("/etc/nodehooks/patches.d/p{number}.toml"),
            format!(
                "summary = 'A patch'\nedit = [{{ component = 'kubelet', {} }}]\n",
                edit(number)
            ),
        );
    }
    node
}

fn seconds(case: &GrowthCase, size: usize) -> f64 {
    let node = (case.node)(size);
    let mut words = case.command.split(' ');
    let mut command = Command::new(BUILT.join(words.next().unwrap()));
    command
        .args(words)
        .arg("--root")
        .arg(&node.root)
        .current_dir(&node.root)
        .stdout(Stdio::null());
    let run = |_| {
        let start = Instant::now();
        let code = command.status().unwrap().code();
        assert!(matches!(code, Some(0 | 1)), "{} failed", case.name);
        start.elapsed().as_secs_f64()
    };
    median((0..9).map(run).collect())
}

pub fn measure() -> bool {
    let mut met = true;
    for case in &CASES {
        let ratio = seconds(case, 10 * case.size) / seconds(case, case.size);
        met &= figure(
            &format!("ten times the {}", case.name),
            ratio,
            "times",
            Some(15.0),
        );
    }
    met
}
