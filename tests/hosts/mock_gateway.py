"""A gateway that answers as a test tells it to, wrongly if need be."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def verdict(event, status="allowed", **fields):
    return {"status": status, "blocked": status != "allowed", "data": event["data"], **fields}


def response(status, body):
    content = json.dumps(body).encode()
    return b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(content), content)


class MockGateway(ThreadingHTTPServer):
    """`reply(event)` gives a verdict, the response's raw bytes, or None to stay silent."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Publish)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reply, self.events, self.requests, self.closing = verdict, [], [], threading.Event()
        self.headers, self.spooled, self.spool_status = [], [], 200
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Publish(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.server.headers.append(self.headers)
        if (length := int(self.headers["Content-Length"])) > 1_000_000:
            return  # hangs up, as some proxies do
        event = json.loads(self.rfile.read(length))
        if self.path.endswith("/spool"):
            self.server.spooled += event["records"]
            self.wfile.write(response(self.server.spool_status, {}))
            return
        self.server.events.append(event)
        reply = self.server.reply(event)
        if reply is None:
            self.server.closing.wait()
        else:
            self.wfile.write(reply if isinstance(reply, bytes) else response(200, reply))
