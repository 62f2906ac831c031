import json
import re

import pytest

from hookbus.access.tokens import create_token, find_token, list_tokens, revoke_tokens
from hookbus.errors import ConfigError
from hookbus.gateway.app import ROUTES
from hookbus.gateway.settings import Settings
from tests.gateway.calls import PUBLISH, publish

FOR_AGENTS = {PUBLISH, "/api/hook/batch", "/api/hook/exchange", "/api/hook/results/{id}"}
API = [route for route in ROUTES if route.path.startswith("/api/")]


def codes(client, routes):
    return {client.request(each.method, re.sub(r"{\w+}", "x", each.path)).status_code for each in routes}


def test_no_route_of_the_api_answers_without_a_good_token(gateway):
    for token in (None, "hb_" + "a" * 43, "nonsense"):
        assert codes(gateway.client(token), API) == {401}
    refused = publish(gateway.client())
    assert (refused.json()["blocked"], refused.headers["www-authenticate"][:6]) == (True, "Bearer")


def test_an_agent_can_use_no_route_but_its_own(agent):
    assert codes(agent, [route for route in API if route.path not in FOR_AGENTS]) == {403}


def test_a_reviewer_can_neither_publish_nor_change_anything_but_reviews(reviewer):
    changing = [each for each in API if each.method != "GET" and not each.path.startswith("/api/reviews")]

    assert codes(reviewer, changing) == {403}
    assert reviewer.get("/api/acts").status_code == reviewer.get("/api/hook/handlers").status_code == 403


def test_a_revoked_token_is_refused_at_once_by_every_gateway(gateway, strict_gateway, token, source):
    clients = [gateway.client(token), strict_gateway.client(token)]
    assert [publish(client).status_code for client in clients] == [200, 200]

    revoke_tokens(gateway.bus, source, by="tests")

    assert [publish(client).status_code for client in clients] == [401, 401]


def test_anonymous_callers_can_publish_and_nothing_else(strict_gateway):
    nobody = strict_gateway.client()

    assert publish(nobody, source="root").json()["source"] == "anonymous"
    assert codes(nobody, [route for route in API if route.need != "publisher"]) == {401}
    assert publish(strict_gateway.client("hb_" + "a" * 43)).status_code == 401


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "rebound.example:8750"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"X-Forwarded-For": "203.0.113.7"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "localhost:8750"}, 200),
        ({"Host": "[::1]:8750"}, 200),
        ({"Sec-Fetch-Mode": "cors"}, 200),
    ],
    ids=str,
)
def test_web_pages_and_proxies_cannot_publish_anonymously(strict_gateway, headers, code):
    answer = strict_gateway.client().post(
        PUBLISH, json={"event_name": "ping", "timeout": 30}, headers=headers
    )

    assert answer.status_code == code
    assert "access-control-allow-origin" not in answer.headers


def test_anonymous_publishing_is_refused_off_loopback():
    assert Settings().host == "127.0.0.1"
    with pytest.raises(ConfigError, match="loopback only"):
        Settings(host="0.0.0.0", allow_anonymous=True)


def test_the_command_prints_a_token_once_and_the_bus_keeps_only_its_hash(cli, bus):
    created = cli("token", "create", "billing-agent", "--label", "team=finance", "--label", "a=b=c")
    secret = created.stdout.strip()
    listed = cli("token", "list", "--json").stdout

    assert re.fullmatch(r"hb_[\w-]{43}\n", created.stdout)
    assert (json.loads(listed)["role"], json.loads(listed)["labels"]) == (
        "agent",
        {"team": "finance", "a": "b=c"},
    )
    assert secret not in f"{listed}{bus.redis.hgetall(bus.keys.tokens)}{bus.redis.xrange(bus.keys.acts)}"
    assert cli("token", "revoke", "billing-agent").returncode == 0
    assert find_token(bus, secret) is None
    assert cli("token", "revoke", "billing-agent").returncode == 2
    assert [act[b"action"] for _, act in bus.redis.xrange(bus.keys.acts)] == [
        b"token create",
        b"token revoke",
    ]


def test_a_name_takes_a_second_token_only_on_purpose_and_with_the_same_role(bus):
    old = create_token(bus, "billing-agent", by="tests")
    with pytest.raises(ConfigError, match="--additional"):
        create_token(bus, "billing-agent", by="tests")
    with pytest.raises(ConfigError, match="another role"):
        create_token(bus, "billing-agent", "admin", by="tests", additional=True)
    new = create_token(bus, "billing-agent", by="tests", additional=True)

    revoke_tokens(bus, find_token(bus, old).id, by="tests")

    assert list_tokens(bus) == [find_token(bus, new)]


@pytest.mark.parametrize("name", ["", " padded", "two\nlines", "x" * 129, "anonymous", "\ud800"], ids=ascii)
def test_a_token_needs_a_plain_name_of_its_own(bus, name):
    with pytest.raises(ConfigError):
        create_token(bus, name, by="tests")
