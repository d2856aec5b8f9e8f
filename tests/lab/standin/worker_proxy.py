"""Stands in for a snap worker's own proxy. It passes connections on to the API servers in its file.

Now and then it asks for the kubernetes endpoints, through those same servers, and replaces that list with any answer
that is not empty.
"""

import contextlib
import json
import select
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

SERVERS = Path("/var/snap/k8s/common/args/conf.d/k8s-apiserver-proxy.json")
ASK = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf --request-timeout 3s get endpoints kubernetes -o json"


class Forward(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        for endpoint in json.loads(SERVERS.read_text())["endpoints"]:
            host, port = endpoint.rsplit(":", 1)
            with contextlib.suppress(OSError), socket.create_connection((host, int(port)), 2) as server:
                self.relay(server)
                return

    def relay(self, server: socket.socket) -> None:
        other = {server: self.request, self.request: server}
        while True:
            for ready in select.select(list(other), [], [])[0]:
                if not (data := ready.recv(65536)):
                    return
                other[ready].sendall(data)


def listed() -> list[str]:
    answer = subprocess.run(ASK.split(), capture_output=True, check=False)
    subsets = json.loads(answer.stdout).get("subsets", []) if answer.returncode == 0 else []
    return [f"{address['ip']}:{subset['ports'][0]['port']}" for subset in subsets for address in subset["addresses"]]


socketserver.ThreadingTCPServer.allow_reuse_address = True
threading.Thread(target=socketserver.ThreadingTCPServer(("", 6443), Forward).serve_forever).start()
while True:
    time.sleep(2)
    if endpoints := listed():
        SERVERS.with_suffix(".new").write_text(json.dumps({"endpoints": endpoints}))
        SERVERS.with_suffix(".new").replace(SERVERS)
