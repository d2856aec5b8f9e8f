//! What the pods need of the machine: disk space, sandboxes, inotify and a kernel that carries their traffic.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{StatVfsMountFlags, inotify};
use rustix::io::Errno;

use super::kubelet_log::{self, KubeletLog};
use super::{DaemonState, Snapshot};
use crate::host::Disk;
use crate::kube::Component::{ApiServer, Containerd, Kubelet};
use crate::node::{Node, containerd};
use crate::probe::{Asked, ClientAnswers, ClientRound, Probe};

const TIME_LIMIT: Duration = Duration::from_secs(3);
pub const FORWARDING: [&str; 2] = ["net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"];
pub const BRIDGE_FILTER: &str = "net.bridge.bridge-nf-call-iptables";
pub const CONNTRACK_LIMIT: &str = "net.netfilter.nf_conntrack_max";

#[derive(Default)]
pub struct WorkloadFacts {
    pub disks: Vec<DiskSpace>,
    pub log: KubeletLog,
    /// Why the kubelet's log could not be read.
    pub unread_log: Option<String>,
    /// The sysctls that are off, or at their limit, while pods need them. Each has its value.
    pub dropping: Vec<(&'static str, u64)>,
    /// The sysctl whose limit root has reached, with its value.
    pub inotify_limit: Option<(&'static str, u64)>,
    pub clients: ClientAnswers,
    pub is_loopback_down: bool,
}

pub struct DiskSpace {
    /// `nodefs` or `imagefs`, as the kubelet's thresholds call it, or `logs`.
    pub name: &'static str,
    pub path: PathBuf,
    pub bytes: Share,
    pub inodes: Share,
    pub mount: StatVfsMountFlags,
}

#[derive(Clone, Copy)]
pub struct Share {
    pub free: u64,
    pub total: u64,
}

impl WorkloadFacts {
    /// Begins to read them, and gives what waits for them.
    pub fn ask<'a>(node: &'a Node, snapshot: &Snapshot) -> impl FnOnce() -> Self + use<'a> {
        // With an API server of its own that is down, or one that the kubelet cannot reach, there is a finding already.
        let serves = match snapshot.daemon(ApiServer) {
            Some(own) => own.state == DaemonState::Running,
            None => !snapshot.answers.kubelet_access.is_down(),
        };
        let clients = serves.then(|| Probe(node).ask_as_clients(&snapshot.answers.node));
        let service = node
            .find_daemon(Kubelet)
            .and_then(|it| it.supervisor.service_to_restart());
        let (unit, logs) = (
            service.map(|it| it.unit.clone()).unwrap_or_default(),
            node.pod_log_folder(),
        );
        let log = Asked::start(TIME_LIMIT, move || kubelet_log::read(&unit, &logs));
        let mut folders = vec![
            ("nodefs", node.kubelet_folder()),
            ("logs", node.pod_log_folder()),
        ];
        folders.extend(
            node.find_daemon(Containerd)
                .map(|it| ("imagefs", containerd::paths(it).root)),
        );
        // A dead mount must not hold up the check.
        let of_machine = Asked::start(TIME_LIMIT, || Self {
            disks: folders.into_iter().filter_map(space).collect(),
            dropping: dropping(),
            inotify_limit: inotify_limit(),
            // The lowest bit says that it is up.
            is_loopback_down: fs_err::read_to_string("/sys/class/net/lo/flags")
                .is_ok_and(|it| it.trim() == "0x8"),
            ..Self::default()
        });
        move || {
            let mut facts = of_machine.wait().unwrap_or_default();
            facts.clients = clients.map(ClientRound::wait).unwrap_or_default();
            match log
                .wait()
                .unwrap_or_else(|| Err(anyhow::anyhow!("the journal does not answer")))
            {
                Ok(log) => facts.log = log,
                Err(why) => facts.unread_log = Some(format!("{why:#}")),
            }
            facts
        }
    }
}

fn space((name, path): (&'static str, PathBuf)) -> Option<DiskSpace> {
    let disk = rustix::fs::statvfs(&path).ok()?;
    Some(DiskSpace {
        mount: disk.f_flag,
        name,
        path,
        bytes: Share {
            free: disk.f_bavail * disk.f_frsize,
            total: disk.f_blocks * disk.f_frsize,
        },
        inodes: Share {
            free: disk.f_ffree,
            total: disk.f_files,
        },
    })
}

fn sysctl(name: &str) -> Option<u64> {
    fs_err::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
        .ok()?
        .trim()
        .parse()
        .ok()
}

/// The kernel is asked, as it counts for each user. Giving a watch back is slow, so that is left to the kubelet's last words.
fn inotify_limit() -> Option<(&'static str, u64)> {
    const INSTANCES: &str = "fs.inotify.max_user_instances";
    let is_used_up = inotify::init(inotify::CreateFlags::CLOEXEC).err() == Some(Errno::MFILE);
    Some((INSTANCES, sysctl(INSTANCES).filter(|_| is_used_up)?))
}

fn dropping() -> Vec<(&'static str, u64)> {
    let mut found = Vec::new();
    if let (Some(count), Some(limit @ 1..)) = (
        sysctl("net.netfilter.nf_conntrack_count"),
        sysctl(CONNTRACK_LIMIT),
    ) && count * 100 >= limit * 99
    {
        found.push((CONNTRACK_LIMIT, limit));
    }
    let Some(tables) = network_of_a_pod() else {
        return found;
    };
    let table = |name| fs_err::read_to_string(tables.join(name)).unwrap_or_default();
    let has_ipv4 = table("route").lines().count() > 1;
    // The fourth column is the scope, and 00 is the global one.
    let has_ipv6 = table("if_inet6")
        .lines()
        .any(|row| row.split_whitespace().nth(3) == Some("00"));
    for (name, is_needed) in FORWARDING.into_iter().zip([has_ipv4, has_ipv6]) {
        if is_needed && sysctl(name) == Some(0) {
            found.push((name, 0));
        }
    }
    // An old kernel shows a container no such sysctl, though the module is at work.
    let is_filtered =
        sysctl(BRIDGE_FILTER).map_or(Path::new("/sys/module/br_netfilter").exists(), |it| it != 0);
    if has_ipv4 && !is_filtered {
        found.push((BRIDGE_FILTER, 0));
    }
    found
}

/// The `net` folder of a process in a network that containerd has made for a pod.
fn network_of_a_pod() -> Option<PathBuf> {
    let disk = Disk::new(None);
    let inode = |path: &Path| Some(std::fs::metadata(path).ok()?.ino());
    let mut networks = disk.list(Path::new("/run/netns")).ok()?;
    networks.retain(|path| path.to_string_lossy().contains("/cni-"));
    let networks: Vec<u64> = networks.iter().filter_map(|path| inode(path)).collect();
    networks.first()?;
    let mut processes = disk.list(Path::new("/proc")).ok()?.into_iter();
    let process =
        processes.find(|it| inode(&it.join("ns/net")).is_some_and(|it| networks.contains(&it)))?;
    Some(process.join("net"))
}
