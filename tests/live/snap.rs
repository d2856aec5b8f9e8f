//! The snap lifecycle under real snapd. Each step asserts the exact starts of the stand-in's daemons.

use crate::lab::standin::{self, UNIT, starts, starts_with_args};
use crate::lab::{BUILT, Lab, Machine};
use crate::support::{CONFIG, KUBELITE, Tree, WRONG_NAME};

const INSTALL: &str = "snap install --dangerous --classic /opt/nodehooks.snap";
const NONE: [&str; 0] = [];
const BOTH: [&str; 2] = ["containerd", "kubelite"];

fn node(lab: &Lab) -> Machine {
    let node = standin::with_snapd(lab);
    standin::install(&node, "1.25.16", |_| {});
    assert_eq!(starts(&node), BOTH);
    node
}

fn is_broken(node: &Machine) -> bool {
    node.read("kube-proxy").contains(WRONG_NAME)
}

fn wiring(node: &Machine) -> String {
    node.ok("find /etc/systemd/system -name nodehooks.conf")
}

#[test]
fn install_refresh_revert_and_removal() {
    let lab = Lab::new();
    let node = node(&lab);
    node.append("kube-proxy", WRONG_NAME);
    node.ok(INSTALL);
    assert_eq!(starts(&node), ["kubelite"]);
    assert!(!is_broken(&node));
    node.sh("cat /var/lib/nodehooks/log")
        .says("hook-install")
        .says("restart microk8s.daemon-kubelite: done");
    assert_eq!(
        node.sh("nodehooks.hook check --json").exits(0).json()["wiring"],
        "wired"
    );

    node.ok(INSTALL);
    assert_eq!(starts(&node), NONE, "a refresh of ours on a healthy node");

    // The new version rejects the flag, and never meets it.
    node.append("kubelet", "--logtostderr\n");
    standin::install(&node, "1.26.15", |_| {});
    let refreshed = starts_with_args(&node);
    assert!(
        refreshed.len() == 2 && !refreshed[1].contains("--logtostderr"),
        "{refreshed:?}"
    );
    node.sh("nodehooks.hook repair --json")
        .exits(0)
        .restarts(&[]);

    // A revert runs no refresh hook, and brings back the old revision's files.
    node.append("/var/snap/microk8s/x1/args/kube-proxy", WRONG_NAME);
    node.ok("snap revert --classic microk8s");
    let reverted = starts_with_args(&node);
    assert!(
        reverted.len() == 2
            && reverted[1].contains("--logtostderr")
            && !reverted[1].contains("10.0.0.12"),
        "{reverted:?}"
    );

    node.ok("snap remove nodehooks");
    assert_eq!((wiring(&node), is_broken(&node)), (String::new(), false));
    node.sh(&format!("systemctl show -p ExecStartPre {UNIT}"))
        .never_says("hook-refresh");
    node.ok(INSTALL);
    assert_eq!(
        starts(&node),
        NONE,
        "a removal, and an install on a healthy node"
    );

    node.append("kube-proxy", WRONG_NAME);
    let node = node.reboot();
    node.until(60, "grep -q kubelite /var/log/starts");
    let booted = starts_with_args(&node);
    assert!(
        booted.len() == 2 && !booted[1].contains("10.0.0.12"),
        "{booted:?}"
    );
}

#[test]
fn joins_after_an_install_that_came_before_the_distribution() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    node.ok(INSTALL);
    node.sh("snap list nodehooks").never_says("blocked");
    standin::install(&node, "1.26.15", |_| {});
    assert_eq!(starts(&node), BOTH);

    node.ok("microk8s join 10.0.0.10:25000/token");
    let stock = starts_with_args(&node);
    assert!(
        stock.len() == 2
            && stock
                .iter()
                .all(|start| !start.contains("hostname-override")),
        "{stock:?}"
    );

    let own = [
        "--hostname-override=edge-7",
        "--node-ip=10.77.0.21,fd77::21",
        "--register-with-taints=gpu=true:NoSchedule",
        "--max-pods=250",
    ];
    node.write(
        "kubelet",
        format!(
            "{}\n--cluster-dns=10.152.183.10\n--node-labels=pool=gpu\n",
            own.join("\n")
        ),
    );
    node.sh("nodehooks.hook-join -- microk8s join 10.0.0.10:25000/s3cr3t")
        .exits(0)
        .says("--max-pods")
        .never_says("s3cr3t");
    let wrapped = starts_with_args(&node);
    assert_eq!(wrapped.len(), 2, "{wrapped:?}");
    let labels = "--node-labels=pool=gpu,node.kubernetes.io/microk8s-worker=microk8s-worker";
    for flag in own.into_iter().chain([labels, "--cluster-dns=10.96.0.10"]) {
        assert!(
            wrapped[0].contains(flag),
            "the first start lacked {flag}: {wrapped:?}"
        );
    }
    assert_eq!(wrapped[0].matches("--hostname-override=edge-7").count(), 2);
    node.sh("grep -r s3cr3t /var/lib/nodehooks").exits(1);
    node.sh("nodehooks.hook-join -- microk8s join refused")
        .exits(7);
    assert_eq!(starts(&node), NONE);
}

#[test]
fn a_stopped_service_a_kill_and_a_crash() {
    let lab = Lab::new();
    let node = node(&lab);
    node.ok("snap stop microk8s.daemon-kubelite");
    node.append("kube-proxy", WRONG_NAME);
    node.ok(INSTALL);
    assert!(starts(&node).is_empty() && !is_broken(&node));
    node.ok("snap start microk8s.daemon-kubelite");
    assert_eq!(starts(&node), ["kubelite"]);

    node.append("kube-proxy", WRONG_NAME);
    let killing = standin::intercept_restart(&node, "kill -KILL $PPID; exit");
    node.sh(&format!(
        "{killing} /snap/nodehooks/current/bin/hook repair || exit $?"
    ))
    .exits(137);
    assert!(starts(&node).is_empty() && !is_broken(&node));
    assert_eq!(
        node.sh("nodehooks.hook check --json").exits(1).json()["owed"][0],
        KUBELITE
    );
    node.sh("nodehooks.hook repair --json")
        .exits(0)
        .changes_nothing()
        .restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);

    let before = node.read("kubelet");
    node.sh("nodehooks.hook args set kubelet -- --crash=true")
        .exits(2)
        .says("unknown flag: --crash")
        .says("Rolled back");
    // systemd's own next try may meet the restored file just before our restart does.
    let all = starts_with_args(&node);
    let restored: Vec<_> = all
        .iter()
        .skip_while(|start| start.contains("--crash"))
        .collect();
    assert!(
        all[0].contains("--crash") && (1..=2).contains(&restored.len()),
        "{all:?}"
    );
    assert!(
        restored.iter().all(|start| !start.contains("--crash")),
        "{all:?}"
    );
    assert_eq!(node.read("kubelet"), before);
    node.ok(&format!("systemctl is-active {UNIT}"));
}

#[test]
fn settings() {
    let lab = Lab::new();
    let node = node(&lab);
    node.append("kube-proxy", WRONG_NAME)
        .write(CONFIG, "mode = \"audit\"\n");
    node.ok(INSTALL);
    assert!(starts(&node).is_empty() && is_broken(&node));
    node.sh("snap list nodehooks").says("blocked");

    for (option, reason) in [
        ("mode=sometimes", "mode: unknown variant"),
        ("skip=node-nam", "no fix or patch"),
        ("apiserver.prot=1", "apiserver.prot"),
        ("apiserver.port=70000", "1 to 65535"),
    ] {
        node.sh(&format!("snap set nodehooks mode=repair {option}"))
            .exits(1)
            .says(reason);
    }
    node.sh("snap set nodehooks mode=repair apiserver.advertise-address=127.0.0.2 apiserver.backends=10.0.0.10:16443")
        .exits(1)
        .says("loopback");
    assert!(starts(&node).is_empty() && is_broken(&node));

    // The option wins over config.toml, and the pre-start run sees it.
    node.ok("snap set nodehooks mode=repair skip=node-name,revision-paths; snap restart microk8s.daemon-kubelite");
    assert!(starts(&node) == ["kubelite"] && is_broken(&node));
    node.ok("snap unset nodehooks skip");
    assert!(starts(&node) == ["kubelite"] && !is_broken(&node));
    node.sh("snap list nodehooks").never_says("blocked");

    // A setting that cannot be followed just now is rejected.
    node.write("/var/lib/nodehooks/format", "2");
    node.sh("snap set nodehooks skip=args-syntax")
        .exits(1)
        .says("newer release");
    node.write("/var/lib/nodehooks/format", "1");
    node.sh("cat /var/snap/nodehooks/current/settings.json")
        .never_says("args-syntax");

    // A setting whose change is rolled back is rejected.
    node.write(
        "/etc/nodehooks/patches.d/bad.toml",
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--crash', set = true }]\n",
    );
    node.sh("snap set nodehooks skip=revision-paths")
        .exits(1)
        .says("rolled back");
    node.sh("cat /var/snap/nodehooks/current/settings.json; snap get -d nodehooks")
        .never_says("revision-paths");
    node.sh("nodehooks.hook repair --json")
        .exits(1)
        .finds("bad", "manual", "held")
        .restarts(&[]);
}

#[test]
fn a_failed_install_leaves_no_wiring() {
    let lab = Lab::new();
    let node = node(&lab);
    node.ok("cd /opt; unsquashfs -q -d tree nodehooks.snap; printf '#!/bin/sh\\nexit 1\\n' >tree/meta/hooks/configure; mksquashfs tree failing.snap -comp lzo");
    node.sh("snap install --dangerous --classic /opt/failing.snap")
        .exits(1);
    assert_eq!(wiring(&node), "");

    // By hand, with one drop-in that cannot be written.
    node.write(
        "/etc/systemd/system/snap.microk8s.daemon-scheduler.service.d",
        "a file",
    );
    node.sh("/opt/tree/bin/hook-install")
        .exits(2)
        .says("not wired");
    assert_eq!(wiring(&node), "");
}

fn embed(snap: &Tree, environment: &str) {
    for name in ["hook", "hook-install", "hook-join", "hook-refresh"] {
        snap.script(&format!("bin/{name}"), "");
        fs_err::copy(BUILT.join(name), snap.path(&format!("bin/{name}"))).unwrap();
    }
    snap.append("default-args/kube-proxy", WRONG_NAME)
        .append("meta/hooks/install", "\"$SNAP/bin/hook-install\"\n");
    std::os::unix::fs::symlink(
        "../../bin/hook-refresh",
        snap.path("meta/hooks/post-refresh"),
    )
    .unwrap();
    snap.script(
        "meta/hooks/configure",
        &format!("#!/bin/sh\n{environment} exec \"$SNAP/bin/hook-refresh\"\n"),
    );
}

#[test]
fn embedded_in_the_distributions_own_snap() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    standin::install(&node, "1.25.16", |snap| embed(snap, ""));
    let installed = starts_with_args(&node);
    assert!(
        installed.len() == 2 && !installed[1].contains("10.0.0.12"),
        "{installed:?}"
    );
    assert_eq!(wiring(&node), "");

    node.append("kube-proxy", WRONG_NAME);
    node.ok("snap set microk8s any=1");
    assert!(starts(&node) == ["kubelite"] && !is_broken(&node));

    // The next revision ships a patch, and its configure hook has snapctl alone.
    node.ok("mkdir /opt/only; ln -s /usr/bin/snapctl /opt/only");
    node.append("kubelet", "--logtostderr\n");
    standin::install(&node, "1.26.15", |snap| {
        embed(snap, "PATH=/opt/only");
        snap.write(
            "nodehooks/patches.d/pods.toml",
            "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--max-pods', set = 250 }]\n",
        );
    });
    let refreshed = starts_with_args(&node);
    assert!(
        refreshed.len() == 2
            && refreshed[1].contains("--max-pods=250")
            && !refreshed[1].contains("--logtostderr"),
        "{refreshed:?}"
    );

    node.append("kube-proxy", WRONG_NAME);
    node.ok("snap set microk8s any=2");
    assert!(starts(&node) == ["kubelite"] && !is_broken(&node));
    node.sh("cat /var/lib/nodehooks/log")
        .says("queued by snapd");

    // Whatever the hooks meet, the refresh stands.
    node.write(CONFIG, "not toml");
    standin::install(&node, "1.26.16", |snap| embed(snap, ""));
    assert_eq!(starts(&node), BOTH);
    node.sh("snap list microk8s").says("blocked");
}
