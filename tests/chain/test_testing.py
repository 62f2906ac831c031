"""`hookbus.testing`, as a user's tests would use it, with no server."""

import pytest

from hookbus import Event, Handler, HookbusError
from hookbus.bus.limits import Limits
from hookbus.handlers import RateLimit
from hookbus.testing import Clock, fake_context, rehearse
from hookbus.testing.fake_bus import FakeBus

CALL = Event("before_tool_call", {"tool": "pay", "usd": 4})


class Counter:
    def __init__(self, context):
        self.context, self.key = context, context.key("calls")

    def __call__(self, event):
        self.context.redis.sadd(self.key, event.occurrence)

    async def settle(self, event, status):
        if status != "allowed":
            await self.context.aredis.srem(self.key, event.occurrence)


def test_plain_and_async_clients_share_a_state_that_starts_empty():
    context = fake_context()
    handler = Handler("count", "*", counter := Counter(context))
    rehearse(handler, CALL, attempts=3)
    rehearse(handler, CALL, ends="blocked")
    assert (context.redis.scard(counter.key), fake_context().redis.keys()) == (1, [])


@pytest.mark.parametrize("options", [{"limit": 2}, {"limit": 10, "cost": "data.usd"}], ids=["count", "cost"])
def test_a_built_ins_script_runs_on_the_given_clock(options):
    limit = Handler("limit", "*", RateLimit(fake_context(clock=(clock := Clock())), per="1m", **options))
    rehearse(limit, CALL, ends="blocked")
    assert [rehearse(limit, CALL).retry_after for _ in range(3)] == [None, None, 60]
    clock.advance("1m")
    assert not rehearse(limit, CALL).blocked


def test_a_script_can_hash_and_a_mistake_in_it_is_told():
    context = fake_context()
    assert context.script("return redis.sha1hex('')")([]) == b"da39a3ee5e6b4b0d3255bfef95601890afd80709"
    with pytest.raises(HookbusError, match="nonsense"):
        context.script("return nonsense()")([])


def test_an_approved_review_goes_ahead_and_tells_who_asked():
    ask = Handler("ask", "*", lambda event: event.stop("look"), mode="review")
    assert rehearse(ask, CALL).blocked_by == "ask"
    approved = rehearse(ask, CALL, approved=True)
    assert (approved.blocked, approved.approved) == (False, ("ask",))


def test_a_fake_bus_keeps_its_limits_its_key_and_the_time():
    bus = FakeBus()
    assert bus.set_limits(dead_entries=5) == Limits(dead_entries=5)
    assert (len(bus.mask_key), bus.now() > 1e9) == (32, True)
