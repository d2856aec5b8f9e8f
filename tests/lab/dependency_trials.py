"""Gives an edit both to `hook check` and to the real etcd or containerd. It runs inside the test container.

Each trial has a file tree, which the daemon sees as its own, and a network namespace with no other host in it.
The check comes first, so it has only the files to go by.
"""

import ctypes
import http.client
import json
import re
import shutil
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dependency_edits import ADDRESS, CERTS, Case, ContainerdEditor, EtcdEditor, output_of
from edits import PKI, Edit
from trials import KUBELET_CONFIG, Result, exits_within, fatal_findings, issue, kubeconfig, running, sh, write

EDITORS: dict[str, type[EtcdEditor | ContainerdEditor]] = {"etcd": EtcdEditor, "containerd": ContainerdEditor}
WORK = Path("/var/lib/dependency-trials")
# What every tree starts from, and the data of a member that has run before.
NODE, MEMBER = WORK / "node", WORK / "member"
SOCKET = "run/containerd/containerd.sock"
CLONE_NEWNET = 0x40000000
# Seconds: to stay up after an answer; to exit after all, where the check expects it; to do either.
STAYS_UP, LATE_EXIT, PATIENCE = 0.5, 4, 10
FOLDERS = "etc/kubernetes etc/containerd srv var/lib/kubelet var/lib/etcd var/lib/containerd run/containerd"
ENTER_TREE = f'for folder in {FOLDERS}; do mount --bind "$0/$folder" "/$folder"; done; cd /srv; exec "$@"'
KUBELET_UNIT = f"""\
[Service]
ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
--container-runtime-endpoint=unix:///{SOCKET}
"""
# The preface of HTTP/2, empty settings, and a call of the CRI's Version with an empty message.
CRI_HEADERS = (
    b"\x83\x86\x04\x22/runtime.v1.RuntimeService/Version\x01\x09localhost"
    b"\x0f\x10\x10application/grpc\x00\x02te\x08trailers"
)
CRI_CALL = (
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
    + len(CRI_HEADERS).to_bytes(3)
    + b"\1\4\0\0\0\1"
    + CRI_HEADERS
    + b"\0\0\5\0\1\0\0\0\1\0\0\0\0\0"
)


def prepare() -> None:
    """A node of kubeadm, whose kubelet is not running."""
    if not Path("/dev/kmsg").exists():
        Path("/dev/kmsg").symlink_to("/dev/null")
    sh(f"""mkdir -p {CERTS} {WORK}; mount -t tmpfs tmpfs {WORK}
           for folder in {FOLDERS}; do mkdir -p /$folder {NODE}/$folder; done""")
    leaf = "-addext basicConstraints=CA:FALSE"
    issue("ca", "/CN=authority", "")
    issue("node", "/O=system:nodes/CN=system:node:n1", f"-CA ca.crt -CAkey ca.key {leaf}")
    issue("etcd/ca", "/CN=etcd-ca", "")
    names = f"-addext subjectAltName=DNS:n1,DNS:localhost,IP:127.0.0.1,IP:{ADDRESS}"
    for name in ("server", "peer", "healthcheck-client"):
        issue(f"etcd/{name}", "/CN=n1", f"-CA etcd/ca.crt -CAkey etcd/ca.key {leaf} {names}")
    write(Path(CERTS, "empty"), "")
    shutil.copytree(PKI, NODE / PKI[1:])
    write(NODE / "etc/hostname", "n1\n")
    write(NODE / "etc/kubernetes/kubelet.conf", kubeconfig("node"))
    write(NODE / "var/lib/kubelet/config.yaml", KUBELET_CONFIG)
    write(NODE / "srv/empty", "")
    (NODE / "srv/folder").mkdir()
    for root in (NODE, Path("/")):
        write(root / "etc/systemd/system/kubelet.service", KUBELET_UNIT)
    kubelet = max(Path("/opt/kubernetes").glob("*/bin/kubelet"))
    sh(f"ln -s {kubelet} /usr/bin/kubelet; systemctl daemon-reload")


def enter_new_network() -> None:
    """Moves this thread, and what it starts from now on."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    sh(f"""ip link set lo up; ip link add eth0 up type bridge
           ip address add {ADDRESS}/24 dev eth0; ip route add default dev eth0""")


def in_tree(root: Path, *command: str) -> list[str]:
    return ["unshare", "--mount", "sh", "-ec", ENTER_TREE, str(root), *command]


def manifest(case: Case, version: str) -> str:
    command = "".join(f"    - {json.dumps(word)}\n" for word in ["etcd", *case.flags])
    variables = [{"name": name, "value": value} for name, value in case.environment.items()]
    return f"""\
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
spec:
  hostNetwork: true
  containers:
  - name: etcd
    image: registry.k8s.io/etcd:{version}-0
    command:
{command}    env: {json.dumps(variables)}
    volumeMounts:
    - {{name: etcd-data, mountPath: /var/lib/etcd}}
    - {{name: etcd-certs, mountPath: {CERTS}}}
  volumes:
  - name: etcd-data
    hostPath: {{path: /var/lib/etcd, type: DirectoryOrCreate}}
  - name: etcd-certs
    hostPath: {{path: {CERTS}, type: DirectoryOrCreate}}
"""


def is_healthy(connection: http.client.HTTPConnection) -> bool:
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def etcd_state() -> str | None:
    """An edit may move any port, so this asks wherever something listens in the trial's network."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.load_cert_chain(f"{CERTS}/healthcheck-client.crt", f"{CERTS}/healthcheck-client.key")
    listeners = [line.split()[3].replace("*", "127.0.0.1") for line in output_of("ss", "-Hltn").splitlines()]
    for listener in sorted(listeners, key=lambda it: not it.endswith(":2381")):
        if is_healthy(http.client.HTTPConnection(listener, timeout=0.5)) or is_healthy(
            http.client.HTTPSConnection(listener, timeout=0.5, context=context)
        ):
            return "starts"
    return None


def cri_answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as frames:
        connection.settimeout(2)
        connection.connect(str(path))
        connection.sendall(CRI_CALL)
        while len(header := frames.read(9)) == 9:
            frames.read(int.from_bytes(header[:3]))
            is_data, is_last, is_ours = header[3] == 0, header[4] & 1, header[8] == 1
            if is_ours and (is_data or is_last):
                return is_data
    return False


def containerd_state(root: Path) -> str | None:
    try:
        if cri_answers(root / SOCKET):
            return "starts"
    except OSError:
        return None
    # A plugin that has loaded also refuses calls, for a moment.
    plugins = output_of("ctr", "--address", str(root / SOCKET), "--connect-timeout=1s", "plugins", "list")
    has_loaded = re.search(r"^io\.containerd\.grpc\.v1 +cri .* ok", plugins, re.MULTILINE)
    return "lacks CRI" if plugins.startswith("TYPE") and not has_loaded else None


def watch(daemon: subprocess.Popen[bytes], state: Callable[[], str | None], stays_up: float) -> str:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if exits_within(daemon, 0.15):
            return "dies"
        if verdict := state():
            return "dies" if verdict == "starts" and exits_within(daemon, stays_up) else verdict
    return "limps"


def last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    telling = r'^(panic|containerd:|flag |invalid )| [CE] \| |level"?[=:]"?fatal|verify flags|failed to load.*\.cri'
    return ([line for line in lines if re.search(telling, line)][:1] or lines[-1:] or [""])[0][:400]


def live_findings(root: Path) -> list[str]:
    """Only on a live node does the check ask containerd for its version."""
    command = in_tree(root, "hook", "check", "--json")
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"hook check failed in {root}: {done.stderr}")
    return [finding["message"] for finding in json.loads(done.stdout)["findings"] if finding["fatal"]]


def trial(program: str, version: str, name: str, edit: Edit, case: Case) -> Result:
    enter_new_network()
    root = WORK / name
    data = root / "var/lib/etcd"
    shutil.copytree(NODE, root)
    for path, text in case.files.items():
        write(root / path[1:], text)
    if program == "etcd":
        write(root / "etc/kubernetes/manifests/etcd.yaml", manifest(case, version))
        if case.has_data:
            sh(f"cp -a --sparse=always {MEMBER} {data}")
        findings = fatal_findings(root)
    else:
        shutil.rmtree(root / CERTS[1:])
        findings = live_findings(root)
    variables = [f"{name}={value}" for name, value in case.environment.items()]
    state = etcd_state if program == "etcd" else lambda: containerd_state(root)
    with running(in_tree(root, "env", *variables, program, *case.flags), root / "log") as daemon:
        # On a busy machine, an exit that comes a little late must not pass for a false alarm.
        verdict = watch(daemon, state, STAYS_UP + (LATE_EXIT if findings else 0))
    if program == "etcd" and verdict == "starts" and not MEMBER.exists():
        sh(f"rm -f {data}/member/wal/*.tmp; cp -a --sparse=always {data}/member {MEMBER}")
    result = Result(edit, verdict, last_words(root / "log"), findings)
    shutil.rmtree(root)
    return result


def run_all(program: str, seed: int, count: int, given: list[str], jobs: int) -> Iterator[Result]:
    """The daemon is first tried unedited, which also gives etcd its data."""
    version = re.findall(r"\d+\.\d+\.\d+", output_of(program, "--version"))[0]
    editor = EDITORS[program](seed)
    cases = [editor.given(text) for text in given] or [editor.edit() for _ in range(count)]

    def edited(number: int) -> Result:
        case = cases[number]
        return trial(program, version, f"trial-{number}", Edit(program, "edit", case.text), case)

    with ThreadPoolExecutor(jobs) as pool:
        for case in editor.healthy():
            yield pool.submit(trial, program, version, "healthy", Edit(program, "none", ""), case).result()
        yield from pool.map(edited, range(len(cases)))
