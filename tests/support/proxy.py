"""A proxy on loopback in front of a lab registry, which fails as a dying registry or its load balancer does."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """For a request whose path holds `at`, `fault` is an HTTP status, "cut" or "hang"."""

    def __init__(self, registry):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry, self.address = registry, f"127.0.0.1:{self.server_port}"
        self.fault, self.at = None, ""
        self.hanging, self.closing = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        if self.rfile.peek(1).startswith(b"\x16"):  # TLS, which skopeo tries first
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self):
        fault = self.server.fault if self.server.at in self.path else None
        if fault == "hang":
            self.server.hanging.set()
            self.server.closing.wait()
        elif isinstance(fault, int):
            self.send_error(fault)
        else:
            registry = http.client.HTTPConnection(self.server.registry.address)
            registry.putrequest("GET", self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in self.headers.items():
                registry.putheader(name, value)
            registry.endheaders()
            answer = registry.getresponse()
            body = answer.read()
            registry.close()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass
