"""Producers and webhooks behind a real proxy, and with a private certificate authority."""

import ssl
import uuid
from types import SimpleNamespace

import pytest
import trustme

from hookbus import Event, HookbusError
from hookbus.bus.bus import Bus
from hookbus.network.http import VARIABLES
from hookbus.network.proxies import proxy_for
from hookbus.webhooks import Endpoint, WebhookError
from tests.built_ins.test_webhook import receiving
from tests.support import free_port
from tests.support.gateways import start_gateway
from tests.support.http_proxy import HttpProxy
from tests.support.streams import SCRIPTED
from tests.support.workers import WorkerProcess

OUTSIDE = HttpProxy.HOST


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def company(redis_url, tmp_path_factory):
    """A proxy, an authority, and a gateway for each scheme."""
    folder, authority = tmp_path_factory.mktemp("company"), trustme.CA()
    authority.cert_pem.write_to_path(ca_file := folder / "ca.pem")
    authority.issue_cert(OUTSIDE, "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "own.pem"
    )
    with Bus(redis_url, f"network-{uuid.uuid4().hex[:8]}") as bus, HttpProxy(folder) as proxy:
        worker = WorkerProcess(bus, SCRIPTED, log_path=folder / "worker.log")
        try:
            with (
                start_gateway(bus, folder) as plain,
                start_gateway(bus, folder, "--tls-cert", folder / "own.pem") as tls,
            ):
                worker.wait_until_ready()
                yield SimpleNamespace(
                    proxy=proxy,
                    ca_file=str(ca_file),
                    certificate=folder / "own.pem",
                    ports={"http": plain.port, "https": tls.port},
                    options={"token": plain.token(), "timeout": 30, "fail_open": True},
                )
        finally:
            worker.kill()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_producer_goes_through_the_proxy(company, connect, monkeypatch, scheme):
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", company.proxy.url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", company.ca_file)
    producer = connect(f"{scheme}://{OUTSIDE}:{company.ports[scheme]}", **company.options)
    events = [Event("call"), Event("call", {"stop": "no"}), Event("call", {"text": "x" * 200_000})]
    assert [producer.publish(event).status for event in events] == ["allowed", "blocked", "allowed"]
    assert producer.result(producer.emit(Event("call")), wait=30).status == "allowed"
    assert company.proxy.requests()[-1].startswith(
        f"CONNECT {OUTSIDE}" if scheme == "https" else "POST http://"
    )


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("credentials", ["", "agent:hunter2@"])
def test_a_proxy_that_refuses_the_credentials_opens_nothing(
    company, connect, monkeypatch, scheme, credentials
):
    monkeypatch.setenv(f"{scheme}_proxy", f"http://{credentials}127.0.0.1:{company.proxy.port}")
    verdict = connect(f"{scheme}://{OUTSIDE}:{company.ports[scheme]}", **company.options).publish(
        Event("call")
    )
    assert (verdict.status, verdict.blocked) == ("invalid", True)
    assert "proxy" in verdict.reason and "hunter2" not in verdict.reason


def test_a_proxy_that_is_down_is_an_outage_and_is_named(company, connect, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://agent:hunter2@127.0.0.1:{(port := free_port())}")
    verdict = connect(f"https://{OUTSIDE}", **company.options).publish(Event("call"))
    assert verdict.status == "unavailable"
    assert f"the proxy at 127.0.0.1:{port}" in verdict.reason and "hunter2" not in verdict.reason


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_loopback_needs_no_proxy_and_a_variable_names_the_authority(company, connect, monkeypatch, variable):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    url = f"https://127.0.0.1:{company.ports['https']}"
    refused = connect(url, **company.options).publish(Event("call"))
    assert (refused.status, refused.blocked, "SSL_CERT_FILE" in refused.reason) == ("invalid", True, True)
    monkeypatch.setenv(variable, company.ca_file)
    assert connect(url, **company.options).publish(Event("call")).status == "allowed"


@pytest.mark.parametrize(("scheme", "served"), [("http", "https"), ("https", "http")])
def test_the_wrong_scheme_opens_nothing(company, connect, scheme, served):
    producer = connect(f"{scheme}://127.0.0.1:{company.ports[served]}", **company.options)
    verdict = producer.publish(Event("call"))
    assert (verdict.status, verdict.blocked) == ("invalid", True)
    with pytest.raises(HookbusError, match="TLS"):
        producer.emit(Event("call"))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_webhook_goes_through_the_proxy_and_its_receiver_learns_no_credentials(
    company, monkeypatch, scheme
):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(company.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", company.ca_file)
    with receiving(tls if scheme == "https" else None) as receiver:
        url = receiver.url.replace("127.0.0.1", OUTSIDE)
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", company.proxy.url)
        endpoint = Endpoint(url)
        assert [endpoint.post("id", {"n": n}, 30) for n in range(3)] == [b""] * 3
        endpoint.close()
        assert [headers["proxy-authorization"] for headers, _ in receiver.posts] == [None] * 3

        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"127.0.0.1:{company.proxy.port}")
        with pytest.raises(WebhookError, match=f"password in {scheme.upper()}_PROXY") as refused:
            Endpoint(url).post("id", {}, 30)
        assert "private-path" not in str(refused.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("localhost", "", True),
        ("127.0.0.2", "", True),
        ("::1", "", True),
        ("app.localhost", "", True),
        ("127.example.com", "", False),
        ("bus.example.com", "*", True),
        ("bus.example.com", "other.org, .example.com", True),
        ("bus.example.com", "EXAMPLE.com", True),
        ("bus.example.com", "*.example.com", True),
        ("bus.example.com", "bus.example.com:443", True),
        ("bus.example.com", "bus.example.com:80", False),
        ("badexample.com", "example.com", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8", False),
        ("fd00::1", "[fd00::1]", True),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(host, no_proxy, is_direct):
    environ = {"HTTPS_PROXY": "proxy.example.com:3128", "NO_PROXY": no_proxy}
    assert (proxy_for("https", host, 443, environ) is None) == is_direct


def test_a_proxy_of_a_kind_that_cannot_be_used_opens_nothing(connect, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://agent:hunter2@127.0.0.1:1")
    verdict = connect(f"https://{OUTSIDE}", fail_open=True).publish(Event("call"))
    assert (verdict.status, verdict.blocked) == ("invalid", True)
    assert "HTTPS_PROXY must be" in verdict.reason and "hunter2" not in verdict.reason
