//! A stand-in for MicroK8s, whose daemons log each start: as a snap under real snapd, or as bare systemd units.

use super::{Lab, Machine, REPO, SNAP, sh};
use crate::support::{MICROK8S, MICROK8S_ARGS, RUNTIME, Role, Tree, WRONG_NAME};

pub const UNIT: &str = "snap.microk8s.daemon-kubelite";

const INSTALL_HOOK: &str = r#"#!/bin/sh
set -e
cd "$SNAP_DATA"
cp -r "$SNAP/default-args" args
cp -r "$SNAP/certs" "$SNAP/credentials" .
mkdir -p var/lock
touch var/lock/clustered.lock
"#;

/// A second into each start of kubelite, MicroK8s' wrapper writes these files again, with the same bytes.
const WRAPPER: &str = r#"#!/bin/sh
if [ "$1" = kubelite ]; then
    sleep 1
    for name in kubelet kube-apiserver kubelite; do
        [ ! -e "$SNAP_DATA/args/$name" ] || sed -i '' "$SNAP_DATA/args/$name"
    done
fi
exec /usr/bin/python3 "$SNAP/daemon.py" "$1"
"#;

fn daemon() -> Vec<u8> {
    fs_err::read(format!("{REPO}/tests/lab/standin/daemon.py")).unwrap()
}

/// A running worker without snapd.
pub fn worker(lab: &Lab, name: &str, number: u8) -> Machine {
    let node = lab.machine(name, number, &format!("{MICROK8S}/args"));
    node.fill_microk8s("1.28.3", Role::Worker);
    node.write("/opt/daemon.py", daemon());
    node.unit(
        UNIT,
        "ExecStart=/usr/bin/python3 /opt/daemon.py kubelite\nRestart=on-failure",
    );
    node.ok(&format!("systemctl enable --now {UNIT}"));
    assert_eq!(starts(&node), ["kubelite"]);
    node
}

pub fn broken_worker(lab: &Lab) -> Machine {
    let node = worker(lab, "w1", 21);
    node.append("kube-proxy", WRONG_NAME);
    node
}

/// A machine with snapd, and with our snap in /opt/nodehooks.snap but not yet installed.
pub fn with_snapd(lab: &Lab) -> Machine {
    let node = lab.machine_with_snapd("w1", 21, &format!("{MICROK8S}/args"));
    fs_err::copy(&*SNAP, node.path("/opt/nodehooks.snap")).unwrap();
    node
}

/// Installs or refreshes the stand-in snap. `extend` may add to its tree.
pub fn install(node: &Machine, version: &str, extend: impl FnOnce(&Tree)) {
    let snap = Tree::empty("/");
    let daemons = ["kubelite", "containerd"]
        .map(|name| format!("  daemon-{name}:\n    command: run {name}\n    daemon: simple\n"));
    let apps = format!(
        "apps:\n  microk8s:\n    command: microk8s\n{}",
        daemons.concat()
    );
    snap.write(
        "meta/snap.yaml",
        format!("name: microk8s\nversion: v{version}\nbase: core22\nconfinement: classic\n{apps}"),
    );
    snap.write("daemon.py", daemon());
    snap.script("run", WRAPPER);
    snap.script(
        "microk8s",
        &fs_err::read_to_string(format!("{REPO}/tests/lab/standin/microk8s")).unwrap(),
    );
    snap.script("meta/hooks/install", INSTALL_HOOK);
    for (name, text) in MICROK8S_ARGS {
        snap.write(&format!("default-args/{name}"), text);
    }
    snap.append("default-args/kubelet", RUNTIME);
    snap.write(
        "default-args/containerd",
        "--address ${SNAP_COMMON}/run/containerd.sock\n",
    );
    Tree::at(&snap.root, "/default-args").fill_microk8s_credentials();
    extend(&snap);
    let (tree, file) = (snap.root.display(), node.path("/opt/microk8s.snap"));
    sh(&format!(
        "chmod 755 {tree}; mksquashfs {tree} {} -noappend -comp lzo -quiet -no-progress",
        file.display()
    ));
    node.ok("snap install --dangerous --classic /opt/microk8s.snap");
}

/// Waits until the daemon is either down for good, or has logged its start and listens.
fn await_rest(node: &Machine, unit: &str) {
    let script = format!(
        r#"eval "$(systemctl show -p ActiveState -p MainPID -p Job {unit})"
           test -z "$Job"
           case $ActiveState in
               inactive | failed) ;;
               *) test -e /run/started-$MainPID ;;
           esac"#
    );
    node.until(120, &script);
}

/// Each start since the last call, with its arguments. It waits for a start that is under way.
pub fn starts_with_args(node: &Machine) -> Vec<String> {
    for unit in [UNIT, "snap.microk8s.daemon-containerd"] {
        await_rest(node, unit);
        // The tests start daemons more often than systemd's limit allows a real node.
        node.sh(&format!("systemctl reset-failed {unit}"));
    }
    let log = node.ok("touch /var/log/starts; sort -s -k1,1 /var/log/starts; : >/var/log/starts");
    log.lines().map(str::to_owned).collect()
}

pub fn starts(node: &Machine) -> Vec<String> {
    starts_with_args(node)
        .iter()
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .collect()
}

/// A folder with a `systemctl` that runs `instead` when asked to restart.
pub fn intercept_restart(node: &Machine, instead: &str) -> &'static str {
    node.script(
        "/opt/shim/systemctl",
        &format!("#!/bin/sh\nif [ \"$1\" = try-restart ]; then {instead}; fi\nexec /usr/bin/systemctl \"$@\"\n"),
    );
    "PATH=/opt/shim:$PATH"
}

/// A folder with a `systemctl` that runs `command` once, before the health gate's second look at a restarted service.
pub fn during_the_wait(node: &Machine, command: &str) -> &'static str {
    let shim = format!(
        r#"#!/bin/sh
PATH=/usr/bin
[ "$1" != try-restart ] || : >>/run/looks
if [ "$1" = show ] && [ -e /run/looks ]; then
    echo >>/run/looks
    [ $(wc -l </run/looks) != 2 ] || {command}
fi
exec systemctl "$@"
"#
    );
    node.script("/opt/shim/systemctl", &shim);
    "PATH=/opt/shim:$PATH"
}
