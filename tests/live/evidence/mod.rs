//! Incidents on whole clusters. Nothing is taken back, or blamed, without evidence against it.

mod bad_edits;
mod control_plane;
mod other_causes;
mod reading;
mod restores;
mod trials;

use crate::lab::clusters::{self, wire};
use crate::lab::standin::UNIT as KUBELITE;
use crate::lab::{Lab, Machine};
use crate::support::{CONFIG, Ran};

/// The letter O, for a zero.
const TYPO: &str = "--max-pods=25O";
/// Kills the kubelet, and no check can foresee that.
const UNFORESEEN: &str = "--root-dir=/etc/passwd";

fn wired_control_plane(lab: &Lab) -> Machine {
    let node = clusters::kubeadm(lab);
    wire(&node);
    node
}

/// The control plane, which must outlive the test, and the worker.
fn wired_worker(lab: &Lab) -> (Machine, Machine) {
    let (control_plane, worker) = clusters::kubeadm_with_worker(lab);
    wire(&worker);
    (control_plane, worker)
}

fn wired_microk8s(lab: &Lab) -> Machine {
    let node = clusters::microk8s(lab);
    wire(&node);
    node
}

fn restore_automatically(node: &Machine) {
    node.write(CONFIG, "restore = \"auto\"\n");
}

fn restart(node: &Machine, unit: &str) {
    node.ok(&format!("systemctl reset-failed; systemctl restart {unit}"));
}

/// Waits until systemd has started the unit again so many times since `restart`.
#[track_caller]
fn await_failures(node: &Machine, unit: &str, count: u8) {
    node.until(
        240,
        &format!("test $(systemctl show --value -p NRestarts {unit}) -ge {count}"),
    );
}

#[track_caller]
fn await_removal(node: &Machine, file: &str, text: &str) {
    let path = std::path::Path::new(&node.args).join(file);
    node.until(180, &format!("! grep -F -e '{text}' {}", path.display()));
}

#[track_caller]
fn assert_has(node: &Machine, file: &str, text: &str) {
    assert!(
        node.read(file).contains(text),
        "{file} has lost {text}{}",
        node.sh("hook history")
    );
}

#[track_caller]
fn says_one_of(ran: Ran, words: &[&str]) -> Ran {
    let said = ran.to_string().to_lowercase();
    assert!(
        words.iter().any(|word| said.contains(word)),
        "expected one of {words:?} in {ran}"
    );
    ran
}
