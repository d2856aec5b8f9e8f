#!/bin/bash
# A MicroK8s 1.34 control plane: its layout, units and habits around the real daemons. Runs inside a machine that has
# the files of the sample node. etcd stands in for dqlite, and `kubelite` here for kubelite. There is no snapd.
#
#   microk8s.sh init        complete the files, and start the services
#   microk8s.sh step-down   stop kubelite and drop its leases, so that the next boot need not wait for them to expire
#
# shellcheck disable=SC2016 # the services expand their variables themselves
set -euo pipefail
# shellcheck source=tests/lab/clusters/common.sh
. /opt/lab/common.sh

declare -r snap=/snap/microk8s/current data=/var/snap/microk8s/current common=/var/snap/microk8s/common
declare -r args=$data/args backend=$data/var/kubernetes/backend unit=snap.microk8s.daemon

# add FILE LINE...
add() { printf '%s\n' "${@:2}" >>"$args/$1"; }

# service NAME [UNIT_LINE...] <SCRIPT
service() {
    { printf '#!/bin/bash\nset -ex\n'; cat; } | install /dev/stdin "$snap/run-$1"
    printf '%s\n' '[Install]' WantedBy=multi-user.target '[Service]' "ExecStart=$snap/run-$1" Restart=on-failure \
        "Environment=SNAP=$snap SNAP_DATA=$data SNAP_COMMON=$common" "${@:2}" >"/etc/systemd/system/$unit-$1.service"
    systemctl enable "$unit-$1"
}

complete_args() {
    sed -i '/^--etcd-servers=/d' $args/kube-apiserver
    add kube-apiserver '--etcd-servers="unix://${SNAP_DATA}/var/kubernetes/backend/kine.sock:12379"' \
        '--client-ca-file=${SNAP_DATA}/certs/ca.crt' --authorization-mode=AlwaysAllow \
        '--kubelet-client-certificate=${SNAP_DATA}/certs/server.crt' '--kubelet-client-key=${SNAP_DATA}/certs/server.key' \
        --kubelet-preferred-address-types=InternalIP
    add kubelet '--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock' '--cert-dir=${SNAP_DATA}/certs' \
        '--root-dir=${SNAP_COMMON}/var/lib/kubelet' --fail-swap-on=false '--eviction-hard="memory.available<1Mi"'
    # With such leases, leadership comes over a minute after a restart.
    add kube-controller-manager --leader-elect-lease-duration=60s --leader-elect-renew-deadline=30s
    add kube-scheduler --leader-elect-lease-duration=60s --leader-elect-renew-deadline=30s
    add kubelite '--kubelet-args-file=$SNAP_DATA/args/kubelet'
    for name in apiserver controller-manager scheduler proxy; do
        add kubelite "--$name-args-file=\$SNAP_DATA/args/kube-$name"
    done
    add containerd '--config ${SNAP_DATA}/args/containerd.toml' '--root ${SNAP_COMMON}/var/lib/containerd' \
        '--state ${SNAP_COMMON}/run/containerd' '--address ${SNAP_COMMON}/run/containerd.sock'
    add containerd-env '# No variables.'
    add k8s-dqlite '--storage-dir=${SNAP_DATA}/var/kubernetes/backend/' \
        '--listen=unix://${SNAP_DATA}/var/kubernetes/backend/kine.sock:12379'
}

add_services() {
    service containerd Type=notify Restart=always KillMode=process Delegate=yes <<'SCRIPT'
sed "s|\${SNAP_DATA}|$SNAP_DATA|g" $SNAP_DATA/args/containerd-template.toml >$SNAP_DATA/args/containerd.toml
eval "exec containerd $(tr '\n' ' ' <$SNAP_DATA/args/containerd)"
SCRIPT
    service k8s-dqlite <<'SCRIPT'
cd $SNAP_DATA/var/kubernetes/backend
rm -f kine.sock:12379
exec etcd --data-dir data --{listen,advertise}-client-urls=unix://kine.sock:12379 --listen-peer-urls http://127.0.0.1:19001
SCRIPT
    service cluster-agent <<<'exec python3 -m http.server 25000 --directory /mnt'
    # MicroK8s' wrapper writes these three files again at every start, with the same bytes.
    service kubelite "$(confinement)" '[Unit]' "After=$unit-containerd.service" <<'SCRIPT'
sleep 1
sed -i '' $SNAP_DATA/args/{kubelet,kube-apiserver,kubelite}
exec $SNAP/kubelite
SCRIPT
    systemctl daemon-reload
}

init() {
    prepare_machine
    mkdir -p $backend $common/run
    cp /opt/lab/kubelite $snap
    ln -s /opt/kubernetes/1.34.3/bin/kubectl $snap
    # The API server cannot take the public half out of the sample's kind of key.
    openssl genrsa -out $data/certs/serviceaccount.key 2048
    complete_args
    configure_containerd $args/containerd-template.toml '${SNAP_DATA}/args/cni-network'
    pod_network $args/cni-network 10.1.5.0/24
    printf 'Address: 127.0.0.1:19001\nID: 1\nRole: 0\n' >$backend/info.yaml
    printf -- '- Address: 127.0.0.1:19001\n  ID: 1\n  Role: 0\n' >$backend/cluster.yaml
    add_services
    systemctl start $unit-{containerd,k8s-dqlite,cluster-agent,kubelite}
    CONTAINERD_ADDRESS=$common/run/containerd.sock import_pause_image
}

step_down() {
    systemctl stop $unit-kubelite
    cd $backend
    ETCDCTL_API=3 etcdctl --endpoints unix://kine.sock:12379 del --prefix /registry/leases/kube-system/
}

case ${1:-} in
init) init ;;
step-down) step_down ;;
*) echo "usage: microk8s.sh init | step-down" >&2; exit 2 ;;
esac
