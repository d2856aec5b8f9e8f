//! The README's examples of a live node, on a control plane made by real kubeadm.

use std::time::{Duration, Instant};

use crate::lab::clusters::{self, KUBELET_CONFIG};
use crate::lab::{Lab, Machine, REPO, await_record};

/// Times and line numbers differ from run to run.
fn without_digits(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "")
}

/// Runs the commands of a `console` block, and expects the rest of it.
#[track_caller]
fn replay(node: &Machine, block: &str) {
    for step in block.split("$ sudo ").skip(1) {
        let (command, expected) = step.split_once('\n').unwrap();
        let status = i32::from(command.contains("exits 1"));
        let mut ran = node.sh(command);
        // A daemon takes its time to fail, and a check may be repeated.
        let deadline = Instant::now() + Duration::from_secs(120);
        while without_digits(&ran.stdout) != without_digits(expected) {
            assert!(
                command.starts_with("hook check") && Instant::now() < deadline,
                "{command}\n{}",
                ran.stdout
            );
            ran = node.sh(command);
        }
        ran.exits(status);
    }
}

#[test]
fn a_healthy_node_has_no_note_and_the_examples_are_as_shown() {
    let readme = fs_err::read_to_string(format!("{REPO}/README.md")).unwrap();
    let blocks = readme.split("```console\n").skip(1);
    let blocks: Vec<&str> = blocks
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    let [bad_edit, dead_node] = blocks[..] else {
        panic!("the README has {} examples of a live node", blocks.len());
    };

    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.ok("hook-install --wire-only");
    await_record(&node, "kubelet");
    node.until(
        120,
        "hook check | grep -v '^cp1\\|^running\\|^node: Ready' | diff - <(echo Nothing to fix.)",
    );

    let good = node.read(KUBELET_CONFIG);
    node.append(KUBELET_CONFIG, "maxPods: 25O\n");
    replay(&node, bad_edit);

    node.write(KUBELET_CONFIG, good + "maxPods: -1\n");
    node.ok("systemctl restart kubelet");
    node.until(
        120,
        "test $(systemctl show --value -p NRestarts kubelet) -ge 1",
    );
    replay(&node, dead_node);

    let fenced = |page: &str| {
        page.split("```yaml\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
            .to_owned()
    };
    node.write(
        "/etc/audit/policy.yaml",
        fenced(&fs_err::read_to_string(format!("{REPO}/docs/static-pods.md")).unwrap()),
    );
    let places = [
        "- kube-apiserver",
        "- kube-apiserver",
        "volumeMounts:",
        "volumes:",
    ];
    let lines = fenced(&readme);
    let script: Vec<String> = places
        .iter()
        .zip(lines.lines())
        .map(|(place, line)| format!("/ {place}$/a\\{line}\n"))
        .collect();
    node.write("/root/edit.sed", script.concat());
    node.ok("EDITOR='sed -i -f /root/edit.sed' hook edit kube-apiserver; test -s /etc/audit/log");
}
