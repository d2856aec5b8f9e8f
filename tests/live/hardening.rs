//! Bad disks, loose permissions and untrusted files, under real systemd.

use crate::lab::standin::{broken_worker, starts};
use crate::lab::{Lab, Machine};
use crate::support::CONFIG;

const ARGS: &str = "/var/snap/microk8s/100/args";

/// Runs `scenario` on a broken worker, which must be neither edited nor restarted.
fn leaves_the_node_alone(scenario: impl FnOnce(&Machine)) {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let before = node.read("kube-proxy");
    scenario(&node);
    assert_eq!(node.read("kube-proxy"), before);
    assert!(starts(&node).is_empty());
}

#[test]
fn a_read_only_disk_is_reported_with_the_file() {
    leaves_the_node_alone(|node| {
        node.ok(&format!("mount -o bind,ro {ARGS} {ARGS}"));
        node.sh("hook repair")
            .exits(2)
            .says("Read-only file system")
            .says("args/kube-proxy");
    });
}

#[test]
fn a_full_disk_is_reported_and_keeps_no_temporary_file() {
    leaves_the_node_alone(|node| {
        node.ok(&format!(
            "cp -a {ARGS} /tmp/args
             mount -t tmpfs -o size=64k none {ARGS}
             cp -a /tmp/args/. {ARGS}"
        ));
        node.sh(&format!("cat /dev/zero >{ARGS}/fill")).exits(1);

        node.sh("hook repair")
            .exits(2)
            .says("No space left")
            .never_says(".nodehooks-");
        node.sh(&format!("ls -A {ARGS}"))
            .exits(0)
            .never_says(".nodehooks-");
    });
}

#[test]
fn a_first_repair_without_root_is_refused() {
    leaves_the_node_alone(|node| {
        node.sh("setpriv --reuid 65534 hook repair")
            .exits(2)
            .says("needs root");
    });
}

#[test]
fn a_repair_without_root_is_refused_where_there_is_state() {
    leaves_the_node_alone(|node| {
        node.ok("hook args set kube-scheduler --no-restart -- --v=2");
        node.sh("setpriv --reuid 65534 hook repair")
            .exits(2)
            .says("run as root");
    });
}

#[test]
fn a_file_that_others_can_write_is_not_trusted() {
    leaves_the_node_alone(|node| {
        for (file, code) in [
            (CONFIG, 2),
            ("/etc/nodehooks/patches.d/p.toml", 1),
            ("/etc/nodehooks/profiles.d/p.toml", 2),
            ("/var/lib/nodehooks/state.json", 2),
        ] {
            for loosen in ["chown 1000", "chmod g+w"] {
                node.write(file, "");
                node.ok(&format!("{loosen} {file}"));
                node.sh("hook check --skip node-name")
                    .exits(code)
                    .says(&format!("{file} is not trusted"));
                node.remove(file);
            }
        }
    });
}

#[test]
fn a_binary_that_another_user_owns_is_not_wired() {
    leaves_the_node_alone(|node| {
        node.ok("cp /usr/local/bin/hook* /tmp");
        node.ok("chown 1000 /tmp/hook-refresh");
        node.sh("/tmp/hook-install --skip node-name")
            .exits(2)
            .says("not trusted");
    });
}

#[test]
fn one_drop_in_that_cannot_be_written_leaves_no_wiring() {
    leaves_the_node_alone(|node| {
        let folder = "/etc/systemd/system/snap.microk8s.daemon-scheduler.service.d";
        node.write(folder, "a file");
        node.sh("hook-install --skip node-name")
            .exits(2)
            .says("not wired");
        assert_eq!(node.ok("find /etc/systemd/system -name nodehooks.conf"), "");
    });
}

#[test]
fn a_repair_keeps_the_files_owner_mode_and_extended_attributes() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let file = node.path("kube-proxy");
    node.ok(&format!("chown 7:8 {ARGS}/kube-proxy"));
    node.ok(&format!("chmod 660 {ARGS}/kube-proxy"));
    xattr::set(&file, "user.a", b"b").unwrap();

    node.sh("hook repair --json")
        .exits(0)
        .finds("node-name", "fixed", "");
    assert_eq!(
        node.ok(&format!("stat -c '%u:%g %a' {ARGS}/kube-proxy")),
        "7:8 660"
    );
    assert_eq!(xattr::get(&file, "user.a").unwrap().unwrap(), b"b");
}
