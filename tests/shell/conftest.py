"""Shell lines in these tests are text to judge. Only one property test runs any, and it builds its own."""

import pytest

from hookbus import Event
from hookbus.handlers.toolkit.context import Context

AGENT = {"cwd": "/home/dev/shop", "home": "/home/dev"}


@pytest.fixture(scope="session")
def judge():
    """`judge(Shell, deny=[…])(command="ls")` is the reason for stopping that call, or None."""

    def build(built_in, **options):
        handler = built_in(Context("guard"), **options)

        def objection(command=None, **data):
            event = Event("before_tool_call", AGENT | {"command": command} | data)
            handler(event)
            assert event.blocked == bool(event.reason)
            return event.reason

        return objection

    return build
