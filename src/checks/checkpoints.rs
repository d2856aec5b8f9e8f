//! The checkpoints of the kubelet's CPU and memory managers, against its policies.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value as Json;

use super::condition::Condition;
use super::in_force::InForce;
use super::{Basis, Check};
use crate::finding::Finding;
use crate::kube::Component::Kubelet;
use crate::node::Node;
use crate::syntax::args::items;

pub const CHECK: Check = Check {
    id: "checkpoints",
    summary: "Find a checkpoint that the kubelet refuses",
    explanation: "The kubelet keeps its CPU and memory policies in two files, and exits if one is torn or names \
        another policy. The default policy writes them too, so this stops every first switch to static, and the way \
        back. Under the static CPU policy it also exits if the machine's or the reserved CPUs have changed.",
    basis: Basis::Files,
    find,
};

const CPU_POLICY: &str = "cpu-manager-policy";
/// The file, the setting, its default, and when the manager runs.
const MANAGERS: [[&str; 4]; 2] = [
    [
        "cpu_manager_state",
        CPU_POLICY,
        "none",
        "gate:CPUManager(true)=true",
    ],
    [
        "memory_manager_state",
        "memory-manager-policy",
        "None",
        "gate:MemoryManager(from1.22)=true",
    ],
];

fn find(node: &Node) -> Vec<Finding> {
    let Ok(daemon) = node.daemon(Kubelet) else {
        return Vec::new();
    };
    let kubelet = InForce::of(node, daemon.clone());
    let mut found = Vec::new();
    for [file, setting, default, when] in MANAGERS {
        let path = node.kubelet_folder().join(file);
        let (Ok(Some(bytes)), Some(policy)) =
            (node.files.peek(&path), kubelet.known_or(setting, default))
        else {
            continue;
        };
        // A misspelt policy is another check's.
        let is_a_policy = [default, "static", "Static"].contains(&policy.as_str());
        if !is_a_policy || !Condition::all_hold(when, &kubelet) {
            continue;
        }
        let why = match serde_json::from_slice::<Json>(&bytes) {
            Err(_) => Some("is torn".to_owned()),
            Ok(state) => match state["policyName"].as_str() {
                Some(stored) if stored != policy => {
                    Some(format!("holds the policy {stored}, and not {policy}"))
                }
                Some("static") => other_cpus(&kubelet, &state).map(String::from),
                _ => None,
            },
        };
        let Some(why) = why else { continue };
        let path = path.display();
        let problem = format!("the checkpoint {path} {why}, so the kubelet does not start");
        let unit = daemon
            .supervisor
            .service_to_restart()
            .map_or("kubelet", |it| &it.unit);
        let remedy = format!(
            "drain the node, run `systemctl stop {unit}; rm {path}`, make any edit now, and run `systemctl start {unit}`"
        );
        let mut finding = kubelet.fatal(
            Finding::manual(problem, remedy),
            setting,
            "checkpoint",
            &policy,
        );
        finding.place = finding.place.filter(|_| daemon.mentions(setting));
        found.push(finding);
    }
    found
}

fn other_cpus(kubelet: &InForce, state: &Json) -> Option<&'static str> {
    // That option keeps the reserved CPUs out of the checkpoint.
    if kubelet
        .known_or("cpu-manager-policy-options", "")?
        .contains("strict-cpu-reservation")
    {
        return None;
    }
    let shared = cpus(state["defaultCpuSet"].as_str()?).filter(|it| !it.is_empty())?;
    if !cpus(&kubelet.known_or("reserved-cpus", "")?)?.is_subset(&shared) {
        return Some("has given a reserved CPU to a pod, or lacks it");
    }
    let mut all = shared;
    let pods = state["entries"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.values());
    for of_container in pods.filter_map(Json::as_object).flat_map(|it| it.values()) {
        all.extend(cpus(of_container.as_str()?)?);
    }
    let online = kubelet
        .node
        .files
        .peek(Path::new("/sys/devices/system/cpu/online"))
        .ok()??;
    (cpus(String::from_utf8_lossy(&online).trim())? != all)
        .then_some("is for other CPUs than the machine has")
}

fn cpus(list: &str) -> Option<HashSet<u16>> {
    let mut all = HashSet::new();
    for range in items(list) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        all.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    Some(all)
}
