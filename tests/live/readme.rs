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
        let mut shown = node.sh(command).stdout;
        // A daemon takes its time to fail, and a check may be repeated.
        let deadline = Instant::now() + Duration::from_secs(60);
        while without_digits(&shown) != without_digits(expected) {
            assert!(
                command == "hook check" && Instant::now() < deadline,
                "{command}\n{shown}"
            );
            shown = node.sh(command).stdout;
        }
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

    node.write(KUBELET_CONFIG, good + "cpuManagerPolicy: static\n");
    node.ok("systemctl restart kubelet");
    node.until(
        120,
        "test $(systemctl show --value -p NRestarts kubelet) -ge 2",
    );
    replay(&node, dead_node);
}
