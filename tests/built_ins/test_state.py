"""What holds for every handler that keeps state."""

import asyncio
import re

import pytest
from redis.crc import key_slot

from hookbus import ConfigError, Context, Handler, HookbusError
from hookbus.bus.bus import Bus
from hookbus.handlers import Budget, CircuitBreaker, RateLimit, Sequence
from hookbus.handlers.toolkit.state_script import held_keys
from hookbus.testing import Clock, rehearse, throwaway_context
from tests.built_ins.calls import call, chain, report
from tests.support import RedisServer, free_port, wait_until


def use_them_all(hook, **options):
    options |= {"by": "data.user"}
    hooks = chain(
        hook(RateLimit, name="count {a}", limit=5, per="1m", **options),
        hook(RateLimit, name="budget", limit=5, per="1m", cost="data.usd", **options),
        hook(CircuitBreaker, name="breaker", failures=2, per="1m", cooldown="1m", **options),
        hook(Sequence, name="sequence", forbid={"event": "after_tool_call"}, **options),
    )
    assert not hooks.publish(call(user="a@example.com", usd=0.5)).blocked
    for user in ("a@example.com", "a@example.com", "b@example.com"):
        assert not hooks.publish(report(user=user, error="x")).blocked


def test_every_key_has_an_expiry_and_a_version_and_holds_no_users_text(hook, bus, state):
    use_them_all(hook, clock=None)
    keys = state()
    assert len(keys) == 18
    for key in keys:
        assert bus.redis.pttl(key) > 0 and re.search(rb":v\d+:", key) and b"example" not in key
    assert len({key_slot(key) for key in keys}) == 4


def test_on_a_given_clock_no_key_expires_in_real_time(hook, bus, state):
    use_them_all(hook, clock=Clock(5.0))
    assert [bus.redis.pttl(key) for key in state()] == [-1] * 18


def test_on_the_servers_clock_the_window_passes_and_the_keys_go(hook, state):
    hooks = chain(hook(RateLimit, limit=1, per="200ms", clock=None))
    wait_until(lambda: hooks.publish(call()).blocked)
    wait_until(lambda: not hooks.publish(call()).blocked)
    wait_until(lambda: not state())


def test_an_event_takes_one_round_trip_whether_it_is_allowed_or_refused(hook, bus, monkeypatch):
    bus.load()
    trips, exchange = [], bus.exchange
    monkeypatch.setattr(bus, "exchange", lambda *args, **named: trips.append(1) or exchange(*args, **named))
    hooks = chain(hook(RateLimit, limit=1, per="1m", clock=None))
    assert [hooks.publish(call()).blocked for _ in range(2)] == [False, True]
    assert len(trips) == 2


def test_with_redis_down_a_limit_blocks_and_says_why():
    limit = RateLimit(Context("cap", url=f"redis://127.0.0.1:{free_port()}"), limit=1, per="1m")
    assert "Cannot reach Redis" in rehearse(Handler("cap", "*", limit, on_error="block"), call()).reason


def test_a_limit_goes_on_after_the_server_forgets_its_scripts_or_restarts(tmp_path):
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        hooks = chain(Handler("cap", "*", RateLimit(Context("cap", bus=bus), limit=1, per="1h")))
        hooks.publish(call())
        bus.redis.script_flush()
        assert hooks.publish(call()).blocked
        server.stop()
        server.start()
        assert [hooks.publish(call()).blocked for _ in range(2)] == [False, True]


def test_they_all_run_on_a_cluster(tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", free_port())
    with RedisServer(tmp_path, *options) as server, server.client() as client:
        client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        with Bus(f"redis+cluster://127.0.0.1:{server.port}") as bus:

            def hook(built_in, name, **options):
                return Handler(name, "before_tool_call", built_in(Context(name, bus=bus), **options))

            use_them_all(hook)
        assert len(client.keys("*:state:*")) == 18


def test_a_script_gets_its_own_arguments_and_the_contexts_time(bus):
    context = Context("own", bus=bus, clock=Clock(12.5))
    assert context.script("return {now, #ARGV, ARGV[1]}")([], "a") == [12_500_000, 1, b"a"]
    assert context.now() == 12.5
    live = Context("own", bus=bus)
    assert live.now() - 0.001 <= live.script("return now")([]) / 1e6 <= live.now() + 0.001
    with pytest.raises(HookbusError, match=r"user_script:2:"):
        live.script("-- first line\nreturn nil + 1")([])
    with pytest.raises(ConfigError, match="#!"):
        live.script("#!lua\nreturn 1")


def test_under_explain_a_script_cannot_write_and_the_context_says_so(bus, state):
    context, told = Context("own", bus=bus), []
    write = context.script("redis.call('SET', KEYS[1], 1)")

    def careless(event):
        told.append((context.dry_run, context.explaining))
        write([context.key("a")])

    assert chain(Handler("own", "*", careless)).explain(call()).status == "failed"
    assert told == [(True, True)] and state() == {}
    assert not context.dry_run and not context.explaining


def test_the_async_client_works_on_each_loop_that_asks_for_it(bus):
    context = Context("own", bus=bus)

    async def count():
        assert context.aredis is Context("other", bus=bus).aredis
        async with context.aredis as client:
            return await client.incr(context.key("n"))

    assert [asyncio.run(count()), asyncio.run(count())] == [1, 2]


def test_a_throwaway_context_starts_empty_and_leaves_nothing_on_a_shared_server(bus):
    for _ in range(2):
        with throwaway_context(url=bus.url) as context:
            key = context.key("n")
            assert context.redis.incr(key) == 1
        assert not bus.redis.exists(key)


@pytest.mark.parametrize(
    ("built_in", "options", "event"),
    [
        (RateLimit, {"limit": 5, "per": "1m"}, call),
        (RateLimit, {"limit": 5, "per": "1m", "cost": "data.usd"}, call),
        (Budget, {"limit": 5, "per": "1m"}, call),
        (Sequence, {"forbid": {"event": "after_tool_call"}, "within": "1m"}, report),
        (CircuitBreaker, {"failures": 9, "per": "1m", "cooldown": "1m"}, report),
    ],
)
def test_keys_have_a_cap_of_which_one_source_cannot_take_the_last(hook, bus, clock, built_in, options, event):
    bus.set_limits(state_keys=22)
    hooks = chain(hook(built_in, by="session", **options))

    def send(source, session):
        return hooks.publish(event(source=source, session=session, usd=1, error="x"))

    flood = [send("noisy", f"flood-{number}") for number in range(30)]
    assert [each.blocked for each in flood] == [False] * 20 + [True] * 10
    assert "up to 22 values, and this source has used its share" in flood[-1].reason
    assert not send("noisy", "flood-0").blocked
    assert [send(f"quiet-{number}", f"own-{number}").blocked for number in range(3)] == [False, False, True]
    clock.advance("15m")
    assert not send("noisy", "later").blocked


def test_status_can_read_how_many_keys_a_hook_holds_and_who_holds_most(hook, bus):
    bus.set_limits(state_keys=22)
    hooks = chain(hook(RateLimit, limit=1, per="1h", by="session", clock=None))
    for number in range(15):
        hooks.publish(call(source="a: b", session=str(number)))
        if number == 4:
            assert held_keys(bus, "hook") == (5, None)
    assert held_keys(bus, "hook") == (15, "a: b")
