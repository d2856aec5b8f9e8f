//! `snap set nodehooks`.

use super::{INSTALL, NONE, is_broken, microk8s, microk8s_with_our_snap};
use crate::lab::standin::starts;
use crate::lab::{Lab, Machine};
use crate::support::{CONFIG, WRONG_NAME};

const SHOW_SETTINGS: &str = "cat /var/snap/nodehooks/current/settings.json
                             snap get -d nodehooks";

/// A broken node on which our snap was installed in audit mode.
fn audited(lab: &Lab) -> Machine {
    let node = microk8s(lab);
    node.append("kube-proxy", WRONG_NAME);
    node.write(CONFIG, "mode = \"audit\"\n");
    node.ok(INSTALL);
    node
}

#[test]
fn audit_mode_changes_nothing_and_marks_the_snap_blocked() {
    let lab = Lab::new();
    let node = audited(&lab);
    assert_eq!(starts(&node), NONE);
    assert!(is_broken(&node));
    node.sh("snap list nodehooks").says("blocked");
}

#[test]
fn a_bad_option_is_rejected_with_those_beside_it() {
    let lab = Lab::new();
    let node = audited(&lab);
    let loopback = "apiserver.advertise-address=127.0.0.2 apiserver.backends=10.0.0.10:16443";
    for (options, reason) in [
        ("mode=sometimes", "mode: unknown variant"),
        ("skip=node-nam", "no fix or patch"),
        ("apiserver.prot=1", "apiserver.prot"),
        ("apiserver.port=70000", "1 to 65535"),
        (loopback, "loopback"),
    ] {
        node.sh(&format!("snap set nodehooks mode=repair {options}"))
            .exits(1)
            .says(reason);
    }
    assert_eq!(starts(&node), NONE);
    assert!(is_broken(&node));
}

#[test]
fn options_win_over_the_config_file_and_reach_the_pre_start_run() {
    let lab = Lab::new();
    let node = audited(&lab);
    node.ok("snap set nodehooks mode=repair skip=node-name,revision-paths");
    node.ok("snap restart microk8s.daemon-kubelite");
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(is_broken(&node));

    node.ok("snap unset nodehooks skip");
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(!is_broken(&node));
    node.sh("snap list nodehooks").never_says("blocked");
}

#[test]
fn an_option_is_rejected_while_the_state_is_from_a_newer_release() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.ok("snap set nodehooks mode=repair");
    node.write("/var/lib/nodehooks/format", "99");

    node.sh("snap set nodehooks skip=args-syntax")
        .exits(1)
        .says("newer release");
    node.sh(SHOW_SETTINGS).exits(0).never_says("args-syntax");
}

#[test]
fn an_option_whose_change_is_rolled_back_is_rejected() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    node.ok("snap set nodehooks mode=repair");
    node.write(
        "/etc/nodehooks/patches.d/bad.toml",
        "summary = 'x'
         edit = [{ component = 'kubelet', flag = '--provider-id', set = 'crash' }]",
    );

    node.sh("snap set nodehooks skip=revision-paths")
        .exits(1)
        .says("rolled back");
    node.sh(SHOW_SETTINGS).exits(0).never_says("revision-paths");
    node.sh("nodehooks.hook repair --json")
        .exits(1)
        .finds("bad", "manual", "held")
        .restarts(&[]);
}
