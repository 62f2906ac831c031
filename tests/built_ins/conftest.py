import pytest

from hookbus import Context, Handler
from hookbus.testing import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def hook(bus, clock):
    """`hook(RateLimit, limit=1, …)` is a handler as a policy would build it, on the test's clock."""

    def build(built_in, *, name="hook", on="before_tool_call", mode="enforce", clock=clock, **options):
        modes = {"shadow": mode == "shadow", "review": mode == "review"}
        context = Context(name, bus=bus, clock=clock, matcher=None if isinstance(on, str) else on, **modes)
        return Handler(name, on, built_in(context, **options), on_error="block", mode=mode)

    return build


@pytest.fixture
def state(bus):
    """`state()` is every key of the hooks' state, with its content."""
    return lambda: {
        key: bus.redis.dump(key) for key in bus.redis.scan_iter(f"hookbus:{{{bus.namespace}:state:*", 1000)
    }
