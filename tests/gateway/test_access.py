import json
import re

import pytest

from hookbus.access.activity import last_heard, refusal_counts
from hookbus.access.tokens import create_token, find_token, list_tokens, revoke_tokens
from hookbus.errors import ConfigError
from hookbus.gateway.app import ROUTES
from hookbus.gateway.settings import Settings
from tests.gateway.calls import PUBLISH, publish
from tests.support import wait_until
from tests.support.gateways import start_gateway

FOR_AGENTS = {PUBLISH, "/api/hook/spool", "/api/hook/batch", "/api/hook/exchange", "/api/hook/results/{id}"}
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


def test_a_viewer_reads_and_changes_nothing(gateway):
    viewer = gateway.client(gateway.token(role="viewer"))
    readable = ("/metrics", "/api/acts", "/api/reviews", "/api/freezes", "/api/dead-letters")

    assert codes(viewer, [each for each in API if each.method != "GET"]) == {403}
    assert {viewer.get(path).status_code for path in readable} == {200}


def test_a_token_expires_everywhere_and_leaves_its_name_free(gateway, command, source):
    secret = command("token", "create", source, "--role", "admin", "--expires", "2s").stdout.strip()
    client, browser = gateway.client(secret), gateway.client()
    browser.post("/console/sign-in", data={"token": secret})
    assert (client.get("/api/freezes").status_code, browser.get("/console/hooks").status_code) == (200, 200)

    wait_until(lambda: client.get("/api/freezes").status_code == 401)

    assert "has expired" in publish(client).json()["reason"]
    assert browser.get("/console/hooks").status_code == 303
    assert "has expired" in browser.post("/console/sign-in", data={"token": secret}).text
    assert re.search(f"{source} .* expired ", command("token", "list").stdout)
    assert command("token", "link", source).exit_code == 2
    assert command("token", "create", source).exit_code == 0
    assert [each.role for each in list_tokens(gateway.bus) if each.name == source] == ["agent"]


@pytest.mark.parametrize("expires", ["0", "soon", "-1d", "99999d"])
def test_a_bad_time_to_expire_makes_no_token(command, source, expires):
    assert command("token", "create", source, "--expires", expires).exit_code == 2
    assert source not in command("token", "list").stdout


def test_refused_tokens_are_all_counted_and_seldom_logged(bus, tmp_path):
    wrong = ["hb_" + f"{number:043}" for number in range(30)]
    with start_gateway(bus, tmp_path) as gateway:
        client = gateway.client()
        for token in wrong:
            client.post(PUBLISH, headers={"Authorization": f"Bearer {token}"})
        client.post("/console/sign-in", data={"token": wrong[0]})
        publish(client)
        gateway.client(gateway.token("billing-agent")).get("/api/acts")
        gateway.terminate()

    assert refusal_counts(bus) == {"missing": 1, "unknown": 31, "expired": 0, "role": 1}
    lines = [(line["why"], line["name"], line["client"]) for line in gateway.log() if "why" in line]
    assert lines == [
        ("unknown", None, "127.0.0.1"),
        ("missing", None, "127.0.0.1"),
        ("role", "billing-agent", "127.0.0.1"),
    ]
    assert wrong[0] not in gateway.log_path.read_text()


def test_the_list_says_when_each_token_was_last_heard_from(gateway, command, agent, source):
    def listed():
        tokens = map(json.loads, command("token", "list", "--json").stdout.splitlines())
        return next(each for each in tokens if each["name"] == source)

    assert listed()["last_heard"] is None
    agent.headers.update({"User-Agent": "hookbus/0.2.0", "Hookbus-Host": "claude-code"})
    before = gateway.bus.now()
    publish(agent)

    assert wait_until(lambda: listed()["last_heard"]) >= before
    assert re.search(f"{source} .* claude-code +0.2.0 ", command("token", "list").stdout)
    [revoked] = revoke_tokens(gateway.bus, source, by="tests")
    assert revoked.digest not in last_heard(gateway.bus)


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
@pytest.mark.fakeredis
def test_a_token_needs_a_plain_name_of_its_own(bus, name):
    with pytest.raises(ConfigError):
        create_token(bus, name, by="tests")
