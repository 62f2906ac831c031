"""`fail_open` is for outages. A mistake in the set-up would otherwise allow everything, for ever."""

import pytest
from redis import Redis

from hookbus import ConfigError, Event, HookbusError
from hookbus.bus.bus import Bus
from tests.support import RedisServer
from tests.support.streams import SCRIPTED
from tests.support.topologies import TlsServer


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with (
        TlsServer(folder / "tls") as tls,
        RedisServer(folder / "plain", "--rename-command", "WAIT", "") as plain,
    ):
        yield tls, plain


MISTAKES = {
    "an unknown authority": (lambda tls, plain: tls.url.partition("?")[0], "ssl_ca_certs"),
    "another host's certificate": (lambda tls, plain: tls.url.replace("127.0.0.1", "localhost"), "verify"),
    "a missing authority's file": (lambda tls, plain: tls.url + ".missing", "Cannot read the TLS files"),
    "no TLS in the URL": (lambda tls, plain: f"redis://127.0.0.1:{tls.port}", "needs rediss"),
    "no TLS on the server": (lambda tls, plain: f"rediss://127.0.0.1:{plain.port}", "does not speak TLS"),
    "a database out of range": (lambda tls, plain: f"redis://127.0.0.1:{plain.port}/99", "out of range"),
    "replicas, and no WAIT": (lambda tls, plain: f"{plain.url}?replicas=1", "WAIT"),
    "no Cluster": (lambda tls, plain: f"redis+cluster://127.0.0.1:{plain.port}", "standalone mode"),
    "no Sentinel": (lambda tls, plain: f"redis+sentinel://127.0.0.1:{plain.port}/bus", "no Sentinel"),
    "a missing password file": (lambda tls, plain: f"{plain.url}?password_file=/missing", "/missing"),
    "an empty password file": (lambda tls, plain: f"{plain.url}?password_file=/dev/null", "null is empty"),
}


@pytest.mark.parametrize(("url", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_invalid_and_says_what_it_is(servers, connect, url, words):
    producer = connect(url(*servers), fail_open=True, timeout=30)
    verdict = producer.publish(Event("call"))
    assert (verdict.status, verdict.blocked) == ("invalid", True)
    assert words in verdict.reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_is_read_as_windows_saves_it(tmp_path, connect, encoding):
    (file := tmp_path / "password").write_text("pässword 7\n", encoding, newline="\r\n")
    with RedisServer(tmp_path) as server:
        Redis.from_url(server.url).config_set("requirepass", "pässword 7")
        assert connect(f"{server.url}?password_file={file}", timeout=30).emit(Event("call"))


def test_emit_raises_for_a_mistake(servers, connect):
    with pytest.raises(HookbusError, match="out of range"):
        connect(f"redis://127.0.0.1:{servers[1].port}/99").emit(Event("call"))


@pytest.mark.parametrize("value", ["none", "CERT_NONE", "0"])
def test_ssl_cert_reqs_is_obeyed(servers, connect, value):
    url = f"{servers[0].url.partition('?')[0]}?ssl_cert_reqs={value}"
    assert connect(url, timeout=30).emit(event := Event("call")) == event.id
    with Bus(url) as bus:
        assert bus.redis.ping()


def test_an_ssl_cert_reqs_that_means_nothing_is_refused(connect):
    with pytest.raises(ConfigError, match="required or none"):
        connect("rediss://localhost?ssl_cert_reqs=maybe")


def test_missing_replicas_do_not_open_what_a_hook_has_stopped(tmp_path, start_worker, connect):
    with RedisServer(tmp_path / "redis") as server, Bus(server.url) as bus:
        start_worker(SCRIPTED, bus=bus)
        producer = connect(f"{server.url}?replicas=1", fail_open=True, timeout=2)
        passed, stopped = producer.publish_batch([Event("call"), Event("call", {"stop": "no"})])
    assert passed.status in ("unavailable", "expired") and not passed.blocked
    assert (stopped.status, stopped.blocked) == ("invalid", True)
