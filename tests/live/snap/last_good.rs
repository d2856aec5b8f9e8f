//! The last good settings of a snap's daemon, with our own snap's units.

use super::microk8s_with_our_snap;
use crate::lab::standin::{self, UNIT};
use crate::lab::{Lab, Machine, await_record, await_refusal};
use crate::support::{CONFIG, MICROK8S, STATE};

const CRASH: &str = "--provider-id=crash\n";
const ANSWERS: &str = "curl -sf 127.0.0.1:10248";

fn restart(node: &Machine) {
    node.ok(&format!("systemctl reset-failed {UNIT}"));
    node.sh("snap restart microk8s.daemon-kubelite");
}

fn recorded_node(lab: &Lab) -> Machine {
    let node = microk8s_with_our_snap(lab);
    await_record(&node, "kubelet");
    await_record(&node, "kube-proxy");
    node
}

#[test]
fn a_person_restores_what_the_process_read_and_the_watch_settles_a_trial() {
    let lab = Lab::new();
    let node = recorded_node(&lab);
    node.append("kubelet", "--max-pods=3\n");
    let read = node.read("kubelet");
    let record = format!("{STATE}/last-good/kubelet.json");
    node.ok(&format!("rm {record}"));
    restart(&node);
    node.until(60, ANSWERS);
    // Some rounds of the watch, which has then seen the process answer.
    node.until(
        60,
        &format!("test $(ps -o etimes= -p {}) -ge 15", node.pid_of(UNIT)),
    );
    node.append("kubelet", CRASH);
    await_record(&node, "kubelet");
    node.sh("nodehooks.hook diff")
        .exits(1)
        .says("--provider-id: (not set) -> crash")
        .never_says("--max-pods:");

    restart(&node);
    node.until(60, &format!("systemctl is-failed {UNIT}"));
    node.sh("nodehooks.hook restore").exits(0);
    assert_eq!(node.read("kubelet"), read);
    node.ok(ANSWERS);

    node.write("/etc/crash-always", "");
    node.append("kubelet", "--max-pods=9\n");
    restart(&node);
    node.until(60, &format!("systemctl is-failed {UNIT}"));
    node.sh("nodehooks.hook restore")
        .exits(3)
        .says("has not come back on its last good settings");
    assert_eq!(node.read("kubelet"), read);
    node.remove("/etc/crash-always");
    restart(&node);
    node.until(60, ANSWERS);

    // The watch makes no restart that was put off, but settles the change once someone has.
    let pid = node.pid_of(UNIT);
    node.ok("nodehooks.hook args set kubelet --no-restart -- --max-pods=4");
    await_record(&node, "kubelet");
    assert_eq!(node.pid_of(UNIT), pid);
    restart(&node);
    node.until(300, &format!("! grep kubelite {STATE}/state.json"));
    assert!(node.read("kubelet").contains("--max-pods=4"));
}

#[test]
fn an_automatic_restore_is_made_once_and_only_where_the_edit_is_to_blame() {
    let lab = Lab::new();
    let node = recorded_node(&lab);
    let good = node.read("kubelet");
    node.ok("snap set nodehooks restore=auto");
    let socket = "/var/snap/microk8s/common/run/containerd.sock";
    node.unit(
        "runtime",
        &format!("ExecStart=/usr/bin/containerd --address {socket}\nType=notify"),
    );
    node.ok("systemctl start runtime");

    node.write("/etc/crash-always", "");
    restart(&node);
    await_refusal(&node, "its settings have not changed");
    node.remove("/etc/crash-always");

    node.write(CONFIG, "mode = \"audit\"\n");
    node.append("kubelet", CRASH);
    restart(&node);
    await_refusal(&node, "mode is \"audit\"");
    let marker = format!("{MICROK8S}/var/lock/join-in-progress");
    node.write(&marker, "");
    node.remove(CONFIG);
    restart(&node);
    await_refusal(&node, "a join is under way");
    assert!(node.read("kubelet").contains(CRASH));

    node.remove(&marker);
    restart(&node);
    node.until(120, ANSWERS);
    assert_eq!(node.read("kubelet"), good);
    node.until(
        60,
        &format!("grep 'the edits to --provider-id' {STATE}/log"),
    );
    node.until(120, "nodehooks.hook check");
    node.sh("nodehooks.hook check")
        .exits(0)
        .says("restored automatically");

    node.append("kubelet", CRASH);
    restart(&node);
    await_refusal(&node, "taken back once before");

    node.write("kubelet", &good);
    restart(&node);
    node.until(60, ANSWERS);
    standin::install(&node, "1.25.16", |_| {});
    node.append("kubelet", format!("--max-pods=9\n{CRASH}"));
    restart(&node);
    await_refusal(&node, "another version or revision");
}

#[test]
fn the_watch_rolls_back_a_change_that_leaves_a_daemon_silent() {
    let lab = Lab::new();
    let node = microk8s_with_our_snap(&lab);
    let good = node.read("kube-proxy");
    let set = "/snap/nodehooks/current/bin/hook args set kube-proxy -- --ipvs-scheduler=mute";
    node.ok(&format!(
        "{set} >/dev/null 2>&1 &
         for _ in $(seq 600); do grep -qs mute /var/log/starts && break; sleep 0.1; done
         kill -KILL $!"
    ));
    assert_ne!(node.read("kube-proxy"), good);
    node.until(300, "curl -sf 127.0.0.1:10249");
    assert_eq!(node.read("kube-proxy"), good);
}
