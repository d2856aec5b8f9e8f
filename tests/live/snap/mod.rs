//! Snaps under real snapd. The tests assert the exact starts of the stand-in's daemons.

mod embedded;
mod join;
mod last_good;
mod lifecycle;
mod restarts;
mod settings;
mod wiring;

use crate::lab::standin::{self, starts, starts_with_args};
use crate::lab::{Lab, Machine};
use crate::support::WRONG_NAME;

const INSTALL: &str = "snap install --dangerous --classic /opt/nodehooks.snap";
const NONE: [&str; 0] = [];
const BOTH: [&str; 2] = ["containerd", "kubelite"];

/// A healthy node with the stand-in for MicroK8s 1.25, and without our snap.
fn microk8s(lab: &Lab) -> Machine {
    let node = standin::with_snapd(lab);
    standin::install(&node, "1.25.16", |_| {});
    assert_eq!(starts(&node), BOTH);
    node
}

fn microk8s_with_our_snap(lab: &Lab) -> Machine {
    let node = microk8s(lab);
    node.ok(INSTALL);
    node
}

fn is_broken(node: &Machine) -> bool {
    node.read("kube-proxy").contains(WRONG_NAME)
}

/// The paths of our drop-ins.
fn wiring(node: &Machine) -> String {
    node.ok("find /etc/systemd/system -name nodehooks.conf")
}

/// Asserts that each daemon has started once, and returns kubelite's arguments.
#[track_caller]
fn kubelite_args_after_both_started(node: &Machine) -> String {
    let mut started = starts_with_args(node);
    assert_eq!(started.len(), 2, "{started:?}");
    assert!(started[1].starts_with("kubelite"), "{started:?}");
    started.remove(1)
}
