import base64
import hashlib
import hmac
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from hookbus import ConfigError, Context, Handler
from hookbus.handlers import Webhook
from hookbus.testing import rehearse
from hookbus.webhooks import secret_from, signature
from tests.built_ins.calls import call, chain
from tests.support import free_port

KEY = "ghp_" + "a1B2c3D4e5F6" * 3


def http(body=b"", status=200, *headers):
    head = [f"HTTP/1.1 {status} X", f"content-length: {len(body)}", *headers, "", ""]
    return "\r\n".join(head).encode() + body


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        server.posts.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
        server.peers.add(self.client_address)
        with suppress(OSError):
            self.wfile.write(server.reply)
            while server.trickles and not server.ended.wait(0.02):
                self.wfile.write(b"x")
        self.close_connection = server.hangs_up


@contextmanager
def receiving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/T0/private-path"
        server.posts, server.peers, server.ended = [], set(), threading.Event()
        server.reply, server.trickles, server.hangs_up = http(), False, False
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def webhook(url, context=None, **options):
    return Handler("ask", "*", Webhook(context or Context("ask"), url=url, **options), on_error="block")


def test_the_signature_is_that_of_the_standard_webhooks_example(monkeypatch):
    monkeypatch.setenv("SIGNING", "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signature(
        secret_from("SIGNING"), "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}'
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_the_event_is_posted_whole_masked_and_signed(receiver, monkeypatch):
    monkeypatch.setenv("SIGNING", "a plain secret")
    event = call(params={"notes": [KEY], "n": float("nan"), "padding": "word " * 30_000}, session=KEY)
    assert not rehearse(webhook(receiver.url, secret_env="SIGNING"), event).blocked
    [(headers, body)] = receiver.posts
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.new(b"a plain secret", signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    posted = json.loads(body)
    assert (posted["version"], posted["hook"], posted["id"]) == (1, "ask", event.id)
    assert KEY.encode() not in body and len(posted["data"]["params"]["padding"]) == 150_000


def test_a_retry_has_the_same_message_id_and_one_connection_serves_all(receiver):
    ask = webhook(receiver.url)
    rehearse(ask, call(), attempts=2)
    rehearse(ask, call())
    first, retry, other = (headers["webhook-id"] for headers, _ in receiver.posts)
    assert first == retry != other and len(receiver.peers) == 1


def test_a_connection_that_the_receiver_closed_is_replaced(receiver):
    receiver.hangs_up, ask = True, webhook(receiver.url)
    assert [rehearse(ask, call()).reason for _ in range(3)] == [None] * 3


@pytest.mark.parametrize(
    "reply",
    [
        http(status=204),
        http(b"ok\n"),
        http(b'{"received": true}'),
        http(b'{"blocked": false}', 200, "connection: close"),
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    ],
)
def test_a_reply_with_no_objection_lets_the_event_pass(receiver, reply):
    receiver.reply = reply
    assert not rehearse(webhook(receiver.url), call()).blocked


def test_a_reply_can_stop_the_event(receiver):
    ask = webhook(receiver.url, reason="Ours")
    receiver.reply = http(b'{"blocked": true, "reason": "Theirs", "retry_after": 5}')
    stopped = rehearse(ask, call())
    assert (stopped.blocked, stopped.reason, stopped.retry_after) == (True, "Theirs", 5)
    receiver.reply = http(b'{"blocked": true, "retry_after": NaN}')
    stopped = rehearse(ask, call())
    assert (stopped.blocked, stopped.reason, stopped.retry_after) == (True, "Ours", None)


FAULTS = {
    "server error": (http(b'{"blocked": false}', 500), "status 500"),
    "redirect": (http(b"", 307, "location: /elsewhere"), "status 307"),
    "a page": (http(b"<html>Sign in</html>"), "unclear"),
    "text for true": (http(b'{"blocked": "true"}'), "unclear"),
    "another word": (http(b'{"allow": false}'), "unclear"),
    "a capital": (http(b'{"Blocked": true}'), "unclear"),
    "a bare value": (http(b"false"), "unclear"),
    "too long": (http(b" " * 70_000), "more than 64 KiB"),
    "cut short": (http(b'{"blocked": true}')[:-17], "broken reply"),
    "not HTTP": (b"hello\r\n", "broken reply"),
    "nothing": (b"", "closed connection"),
}


@pytest.mark.parametrize(("reply", "why"), FAULTS.values(), ids=FAULTS)
def test_any_other_reply_blocks_and_the_reason_keeps_the_path_secret(receiver, reply, why):
    receiver.reply, receiver.hangs_up = reply, True
    stopped = rehearse(webhook(receiver.url), call())
    assert stopped.blocked and why in stopped.reason and "private-path" not in stopped.reason
    assert len(receiver.posts) == 1


def test_a_reply_that_trickles_runs_out_of_time(receiver):
    receiver.reply, receiver.trickles = b"HTTP/1.1 200 OK\r\nx-slow: ", True
    assert "did not answer within 0.2 s" in rehearse(webhook(receiver.url, timeout="200ms"), call()).reason


def test_a_receiver_that_is_down_blocks():
    assert "cannot be reached" in rehearse(webhook(f"http://127.0.0.1:{free_port()}"), call()).reason


def test_https_needs_a_trusted_certificate(monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with receiving(tls) as receiver, authority.cert_pem.tempfile() as trusted:
        assert "certificate verify failed" in rehearse(webhook(receiver.url), call()).reason
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        assert not rehearse(webhook(receiver.url), call()).blocked


def test_a_dry_run_posts_nothing_and_needs_no_secret(receiver):
    rehearse(webhook(receiver.url, Context("ask", dry_run=True), secret_env="NOT_SET_ANYWHERE"), call())
    assert not chain(webhook(receiver.url)).explain(call()).blocked
    assert receiver.posts == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1/check"}, "must be a web address"),
        ({"url": "ftp://127.0.0.1/"}, "must be a web address"),
        ({"url": "http://127.0.0.1:port/"}, "must be a web address"),
        ({"url": "http://user:word@127.0.0.1/"}, "cannot hold a user or password"),
        ({"secret_env": "NOT_SET_ANYWHERE"}, "'NOT_SET_ANYWHERE' is not set"),
        ({"secret_env": "the secret itself"}, "must be the name of a variable"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        webhook(**{"url": "http://127.0.0.1/"} | options)
