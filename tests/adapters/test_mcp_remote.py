"""The HTTP transport against a server that misbehaves. test_mcp_with_the_sdk.py has one that does not."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hookbus.adapters.mcp import remote
from hookbus.adapters.mcp.protocol import VERSION
from tests.support import free_port

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
CALL = {"id": 7, "method": "tools/call", "params": {"name": "pay"}}
ANSWER = b'{"id": 7, "result": {"text": "a\xe2\x80\xa8b"}}'


@pytest.fixture
def server():
    """Gives the `replies` in turn, and notes what it was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            if self.command == "GET" and "Last-Event-ID" not in self.headers:
                return self.send_error(405)
            web.asked.append((body.get("method", self.command), self.headers))
            status, headers, content = web.replies.pop(0) if web.replies else (202, {}, b"")
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            if content is None:
                web.seen.put("listening")
                self.rfile.read(1)
                web.seen.put("hung up")
            return self.wfile.write(content or b"")

        do_GET = do_DELETE = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.replies, web.asked, web.seen = [], [], queue.Queue()
        threading.Thread(target=web.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{web.server_port}/mcp?key=hidden"
        web.link = remote.RemoteServer(url, {"X-Key": "hidden"}, lambda name: None)
        yield web
        web.link.stop(is_leaving=True)
        web.shutdown()


def ask(link, request):
    link.send(request)
    return next(message for message in map(json.loads, link.receive()) if "method" not in message)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((401, {}, b"hidden"), "HTTP 401. Check the credentials in --header"),
        ((307, {"Location": "/other?key=hidden"}, b""), "not sent on to another address"),
        ((200, {"Content-Type": "text/html"}, b"<html>"), "does not answer as an MCP server"),
        ((200, JSON, b"{half"), "does not answer as an MCP server"),
        ((200, EVENTS, b'data: {"method": "ping"}\n\n'), "ended before it answered. The tool may have run"),
        (
            (400, JSON, b'{"id": null, "error": {"code": -32600, "message": "Its own words"}}'),
            "Its own words",
        ),
        ((200, EVENTS, b"data: " + b" " * 2000), "which is the limit"),
        ((200, JSON, b" " * 2000), "which is the limit"),
    ],
)
def test_a_failure_is_answered_with_its_cause_and_no_secret_and_never_sent_again(
    server, reply, words, monkeypatch
):
    monkeypatch.setattr(remote, "LARGEST_MESSAGE", 1000)
    server.replies.append(reply)
    answer = ask(server.link, CALL)
    assert answer["id"] == 7 and words in answer["error"]["message"] and "hidden" not in repr(answer)
    assert [headers["X-Key"] for _, headers in server.asked] == ["hidden"]


def test_a_server_that_is_down_is_named():
    link = remote.RemoteServer(f"http://127.0.0.1:{(port := free_port())}/", {}, lambda name: None)
    assert f"127.0.0.1:{port} failed. It cannot be reached" in ask(link, CALL)["error"]["message"]
    link.stop(is_leaving=True)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_stream_that_breaks_off_is_resumed(server, end):
    first = b": ping\nretry: 1\nid: 41\ndata:\n\nid: 42\ndata: {"
    second = b"event: message\ndata: " + ANSWER.replace(b", ", b",\ndata:") + b"\n\n"
    server.replies += [(200, EVENTS, part.replace(b"\n", end)) for part in (first, second)]
    assert ask(server.link, CALL)["result"] == {"text": "a\u2028b"}
    assert [(what, headers["Last-Event-ID"]) for what, headers in server.asked] == [
        ("tools/call", None),
        ("GET", "41"),
    ]


def test_a_session_that_the_server_forgot_is_begun_again_and_ended_at_last(server):
    def welcome(session):
        return (
            200,
            JSON | {"Mcp-Session-Id": session},
            b'{"id": 1, "result": {"protocolVersion": "2025-11-25"}}',
        )

    server.replies += [welcome("old"), (404, {}, b""), welcome("new"), (202, {}, b""), (200, JSON, ANSWER)]
    ask(server.link, {"id": 1, "method": "initialize"})
    assert "result" in ask(server.link, CALL)
    server.link.stop(is_leaving=True)
    assert [(what, headers["Mcp-Session-Id"]) for what, headers in server.asked] == [
        *(("initialize", None), ("tools/call", "old"), ("initialize", None)),
        *(("notifications/initialized", "new"), ("tools/call", "new"), ("DELETE", "new")),
    ]
    assert server.asked[-2][1]["MCP-Protocol-Version"] == "2025-11-25"


def test_with_no_session_a_call_is_cancelled_by_hanging_up(server):
    server.replies.append((200, EVENTS, None))
    server.link.send(CALL | {"params": {"name": "pay", "_meta": {VERSION: "2026-07-28"}}})
    assert server.seen.get(timeout=30) == "listening"
    server.link.send({"method": "notifications/cancelled", "params": {"requestId": 7}})
    assert server.seen.get(timeout=30) == "hung up" and len(server.asked) == 1
