"""Operators' commands, which do the same over Redis and through a gateway."""

import json
import os
import pwd

import pytest
from click.testing import CliRunner

from hookbus import Event, Producer
from hookbus.access.tokens import create_token, find_token
from hookbus.bus.acts import latest_acts
from hookbus.bus.bus import Bus
from hookbus.bus.dead_letters import count_dead_letters
from hookbus.bus.errors import FullError
from hookbus.cli.main import hookbus
from tests.gateway.calls import REFUND, publish
from tests.gateway.conftest import HOOKS
from tests.support import RedisServer, wait_until
from tests.support.servers import free_port


@pytest.fixture(params=["Redis", "gateway"])
def operator(request, gateway, command):
    token = gateway.token("platform", "admin") if request.param == "gateway" else None
    return lambda *arguments: command(*arguments, token=token)


def test_an_agent_is_frozen_and_unfrozen(operator, agent, source):
    assert json.loads(operator("freeze", source, "--reason", "Looping", "--json").stdout)["frozen"]
    wait_until(lambda: publish(agent).json()["blocked_by"] == "freeze")

    assert [json.loads(operator("unfreeze", source, "--json").stdout)["lifted"] for _ in range(2)] == [
        True,
        False,
    ]


def test_a_review_is_shown_and_approved_for_an_hour(operator, agent, source):
    review_id = publish(agent, "before_tool_call", REFUND).json()["review_id"]
    assert "refunds: Refunds need a second look" in operator("reviews", "show", review_id).stdout

    for period in ("10ms", "31d"):
        assert "from 1s to 30d" in operator("reviews", "approve", review_id, "--for", period).stderr
    approved = operator("reviews", "approve", review_id, "--for", "1h")

    assert approved.stdout == f"Approved {review_id} for 1h: before_tool_call from {source}.\n"
    assert [publish(agent, "before_tool_call", REFUND).json()["blocked"] for _ in range(3)] == [False] * 3
    for wrong, words in ((review_id, "it is approved"), ("a/b?", "no review")):
        again = operator("reviews", "approve", wrong)
        assert (again.exit_code, words in again.stderr) == (2, True)


def test_a_sources_dead_letters_are_shown_and_dropped_as_one_act(operator, agent, source, served_bus):
    for event_id in ("a/1 ü", "b", "c"):
        publish(agent, "broken", {"path": "/missing"}, id=event_id)
    assert "FileNotFoundError" in operator("dlq", "show", "a/1 ü", "--source", source).stdout
    assert len(operator("dlq", "list", "--source", source, "--json").stdout.splitlines()) == 3

    partly = operator("dlq", "drop", "b", "missing", "--source", source)
    assert (partly.exit_code, partly.stdout, "missing" in partly.stderr) == (2, "Dropped b (broken).\n", True)
    assert operator("dlq", "drop", "--all", "--source", source).stderr == "2 dropped.\n"

    bulk, single = (act["details"] for act in latest_acts(served_bus, 2))
    assert (bulk["ids"], bulk["source"], single["id"]) == (["a/1 ü", "c"], source, "b")


def test_an_act_names_the_real_account_whatever_the_variables_say(command, source, served_bus, monkeypatch):
    for name in ("USER", "LOGNAME", "LNAME", "USERNAME"):
        monkeypatch.setenv(name, "cfo")

    command("token", "create", source)

    assert latest_acts(served_bus, 1)[0]["actor"].startswith(f"{pwd.getpwuid(os.getuid()).pw_name} on ")


def test_a_wrong_token_or_address_is_a_plain_error(gateway, command, token):
    def error(*arguments, token=token):
        done = command("dlq", "list", *arguments, token=token)
        return done.exit_code, done.stderr

    failures = {
        "role": error(),
        "unknown or was revoked": error(token="hb_wrong"),
        "HOOKBUS_TOKEN": error(token=" "),
        "Cannot reach the gateway": error("--url", f"http://127.0.0.1:{free_port()}"),
    }
    assert {words: (code, words in text) for words, (code, text) in failures.items()} == dict.fromkeys(
        failures, (3, True)
    )


def test_operators_can_act_on_a_redis_that_is_out_of_memory(start_worker, tmp_path):
    with RedisServer(tmp_path / "redis") as server, Bus(server.url) as bus:
        worker, secret = start_worker(HOOKS, "--retries", 0, bus=bus), create_token(bus, "leaked", by="tests")
        with Producer(server.url, source="billing-agent", timeout=30) as agent:
            held, *_ = agent.publish_batch([Event("wire"), Event("broken", id="a"), Event("broken", id="b")])
        worker.kill()
        bus.redis.delete(bus.keys.secret)  # as on a bus that filled up before any worker ran
        bus.redis.config_set("maxmemory", 1)
        with pytest.raises(FullError):
            bus.call(bus.keys, "SET", "anything", "at all")

        commands = [
            ("freeze", "billing-agent"),
            ("unfreeze", "billing-agent"),
            ("limits", "results_bytes=1MiB"),
            ("reviews", "reject", held.review_id),
            ("dlq", "drop", "a"),
            ("dlq", "retry", "b"),
            ("token", "revoke", "leaked"),
            ("token", "create", "on-call", "--role", "admin"),
            ("token", "link", "on-call"),
        ]
        for arguments in commands:
            done = CliRunner().invoke(hookbus, [*arguments, "--url", server.url])
            assert done.exit_code == 0, (arguments, done.output)

        acts = [act["action"] for act in reversed(latest_acts(bus, len(commands)))]
        assert [action.split()[0] for action in acts] == [arguments[0] for arguments in commands]
        bus.load()
        assert (find_token(bus, secret), count_dead_letters(bus), bus.limits.results_bytes) == (
            None,
            0,
            1 << 20,
        )
