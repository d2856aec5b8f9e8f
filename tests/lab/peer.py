"""A pod that answers each request with its peer's address."""

import http.server
import socketserver


class Peer(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.client_address[0].encode())


socketserver.TCPServer(("", 8080), Peer).serve_forever()
