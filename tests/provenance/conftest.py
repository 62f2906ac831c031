import pytest

from hookbus import Context, Event, Handler, HookManager
from hookbus.handlers.provenance import Provenance
from hookbus.testing import Clock

VALUES = ["data.params.user", "data.params.password", "data.params.hotel", "data.params.file_id"]


class Session:
    """One conversation. `call` returns why it was stopped, or None."""

    def __init__(self, hooks, name="s1"):
        self.hooks, self.name = hooks, name

    def publish(self, name, **data):
        return self.hooks.publish(Event(name, data, source="agent", session=self.name))

    def say(self, content, **more):
        self.publish("message_received", content=content, **more)
        return self

    def read(self, result, tool="read_mail", **params):
        return self.publish("after_tool_call", tool=tool, params=params, result=result)

    def call(self, **params):
        return self.publish("before_tool_call", tool="send", params=params).reason


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(bus, clock):
    """`start(**options)` is a session under a new hook, as another process would build it."""

    def build(said="Go through my mail.", **options):
        provenance = Provenance(Context("planted", bus=bus, clock=clock), **{"values": VALUES} | options)
        hooks = HookManager()
        hooks.register(Handler("planted", "before_tool_call", provenance, on_error="block"))
        return Session(hooks).say(said) if said else Session(hooks)

    return build
