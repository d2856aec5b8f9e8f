//! What the daemons need of the running kernel. An image has none, so under `--root` this finds nothing.

use std::path::Path;

use super::condition::Condition;
use super::in_force::InForce;
use super::{Basis, Check};
use crate::finding::Finding;
use crate::host::Disk;
use crate::kube::table;
use crate::node::Node;

const NEEDS: &str = include_str!("kernel.tsv");
const CGROUPS: &str = "/sys/fs/cgroup";

pub const CHECK: Check = Check {
    id: "kernel",
    summary: "Find what a daemon needs and the kernel lacks",
    explanation: "The kubelet exits without /dev/kmsg or a cgroup controller and, from 1.35, on cgroup v1. kube-proxy \
        exits if the kernel lacks what its mode needs. A limit that is only low, or a kernel that is only old, is no \
        finding.",
    basis: Basis::Tables,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    if node.files.disk.is_live() && !node.awaits_setup() {
        return unmet_needs(node);
    }
    Vec::new()
}

fn unmet_needs(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for settings in InForce::all(node) {
        for [components, tracks, when, need, setting, lack, remedy] in table(NEEDS) {
            if settings.is_among(components, tracks)
                && Condition::all_hold(when, &settings)
                && is_met(&node.files.disk, need) == Some(false)
            {
                let problem = format!("{lack}, so {} does not start", settings.component());
                let mut finding =
                    settings.fatal(Finding::manual(problem, remedy), setting, need, "");
                finding.place = finding.place.filter(|_| !setting.is_empty());
                found.push(finding);
            }
        }
    }
    found
}

/// Nothing, where it cannot be seen.
fn is_met(disk: &Disk, need: &str) -> Option<bool> {
    let exists = |path: &str| disk.metadata(Path::new(path)).ok().map(|it| it.is_some());
    let controllers = || disk.text(&format!("{CGROUPS}/cgroup.controllers"));
    let is_v1 = || {
        Some(
            !exists(&format!("{CGROUPS}/cgroup.controllers"))?
                && exists(&format!("{CGROUPS}/cpu/tasks"))?,
        )
    };
    let release = || Some(disk.text("/proc/sys/kernel/osrelease")?.trim().to_owned());
    match need.split_once(' ').unwrap_or((need, "")) {
        ("cgroup-v2", _) => Some(!is_v1()?),
        ("controller", name) if is_v1()? => exists(&format!("{CGROUPS}/{name}/tasks")),
        // A container on a host with v1 sees none at all, and its kubelet may be shown others.
        ("controller", name) => Some(
            controllers()
                .filter(|it| it.contains("pids"))?
                .split_whitespace()
                .any(|it| it == name),
        ),
        ("file", path) => exists(path),
        ("module", name) if exists(&format!("/sys/module/{name}"))? => Some(true),
        ("module", name) => {
            let list = |file| disk.text(&format!("/lib/modules/{}/modules.{file}", release()?));
            let file = format!("/{name}.ko");
            Some(list("builtin")?.contains(&file) || list("order")?.contains(&file))
        }
        ("release", wanted) => Some(numbers(&release()?) >= numbers(wanted)),
        _ => None,
    }
}

fn numbers(release: &str) -> Vec<u32> {
    release
        .split(['.', '-'])
        .map_while(|it| it.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::tests::Machine;

    #[test]
    fn only_a_need_that_is_seen_to_be_unmet_is_a_finding() {
        const ARGS: &str = "/var/snap/k8s/common/args";
        const V1: (&str, &str) = ("/sys/fs/cgroup/cpu/tasks", "");
        const V2: &str = "/sys/fs/cgroup/cgroup.controllers";
        let modules = |list| {
            vec![
                (
                    "/lib/modules/5.4.0-1/modules.builtin",
                    "kernel/nf_conntrack.ko",
                ),
                ("/lib/modules/5.4.0-1/modules.order", list),
            ]
        };
        for (kubelet, mode, files, expected) in [
            ("--v=2", "ipvs", vec![], ""),
            (
                "--v=2",
                "iptables",
                vec![(V2, "cpuset cpu memory pids")],
                "",
            ),
            (
                "--v=2",
                "iptables",
                vec![(V2, "cpuset cpu pids")],
                "memory is missing",
            ),
            ("--cgroups-per-qos=false", "iptables", vec![V1], ""),
            (
                "--cgroups-per-qos=false --fail-cgroupv1",
                "iptables",
                vec![V1],
                "cgroup v1",
            ),
            ("--v=2", "ipvs", modules("net/ip_vs.ko"), ""),
            (
                "--v=2",
                "ipvs",
                modules("net/ip_vs_rr.ko"),
                "no module ip_vs",
            ),
            ("--v=2", "nftables", vec![], "needs Linux 5.13"),
        ] {
            let machine = Machine::snap("k8s", ARGS);
            machine.write("/snap/k8s/current/meta/snap.yaml", "version: v1.34.1");
            machine.write(&format!("{ARGS}/kubelet"), kubelet);
            machine.write(
                &format!("{ARGS}/kube-proxy"),
                &format!("--proxy-mode={mode}"),
            );
            for (path, text) in [
                ("/dev/kmsg", ""),
                ("/proc/sys/kernel/osrelease", "5.4.0-1\n"),
            ]
            .into_iter()
            .chain(files)
            {
                machine.write(path, text);
            }
            let found = unmet_needs(&machine.node("k8s"));
            assert_eq!(found.len(), usize::from(!expected.is_empty()), "{found:?}");
            assert!(
                found.iter().all(|it| it.problem.contains(expected)),
                "{found:?}"
            );
        }
    }
}
