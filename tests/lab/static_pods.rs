//! A control plane made by real kubeadm, whose kubelet runs real static pods with no registry.

use super::cluster::{self, KUBELET_FLAGS, VERSION};
use super::kubeadm::{self, await_kubelet, kubectl};
use super::{Lab, Machine};

pub const COMPONENTS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

const CONTAINERD: &str = r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.test/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
NoNewKeyring = true
"#;

const KUBELET_UNIT: &str = r#"
Environment="KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/local/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=2
"#;

fn configuration() -> String {
    let binaries = "extraVolumes: [{name: binaries, hostPath: /opt/kubernetes, mountPath: /opt/kubernetes, readOnly: true}]";
    let cluster = format!(
        "imageRepository: example.test
apiServer:
  {binaries}
  extraArgs: [{{name: shutdown-watch-termination-grace-period, value: 1s}}]
controllerManager:
  {binaries}
scheduler:
  {binaries}"
    );
    let kubelet = "fileCheckFrequency: 2s
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100";
    kubeadm::configuration(&cluster, kubelet)
}

/// One small image under every name. It holds `sleep` for the pause container, and links to the
/// binaries, which each pod mounts.
fn import_image(node: &Machine) {
    let mut tags = vec!["example.test/pause:1".to_owned()];
    tags.extend(COMPONENTS.map(|component| format!("example.test/{component}:v{VERSION}")));
    let manifest =
        serde_json::json!([{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]);
    node.write("/tmp/image/manifest.json", manifest.to_string());
    let digest = node.ok(&format!(
        "mkdir -p /tmp/layer/bin; cd /tmp/layer
         cp --parents /bin/sleep /lib64/ld-linux-*.so.2 /lib/*-linux-gnu/libc.so.6 .
         ln -s /opt/kubernetes/{VERSION}/bin/kube-{{apiserver,controller-manager,scheduler}} bin
         tar -cf /tmp/image/layer.tar *
         sha256sum /tmp/image/layer.tar | cut -d ' ' -f 1"
    ));
    let config = serde_json::json!({
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Entrypoint": ["sleep", "infinity"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    node.write("/tmp/image/config.json", config.to_string());
    node.ok(
        "cd /tmp/image; tar -c * | ctr --namespace k8s.io images import --snapshotter native -",
    );
}

/// cp1, at 10.77.0.11, with its three pods answering. Only the datastore is a systemd service.
pub fn control_plane(lab: &Lab) -> Machine {
    let node = lab.machine("cp1", 11, "/etc/kubernetes");
    super::kubernetes(VERSION);
    node.ok(&format!(
        "ln -s /opt/kubernetes/{VERSION}/bin/kube{{adm,let,ctl}} /usr/local/bin"
    ));
    let confinement = cluster::confine_kubelet(&node);
    node.write("/etc/containerd/config.toml", CONTAINERD);
    node.unit(
        "runtime",
        "ExecStart=/usr/bin/containerd\nType=notify\nDelegate=yes\nKillMode=process",
    );
    node.ok("systemctl restart runtime");
    import_image(&node);

    node.unit("kubelet", &format!("{KUBELET_UNIT}{confinement}"));
    let flags = format!("--node-ip=10.77.0.11 {}", KUBELET_FLAGS.join(" "));
    node.write(
        "/etc/default/kubelet",
        format!("KUBELET_EXTRA_ARGS=\"{flags}\"\n"),
    );
    node.write("/root/kubeadm.yaml", configuration());
    for phase in ["certs all", "kubeconfig all", "control-plane all"] {
        node.ok(&format!(
            "kubeadm init phase {phase} --config /root/kubeadm.yaml"
        ));
    }
    cluster::start_etcd(
        &node,
        "--listen-client-urls https://127.0.0.1:2379 \
         --advertise-client-urls https://127.0.0.1:2379 \
         --cert-file /etc/kubernetes/pki/etcd/server.crt \
         --key-file /etc/kubernetes/pki/etcd/server.key",
    );
    node.ok("kubeadm init phase kubelet-start --config /root/kubeadm.yaml");
    await_kubelet(&node);
    await_pods(&node);
    node
}

pub fn await_pods(node: &Machine) {
    node.until(240, &kubectl("get --raw /readyz"));
    for port in [10257, 10259] {
        node.until(240, &format!("curl -sfk https://127.0.0.1:{port}/healthz"));
    }
}

/// The arguments of the pod's running process.
pub fn command_line(node: &Machine, component: &str) -> String {
    node.ok(&format!("pgrep --list-full --full '^{component} '"))
}
