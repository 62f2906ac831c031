"""What a managed service is like: TLS, a password, and no CONFIG."""

import json

import pytest

from hookbus import Event, Producer, UnavailableError
from hookbus.bus.bus import Bus
from tests.servers.load import HOOKS, with_options
from tests.support.topologies import TlsServer

pytestmark = pytest.mark.servers


def test_all_works_with_client_certificates_and_without_config(each_server, tmp_path, start_worker, cli):
    options = ("--rename-command", "CONFIG", "", "--maxmemory-policy", "volatile-lru")
    with TlsServer(tmp_path, *options, client_certificates=True) as server, Bus(server.url) as bus:
        start_worker(HOOKS, bus=bus)
        with Producer(server.url, timeout=30) as agent:
            verdicts = [agent.publish(Event("count")), *agent.publish_batch([Event("count.async")])]
        assert [verdict.data for verdict in verdicts] == [{"count": 1}] * 2
        status = json.loads(cli("status", "--json", "--url", server.url, "--namespace", "default").stdout)
        assert {risk["code"] for risk in status["warnings"]} == {
            "eviction",
            "no_persistence",
            "settings_unknown",
        }
        with pytest.raises(UnavailableError):
            Bus(server.url.partition("&")[0]).load()


def test_a_certificate_is_checked_unless_the_url_says_otherwise(tmp_path):
    with TlsServer(tmp_path) as server:
        no_authority, other_name = server.url.partition("?")[0], server.url.replace("127.0.0.1", "localhost")
        for url in (no_authority, other_name):
            with pytest.raises(UnavailableError, match=r"certificate verify failed.*ssl_ca_certs"):
                Bus(url).load()
        for url in (
            with_options(no_authority, ssl_cert_reqs="none"),
            with_options(other_name, ssl_check_hostname="false"),
        ):
            with Bus(url) as bus:
                assert len(bus.shards) == 1 and bus.redis.ping()


def test_a_plain_url_for_a_tls_server_gets_its_remedy(tmp_path):
    with TlsServer(tmp_path) as server, pytest.raises(UnavailableError, match="needs rediss"):
        Bus(f"redis://127.0.0.1:{server.port}").load()
