//! Whether a cause points at an edit, on a MicroK8s control plane whose kubelite has just failed.

use crate::diagnosis::{Diagnosis, Evidence, Suspect};
use crate::host::clock::Uptime;
use crate::kube::Component::{self, ApiServer, Kubelet, Proxy, Scheduler};
use crate::kube::Dependency;
use crate::node::tests::Machine;
use crate::observe::{
    DaemonSnapshot, DaemonState, Outage, Presence, Reading, ServiceSnapshot, Snapshot, fatal_line,
};
use crate::store::last_good::Records;
use crate::syntax::args::Op;

const ARGS: &str = "/var/snap/microk8s/current/args";
const REMOVED: &str = "";

#[derive(Default)]
struct Failure {
    /// Flags that were there before the edit.
    kubelet_has: &'static str,
    last_words: &'static str,
    was_killed: bool,
    down: Option<Dependency>,
}

fn saying(last_words: &'static str) -> Failure {
    Failure {
        last_words,
        ..Failure::default()
    }
}

/// The edited settings that are named, "nothing else", or the other cause; and then the setting that is blamed.
fn verdict(edit: &[(Component, &str, &str)], failure: Failure) -> (String, Option<String>) {
    let machine = Machine::snap("microk8s", ARGS);
    let endpoint = "--container-runtime-endpoint=unix:///run/cri.sock\n";
    machine.write(
        &format!("{ARGS}/kubelet"),
        &format!("{endpoint}{}", failure.kubelet_has),
    );
    machine.write(&format!("{ARGS}/kube-scheduler"), "--leader-elect=true\n");
    let before = machine.node("microk8s");
    let mut node = before.clone();
    for (component, flag, value) in edit {
        let op = match *value {
            REMOVED => Op::Remove(flag.to_string()),
            _ => Op::set(flag, value),
        };
        node.edit_args(*component, &op).unwrap();
    }
    let (service, components) = node.services().next().unwrap();
    let daemon = |&component| DaemonSnapshot {
        component,
        service: service.clone(),
        state: DaemonState::CrashLooping,
        supervised: ServiceSnapshot {
            fatal_line: fatal_line::find(failure.last_words),
            was_killed: failure.was_killed,
            ..ServiceSnapshot::new(Presence::Retried)
        },
        reading: Reading::NoProcess,
        edited: Uptime::default(),
    };
    let outage = |dependency| Outage {
        dependency,
        sockets: Vec::new(),
        why: String::new(),
        server: None,
        is_outranked: false,
    };
    let diagnosis = Diagnosis {
        node: &node,
        snapshot: &Snapshot {
            daemons: components.iter().map(daemon).collect(),
            outages: Vec::from_iter(failure.down.map(outage)),
            ..Snapshot::default()
        },
        records: &Records::default(),
    };
    let cause = diagnosis.cause_now(&service).unwrap();
    let words = match diagnosis.weigh(&cause, &Suspect::between(&before, &node, &components)) {
        Evidence::Names(named) => {
            Vec::from_iter(named.into_iter().map(|it| it.difference.name)).join(" ")
        }
        Evidence::NothingElse => "nothing else".into(),
        Evidence::Against(why) => why,
    };
    (words, cause.blamed.map(|it| it.setting))
}

const GOOD_EDIT: [(Component, &str, &str); 1] = [(Kubelet, "max-pods", "150")];
const NO_RUNTIME: &str = "F0102 1 daemon.go:1] Kubelet exited validate service connection: dial unix /run/cri.sock: connection refused";
const TYPO: &str =
    r#"F0102 1 daemon.go:1] Kubelet exited invalid argument "25O" for "--max-pods" flag"#;

#[test]
fn only_the_setting_that_is_named_is_to_blame() {
    let edit = [
        (Kubelet, "max-pods", "25O"),
        (Kubelet, "oom-score-adj", "1"),
        (ApiServer, "authorization-mode", "RBAC"),
    ];
    assert_eq!(verdict(&edit, saying(TYPO)).0, "--max-pods");
    // The checks know it without a word from the daemon.
    assert_eq!(
        verdict(&edit, saying("F0102 1 daemon.go:1] Kubelet exited oddly")).0,
        "--max-pods"
    );
}

#[test]
fn a_failure_with_no_other_cause_counts() {
    assert_eq!(
        verdict(
            &GOOD_EDIT,
            saying("F0102 1 daemon.go:1] Kubelet exited oddly")
        )
        .0,
        "nothing else"
    );
}

#[test]
fn another_cause_does_not() {
    let down = |dependency, last_words| Failure {
        down: Some(dependency),
        ..saying(last_words)
    };
    let killed = Failure {
        was_killed: true,
        ..Failure::default()
    };
    for (failure, why) in [
        (killed, "killed from outside"),
        (down(Dependency::Runtime, NO_RUNTIME), "runtime is down"),
        // It is back by the time of the look.
        (saying(NO_RUNTIME), "could not use the container runtime"),
        (
            down(
                Dependency::Datastore,
                "F0102 1 instance.go:1] context deadline exceeded",
            ),
            "datastore is down",
        ),
        (
            saying("Error: listen tcp :10250: bind: address already in use"),
            "held its port",
        ),
        (
            saying("Error: could not restore state from checkpoint"),
            "checkpoint",
        ),
        (
            saying("Error: write /var/lib/kubelet/a: no space left on device"),
            "the machine",
        ),
    ] {
        let (found, _) = verdict(&GOOD_EDIT, failure);
        assert!(found.contains(why), "{found}");
    }
}

#[test]
fn unless_the_edit_has_brought_it_about() {
    let wrong_endpoint = [(
        Kubelet,
        "container-runtime-endpoint",
        "unix:///run/typo.sock",
    )];
    let down = Failure {
        down: Some(Dependency::Runtime),
        ..saying(NO_RUNTIME)
    };
    assert_eq!(
        verdict(&wrong_endpoint, down).0,
        "--container-runtime-endpoint"
    );
    let checkpoint = r#"Error: start cpu manager error: configured policy "static" differs from state checkpoint"#;
    let policy = [
        (Kubelet, "cpu-manager-policy", "static"),
        (Kubelet, "reserved-cpus", "0"),
    ];
    assert_eq!(
        verdict(&policy, saying(checkpoint)).0,
        "--cpu-manager-policy"
    );
}

#[test]
fn someone_elses_typo_costs_no_edit_of_ours() {
    let failure = Failure {
        kubelet_has: "--max-pods=25O\n",
        ..saying(TYPO)
    };
    let (found, _) = verdict(&[(Proxy, "cluster-cidr", "10.1.0.0/16")], failure);
    assert!(found.contains("would fail too"), "{found}");
}

#[test]
fn a_daemon_that_lacks_another_has_no_setting_to_blame() {
    let lost = r#"E0102 1 server.go:1] "Leaderelection lost""#;
    for down in [None, Some(Dependency::Datastore)] {
        let (found, blamed) = verdict(
            &[(Scheduler, "profiling", "false")],
            Failure {
                down,
                ..saying(lost)
            },
        );
        assert!(
            found.contains("did not answer") || found.contains("is down"),
            "{found}"
        );
        assert_eq!(blamed, None);
    }
}

#[test]
fn a_setting_that_was_removed_can_be_to_blame() {
    let failure = Failure {
        kubelet_has: "--fail-swap-on=false\n",
        ..saying("Error: running with swap on is not supported")
    };
    let edit = [
        (Kubelet, "fail-swap-on", REMOVED),
        (Kubelet, "max-pods", "150"),
    ];
    assert_eq!(verdict(&edit, failure).0, "--fail-swap-on");
}

#[test]
fn only_the_port_that_is_held_is_to_blame() {
    let edit = [(Kubelet, "healthz-port", "10300")];
    let held = saying("Error: listen tcp :10300: bind: address already in use");
    assert_eq!(verdict(&edit, held).0, "--healthz-port");
    let another = saying("Error: listen tcp :10250: bind: address already in use");
    assert_eq!(verdict(&edit, another).0, "another program held its port");
}
