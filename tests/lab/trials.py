"""Gives an edit both to `hook check` and to the real daemon. It runs inside the test container.

Each trial has a file tree, which the daemon sees as its own, and a network namespace, so every port is the stock one.
One etcd, one API server and one containerd serve them all.
"""

import base64
import ctypes
import http.client
import json
import queue
import re
import shlex
import shutil
import ssl
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edits import PKI, Edit, minor_of

WORK = Path("/var/lib/trials")
SERVER = "10.78.0.1"
KUBELET_CONFIG = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
# Seconds: to stay up after a health answer; to exit after all, where the check expects it; to do either.
STAYS_UP, LATE_EXIT, PATIENCE = 4, 10, 40
HEALTH_PORTS = {
    "kubelet": 10248,
    "kube-proxy": 10256,
    "kube-apiserver": 6443,
    "kube-controller-manager": 10257,
    "kube-scheduler": 10259,
}
# The kubelet insists on setting these for the whole machine, so it gets stand-in files, and read-only cgroups.
SYSCTLS = (
    "kernel/panic kernel/panic_on_oops vm/overcommit_memory vm/panic_on_oom "
    "kernel/keys/root_maxkeys kernel/keys/root_maxbytes"
)
ENTER_TREE = f"""
for folder in etc/kubernetes srv var/lib/kubelet var/snap; do mount --bind "$0/$folder" "/$folder"; done
for name in {SYSCTLS}; do
    echo 0 >"$0/sysctl-${{name##*/}}"
    mount --bind "$0/sysctl-${{name##*/}}" "/proc/sys/$name"
done
mount --rbind -o ro /opt/cgroup /sys/fs/cgroup
mount -t tmpfs tmpfs /run/kubernetes
cd /var/snap/k8s/current
exec "$@"
"""


@dataclass(frozen=True)
class Result:
    edit: Edit
    # "dies", "starts", or "limps" for a daemon that neither exits nor answers.
    verdict: str
    last_words: str
    fatal_findings: list[str]


def sh(script: str) -> None:
    subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.DEVNULL)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def issue(name: str, subject: str, extensions: str) -> None:
    sh(f"""cd {PKI}; openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout {name}.key -out {name}.crt \
           -subj {subject} {extensions} 2>/dev/null""")


def kubeconfig(name: str) -> str:
    def data(file: str) -> str:
        return base64.b64encode(Path(PKI, file).read_bytes()).decode()

    return f"""\
apiVersion: v1
kind: Config
current-context: node
contexts:
- name: node
  context: {{cluster: main, user: me}}
clusters:
- name: main
  cluster:
    certificate-authority-data: {data("ca.crt")}
    server: https://{SERVER}:6443
users:
- name: me
  user:
    client-certificate-data: {data(f"{name}.crt")}
    client-key-data: {data(f"{name}.key")}
"""


def prepare(slots: int) -> None:
    """Slot N is a network namespace at 10.78.0.1N."""
    sh(f"""mkdir -p {PKI} {WORK} /var/lib/kubelet /var/snap /run/kubernetes; ln -sf /dev/null /dev/kmsg
           mount -t tmpfs tmpfs {WORK}
           ip link set lo up; ip link add br0 up type bridge; ip address add {SERVER}/24 dev br0""")
    for slot in range(slots):
        sh(f"""ip netns add slot{slot}; ip link add slot{slot} up master br0 type veth peer name eth0 netns slot{slot}
               nsenter --net=/run/netns/slot{slot} sh -ec 'ip link set lo up; ip link set eth0 up
               ip address add 10.78.0.1{slot}/24 dev eth0; ip route add default via {SERVER}'""")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    addresses = ["127.0.0.1", "10.152.183.1", SERVER, *(f"10.78.0.1{slot}" for slot in range(slots))]
    issue("ca", "/CN=authority", "")
    issue("sa", "/CN=accounts", signed)
    issue("admin", "/O=system:masters/CN=admin", signed)
    issue("node", "/O=system:nodes/CN=system:node:n1", signed)
    issue("apiserver", "/CN=kube-apiserver", f"{signed} -addext subjectAltName=IP:{',IP:'.join(addresses)}")
    for name in ("admin", "proxy", "controller", "scheduler"):
        write(Path(f"/etc/kubernetes/{name}.conf"), kubeconfig("admin"))
    write(Path("/etc/kubernetes/kubelet.conf"), kubeconfig("node"))
    write(Path("/etc/containerd/config.toml"), 'version = 2\ndisabled_plugins = ["io.containerd.internal.v1.opt"]\n')
    sh(f"""systemd-run --quiet --service-type=notify containerd
           systemd-run --quiet --service-type=notify etcd --data-dir {WORK}/etcd --heartbeat-interval 20 \
           --election-timeout 200 --listen-client-urls http://{SERVER}:2379 --advertise-client-urls http://{SERVER}:2379""")


def healthy_flags(version: str, address: str, name: str) -> dict[str, list[str]]:
    """`name` keeps a trial's data and leases apart from the others'."""
    lease = f"--leader-elect-resource-name={name}"
    return {
        "kubelet": [
            "--kubeconfig=/etc/kubernetes/kubelet.conf",
            "--config=/var/lib/kubelet/config.yaml",
            f"--client-ca-file={PKI}/ca.crt",
            *(["--container-runtime=remote"] if minor_of(version) < 24 else []),
            "--container-runtime-endpoint=unix:///run/containerd/containerd.sock",
            "--fail-swap-on=false",
            "--cgroups-per-qos=false",
            "--enforce-node-allocatable=",
            "--oom-score-adj=0",
        ],
        "kube-proxy": [
            "--kubeconfig=/etc/kubernetes/proxy.conf",
            "--cluster-cidr=10.88.0.0/16",
            "--conntrack-max-per-core=0",
        ],
        "kube-apiserver": [
            f"--etcd-servers=http://{SERVER}:2379",
            f"--etcd-prefix=/{name}",
            f"--advertise-address={address}",
            f"--tls-cert-file={PKI}/apiserver.crt",
            f"--tls-private-key-file={PKI}/apiserver.key",
            f"--client-ca-file={PKI}/ca.crt",
            f"--service-account-key-file={PKI}/sa.crt",
            f"--service-account-signing-key-file={PKI}/sa.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.152.183.0/24",
        ],
        "kube-controller-manager": ["--kubeconfig=/etc/kubernetes/controller.conf", lease],
        "kube-scheduler": ["--kubeconfig=/etc/kubernetes/scheduler.conf", lease],
    }


def build_tree(root: Path, version: str, flags: dict[str, list[str]], config: str) -> None:
    """A control plane of the k8s snap."""
    shutil.copytree("/etc/kubernetes", root / "etc/kubernetes")
    write(root / "etc/hostname", "n1\n")
    write(root / "snap/k8s/current/meta/snap.yaml", f"name: k8s\nversion: v{version}\n")
    write(root / "var/lib/kubelet/config.yaml", KUBELET_CONFIG + config)
    write(root / "srv/empty", "")
    write(root / "srv/prose", "This is not what the daemon wants.\n")
    (root / "srv/folder").mkdir()
    (root / "var/snap/k8s/1").mkdir(parents=True)
    (root / "var/snap/k8s/current").symlink_to("1")
    for component, words in flags.items():
        lines = [f'{name}="{value}"\n' for name, _, value in (word.partition("=") for word in words)]
        write(root / "var/snap/k8s/common/args" / component, "".join(lines))


def fatal_findings(root: Path) -> list[str]:
    done = subprocess.run(
        ["hook", "check", "--json", "--root", root], check=False, capture_output=True, text=True, timeout=60
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(f"hook check failed on {root}: {done.stderr}")
    return [finding["message"] for finding in json.loads(done.stdout)["findings"] if finding["fatal"]]


def answers(component: str, port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    if component not in ("kubelet", "kube-proxy"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=2, context=context)
    try:
        connection.request("GET", "/healthz")
        # An edit may shut out anonymous callers.
        return connection.getresponse().status in (200, 401, 403)
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def health_port(edit: Edit) -> int:
    moved = re.fullmatch(
        r"(?:--secure-port=|--healthz-port=|healthzPort: |--healthz-bind-address=.*:)(\d{1,5})", edit.text
    )
    return int(moved[1]) % 65536 if moved else HEALTH_PORTS[edit.component]


def exits_within(daemon: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        daemon.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def watch(daemon: subprocess.Popen[bytes], component: str, port: int, stays_up: float) -> str:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if exits_within(daemon, 0.4):
            return "dies"
        if answers(component, port):
            return "dies" if exits_within(daemon, stays_up) else "starts"
    return "limps"


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as daemon:
        try:
            yield daemon
        finally:
            daemon.kill()


def last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    errors = [line for line in lines if re.match(r"panic|F\d{4} |[Ee]rror|.*command failed", line)]
    return (errors[:1] or lines[-1:] or [""])[0][:300]


def enter_network(slot: int) -> None:
    """Moves this thread, and what it starts from now on."""
    with open(f"/run/netns/slot{slot}") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), "setns")


def trial(version: str, slot: int, number: int, edit: Edit) -> Result:
    enter_network(slot)
    name = f"trial-{minor_of(version)}-{number}"
    root = WORK / name
    flags = healthy_flags(version, f"10.78.0.1{slot}", name)
    if edit.kind not in ("config", "none"):
        flags[edit.component] += shlex.split(edit.text)
    build_tree(root, version, flags, f"{edit.text}\n" if edit.kind == "config" else "")
    findings = fatal_findings(root)
    program = f"/opt/kubernetes/{version}/bin/{edit.component}"
    command = ["unshare", "--mount", "sh", "-ec", ENTER_TREE, str(root), program, *flags[edit.component]]
    with running(command, root / "log") as daemon:
        # On a busy machine, an exit that comes a little late must not pass for a false alarm.
        verdict = watch(daemon, edit.component, health_port(edit), STAYS_UP + (LATE_EXIT if findings else 0))
    result = Result(edit, verdict, last_words(root / "log"), findings)
    shutil.rmtree(root)
    return result


def run_all(version: str, edits: list[Edit], slots: int) -> Iterator[Result]:
    free: queue.Queue[int] = queue.Queue()
    for slot in range(slots):
        free.put(slot)

    def in_free_slot(number: int) -> Result:
        slot = free.get()
        try:
            return trial(version, slot, number, edits[number])
        finally:
            free.put(slot)

    flags = healthy_flags(version, SERVER, f"shared-{version}")["kube-apiserver"]
    with running([f"/opt/kubernetes/{version}/bin/kube-apiserver", *flags], WORK / "shared.log") as server:
        if watch(server, "kube-apiserver", 6443, 0) != "starts":
            raise RuntimeError(f"the shared API server did not start: {last_words(WORK / 'shared.log')}")
        with ThreadPoolExecutor(slots) as pool:
            yield from pool.map(in_free_slot, range(len(edits)))
