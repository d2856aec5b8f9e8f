# shellcheck shell=bash
# What both clusters need of a machine. Sourced inside it, where this folder is /opt/lab.

prepare_machine() {
    echo 'L+ /dev/kmsg - - - - /dev/null' >/etc/tmpfiles.d/kmsg.conf
    ln -sf /dev/null /dev/kmsg
    # Only the sysctls of the container's own network are writable.
    echo net.ipv4.ip_forward=1 >/etc/sysctl.d/kubernetes.conf
    echo 1 >/proc/sys/net/ipv4/ip_forward
    printf '127.0.0.1 localhost\n10.77.0.11 cp1\n10.77.0.21 w1\n' >/etc/hosts
    echo 'nameserver 10.77.0.11' >/etc/resolv.conf
    # Pods outlive their runtime, and would hold up a power-off for 90 s.
    echo DefaultTimeoutStopSec=10 >>/etc/systemd/system.conf
}

# Prints the lines of a unit that keep its kubelet off the machine's own sysctls and cgroups.
confinement() {
    local name
    echo BindReadOnlyPaths=/opt/cgroup:/sys/fs/cgroup
    for name in kernel/panic{,_on_oops} vm/{overcommit_memory,panic_on_oom} kernel/keys/root_max{keys,bytes}; do
        install -D -m 644 /dev/stdin "/var/lib/sysctl/$name" <<<0
        echo "BindPaths=/var/lib/sysctl/$name:/proc/sys/$name"
    done
}

# configure_containerd FILE CNI_FOLDER
configure_containerd() {
    # Every container sees /opt/kubernetes. So an image needs only a link to its program, and a disk is quick to copy.
    ctr oci spec | python3 -c '
import json, sys
spec = json.load(sys.stdin)
folder = "/opt/kubernetes"
spec["mounts"].append({"source": folder, "destination": folder, "type": "bind", "options": ["rbind", "ro"]})
json.dump(spec, sys.stdout)' >/etc/containerd/base-spec.json
    cat >"$1" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.test/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$2"
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/base-spec.json"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
NoNewKeyring = true
TOML
}

# import_image NAME PROGRAM [ARGUMENT...]
import_image() { /opt/lab/image "$@" | ctr --namespace k8s.io images import --snapshotter native -; }

import_pause_image() { import_image example.test/pause:1 /usr/bin/sleep infinity; }

# pod_network FOLDER SUBNET
pod_network() {
    install -D -m 644 /dev/stdin "$1/10-lab.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "$2"}}]}
JSON
}
