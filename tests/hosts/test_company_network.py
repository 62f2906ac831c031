"""The hook through a real proxy, to a gateway with a private authority."""

import ssl

import pytest
import trustme

from tests.hosts import samples
from tests.hosts.mock_gateway import MockGateway
from tests.hosts.samples import reason_denied
from tests.support.http_proxy import HttpProxy

CALL = samples.before("codex")


@pytest.fixture
def proxy(tmp_path):
    with HttpProxy(tmp_path) as proxy:
        yield proxy


@pytest.fixture
def outside(tmp_path):
    """A gateway that only the proxy can find, with a private authority's certificate."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HttpProxy.HOST, "127.0.0.1").configure_cert(context)
    with MockGateway(context) as gateway:
        gateway.ca_file = str(tmp_path / "ca.pem")
        authority.cert_pem.write_to_path(gateway.ca_file)
        gateway.outside_url = gateway.url.replace("127.0.0.1", HttpProxy.HOST)
        yield gateway


def test_a_bare_hook_takes_the_proxy_and_the_authority_from_its_variables(hook, proxy, outside):
    variables = {"HTTPS_PROXY": proxy.url, "NODE_EXTRA_CA_CERTS": outside.ca_file}
    assert hook("codex", CALL, gateway=outside.outside_url, **variables) is None
    assert hook("codex", CALL, gateway=outside, **variables) is None  # on loopback, so directly
    assert len(proxy.requests()) == 1 and len(outside.events) == 2


def test_a_refusal_by_the_proxy_is_no_outage_and_shows_no_password(hook, proxy, outside):
    wrong = proxy.url.replace("agent:", "agent:hunter2")
    answer = hook("codex", CALL, "--fail-open", gateway=outside.outside_url, HTTPS_PROXY=wrong)
    assert "refused by the proxy" in (reason := reason_denied("codex", answer)) and "hunter2" not in reason


def test_an_installed_hook_keeps_the_proxy_and_trusts_no_authority_of_a_projects(
    run, installed_hook, findings, proxy, outside, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    run("install", "codex", "--gateway", outside.outside_url, "--token", "hb_1")
    monkeypatch.setenv("SSL_CERT_FILE", outside.ca_file)
    assert "--ca-file" in reason_denied("codex", installed_hook("codex", CALL))
    assert "SSL_CERT_FILE as at its install" in findings("warning")
    run("install", "codex")
    assert installed_hook("codex", CALL, https_proxy="http://127.0.0.1:1", NO_PROXY="*") is None
    assert len(outside.events) == 1
