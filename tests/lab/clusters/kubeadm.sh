#!/bin/bash
# A real kubeadm cluster of 1.33.4 with stacked etcd. Runs inside a machine.
#
#   kubeadm.sh init              make this machine cp1
#   kubeadm.sh join COMMAND...   make it a worker, with what `kubeadm token create --print-join-command` printed
#   kubeadm.sh upgrade           upgrade the control plane's pods to 1.34.3
#   kubeadm.sh upgrade-kubelet   then its kubelet
#
# There is no image of kube-proxy or CoreDNS, so those add-ons are left out.
set -euo pipefail
# shellcheck source=tests/lab/clusters/common.sh
. /opt/lab/common.sh

declare -r old=1.33.4 new=1.34.3

# use VERSION PROGRAM
use() { ln -sf "/opt/kubernetes/$1/bin/$2" /usr/bin; }

import_control_plane() {
    local name
    for name in kube-apiserver kube-controller-manager kube-scheduler; do
        import_image "example.test/$name:v$1" "/opt/kubernetes/$1/bin/$name"
    done
    name=$(kubeadm config images list --image-repository example.test --kubernetes-version "v$1" | grep /etcd:)
    import_image "$name" /usr/bin/etcd
}

# What the packages of containerd, the kubelet and kubeadm leave on a node.
install_packages() {
    local -r unit=/usr/lib/systemd/system/kubelet.service
    prepare_machine
    use $old kubelet
    use $old kubeadm
    use $new kubectl
    configure_containerd /etc/containerd/config.toml /etc/cni/net.d
    mkdir -p /etc/systemd/system/containerd.service.d $unit.d /etc/kubernetes/manifests
    # A container may neither load a module nor lower its OOM score.
    printf '[Service]\nExecStartPre=\nOOMScoreAdjust=0\n' >/etc/systemd/system/containerd.service.d/lab.conf
    echo 'KUBELET_EXTRA_ARGS="--oom-score-adj=0"' >/etc/default/kubelet
    cat >$unit <<UNIT
[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10
$(confinement)
[Install]
WantedBy=multi-user.target
UNIT
    cat >$unit.d/10-kubeadm.conf <<'UNIT'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
UNIT
    systemctl daemon-reload
    systemctl enable --now containerd kubelet
    import_pause_image
}

init() {
    install_packages
    import_control_plane $old
    pod_network /etc/cni/net.d 10.244.0.0/24
    # Debian's etcd 3.4 has no /livez or /readyz.
    install -D -m 644 /dev/stdin /root/patches/etcd+json.yaml <<YAML
- {op: replace, path: /spec/containers/0/livenessProbe/httpGet/path, value: "/health?exclude=NOSPACE&serializable=true"}
- {op: replace, path: /spec/containers/0/readinessProbe/httpGet/path, value: /health}
- {op: replace, path: /spec/containers/0/startupProbe/httpGet/path, value: /health}
YAML
    cat >/root/kubeadm.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.77.0.11}
nodeRegistration: {imagePullPolicy: Never, ignorePreflightErrors: [all]}
patches: {directory: /root/patches}
skipPhases: [addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$old
imageRepository: example.test
networking: {podSubnet: 10.244.0.0/16}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: [none] # kubeadm drops an empty list
# However full the machine's disk is, no pod is evicted and no image is deleted.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
YAML
    kubeadm init --config /root/kubeadm.yaml
}

join() {
    install_packages
    pod_network /etc/cni/net.d 10.244.1.0/24
    "$@" --ignore-preflight-errors=all
}

upgrade() {
    use $new kubeadm
    import_control_plane $new
    cat >/root/upgrade.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: v$new
  forceUpgrade: true
  etcdUpgrade: false
  imagePullPolicy: Never
  ignorePreflightErrors: [all]
  patches: {directory: /root/patches}
  skipPhases: [addon]
YAML
    kubeadm upgrade apply v$new --config /root/upgrade.yaml
}

case ${1:-} in
init) init ;;
join) join "${@:2}" ;;
upgrade) upgrade ;;
upgrade-kubelet)
    use $new kubelet
    systemctl restart kubelet
    ;;
*) echo "usage: kubeadm.sh init | join COMMAND... | upgrade | upgrade-kubelet" >&2; exit 2 ;;
esac
