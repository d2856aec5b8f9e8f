//! A control plane from kubeadm's own phases. No image can be pulled, so systemd runs what the
//! manifest says.

use super::cluster::{self, KUBELET_FLAGS, VERSION};
use super::{Lab, Machine};

const KUBELET_UNIT: &str = r"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/local/bin/kubelet \
    --kubeconfig=/etc/kubernetes/kubelet.conf \
    --config=/var/lib/kubelet/config.yaml \
    $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=2
";

/// kubeadm's configuration for cp1, with further lines for the cluster and for the kubelet.
pub fn configuration(cluster: &str, kubelet: &str) -> String {
    format!(
        "apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 10.77.0.11
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v{VERSION}
encryptionAlgorithm: ECDSA-P256
{cluster}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
{kubelet}
"
    )
}

/// cp1, at 10.77.0.11, whose kubelet runs and talks to `endpoint`. Its API server is not started.
pub fn control_plane(lab: &Lab, endpoint: &str) -> Machine {
    let node = lab.machine("cp1", 11, "/etc/kubernetes");
    for program in ["kubeadm", "kubelet", "kubectl", "kube-apiserver"] {
        node.ok(&format!(
            "ln -s /opt/kubernetes/{VERSION}/bin/{program} /usr/local/bin"
        ));
    }
    let confinement = cluster::confine_kubelet(&node);
    node.unit("kubelet", &format!("{KUBELET_UNIT}{confinement}"));
    let flags = format!(
        "--node-ip=10.77.0.11 --pod-manifest-path=/var/empty {}",
        KUBELET_FLAGS.join(" ")
    );
    node.write(
        "/etc/default/kubelet",
        format!("KUBELET_EXTRA_ARGS=\"{flags}\"\n"),
    );

    let cluster = format!(
        "controlPlaneEndpoint: {endpoint}\nfeatureGates:\n  ControlPlaneKubeletLocalMode: false"
    );
    node.write("/root/kubeadm.yaml", configuration(&cluster, ""));
    for phase in [
        "certs all",
        "kubeconfig all",
        "control-plane all",
        "kubelet-start",
    ] {
        node.ok(&format!(
            "kubeadm init phase {phase} --config /root/kubeadm.yaml"
        ));
    }
    await_kubelet(&node);
    node
}

pub fn await_kubelet(node: &Machine) {
    node.until(120, "curl -sf 127.0.0.1:10248/healthz");
}

/// Starts the datastore and the API server, and waits until they are ready.
pub fn start_apiserver(node: &Machine) {
    // With this file, the node would be meant to have etcd's pod.
    node.ok("rm -f /etc/kubernetes/pki/etcd/peer.crt");
    cluster::start_etcd(
        node,
        "--listen-client-urls https://127.0.0.1:2379 \
         --advertise-client-urls https://127.0.0.1:2379 \
         --cert-file /etc/kubernetes/pki/etcd/server.crt \
         --key-file /etc/kubernetes/pki/etcd/server.key",
    );
    let manifest = node.read("manifests/kube-apiserver.yaml");
    let flags: Vec<&str> = manifest
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "))
        .filter(|item| item.starts_with("--"))
        .collect();
    let command = format!("/usr/local/bin/kube-apiserver {}", flags.join(" "));
    node.unit("apiserver", &format!("ExecStart={command}"));
    node.ok("systemctl start apiserver");
    node.until(180, &kubectl("get --raw /readyz"));
}

/// A command that asks the node's own API server, whatever the endpoint is.
pub fn kubectl(arguments: &str) -> String {
    format!(
        "kubectl --kubeconfig /etc/kubernetes/super-admin.conf \
         --server https://10.77.0.11:6443 --request-timeout 10s {arguments}"
    )
}
