"""A webhook on 127.0.0.1 that keeps the digests that it accepts."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        digest = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.received.append(digest)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def webhook():
    """A server with its Apprise `url`, the `secret` in that, what it has `received`, and the `status` it answers."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.secret, server.received, server.status = "hunter2token", [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/{server.secret}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
