//! Sets each cluster up once, and keeps its machines' disks in the cache.
//!
//! nodehooks is not on these disks, so no build of it can leave anything stale there.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Distribution, await_up, boot};
use crate::lab::cluster::{CLUSTER_IP, VERSION};
use crate::lab::{Lab, Machine, REPO, cache, kubernetes, sh};
use crate::support::{MICROK8S_ARGS, Role, pki};

/// What every machine has in /opt/lab.
const SCRIPTS: [&str; 5] = [
    "common.sh",
    "image",
    "kubeadm.sh",
    "kubelite",
    "microk8s.sh",
];

fn script(name: &str) -> PathBuf {
    Path::new(REPO).join("tests/lab/clusters").join(name)
}

/// Changes with the recipe, and every 30 days, since kubeadm's certificates expire.
fn fingerprint() -> u64 {
    let mut hasher = DefaultHasher::new();
    for name in
        SCRIPTS
            .into_iter()
            .chain(["disks.rs", "../../live/sandbox", "../../support/pki.rs"])
    {
        fs_err::read(script(name)).unwrap().hash(&mut hasher);
    }
    MICROK8S_ARGS.hash(&mut hasher);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    (now.as_secs() / (30 * 24 * 3600)).hash(&mut hasher);
    hasher.finish()
}

/// A folder with the disk of each machine, by its name.
pub fn of(distribution: Distribution) -> PathBuf {
    let all = cache().join("clusters");
    fs_err::create_dir_all(&all).unwrap();
    let disks = all.join(format!("{distribution:?}-{:x}", fingerprint()));
    // Other tests, of this run or another, wait here for the first.
    let lock = std::fs::File::create(disks.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !disks.exists() {
        sh(&format!(
            "find {} -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf --one-file-system {{}} +",
            all.display()
        ));
        set_up(distribution, &disks);
    }
    disks
}

fn set_up(distribution: Distribution, disks: &Path) {
    let lab = Lab::new();
    let machines = match distribution {
        Distribution::Kubeadm => kubeadm(&lab),
        Distribution::MicroK8s => microk8s(&lab),
    };
    let partial = tempfile::tempdir_in(disks.parent().unwrap()).unwrap();
    for machine in machines {
        machine.power_off();
        sh(&format!(
            "cd {}; rm -rf upper/var/log/journal/*; cp -a --sparse=always upper {}",
            machine.folder.display(),
            partial.path().join(&machine.name).display()
        ));
    }
    fs_err::rename(partial.keep(), disks).unwrap();
}

fn new_machine(lab: &Lab, distribution: Distribution, name: &str) -> Machine {
    let tools = cache().join("cluster-tools/usr");
    assert!(
        tools.exists(),
        "the CNI plugins and etcdctl are missing; run tests/live/setup"
    );
    kubernetes(VERSION);
    let node = boot(lab, distribution, name);
    sh(&format!(
        "cp -r {} {}",
        tools.display(),
        node.root.display()
    ));
    for name in SCRIPTS {
        let text = fs_err::read_to_string(script(name)).unwrap();
        node.script(&format!("/opt/lab/{name}"), &text);
    }
    node
}

fn kubeadm(lab: &Lab) -> Vec<Machine> {
    kubernetes("1.33.4");
    let control_plane = new_machine(lab, Distribution::Kubeadm, "cp1");
    control_plane.ok("/opt/lab/kubeadm.sh init");
    await_up(&control_plane);

    let worker = new_machine(lab, Distribution::Kubeadm, "w1");
    let join = control_plane.ok("kubeadm token create --print-join-command");
    worker.ok(&format!("/opt/lab/kubeadm.sh join {join}"));
    await_up(&worker);
    vec![worker, control_plane]
}

fn microk8s(lab: &Lab) -> Vec<Machine> {
    let node = new_machine(lab, Distribution::MicroK8s, "cp1");
    node.fill_microk8s(VERSION, Role::ControlPlane);
    // The sample's certificates are for another name and address, and RBAC would allow its users nothing.
    let address = &node.net.address;
    let names = ["127.0.0.1", address, CLUSTER_IP];
    node.pair("../certs/server", "/O=system:masters/CN=apiserver", &names)
        .pair("../certs/kubelet", "/CN=cp1", &["cp1", address]);
    for (name, subject) in [
        ("client", "/O=system:masters/CN=admin"),
        ("controller", "/O=system:masters/CN=controller"),
        ("kubelet", "/O=system:nodes/CN=system:node:cp1"),
        ("proxy", "/CN=system:kube-proxy"),
        ("scheduler", "/CN=system:kube-scheduler"),
    ] {
        node.write(
            &format!("../credentials/{name}.config"),
            pki::kubeconfig("127.0.0.1:16443", subject),
        );
    }
    node.ok("/opt/lab/microk8s.sh init");
    await_up(&node);
    node.ok("/opt/lab/microk8s.sh step-down");
    vec![node]
}
