//! The Node's conditions and its version, with what is behind them.

use std::time::Duration;

use super::Diagnosis;
use super::machine::amount;
use crate::finding::{Fault, Finding, FindingKind};
use crate::kube::Component::{ApiServer, Kubelet};
use crate::kube::{Minor, Role, parse_bool};
use crate::node::Node;
use crate::observe::{DiskSpace, Presence, START_TIME, Share};
use crate::probe::{NodeCondition, NodeObject};
use crate::syntax::args::items;
use rustix::fs::StatVfsMountFlags;

const TIME_AFTER_A_JOIN: Duration = Duration::from_secs(300);
const DEFAULT_THRESHOLDS: &str =
    "nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%";
const DISK_PRESSURE: &str = "DiskPressure";
const NO_NETWORK: &str = "NetworkUnavailable";
/// The conditions that are a fault while they hold, each with what to do.
const PRESSURES: [(&str, &str); 4] = [
    (
        DISK_PRESSURE,
        "free some space (df -h; df -i); the condition ends five minutes after that",
    ),
    (
        "MemoryPressure",
        "find what takes the memory (ps aux --sort=-rss), or lower evictionHard's memory.available",
    ),
    (
        "PIDPressure",
        "find what starts so many processes (ps -eLf), or raise kernel.pid_max",
    ),
    (
        NO_NETWORK,
        "look at the CNI's own pod on this node, or at the cloud's routes",
    ),
];

impl Diagnosis<'_> {
    /// Whether the node has only just joined, or its kubelet only just started.
    pub(super) fn is_settling(&self) -> bool {
        let kubelet = self
            .snapshot
            .daemon(Kubelet)
            .map(|it| it.supervised.presence);
        let has_just_joined = match &self.snapshot.answers.node {
            NodeObject::Found { created, .. } => {
                created.is_some_and(|it| it.elapsed().unwrap_or_default() < TIME_AFTER_A_JOIN)
            }
            NodeObject::Missing | NodeObject::Unknown => self.node.is_joining(),
        };
        has_just_joined || matches!(kubelet, Some(Presence::Alive { age }) if age < START_TIME)
    }

    pub(super) fn apiserver_minor(&self) -> Option<Minor> {
        let own = self
            .node
            .find_daemon(ApiServer)
            .filter(|_| self.node.role == Role::ControlPlane);
        self.snapshot
            .answers
            .apiserver_version
            .or(own.and_then(|_| self.node.minor_of(ApiServer)))
    }

    /// A note while the node is settling.
    fn once_settled(&self, finding: Finding) -> Finding {
        if !self.is_settling() {
            return finding;
        }
        Finding {
            kind: FindingKind::Note,
            problem: format!("{}; it has only just joined or started", finding.problem),
            ..finding
        }
    }
}

pub fn not_ready(diagnosis: &Diagnosis) -> Option<Finding> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    let object = &snapshot.answers.node;
    let service = &snapshot.daemon(Kubelet)?.service;
    if object.is_ready()? {
        return None;
    }
    if matches!(object, NodeObject::Missing) {
        let problem = "the cluster has no Node for this machine, so it gets no pods; it was deleted, or has never registered";
        let remedy = match node
            .flag(Kubelet, "register-node")
            .as_deref()
            .and_then(parse_bool)
        {
            Some(false) => "create the Node, since registerNode is false".to_owned(),
            _ => format!(
                "run `systemctl restart {0}`, as a kubelet registers only at its start; if that does not help, `journalctl -u {0} | grep -i register` says why",
                service.unit
            ),
        };
        return Some(
            diagnosis.once_settled(Finding::manual(problem, remedy).about(Fault::NodeMissing)),
        );
    }
    let ready = object
        .conditions()
        .iter()
        .find(|it| it.name == NodeCondition::READY)?;
    let mut finding = match node.pod_network() {
        Some(network) if network.config.is_none() && is_about_the_network(ready) => {
            Finding::manual(
                format!(
                    "the Node is NotReady, as {} has no CNI config",
                    network.config_folder.display()
                ),
                "install a CNI, or look at its own pod on this node, which writes that file",
            )
        }
        _ => Finding::manual(
            "the Node is NotReady",
            format!("see `journalctl -u {} -n 50`", service.unit),
        ),
    };
    finding.details.push(words_of(node, ready));
    Some(diagnosis.once_settled(finding.about(Fault::NodeNotReady)))
}

pub fn is_about_the_network(condition: &NodeCondition) -> bool {
    condition.message.contains("NetworkReady=false")
}

fn words_of(node: &Node, condition: &NodeCondition) -> String {
    format!(
        "{}: {}",
        condition.reason,
        node.without_secrets(&condition.message)
    )
}

pub fn pressures(diagnosis: &Diagnosis) -> Vec<Finding> {
    let Diagnosis { node, snapshot, .. } = diagnosis;
    let mut found = Vec::new();
    for (name, remedy) in PRESSURES {
        let conditions = snapshot.answers.node.conditions();
        let Some(condition) = conditions.iter().find(|it| it.name == name && it.holds()) else {
            continue;
        };
        let mut finding = Finding::manual(
            format!("the Node has {name}, so it gets no new pods"),
            remedy,
        )
        .about(Fault::NodeCondition(name.into()));
        finding.details.push(words_of(node, condition));
        if name == DISK_PRESSURE {
            let given = |setting| node.flag(Kubelet, setting);
            let thresholds = format!(
                "{},{}",
                given("eviction-hard").unwrap_or(DEFAULT_THRESHOLDS.into()),
                given("eviction-soft").unwrap_or_default()
            );
            finding.details.extend(
                snapshot
                    .workloads
                    .disks
                    .iter()
                    .flat_map(|disk| crossed(disk, &thresholds)),
            );
        }
        found.push(if name == NO_NETWORK {
            diagnosis.once_settled(finding)
        } else {
            finding
        });
    }
    if found
        .iter()
        .all(|it| it.fault != Fault::NodeCondition(DISK_PRESSURE.into()))
    {
        found.extend(snapshot.workloads.disks.iter().find_map(full_disk));
    }
    found.extend(
        snapshot
            .workloads
            .disks
            .iter()
            .find_map(|disk| bad_mount(disk, snapshot.workloads.log.has_denied_program)),
    );
    if matches!(
        snapshot.answers.node,
        NodeObject::Found {
            is_cordoned: true,
            ..
        }
    ) {
        found.push(Finding::note(
            "the Node is cordoned, so it gets no new pods",
            "run `kubectl uncordon` when its maintenance is over",
        ));
    }
    found
}

/// A line for each eviction threshold that the disk is past.
fn crossed(disk: &DiskSpace, thresholds: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for threshold in items(thresholds) {
        let Some((signal, limit)) = threshold.split_once('<') else {
            continue;
        };
        let (Share { free, total }, shown) = match signal.trim().strip_prefix(disk.name) {
            Some(".available") => (disk.bytes, format!("{}Mi", disk.bytes.free >> 20)),
            Some(".inodesFree") => (disk.inodes, format!("{} inodes", disk.inodes.free)),
            _ => continue,
        };
        if amount(limit, total as f64).is_some_and(|limit| (free as f64) < limit) {
            lines.push(format!(
                "{} has {shown} free, and the kubelet evicts at {threshold}",
                disk.path.display()
            ));
        }
    }
    lines
}

/// Whatever the thresholds are.
fn full_disk(disk: &DiskSpace) -> Option<Finding> {
    let (what, _) = [("space", disk.bytes), ("inodes", disk.inodes)]
        .into_iter()
        .find(|(_, it)| it.free == 0 && it.total > 0)?;
    let path = disk.path.display();
    let problem =
        format!("the disk of {path} has no {what} left, so pods fail to start or are evicted");
    Some(
        Finding::manual(
            problem,
            format!("free some; `df -h {path}` and `df -i {path}` show it"),
        )
        .about(Fault::FullDisk),
    )
}

/// Some snapshotters run programs from a noexec mount all the same, so that needs the kubelet's word too.
fn bad_mount(disk: &DiskSpace, has_denied_program: bool) -> Option<Finding> {
    let (state, option) = if disk.mount.contains(StatVfsMountFlags::RDONLY) {
        ("read-only", "rw")
    } else if disk.mount.contains(StatVfsMountFlags::NOEXEC)
        && disk.name == "imagefs"
        && has_denied_program
    {
        ("noexec", "exec")
    } else {
        return None;
    };
    let path = disk.path.display();
    let remedy = format!(
        "unless dmesg shows a failing disk, run `mount -o remount,{option} $(findmnt -no TARGET -T {path})`, and correct /etc/fstab"
    );
    Some(
        Finding::manual(
            format!("{path} is mounted {state}, so containers cannot start"),
            remedy,
        )
        .about(Fault::BadMount),
    )
}

pub fn refused_heartbeat(diagnosis: &Diagnosis) -> Option<Finding> {
    let error = diagnosis.snapshot.workloads.log.refused_lease.as_ref()?;
    let problem =
        "the API server keeps refusing the kubelet's writes, so the Node's status is out of date";
    let mut finding = Finding::manual(
        problem,
        "correct what the error names, such as a dead admission webhook",
    );
    finding.details.push(format!(
        "last error: {}",
        diagnosis.node.without_secrets(error)
    ));
    Some(finding.about(Fault::CutOffFromApiServer(Kubelet)))
}

pub fn version_skew(diagnosis: &Diagnosis) -> Option<Finding> {
    let node = diagnosis.node;
    let (kubelet, apiserver) = (node.minor?, diagnosis.apiserver_minor()?);
    let (what, remedy) = misfit(kubelet, apiserver)?;
    let problem = format!(
        "the kubelet's version {kubelet} is {what} its API server's {apiserver}, which Kubernetes does not support"
    );
    Some(
        Finding::manual(problem, remedy)
            .about(Fault::VersionSkew)
            .if_read(node, Kubelet),
    )
}

fn misfit(kubelet: Minor, apiserver: Minor) -> Option<(&'static str, &'static str)> {
    let most_behind = if kubelet < Minor(25) { 2 } else { 3 };
    if kubelet > apiserver {
        return Some((
            "newer than",
            "upgrade the control plane first, or put the older kubelet back",
        ));
    }
    (apiserver.0 - kubelet.0 > most_behind).then_some(("too far behind", "upgrade this node"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_may_only_be_a_little_behind() {
        for (kubelet, apiserver, fits) in [
            (34, 33, false),
            (33, 33, true),
            (30, 33, true),
            (29, 33, false),
            (24, 26, true),
            (24, 27, false),
        ] {
            assert_eq!(
                misfit(Minor(kubelet), Minor(apiserver)).is_none(),
                fits,
                "{kubelet} {apiserver}"
            );
        }
    }

    #[test]
    fn a_threshold_is_a_share_or_an_amount_of_its_own_disk() {
        let disk = DiskSpace {
            mount: StatVfsMountFlags::empty(),
            name: "nodefs",
            path: "/k".into(),
            bytes: Share {
                free: 9 << 20,
                total: 100 << 20,
            },
            inodes: Share {
                free: 50,
                total: 100,
            },
        };
        assert_eq!(
            crossed(&disk, DEFAULT_THRESHOLDS),
            ["/k has 9Mi free, and the kubelet evicts at nodefs.available<10%"]
        );
        assert_eq!(
            crossed(&disk, "nodefs.available<8Mi,nodefs.inodesFree<51").len(),
            1
        );
        assert!(crossed(&disk, "imagefs.available<1Gi,nodefs.available<100%").is_empty());
    }
}
