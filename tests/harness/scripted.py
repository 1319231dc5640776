"""A backend whose every byte is up to the test, for what no real engine would send on request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Scripted:
    """Lists the model "sim", serves `metrics` if set, and hands each POST's socket to `script`."""

    def __init__(self, script, metrics=None, tls=None):
        self.metrics = metrics
        self.posts = 0
        backend = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                pages = {
                    "/v1/models": json.dumps({"data": [{"id": "sim"}]}),
                    "/metrics": backend.metrics,
                }
                page = pages.get(self.path)
                self.send_response(404 if page is None else 200)
                self.send_header("Content-Length", str(len(page or "")))
                self.end_headers()
                self.wfile.write((page or "").encode())

            def do_POST(self):
                if self.headers["Transfer-Encoding"] == "chunked":  # As Envoy sends it.
                    while size := int(self.rfile.readline(), 16):
                        self.rfile.read(size + 2)
                    self.rfile.readline()
                else:
                    self.rfile.read(int(self.headers["Content-Length"]))
                backend.posts += 1
                self.close_connection = not script(self.connection)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Closes the port. Open connections go on."""
        self.server.shutdown()
        self.server.server_close()


def replying(data, keep_alive=False):
    def script(sock):
        sock.sendall(data)
        return keep_alive

    return script


OK = replying(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", keep_alive=True)
