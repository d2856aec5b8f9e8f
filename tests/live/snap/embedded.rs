//! The hooks, shipped inside the distribution's own snap.

use super::{BOTH, is_broken, kubelite_args_after_both_started, wiring};
use crate::lab::standin::{self, starts};
use crate::lab::{BINARIES, BUILT, Lab, Machine};
use crate::support::{CONFIG, Tree, WRONG_NAME};

/// Adds the hooks to a snap, and a fault to its default arguments.
fn embed(snap: &Tree) {
    for name in BINARIES {
        snap.script(&format!("bin/{name}"), "");
        fs_err::copy(BUILT.join(name), snap.path(&format!("bin/{name}"))).unwrap();
    }
    snap.append("default-args/kube-proxy", WRONG_NAME);
    snap.append("meta/hooks/install", "\"$SNAP/bin/hook-install\"\n");
    let post_refresh = snap.path("meta/hooks/post-refresh");
    std::os::unix::fs::symlink("../../bin/hook-refresh", post_refresh).unwrap();
    snap.script(
        "meta/hooks/configure",
        "#!/bin/sh\nexec \"$SNAP/bin/hook-refresh\"\n",
    );
}

fn embedded(lab: &Lab) -> Machine {
    let node = standin::with_snapd(lab);
    standin::install(&node, "1.25.16", embed);
    assert_eq!(starts(&node), BOTH);
    node
}

#[test]
fn the_install_hook_repairs_before_the_first_start_and_needs_no_wiring() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    standin::install(&node, "1.25.16", embed);
    let args = kubelite_args_after_both_started(&node);
    assert!(!args.contains("10.0.0.12"), "{args}");
    assert_eq!(wiring(&node), "");
}

#[test]
fn the_configure_hook_repairs_and_restarts_once() {
    let lab = Lab::new();
    let node = embedded(&lab);
    node.append("kube-proxy", WRONG_NAME);
    node.ok("snap set microk8s any=1");
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(!is_broken(&node));
}

#[test]
fn a_hook_that_has_only_snapctl_queues_its_restart() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    node.ok("mkdir /opt/only; ln -s /usr/bin/snapctl /opt/only");
    standin::install(&node, "1.26.15", |snap| {
        embed(snap);
        snap.edit("meta/hooks/configure", "exec", "PATH=/opt/only exec");
    });
    assert_eq!(starts(&node), BOTH);

    node.append("kube-proxy", WRONG_NAME);
    node.ok("snap set microk8s any=1");
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(!is_broken(&node));
    node.sh("cat /var/lib/nodehooks/log")
        .says("queued by snapd");
}

#[test]
fn a_refresh_applies_the_new_revisions_patch_before_the_first_start() {
    let lab = Lab::new();
    let node = embedded(&lab);
    node.ok("mkdir /opt/only; ln -s /usr/bin/snapctl /opt/only");
    node.append("kubelet", "--logtostderr\n");

    standin::install(&node, "1.26.15", |snap| {
        embed(snap);
        // Even without systemctl to ask, the configure hook must not restart again.
        snap.edit("meta/hooks/configure", "exec", "PATH=/opt/only exec");
        snap.write(
            "nodehooks/patches.d/pods.toml",
            "summary = 'x'
             edit = [{ component = 'kubelet', flag = '--max-pods', set = 250 }]",
        );
    });
    let args = kubelite_args_after_both_started(&node);
    assert!(args.contains("--max-pods=250"), "{args}");
    assert!(!args.contains("--logtostderr"), "{args}");
}

#[test]
fn a_refresh_stands_when_the_hooks_fail() {
    let lab = Lab::new();
    let node = embedded(&lab);
    node.write(CONFIG, "not toml");
    standin::install(&node, "1.26.16", embed);
    assert_eq!(starts(&node), BOTH);
    node.sh("snap list microk8s").says("blocked");
}
