//! Why pods do not start, or lose their traffic, on a node whose daemons run.

use super::Diagnosis;
use crate::finding::{Fault, Finding};
use crate::kube::Component::Kubelet;
use crate::kube::table;
use crate::observe::{BRIDGE_FILTER, CONNTRACK_LIMIT, FailingSandbox};
use std::path::Path;

const SANDBOX_ERRORS: &str = include_str!("sandbox-errors.tsv");
pub const RESOLVER: &str = "resolv-conf";
/// Their pods' packets do not pass through the host's routing.
const WITHOUT_FORWARDING: [&str; 7] = [
    "macvlan",
    "ipvlan",
    "host-device",
    "sriov",
    "vlan",
    "ovn-k8s-cni-overlay",
    "azure-vnet",
];

pub fn missing_resolver(diagnosis: &Diagnosis) -> Option<Finding> {
    let node = diagnosis.node;
    let usual = Path::new("/etc/resolv.conf");
    // An empty setting gives the pods none.
    let is_usual = !node.daemon(Kubelet).ok()?.mentions(RESOLVER)
        && node.files.disk.link_name(usual).is_some();
    let path = node
        .path_flag(Kubelet, RESOLVER)
        .or(is_usual.then(|| usual.into()))?;
    if !matches!(node.files.disk.metadata(&path), Ok(None)) {
        return None;
    }
    let problem = format!(
        "the kubelet's resolvConf {} is missing or a broken link, so no pod can start",
        path.display()
    );
    let remedy = "start what writes it, such as systemd-resolved, or name another with `hook args set kubelet -- --resolv-conf=FILE`";
    let finding =
        Finding::manual(problem, remedy).about(Fault::of_setting(Kubelet, RESOLVER, "missing"));
    Some(
        finding
            .at(node.daemon(Kubelet).ok()?.origin(RESOLVER))
            .if_read(node, Kubelet),
    )
}

pub fn failing_sandboxes(diagnosis: &Diagnosis) -> Option<Finding> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    if let Some(why) = &snapshot.workloads.unread_log {
        return Some(Finding::unchecked("whether pods start", why));
    }
    // A component's own pod has a finding already.
    let is_ours = |it: &FailingSandbox| {
        node.static_pods()
            .any(|(pod, _)| it.pod.starts_with(&format!("kube-system/{}-", pod.name)))
    };
    let failing = snapshot
        .workloads
        .log
        .failing_sandboxes
        .iter()
        .filter(|it| !is_ours(it));
    let (sandbox, what, remedy) = failing
        .filter_map(|it| nodes_fault(it).map(|(what, remedy)| (it, what, remedy)))
        .next()?;
    let mut finding =
        Finding::manual(format!("pods cannot start: {what}"), remedy).about(Fault::NoPodStarts);
    finding.details.push(format!(
        "last error, for {}: {}",
        sandbox.pod,
        node.without_secrets(&sandbox.error)
    ));
    Some(finding.if_read(node, Kubelet))
}

/// What is wrong and what to do, unless the fault is or may be the pod's own.
fn nodes_fault(sandbox: &FailingSandbox) -> Option<(&'static str, &'static str)> {
    let error = sandbox.error.to_lowercase();
    match table(SANDBOX_ERRORS).find(|[words, _, _, _]| error.contains(words)) {
        Some([_, "node", what, remedy]) => Some((what, remedy)),
        None if !sandbox.have_others_started => Some((
            "the kubelet keeps failing to make a sandbox, and has started nothing since",
            "correct what the error names",
        )),
        _ => None,
    }
}

pub fn dropped_traffic(diagnosis: &Diagnosis) -> Vec<Finding> {
    let dropping = &diagnosis.snapshot.workloads.dropping;
    let uses = |names| {
        diagnosis
            .node
            .pod_network()
            .is_some_and(|it| it.uses_any(names))
    };
    let mut found = Vec::new();
    for &(name, value) in dropping {
        let (problem, remedy) = match name {
            CONNTRACK_LIMIT => (
                format!("the conntrack table is full at {value} entries, so new connections are dropped"),
                format!("{}; raise kube-proxy's conntrack.maxPerCore too, as it sets that at each start", lasting(name, value * 2)),
            ),
            BRIDGE_FILTER if uses(&["bridge", "flannel"]) => (
                "br_netfilter is off under a bridge CNI, so pods do not reach Services on this node".into(),
                format!("run `modprobe br_netfilter; echo br_netfilter >/etc/modules-load.d/kubernetes.conf`; then {}", lasting(name, 1)),
            ),
            BRIDGE_FILTER => continue,
            _ if uses(&WITHOUT_FORWARDING) => continue,
            _ => (format!("{name} is 0, so this node does not forward its pods' traffic"), lasting(name, 1)),
        };
        found.push(Finding::manual(problem, remedy).about(Fault::DroppedTraffic(name)));
    }
    found
}

pub fn used_up_inotify(diagnosis: &Diagnosis) -> Option<Finding> {
    let (name, limit) = diagnosis.snapshot.workloads.inotify_limit?;
    let problem = format!(
        "root has used all {limit} inotify instances, so the kubelet or containerd may not start, and nor may pods that watch files"
    );
    let mut finding =
        Finding::manual(problem, lasting(name, (limit * 2).max(1024))).about(Fault::NoInotifyLeft);
    let last_words = diagnosis
        .snapshot
        .daemon(Kubelet)
        .and_then(|it| it.supervised.fatal_line.as_ref());
    finding.fatal_to = last_words
        .filter(|it| it.text.contains("too many open files"))
        .map(|_| Kubelet);
    Some(finding)
}

/// The command that sets a sysctl now and at each boot.
fn lasting(name: &str, value: u64) -> String {
    format!("run `sysctl -w {name}={value} >>/etc/sysctl.d/99-zz-kubernetes.conf`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_error_is_the_nodes_by_its_words_or_because_nothing_else_starts() {
        for (error, have_others_started, expected) in [
            ("failed to get sandbox image \"pause\"", true, true),
            (
                "failed to get sandbox runtime: no runtime for \"gvisor\" is configured",
                false,
                false,
            ),
            ("open /proc/sys/net/x: sysctl is unknown", false, false),
            ("something new", false, true),
            ("something new", true, false),
        ] {
            let sandbox = FailingSandbox {
                pod: "a/b".into(),
                error: error.into(),
                have_others_started,
            };
            assert_eq!(nodes_fault(&sandbox).is_some(), expected, "{error}");
        }
    }
}
