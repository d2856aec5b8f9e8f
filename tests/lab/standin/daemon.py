"""Stands in for a daemon: logs each start with its arguments, and answers kubelite's health checks.

It crashes on --provider-id=crash, and its kube-proxy is silent on --ipvs-scheduler=mute and ends the process on
--ipvs-scheduler=crash. No check can foresee these.
"""

import http.server
import os
import socketserver
import sys
import threading
from pathlib import Path

name, folder = sys.argv[1], Path("/var/snap/microk8s/current/args")
files = ["kubelet", "kube-proxy"] if name == "kubelite" else []
words = [word for file in files for word in (folder / file).read_text().split()]
with open("/var/log/starts", "a") as log:
    print(name, *words, file=log)
meets_removed_flag = Path("/etc/strict").exists() and "--logtostderr" in words
if "--provider-id=crash" in words or meets_removed_flag or Path("/etc/crash-always").exists():
    sys.exit("the provider has crashed")
if "--ipvs-scheduler=crash" in words:
    sys.exit('+ source utils.sh\nF0102 15:04:05.000000 1 daemon.go:46] Proxy exited no IPVS scheduler "crash"')


class Healthy(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


socketserver.TCPServer.allow_reuse_address = True
for port in [10248, 10249][: 1 if "--ipvs-scheduler=mute" in words else len(files)]:
    threading.Thread(target=socketserver.TCPServer(("127.0.0.1", port), Healthy).serve_forever).start()
Path(f"/run/started-{os.getpid()}").touch()
threading.Event().wait()
