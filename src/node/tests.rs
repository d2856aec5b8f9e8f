//! The model, on file trees.

use std::path::Path;
use std::rc::Rc;

use super::{Node, Profile, Setting, StartedBy};
use crate::host::Disk;
use crate::host::services::Service;
use crate::kube::Component::{ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};
use crate::kube::Role;
use crate::syntax::Place;
use crate::syntax::args::{Op, Value};

pub struct Machine(tempfile::TempDir);

impl Machine {
    fn empty() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.write("/etc/hostname", "n1\n");
        machine
    }

    pub fn snap(name: &str, args_folder: &str) -> Self {
        let machine = Self::empty();
        machine.write(
            &format!("/snap/{name}/current/meta/snap.yaml"),
            "version: v1.31.4\n",
        );
        for component in [Kubelet, Proxy, ApiServer, ControllerManager, Scheduler] {
            machine.write(&format!("{args_folder}/{component}"), "# Logs\n--v=0\n");
        }
        machine
    }

    pub fn kubeadm() -> Self {
        let machine = Self::empty();
        machine.write(
            KUBEADM_FLAGS,
            "KUBELET_KUBEADM_ARGS=\"--v=1 --max-pods=9\"\n",
        );
        machine.write(EXTRA_ARGS, "# Logs\nKUBELET_EXTRA_ARGS=--v=2\n");
        let container = "{image: 'kube-apiserver:v1.31.4', command: [kube-apiserver, --v=3]}";
        machine.write(
            "/etc/kubernetes/manifests/kube-apiserver.yaml",
            &format!("spec:\n  containers: [{container}]\n"),
        );
        machine
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path.trim_start_matches('/'));
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, text).unwrap();
    }

    /// By the profile that release 0.1.0 had for this distribution.
    pub fn node(&self, distribution: &str) -> Node {
        self.node_by(&profile_text(
            "tests/fixtures/released-profiles",
            distribution,
        ))
    }

    fn node_by(&self, profile: &str) -> Node {
        let disk = Disk::new(Some(self.0.path().into()));
        Node::read(&disk, Rc::new(parse(profile).unwrap()), None).unwrap()
    }
}

const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const EXTRA_ARGS: &str = "/etc/default/kubelet";

fn profile_text(folder: &str, name: &str) -> String {
    fs_err::read_to_string(format!(
        "{}/{folder}/{name}.toml",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn parse(profile: &str) -> anyhow::Result<Profile> {
    Profile::parse("test", Path::new("test.toml"), profile.as_bytes())
}

fn setting(name: &str, value: &str, file: &str, line: usize) -> Setting {
    Setting {
        name: name.into(),
        value: Value::Known(value.into()),
        origin: Place {
            file: file.into(),
            line: Some(line),
        },
    }
}

#[test]
fn released_snap_profiles_give_each_component_a_file_and_a_service() {
    let table = [
        (
            "microk8s",
            "/var/snap/microk8s/current/args",
            "daemon-kubelite",
        ),
        ("k8s", "/var/snap/k8s/common/args", "kube-proxy"),
    ];
    for (snap, folder, app) in table {
        let node = Machine::snap(snap, folder).node(snap);
        let proxy = node.daemon(Proxy).unwrap();
        assert_eq!(node.daemons().count(), 5);
        assert_eq!(
            proxy.supervisor,
            StartedBy::Snapd(Service::of_snap(snap, app))
        );
        assert_eq!(
            proxy.setting("v"),
            setting("v", "0", &format!("{folder}/kube-proxy"), 2)
        );
    }
}

#[test]
fn the_released_kubeadm_profile_lets_the_last_variable_win() {
    let node = Machine::kubeadm().node("kubeadm");
    let kubelet = node.daemon(Kubelet).unwrap();
    assert_eq!(
        kubelet.supervisor,
        StartedBy::Systemd(Service::of_systemd("kubelet"))
    );
    assert_eq!(kubelet.setting("v"), setting("v", "2", EXTRA_ARGS, 2));
    assert_eq!(
        kubelet.setting("max-pods"),
        setting("max-pods", "9", KUBEADM_FLAGS, 1)
    );
    assert!(node.find_daemon(Proxy).is_none());
}

#[test]
fn a_static_pod_is_read_and_edited() {
    let machine = Machine::kubeadm();
    let mut node = machine.node("kubeadm");
    let kubelet = Service::of_systemd("kubelet");
    let apiserver = node.daemon(ApiServer).unwrap();
    assert_eq!(apiserver.supervisor, StartedBy::Kubelet(kubelet.clone()));
    assert_eq!(apiserver.value("v").as_deref(), Some("3"));
    assert_eq!(node.version.as_deref(), Some("1.31.4"));
    assert_eq!(node.role, Role::ControlPlane);
    assert_eq!(node.components_of(&kubelet), [Kubelet]);

    node.edit_args(ApiServer, &Op::set("v", "4")).unwrap();
    let command = node
        .daemon(ApiServer)
        .unwrap()
        .manifest()
        .unwrap()
        .command();
    assert_eq!(command, ["kube-apiserver", "--v=4"]);
    assert_eq!(node.files.changes().len(), 1);
}

#[test]
fn built_in_profiles_read_the_daemons_that_the_released_ones_do() {
    let table = [
        (
            "microk8s",
            Machine::snap("microk8s", "/var/snap/microk8s/current/args"),
        ),
        ("k8s", Machine::snap("k8s", "/var/snap/k8s/common/args")),
        ("kubeadm", Machine::kubeadm()),
    ];
    let summary = |node: Node| -> Vec<_> {
        // The released profile knows only the API server's pod.
        node.daemons()
            .filter(|daemon| !daemon.is_static_pod() || daemon.component == ApiServer)
            .map(|daemon| {
                (
                    daemon.component,
                    daemon.supervisor.clone(),
                    daemon.setting("v"),
                )
            })
            .collect()
    };
    for (name, machine) in table {
        let built_in = machine.node_by(&profile_text("src/node/profiles", name));
        assert_eq!(summary(built_in), summary(machine.node(name)), "{name}");
    }
}

fn kubeadm_with_proxy(environment: &str) -> String {
    let released = profile_text("tests/fixtures/released-profiles", "kubeadm");
    format!("{released}services.kube-proxy = ['kube-proxy']\n[[environment]]\n{environment}")
}

#[test]
fn an_environment_applies_only_to_its_component() {
    let machine = Machine::kubeadm();
    machine.write("/etc/default/proxy", "ARGS=--v=5\n");
    let profile = kubeadm_with_proxy(
        "component = 'kube-proxy'\nvariable = 'ARGS'\nfiles = ['/etc/default/proxy']",
    );
    let before = machine.node_by(&profile);
    assert_eq!(before.daemon(Proxy).unwrap().names(), ["v"]);
    assert_eq!(before.flag(Proxy, "v").as_deref(), Some("5"));
    assert_eq!(before.flag(Kubelet, "v").as_deref(), Some("2"));

    let mut after = before.clone();
    after.edit_args(Proxy, &Op::set("v", "6")).unwrap();
    assert_eq!(
        before.affected_services(&after),
        [Service::of_systemd("kube-proxy")]
    );
}

#[test]
fn a_component_whose_variables_have_no_file_is_refused() {
    let profile = kubeadm_with_proxy("component = 'kube-proxy'\nvariable = 'ARGS'");
    let error = parse(&profile).unwrap_err().to_string();
    assert_eq!(
        error,
        "test.toml: give files to one [[environment]] of kube-proxy"
    );
}
