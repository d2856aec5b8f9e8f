//! The wiring that goes with the removal of the distribution's snap.

use super::{INSTALL, NONE, is_broken};
use crate::lab::Lab;
use crate::lab::standin::{self, UNIT, starts};
use crate::support::WRONG_NAME;

/// Debian's snapd leaves drop-ins alone, so the stand-in does what a removal of MicroK8s was seen to do.
const REMOVE_HOOK: &str = "#!/bin/sh
rm -r /etc/systemd/system/snap.microk8s.daemon-kubelite.service.d
";

#[test]
fn after_a_reinstall_of_the_distribution_a_repair_wires_the_node_again() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    standin::install(&node, "1.25.16", |snap| {
        snap.script("meta/hooks/remove", REMOVE_HOOK)
    });
    node.ok(INSTALL);
    let drop_in = format!("/etc/systemd/system/{UNIT}.service.d/nodehooks.conf");
    let wired = node.read(&drop_in);
    node.ok("snap remove --purge microk8s");
    standin::install(&node, "1.25.16", |_| {});
    starts(&node);

    node.sh("nodehooks.hook check --json")
        .exits(1)
        .finds("wiring", "fixable", "was wired");
    // From outside the snap, which would otherwise wire its own path.
    node.ok("cp /snap/nodehooks/current/bin/hook* /usr/local/bin; /usr/local/bin/hook repair");
    assert_eq!(node.read(&drop_in), wired);
    assert_eq!(starts(&node), NONE);
    node.sh("nodehooks.hook check").exits(0);

    node.append("kube-proxy", WRONG_NAME);
    node.ok(&format!("systemctl restart {UNIT}"));
    assert!(!is_broken(&node));
}
