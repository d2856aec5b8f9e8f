//! The metrics, their timer and the alert rules, on real systemd and promtool.

use crate::lab::{Lab, Machine, REPO, promtool, standin};
use crate::support::{CONFIG, Ran};

const SERVICE: &str = "nodehooks-metrics.service";
const FILE: &str = "/var/lib/prometheus/node-exporter/nodehooks.prom";

/// The file as node_exporter's user reads it, once promtool has accepted it.
fn scraped(node: &Machine, file: &str) -> Ran {
    let read = node.sh(&format!(
        "setpriv --reuid=65534 --regid=65534 --clear-groups cat '{file}'"
    ));
    let check = duct::cmd!(promtool(), "check", "metrics").stdin_bytes(read.stdout.clone());
    Ran::of(&check).exits(0);
    read.exits(0)
}

#[test]
fn the_alert_rules_pass_their_tests() {
    let tests = format!("{REPO}/hooks/prometheus/alerts.test.yml");
    Ran::of(&duct::cmd!(promtool(), "test", "rules", tests)).exits(0);
}

#[test]
fn the_timer_writes_what_the_alerts_read() {
    let lab = Lab::new();
    let node = standin::broken_worker(&lab);
    node.write("/etc/nodehooks/patches.d/a\"b\\c.toml", "");
    for name in [SERVICE, "nodehooks-metrics.timer"] {
        let unit = fs_err::read(format!("{REPO}/hooks/{name}")).unwrap();
        node.write(&format!("/etc/systemd/system/{name}"), unit);
    }
    let start = format!("systemctl reset-failed; systemctl start {SERVICE}");
    node.ok("systemctl daemon-reload && systemctl enable --now nodehooks-metrics.timer");
    node.until(120, &format!("test -e {FILE}"));
    node.ok("systemctl stop nodehooks-metrics.timer");
    // A finding is no failure of the unit.
    node.ok(&start);
    let metrics = scraped(&node, FILE)
        .says("nodehooks_findings{fix=\"node-name\",status=\"fixable\"} 1\n")
        .says(r#"{fix="a\"b\\c",status="manual"} 1"#)
        .says("nodehooks_daemon_up{component=\"kubelet\"} ");
    let rules = fs_err::read_to_string(format!("{REPO}/hooks/prometheus/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("nodehooks_")) {
        assert!(
            metrics.stdout.contains(&format!("# TYPE {name} ")),
            "{name}"
        );
    }

    // Another folder, the snap's name for the program, and a check that fails.
    let file = "/srv/text files/nodehooks.prom";
    node.write(
        "/etc/default/nodehooks-metrics",
        "NODEHOOKS_METRICS_DIR='/srv/text files'\n",
    );
    node.ok("mkdir -p /snap/bin && mv /usr/local/bin/hook /snap/bin/nodehooks");
    node.write(CONFIG, "mode = ");
    assert_ne!(node.sh(&start).code, 0);
    let failed = scraped(&node, file).says("nodehooks_check_success 0\n");
    assert_eq!(node.ok("ls -A '/srv/text files'"), "nodehooks.prom");

    // A program that prints nothing leaves the last file to grow old.
    node.script("/usr/bin/nodehooks", "#!/bin/sh\nexit 1\n");
    assert_ne!(node.sh(&start).code, 0);
    assert_eq!(scraped(&node, file).stdout, failed.stdout);
}
