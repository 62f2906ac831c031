"""Starting, stopping, TLS and outages."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from hookbus.errors import ConfigError
from hookbus.gateway.server import GatewayServer
from hookbus.gateway.settings import Settings
from tests.gateway.calls import REFUND, publish, waiting_review_of
from tests.support import RedisServer, wait_until
from tests.support.gateways import start_gateway


def test_it_serves_tls_and_a_producer_checks_the_certificate(served_bus, token, tmp_path):
    authority, both, trusted = trustme.CA(), tmp_path / "both.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    authority.cert_pem.write_to_path(trusted)

    with start_gateway(served_bus, tmp_path, env={"HOOKBUS_TLS_CERT": str(both)}) as gateway:
        assert publish(gateway.client(token, verify=ssl.create_default_context(cafile=trusted))).is_success
        with Producer(f"{gateway.url}?ssl_ca_certs={trusted}", token=token, timeout=30) as producer:
            results = [producer.publish(Event("ping")), *producer.publish_batch([Event("ping")])]
            assert [each.status for each in results] == ["allowed", "allowed"]
        with Producer(gateway.url, token=token, timeout=30, fail_open=True) as producer:
            distrusted = producer.publish(Event("ping"))

    assert (distrusted.status, distrusted.blocked, "ssl_ca_certs" in distrusted.reason) == (
        "invalid",
        True,
        True,
    )


def test_a_taken_port_or_a_bad_certificate_is_a_plain_error(gateway, bus):
    with pytest.raises(ConfigError, match="is in use"):
        GatewayServer(bus, Settings(port=gateway.port))
    with pytest.raises(ConfigError, match="PEM"):
        GatewayServer(bus, Settings(port=0, tls_cert=__file__))


def test_with_no_worker_or_no_redis_callers_are_blocked_and_told_which(tmp_path):
    with (
        RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "always") as redis,
        Bus(redis.url) as bus,
        start_gateway(bus, tmp_path) as gateway,
        Producer(gateway.url, token=(token := gateway.token()), timeout=30) as producer,
    ):
        agent = gateway.client(token)
        producer.emit(Event("ping"))
        assert publish(agent, wait=False).status_code == 202
        late = wait_until(
            lambda: (answer := publish(agent, timeout=0.3)).status_code == 504 and answer.json()
        )
        assert (late["success"], late["blocked"], "no worker" in late["error"]) == (False, True, True)
        wait_until(lambda: "no worker" in producer.publish(Event("ping"), timeout=0.5).reason)
        assert producer.publish(Event("ping"), timeout=1).status == "expired"

        bus.set_limits(event_bytes=10 << 20)
        producer.emit(Event("ping", {"blob": bytes(9 << 20)}))

        redis.stop()
        wait_until(lambda: agent.get("/readyz").status_code == 503)
        down = publish(agent, timeout=0.3)
        assert (down.status_code, down.json()["blocked"], down.json()["status"]) == (503, True, "unavailable")
        assert str(redis.port) not in gateway.client("hb_" + "a" * 43).get("/api/acts").text
        assert agent.get("/healthz").status_code == 200
        result = producer.publish(Event("ping"), timeout=0.5)
        assert (result.status, result.blocked, "Redis" in result.reason) == ("unavailable", True, True)

        redis.start()
        producer.emit(Event("ping"))
        assert agent.get("/readyz").status_code == 200


def backlog(bus):
    return sum(bus.call(shard, "XLEN", shard.waiting) for shard in bus.shards)


def test_a_restart_loses_no_wait_and_opens_no_review(served_bus, token, reviewer, source, tmp_path):
    def gated(name):
        wait_until(lambda: backlog(served_bus) == 0)
        waiting = threads.submit(producer.publish, Event("gate", {"path": str(tmp_path / name)}))
        wait_until(lambda: backlog(served_bus) == 1)
        return waiting

    def under_review(event_id, seconds):
        event = Event("before_tool_call", REFUND, id=event_id)
        waiting = threads.submit(producer.publish, event, review_wait=seconds)
        assert producer.result(event_id, wait=30).status == "pending"
        return waiting

    with (
        start_gateway(served_bus, tmp_path) as first,
        Producer(first.url, token=token, timeout=60, fail_open=True) as producer,
        ThreadPoolExecutor() as threads,
    ):
        patient = under_review("patient", 60)
        by_json = threads.submit(
            publish, first.client(token), "before_tool_call", REFUND, id="j", review_wait=60
        )
        producer.result("j", wait=30)
        in_hand = gated("one")
        first.process.terminate()
        assert by_json.result().json()["status"] == "pending"
        (tmp_path / "one").touch()
        assert (in_hand.result().status, first.process.wait(30)) == ("allowed", 0)

        with start_gateway(served_bus, tmp_path, "--port", first.port):
            impatient, cut_off = under_review("impatient", 1.5), gated("two")
        assert (impatient.result().status, impatient.result().blocked) == ("pending", True)

        with start_gateway(served_bus, tmp_path, "--port", first.port):
            (tmp_path / "two").touch()
            reviewer.post(f"/api/reviews/{waiting_review_of(reviewer, source)}/approve")
            assert [cut_off.result().status, patient.result().status] == ["allowed", "allowed"]


def test_stopping_waits_for_no_caller_that_was_refused_before_its_body_had_come(bus, tmp_path):
    head = b"POST /api/hook/exchange HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length: 100\r\n\r\n"
    with (
        start_gateway(bus, tmp_path) as gateway,
        socket.create_connection(("127.0.0.1", gateway.port)) as caller,
    ):
        caller.sendall(head)
        assert caller.recv(4096).startswith(b"HTTP/1.1 401")
        gateway.process.terminate()
        assert gateway.process.wait(30) == 0
        assert "graceful shutdown exceeded" not in gateway.log_path.read_text()


@pytest.mark.slow
def test_a_request_that_outlasts_the_time_to_stop_is_still_answered(bus, tmp_path):
    with start_gateway(bus, tmp_path) as gateway, ThreadPoolExecutor() as threads:
        waiting = threads.submit(publish, gateway.client(gateway.token()), timeout=60)
        wait_until(lambda: backlog(bus))

        assert gateway.terminate() == 0

        assert (waiting.result().status_code, waiting.result().json()["blocked"]) == (503, True)
        assert "Traceback" not in gateway.log_path.read_text()
