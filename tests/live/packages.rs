//! The deb and the rpm, under real dpkg and rpm.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::lab::standin::{self, UNIT, starts};
use crate::lab::{Lab, Machine, REPO, clusters, sh};
use crate::support::{Ran, STATE, WRONG_NAME};

const NONE: [&str; 0] = [];
const PACKAGED: &str = "/usr/bin/hook-refresh";
const BY_HAND: &str = "/usr/local/bin/hook-refresh";
const TIMER: &str = "nodehooks-metrics.timer";
const METRICS: &str = "/var/lib/prometheus/node-exporter/nodehooks.prom";

/// This machine's packages, as versions 1.0 and 2.0.
static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/packages");
    sh(&format!(
        "for version in 1.0 2.0; do
             {REPO}/hooks/packages/build --quick --into {folder} --version $version $(uname -m)
         done"
    ));
    folder.into()
});

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Deb,
    Rpm,
}

impl Format {
    /// Puts the packages in the node's /opt, and gives it the tool that installs them.
    fn deliver(self, node: &Machine) {
        let opt = node.path("/opt");
        sh(&format!("cp {}/* {}", PACKAGES.display(), opt.display()));
        if self == Self::Rpm {
            sh(&format!(
                "{REPO}/tests/live/sandbox copy-rpm {}/rpm",
                opt.display()
            ));
            node.ok("dpkg --install /opt/rpm/*.deb");
        }
    }

    /// The command that installs that version, or changes to it.
    fn install(self, version: &str) -> String {
        match self {
            Self::Deb => format!("dpkg --install /opt/nodehooks_{version}_*.deb"),
            // On Debian, rpm's database does not know of /bin/sh.
            Self::Rpm => {
                format!("rpm --upgrade --oldpackage --nodeps /opt/nodehooks-{version}.*.rpm")
            }
        }
    }

    fn remove(self) -> &'static str {
        match self {
            Self::Deb => "dpkg --remove nodehooks",
            Self::Rpm => "rpm --erase nodehooks",
        }
    }
}

/// The scripts only report their trouble, so an exit status of 0 proves too little.
#[track_caller]
fn cleanly(node: &Machine, command: &str) -> Ran {
    node.sh(&format!("{command} 2>&1"))
        .exits(0)
        .never_says("not wired")
        .never_says("may be left")
        .never_says("scriptlet failed")
}

/// Each program that a unit of ours names.
fn wired_to(node: &Machine) -> String {
    node.ok(
        "find /etc/systemd/system -type f -name 'nodehooks*' -exec cat {} + |
         { grep -o '/[a-z/]*hook-refresh' || true; } | sort -u",
    )
}

fn is_broken(node: &Machine) -> bool {
    node.read("kube-proxy").contains(WRONG_NAME)
}

fn an_install_wires_and_restarts_nothing(node: &Machine, format: Format) {
    cleanly(node, &format.install("1.0"));
    assert_eq!(wired_to(node), PACKAGED);
    assert_eq!(starts(node), NONE);
    assert!(is_broken(node));
    node.sh(&format!(
        "systemctl preset {TIMER}; systemctl is-enabled {TIMER}"
    ))
    .says("disabled");
    node.sh("nodehooks --help").says("Usage: nodehooks");

    node.ok(&format!("systemctl restart {UNIT}"));
    assert_eq!(starts(node), ["kubelite"]);
    assert!(!is_broken(node));
}

fn an_upgrade_keeps_the_wiring_the_history_and_the_timer(node: &Machine, format: Format) {
    node.ok(&format!("systemctl enable --now {TIMER}"));
    let drop_in = format!("/etc/systemd/system/{UNIT}.service.d/nodehooks.conf");
    let wired = node.read(&drop_in);
    // As if the earlier release had wired less.
    node.edit(&drop_in, "Wants=nodehooks-watch.service\n", "");

    cleanly(node, &format.install("2.0"));
    assert_eq!(node.read(&drop_in), wired);
    assert_eq!(starts(node), NONE);
    node.sh("nodehooks history 1").exits(0).says("10.0.0.12");
    node.ok(&format!(
        "systemctl is-enabled {TIMER}; systemctl is-active {TIMER}"
    ));
}

fn another_version_leaves_an_unwired_node_unwired(node: &Machine, format: Format) {
    node.ok("hook-install --remove");
    cleanly(node, &format.install("1.0"));
    assert_eq!(wired_to(node), "");
    node.ok("hook-install --wire-only");
}

fn a_removal_unwires_and_keeps_the_history(node: &Machine, format: Format) {
    // The timer may not have fired yet.
    node.write(METRICS, "");
    cleanly(node, format.remove());
    assert_eq!(wired_to(node), "");
    assert_eq!(starts(node), NONE);
    node.sh(&format!("systemctl show -p ExecStartPre {UNIT}"))
        .never_says("hook-refresh");
    node.sh(&format!("systemctl is-active {TIMER}"))
        .says("inactive");
    assert!(!node.has(METRICS));
    assert_eq!(node.ok("find /usr /etc -name '*nodehooks*'"), "");

    cleanly(node, &format.install("2.0"));
    assert_eq!(wired_to(node), PACKAGED);
    node.sh("nodehooks history 1").exits(0).says("10.0.0.12");
}

fn a_copy_that_was_wired_later_keeps_the_node(node: &Machine, format: Format) {
    node.ok("cp /usr/bin/hook* /usr/local/bin; /usr/local/bin/hook-install --wire-only");
    cleanly(node, &format.install("1.0"));
    assert_eq!(wired_to(node), BY_HAND);
    cleanly(node, format.remove()).says("stays wired to /usr/local/bin");
    assert_eq!(wired_to(node), BY_HAND);
    if format == Format::Deb {
        cleanly(node, "dpkg --purge nodehooks");
    }
    node.sh("hook history 1").exits(0).says("10.0.0.12");
}

fn an_install_takes_over_from_an_earlier_copy(node: &Machine, format: Format) {
    cleanly(node, &format.install("1.0")).says("/usr/local/bin/hook hides");
    assert_eq!(wired_to(node), PACKAGED);
    assert_eq!(starts(node), NONE);
}

fn lives_on_a_node(lab: &Lab, format: Format) -> Machine {
    let node = standin::broken_worker(lab);
    node.ok("rm /usr/local/bin/hook*");
    format.deliver(&node);
    an_install_wires_and_restarts_nothing(&node, format);
    an_upgrade_keeps_the_wiring_the_history_and_the_timer(&node, format);
    another_version_leaves_an_unwired_node_unwired(&node, format);
    a_removal_unwires_and_keeps_the_history(&node, format);
    a_copy_that_was_wired_later_keeps_the_node(&node, format);
    an_install_takes_over_from_an_earlier_copy(&node, format);
    node
}

#[test]
fn the_deb_is_installed_upgraded_removed_and_purged() {
    let lab = Lab::new();
    let node = lives_on_a_node(&lab, Format::Deb);
    cleanly(&node, "dpkg --purge nodehooks");
    assert_eq!(wired_to(&node), "");
    assert!(!node.has(STATE));
    assert_eq!(node.ok("find /var/lib -maxdepth 1 -name 'nodehooks*'"), "");
}

#[test]
fn the_rpm_is_installed_upgraded_and_removed() {
    let lab = Lab::new();
    lives_on_a_node(&lab, Format::Rpm);
}

#[test]
fn the_deb_wires_a_real_kubelet_without_restarting_it() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.ok("rm /usr/local/bin/hook*");
    Format::Deb.deliver(&node);
    let kubelet = node.pid_of("kubelet");

    cleanly(&node, &Format::Deb.install("1.0"));
    node.sh("systemctl show -p ExecStartPre kubelet")
        .says(PACKAGED);
    assert_eq!(node.sh("nodehooks check --json").json()["wiring"], "wired");
    cleanly(&node, Format::Deb.remove());
    assert_eq!(node.pid_of("kubelet"), kubelet);
}

#[test]
fn they_install_with_no_kubernetes_and_in_an_image_with_no_systemd() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc");
    // The same disk, without /proc and /run.
    node.ok("rm /usr/local/bin/hook*; mount --bind / /mnt; mount --bind /dev /mnt/dev");
    node.ok("test ! -e /mnt/proc/self; test ! -e /mnt/run/systemd/system");
    let kubelet = "/etc/systemd/system/kubelet.service.d/nodehooks.conf";

    for format in [Format::Deb, Format::Rpm] {
        format.deliver(&node);
        for place in ["", "chroot /mnt"] {
            for version in ["1.0", "2.0"] {
                cleanly(&node, &format!("{place} {}", format.install(version)));
                assert_eq!(wired_to(&node), PACKAGED);
                assert!(node.has(kubelet));
            }
            cleanly(&node, &format!("{place} {}", format.remove()));
            assert_eq!(wired_to(&node), "");
        }
    }

    // dpkg can also run the scripts from outside an image.
    let outside = "dpkg --root /srv/image --force-script-chrootless";
    node.ok("mkdir -p /srv/image/var/lib/dpkg /srv/image/var/log");
    cleanly(&node, &format!("{outside} -i /opt/nodehooks_1.0_*.deb"));
    let in_image = format!("/srv/image{kubelet}");
    assert!(node.read(&in_image).contains(&format!("=-{PACKAGED} ")));
    assert_eq!(wired_to(&node), "");
    cleanly(&node, &format!("{outside} --purge nodehooks"));
    assert!(!node.has(&in_image));
}

#[test]
fn the_snap_keeps_a_node_that_it_has_wired() {
    let lab = Lab::new();
    let node = standin::with_snapd(&lab);
    node.ok("snap install --dangerous --classic /opt/nodehooks.snap");
    node.sh("/snap/bin/nodehooks --help")
        .exits(0)
        .says("Usage: nodehooks");
    Format::Deb.deliver(&node);

    cleanly(&node, &Format::Deb.install("1.0")).says("stays wired to the snap");
    cleanly(&node, "dpkg --purge nodehooks");
    assert_eq!(wired_to(&node), "/snap/nodehooks/current/bin/hook-refresh");
    assert!(node.has(STATE));
}
