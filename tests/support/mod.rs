//! Builds nodes as file trees, for the command tests, the live tests and the benchmark.
#![allow(dead_code, reason = "each test target uses its own part")]

pub mod pki;

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub const MICROK8S: &str = "/var/snap/microk8s/current";
pub const KUBELITE: &str = "microk8s.daemon-kubelite";
pub const CONFIG: &str = "/etc/nodehooks/config.toml";
pub const STATE: &str = "/var/lib/nodehooks";
pub const WRONG_NAME: &str = "--hostname-override=10.0.0.12\n";
pub const RUNTIME: &str = "--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n";
const NAMES: [&str; 4] = ["127.0.0.1", "10.0.0.10", "10.152.183.1", "lb.example.test"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Worker,
    ControlPlane,
}

/// A node's files. A name is in the args folder unless it starts with `/`.
pub struct Tree {
    pub root: PathBuf,
    pub args: String,
    _temporary: Option<tempfile::TempDir>,
}

impl Tree {
    pub fn at(root: impl Into<PathBuf>, args: &str) -> Self {
        Self {
            root: root.into(),
            args: args.into(),
            _temporary: None,
        }
    }

    pub fn empty(args: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tree = Self {
            root: folder.path().into(),
            args: args.into(),
            _temporary: Some(folder),
        };
        tree.write("/etc/hostname", "w1\n");
        tree
    }

    pub fn microk8s(version: &str, role: Role) -> Self {
        let tree = Self::empty(&format!("{MICROK8S}/args"));
        tree.fill_microk8s(version, role);
        tree
    }

    /// A MicroK8s worker as an old join leaves it.
    pub fn broken() -> Self {
        let tree = Self::microk8s("1.28.3", Role::Worker);
        tree.append("kube-proxy", WRONG_NAME);
        tree
    }

    pub fn fill_microk8s(&self, version: &str, role: Role) {
        self.snap("microk8s", version);
        for (name, text) in MICROK8S_ARGS {
            self.write(name, text);
        }
        if role == Role::Worker {
            self.write("../var/lock/clustered.lock", "");
        }
        if version.starts_with("1.24") || version.starts_with("1.25") || version.starts_with("1.26")
        {
            // These have no default.
            self.append("kubelet", RUNTIME);
        }
        self.fill_microk8s_credentials();
    }

    /// The files that the flags in `MICROK8S_ARGS` name.
    pub fn fill_microk8s_credentials(&self) {
        self.write("../certs/ca.crt", pki::authority());
        self.write("../certs/ca.remote.crt", pki::authority());
        self.pair("../certs/server", "/CN=kube-apiserver", &NAMES);
        self.pair("../certs/kubelet", "/CN=w1", &["w1", "10.0.0.10"]);
        self.pair("../certs/serviceaccount", "/CN=service-accounts", &[]);
        for name in ["client", "kubelet", "proxy", "controller", "scheduler"] {
            let subject = if name == "kubelet" {
                "/CN=system:node:w1"
            } else {
                "/CN=other"
            };
            self.write(
                &format!("../credentials/{name}.config"),
                pki::kubeconfig("127.0.0.1:16443", subject),
            );
        }
    }

    /// A certificate in STEM.crt, and its key in STEM.key.
    pub fn pair(&self, stem: &str, subject: &str, names: &[&str]) -> &Self {
        let pair = pki::issue(subject, names);
        self.write(&format!("{stem}.crt"), pair.certificate)
            .write(&format!("{stem}.key"), pair.key)
    }

    pub fn k8s() -> Self {
        let tree = Self::empty("/var/snap/k8s/common/args");
        tree.snap("k8s", "1.34.3");
        tree.write("kubelet", "--kubeconfig=\"/etc/kubernetes/kubelet.conf\"\n");
        tree.write("kube-proxy", "--cluster-cidr=\"10.1.0.0/16\"\n");
        tree.write("../lock/worker", "");
        tree.write(
            "/etc/kubernetes/kubelet.conf",
            pki::kubeconfig("127.0.0.1:6443", "/CN=system:node:w1"),
        );
        tree
    }

    pub fn kubeadm(role: Role) -> Self {
        let tree = Self::empty("/etc/kubernetes");
        tree.write(
            "/var/lib/kubelet/kubeadm-flags.env",
            "KUBELET_KUBEADM_ARGS=\"--node-ip=10.0.0.10\"\n",
        );
        tree.write(
            "kubelet.conf",
            pki::kubeconfig("lb.example.test:6443", "/CN=system:node:w1"),
        );
        if role == Role::ControlPlane {
            tree.write(
                "admin.conf",
                pki::kubeconfig("lb.example.test:6443", "/CN=admin"),
            );
            tree.pair("pki/apiserver", "/CN=kube-apiserver", &NAMES)
                .pair("pki/sa", "/CN=service-accounts", &[]);
            tree.write("manifests/kube-apiserver.yaml", APISERVER_POD);
            for name in ["kube-controller-manager", "kube-scheduler"] {
                tree.write(
                    &format!("manifests/{name}.yaml"),
                    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  containers:\n  - command:\n    - {name}\n    - --leader-elect=true\n"),
                );
            }
        }
        tree
    }

    pub fn snap(&self, name: &str, version: &str) {
        self.write(
            &format!("/snap/{name}/100/meta/snap.yaml"),
            format!("name: {name}\nversion: v{version}\nconfinement: classic\n"),
        );
        fs_err::create_dir_all(self.path(&format!("/var/snap/{name}/100"))).unwrap();
        for folder in ["snap", "var/snap"] {
            let link = self.root.join(folder).join(name).join("current");
            if !link.exists() {
                symlink("100", link).unwrap();
            }
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let inside = Path::new(&self.args).join(name);
        self.root.join(inside.strip_prefix("/").unwrap())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs_err::create_dir_all(self.path(name).with_file_name("")).unwrap();
        fs_err::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn script(&self, name: &str, text: &str) {
        self.write(name, text);
        fs_err::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.write(
            name,
            [&fs_err::read(self.path(name)).unwrap(), bytes.as_ref()].concat(),
        )
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(name).contains(old), "{name} lacks {old}");
        self.write(name, self.read(name).replace(old, new))
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs_err::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn remove(&self, name: &str) -> &Self {
        fs_err::remove_file(self.path(name)).unwrap();
        self
    }

    pub fn copy_in(&self, other: &Self, folder: &str) {
        for (path, bytes) in other.snapshot() {
            self.write(Path::new(folder).join(path).to_str().unwrap(), bytes);
        }
    }

    /// Every regular file outside the state folder.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs_err::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, kind) = (entry.path(), entry.file_type().unwrap());
                if kind.is_dir() && path != self.path(STATE) {
                    folders.push(path);
                } else if kind.is_file() {
                    files.insert(
                        path.strip_prefix(&self.root).unwrap().into(),
                        fs_err::read(&path).unwrap(),
                    );
                }
            }
        }
        files
    }

    /// A command line, split at spaces, on this tree.
    pub fn command(&self, line: &str) -> duct::Expression {
        let mut words = line.split(' ');
        let program = Path::new(env!("CARGO_BIN_EXE_hook")).with_file_name(words.next().unwrap());
        duct::cmd(
            program,
            ["--json", "--root", self.root.to_str().unwrap()]
                .into_iter()
                .chain(words),
        )
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&self.command(line).stdin_null())
    }
}

#[derive(Debug)]
pub struct Ran {
    /// -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &duct::Expression) -> Self {
        let output = command
            .stdout_capture()
            .stderr_capture()
            .unchecked()
            .run()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let ran = Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        assert!(!ran.stderr.contains("panicked"), "{ran}");
        ran
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// What a command that must succeed has printed.
    #[track_caller]
    pub fn output(self) -> String {
        self.exits(0).stdout.trim().into()
    }

    /// Also where a long sentence goes on in the next line.
    fn has_said(&self, text: &str) -> bool {
        let output = self.to_string();
        let lines: Vec<&str> = output.split("\n       ").map(str::trim_start).collect();
        output.contains(text) || lines.join(" ").contains(text)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has_said(text), "expected {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.has_said(text), "did not expect {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self}"))
    }

    #[track_caller]
    pub fn restarts(self, services: &[&str]) -> Self {
        let listed = self.json()["restarts"].take();
        let listed: Vec<&Value> = listed
            .as_array()
            .unwrap()
            .iter()
            .map(|restart| &restart["service"])
            .collect();
        assert_eq!(listed, services, "{self}");
        self
    }

    #[track_caller]
    pub fn finds(self, fix: &str, status: &str, text: &str) -> Self {
        let matches = |found: &Value| {
            found["fix"] == fix
                && found["status"] == status
                && found["message"].as_str().unwrap().contains(text)
        };
        assert!(
            self.json()["findings"]
                .as_array()
                .unwrap()
                .iter()
                .any(matches),
            "expected {status} {fix} {text:?} in {self}"
        );
        self
    }

    #[track_caller]
    pub fn changes_nothing(self) -> Self {
        assert_eq!(self.json()["changed"], serde_json::json!([]), "{self}");
        self
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "\n{}{}", self.stdout, self.stderr)
    }
}

pub const MICROK8S_ARGS: [(&str, &str); 5] = [
    (
        "kubelet",
        "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n--client-ca-file=${SNAP_DATA}/certs/ca.crt\n\
         --node-labels=\"site=a,node.kubernetes.io/microk8s-controlplane=microk8s-controlplane\"\n",
    ),
    (
        "kube-proxy",
        "--cluster-cidr=10.1.0.0/16\n--kubeconfig=${SNAP_DATA}/credentials/proxy.config\n",
    ),
    (
        "kube-apiserver",
        "# Serving\n--secure-port=16443\n--tls-cert-file=${SNAP_DATA}/certs/server.crt\n\
         --tls-private-key-file=${SNAP_DATA}/certs/server.key\n\
         --etcd-servers=http://127.0.0.1:2379\n\
         --service-account-issuer=https://kubernetes.default.svc\n\
         --service-account-key-file=${SNAP_DATA}/certs/serviceaccount.key\n\
         --service-account-signing-key-file=${SNAP_DATA}/certs/serviceaccount.key\n\
         --service-cluster-ip-range=10.152.183.0/24\n",
    ),
    (
        "kube-controller-manager",
        "--kubeconfig=${SNAP_DATA}/credentials/controller.config\n",
    ),
    (
        "kube-scheduler",
        "--kubeconfig=${SNAP_DATA}/credentials/scheduler.config\n",
    ),
];

const APISERVER_POD: &str = "apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver, namespace: kube-system}
spec:
  volumes:
  - {name: pki, hostPath: {path: /etc/kubernetes/pki}}
  containers:
  - image: example.test/kube-apiserver:v1.35.0
    volumeMounts:
    - {name: pki, mountPath: /etc/kubernetes/pki}
    command:
    - kube-apiserver
    - --advertise-address=10.0.0.10
    - --etcd-servers=http://127.0.0.1:2379
    - --service-account-issuer=https://kubernetes.default.svc
    - --service-account-key-file=/etc/kubernetes/pki/sa.key
    - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
    - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
    - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
";
