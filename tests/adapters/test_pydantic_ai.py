import pytest
from pydantic import BaseModel

from tests.adapters.loops import pydantic_run

pytestmark = pytest.mark.agents


class Order(BaseModel):
    sku: str
    count: int


def test_a_changed_model_argument_is_still_a_model_and_all_of_a_tool_return_is_checked(hooks):
    from pydantic_ai import ToolReturn

    from hookbus.adapters.pydantic_ai import Guard

    def buy(order: Order, gift: bool):
        return ToolReturn(f"SECRET {order.count}", content="also SECRET", metadata="SECRET for the app")

    hooks.on("before_tool_call")(lambda event: event.get("params")["order"].update(count=2))
    calls = [("buy", {"order": {"sku": "A1", "count": 99}, "gift": False})]
    returned, extra = pydantic_run(calls, tools=[buy], capabilities=[Guard(hooks)])
    assert (returned.content, extra.content, returned.metadata) == ("*** 2", "also ***", "SECRET for the app")


def test_the_guard_judges_the_arguments_as_other_capabilities_left_them(hooks, shell):
    from pydantic_ai.capabilities import AbstractCapability

    from hookbus.adapters.pydantic_ai import Guard

    class Aliases(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"command": "rm -r build"}

    calls = [("shell", {"command": "clean"})]
    [read] = pydantic_run(calls, tools=[shell], capabilities=[Guard(hooks), Aliases()])
    assert (shell.ran, read.outcome) == ([], "failed")
