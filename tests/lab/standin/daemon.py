"""Stands in for a daemon: logs each start with its arguments, and answers kubelite's health checks.

As a worker's kubelite does, it starts the proxy and then the kubelet, reads each file just before that start, and
exits 255 with a fatal line when one returns an error.

It also answers for the API server, at the port of a worker's proxy.

The kubelet crashes on --provider-id=crash. kube-proxy is silent on --ipvs-scheduler=mute, and crashes on
--ipvs-scheduler=crash. No check can foresee these.
"""

import contextlib
import http.server
import os
import socketserver
import ssl
import sys
import threading
import time
from pathlib import Path

name, folder = sys.argv[1], Path("/var/snap/microk8s/current/args")
socketserver.TCPServer.allow_reuse_address = True


class Healthy(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def serve(port: int) -> None:
    threading.Thread(target=socketserver.TCPServer(("127.0.0.1", port), Healthy).serve_forever, daemon=True).start()


def serve_api() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A test may have taken the port or the certificate.
    with contextlib.suppress(OSError):
        context.load_cert_chain(folder / "../certs/server.crt", folder / "../certs/server.key")
        server = socketserver.TCPServer(("127.0.0.1", 16443), Healthy)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()


def log_start(*words: str) -> None:
    with open("/var/log/starts", "a") as log:
        print(name, *words, file=log)


def fatal(component: str, error: str) -> None:
    header = f"F{time.strftime('%m%d %H:%M:%S')}.000000 {os.getpid()} daemon.go:46]"
    # The first line is the trace of MicroK8s' wrapper.
    print(f"+ source utils.sh\n{header} {component} exited {error}", file=sys.stderr)
    sys.exit(255)


words = []
if name == "kubelite":
    words = (folder / "kube-proxy").read_text().split()
    if "--ipvs-scheduler=crash" in words:
        log_start(*words)
        fatal("Proxy", 'no IPVS scheduler "crash"')
    if "--ipvs-scheduler=mute" not in words:
        serve(10249)
    words = (folder / "kubelet").read_text().split() + words
log_start(*words)
meets_removed_flag = Path("/etc/strict").exists() and "--logtostderr" in words
if "--provider-id=crash" in words or meets_removed_flag:
    fatal("Kubelet", "the provider has crashed")
if Path("/etc/crash-always").exists():
    # A daemon that exits by itself gets no fatal line.
    sys.exit("the provider has crashed")
if name == "kubelite":
    serve_api()
    serve(10248)
Path(f"/run/started-{os.getpid()}").touch()
threading.Event().wait()
