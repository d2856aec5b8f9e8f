//! The fatal line and its setting, on what real daemons printed.

use crate::diagnosis::blame;
use crate::diagnosis::cause::Hindrance;
use crate::kube::Component;
use crate::node::tests::Machine;
use crate::observe::fatal_line::{self, FatalLine};

const ARGS: &str = "/var/snap/k8s/common/args";
const CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// Each start is under a line `### COMPONENT EDIT`.
const REAL_LOGS: [&str; 4] = [
    include_str!("../../../tests/fixtures/logs/1.22.4.log"),
    include_str!("../../../tests/fixtures/logs/1.25.3.log"),
    include_str!("../../../tests/fixtures/logs/1.31.4.log"),
    include_str!("../../../tests/fixtures/logs/1.34.3.log"),
];

/// The settings that the daemons had beside the edit, and that must not get the blame.
const HEALTHY: &str = "--kubeconfig=/etc/kubernetes/kubelet.conf
--config=/var/lib/kubelet/config.yaml
--client-ca-file=/etc/kubernetes/pki/ca.crt
--container-runtime-endpoint=unix:///run/containerd/containerd.sock
--fail-swap-on=false
--cgroups-per-qos=false
--enforce-node-allocatable=
--etcd-servers=http://10.78.0.1:2379
--advertise-address=10.78.0.10
--tls-cert-file=/etc/kubernetes/pki/apiserver.crt
--tls-private-key-file=/etc/kubernetes/pki/apiserver.key
--service-account-key-file=/etc/kubernetes/pki/sa.crt
--service-cluster-ip-range=10.152.183.0/24
";

fn blamed(component: Component, edit: &str, line: &str) -> Option<String> {
    let machine = Machine::snap("k8s", ARGS);
    let (flag, field) = if edit.starts_with("--") {
        (edit, "")
    } else {
        ("", edit)
    };
    machine.write(
        &format!("{ARGS}/{component}"),
        &format!("{HEALTHY}'{flag}'\n").replace("''\n", ""),
    );
    machine.write(
        CONFIG,
        &format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{field}\n"
        ),
    );
    let node = machine.node("k8s");
    let found = blame::setting(node.daemon(component).unwrap(), line, &|_, _| true)?;
    Some(format!("{}: {}", found.place, found.shown))
}

#[test]
fn each_real_start_leads_to_the_edit_that_ended_it() {
    let mut wrong = Vec::new();
    let mut starts = 0;
    for start in REAL_LOGS.iter().flat_map(|log| log.split("### ").skip(1)) {
        let (heading, output) = start.split_once('\n').unwrap();
        let (component, edit) = heading.split_once(' ').unwrap();
        let component: Component = serde_json::from_value(component.into()).unwrap();
        let expected = if edit.starts_with("--") {
            format!("{ARGS}/{component}:{}: {edit}", HEALTHY.lines().count() + 1)
        } else {
            format!("{CONFIG}:3: {edit}")
        };
        let line = fatal_line::find(output)
            .map(|line| line.text)
            .unwrap_or_default();
        let found = blamed(component, edit, &line);
        if found != Some(expected) {
            wrong.push(format!("{heading}: {line}: {found:?}"));
        }
        starts += 1;
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(starts, 91);
}

#[test]
fn a_line_that_names_no_setting_blames_none() {
    let line = "open /dev/kmsg: no such file or directory";
    assert_eq!(blamed(Component::Kubelet, "--v=2", line), None);
}

#[test]
fn kubelite_names_the_component_between_its_traces() {
    let trace = "+ source utils.sh\n++ cat args/kubelite\n";
    for (name, component) in [
        ("Kubelet", Component::Kubelet),
        ("Proxy", Component::Proxy),
        ("API Server", Component::ApiServer),
        ("Controller Manager", Component::ControllerManager),
        ("Scheduler", Component::Scheduler),
    ] {
        let output = format!(
            "{trace}Error: bad --kubelet-port\nUsage:\n  kube [flags]\n\
             F0102 15:04:05.000000 7 daemon.go:46] {name} exited bad --kubelet-port\n\
             I0102 15:04:05.000001 7 other.go:1] Shutting down\n{trace}"
        );
        let expected = FatalLine {
            text: format!("{name} exited bad --kubelet-port"),
            component: Some(component),
            is_certain: true,
        };
        assert_eq!(fatal_line::find(&output), Some(expected));
    }
}

#[test]
fn other_forms_of_last_words() {
    let text = |output: &str| fatal_line::find(output).map(|line| line.text);
    let on_many_lines =
        "E0102 15:04:05 run.go:72] \"command failed\" err=<\n\tfirst\n\tsecond\n >\n";
    assert_eq!(text(on_many_lines).unwrap(), "first second");
    let json = r#"{"level":"fatal","msg":"discovery failed","error":"no such file"}"#;
    assert_eq!(text(json).unwrap(), "discovery failed: no such file");
    let secret = text("Error: cannot use --token=hunter2").unwrap();
    assert!(
        secret.starts_with("cannot use") && !secret.contains("hunter2"),
        "{secret}"
    );
    let long = text(&format!("Error: start {} end", "é".repeat(900))).unwrap();
    assert!(long.len() < 520 && long.starts_with("start") && long.ends_with("end"));
    let old_error = format!(
        "E0102 1 a.go:1] long ago\n{}",
        "I0102 1 a.go:1] fine\n".repeat(9)
    );
    assert_eq!(text(&old_error), None);
}

#[test]
fn a_pods_complaint_loses_its_wrapping() {
    let output = r#"E0102 15:04:05.000000 7 pod_workers.go:1324] "Error syncing pod, skipping" err="failed to \"StartContainer\": \"Back-off pulling image \\\"etcd:9\\\"\"" pod="kube-system/etcd-cp1" podUID="08f5""#;
    let line = fatal_line::about_pod(output, "etcd", "/etcd.yaml".as_ref()).unwrap();
    assert_eq!(
        line.text,
        r#"failed to "StartContainer": "Back-off pulling image "etcd:9"""#
    );
}

#[test]
fn a_fault_of_the_machine_has_its_own_next_step() {
    let step = |line: &str| match Hindrance::said_by(&fatal_line::find(line)?)? {
        Hindrance::Machine(step) => Some(step),
        _ => None,
    };
    let full = "write /var/lib/kubelet/pki/kubelet.crt: no space left on device";
    assert!(step(full).unwrap().contains("df -h"));
    let no_program = "Failed at step EXEC spawning /usr/bin/kubelet: No such file or directory";
    assert_eq!(step(no_program), Some("install that program again"));
    assert_eq!(step("open /ca.crt: no such file or directory"), None);
}
