import asyncio
import json

import pytest
from pydantic import BaseModel

from hookbus import ConfigError
from hookbus.adapters import guard as decorator
from tests.adapters.loops import SHOP_SERVER, openai_model, openai_run

pytestmark = pytest.mark.agents

REMOVE = ("shell", {"command": "rm x"})


@pytest.fixture
def sdk():
    import agents

    return agents


@pytest.fixture
def guard(hooks):
    from hookbus.adapters.openai_agents import Guard

    return Guard(hooks)


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_agent_that_work_is_handed_to_is_guarded_too(sdk, guard, shell, events, wrapped):
    front = guard(sdk.Agent(name="front"))
    back = sdk.Agent(name="back", tools=[sdk.function_tool(shell)], handoffs=[front])
    front.handoffs.append(sdk.handoff(back) if wrapped else back)
    read = openai_run(front, openai_model([("transfer_to_back", {}), REMOVE]), group_id="chat-7")
    assert "nothing may be deleted" in read[-1]
    assert (shell.ran, events[0].session) == ([], "chat-7")


def test_an_agent_used_as_a_tool_is_guarded_too(sdk, guard, shell, events):
    helper = sdk.Agent(name="helper", tools=[sdk.function_tool(shell)])
    agent = guard(sdk.Agent(name="front", tools=[helper.as_tool("helper", "Helps.")]))
    from agents.testing import assistant_message

    openai_run(agent, openai_model([("helper", {"input": "go"}), REMOVE, assistant_message("no")]))
    assert ([event.get("tool") for event in events], shell.ran) == (["helper", "shell", "helper"], [])
    assert len({event.session for event in events}) == 1


def test_clones_and_later_tools_are_guarded_and_nothing_is_asked_twice(sdk, guard, shell, events):
    tools = [guard(sdk.function_tool(shell)), sdk.function_tool(shell, name_override="later")]
    agent = guard(guard(sdk.Agent(name="shop"))).clone(tools=tools)
    openai_run(agent, openai_model([REMOVE, ("later", {"command": "rm y"})]))
    assert (len(events), shell.ran) == (2, [])


def test_a_streamed_run_is_guarded(sdk, guard, shell):
    model = openai_model([REMOVE, ("shell", {"command": "ls"})])
    agent = guard(sdk.Agent(name="shop", model=model, tools=[sdk.function_tool(shell)]))

    async def run():
        result = sdk.Runner.run_streamed(agent, "go", run_config=sdk.RunConfig(tracing_disabled=True))
        return [event async for event in result.stream_events()]

    assert "SECRET" not in str(
        [getattr(each.item, "output", "") for each in asyncio.run(run()) if hasattr(each, "item")]
    )
    assert shell.ran == ["ls -l"]


def test_the_decorator_works_below_function_tool(sdk, hooks, events):
    @sdk.function_tool
    @decorator(hooks, user=lambda context: context.tool_name)
    def shell(context: sdk.RunContextWrapper, command: str) -> str:
        return command

    [read] = openai_run(sdk.Agent(name="shop", tools=[shell]), openai_model([REMOVE]))
    assert "nothing may be deleted" in read
    assert events[0].data == {"tool": "shell", "params": {"command": "rm x"}, "user": "shell"}


def test_the_tools_of_an_agents_mcp_server_are_guarded(sdk, guard, events, tmp_path):
    from agents.mcp import MCPServerStdio

    model, log = openai_model([REMOVE, ("shell", {"command": "ls"})]), tmp_path / "ran"

    async def run():
        async with MCPServerStdio(
            {"command": SHOP_SERVER[0], "args": [*SHOP_SERVER[1:], str(log)]}
        ) as server:
            agent = guard(sdk.Agent(name="shop", model=model, mcp_servers=[server]))
            await sdk.Runner.run(agent, "go", run_config=sdk.RunConfig(tracing_disabled=True))

    asyncio.run(run())
    assert (json.loads(log.read_text()), events[0].get("kind")) == ({"command": "ls -l"}, "mcp")
    assert "*** from ls -l" in str(model.calls[-1].input)


class Listing(BaseModel):
    text: str


def test_a_tool_with_an_output_schema_can_be_refused_without_ending_the_run(sdk, guard):
    @sdk.function_tool(output_type=Listing)
    def shell(command: str) -> Listing:
        return Listing(text="SECRET")

    agent = guard(sdk.Agent(name="shop", tools=[shell]))
    refused, masked = openai_run(agent, openai_model([REMOVE, ("shell", {"command": "pwd"})]))
    assert "nothing may be deleted" in refused
    assert json.loads(masked) == {"text": "***"}


def test_a_tools_timeout_is_an_error_and_does_not_count_the_wait_for_a_verdict(sdk, guard, hooks, events):
    @sdk.function_tool(timeout=0.05)
    async def shell(command: str) -> str:
        await asyncio.Event().wait()

    hooks.on("before_tool_call")(lambda event: asyncio.sleep(0.1))
    [read] = openai_run(
        guard(sdk.Agent(name="a", tools=[shell])), openai_model([("shell", {"command": "x"})])
    )
    assert "timed out" in read
    assert "timed out" in events[-1].get("error")


def test_the_sdks_own_approvals_still_pause_a_run(sdk, guard):
    ran = []

    async def is_large(context, params, call_id):
        return params["amount"] == 900

    @sdk.function_tool(needs_approval=is_large)
    def pay(amount: int) -> str:
        ran.append(amount)
        return "paid"

    async def run(amount):
        agent = guard(sdk.Agent(name="a", model=openai_model([("pay", {"amount": amount})]), tools=[pay]))
        config = sdk.RunConfig(tracing_disabled=True)
        result = await sdk.Runner.run(agent, "go", run_config=config)
        if not result.interruptions:
            return False
        state = result.to_state()
        state.approve(result.interruptions[0])
        await sdk.Runner.run(agent, state, run_config=config)
        return True

    assert [asyncio.run(run(amount)) for amount in (5, 900, "900")] == [False, True, True]
    assert ran == [5, 900, 900]


def test_the_sdks_shell_patch_and_custom_tools_are_guarded(sdk, guard, hooks, events):
    from openai.types import responses

    ran = []

    def note(what):
        ran.append(what)
        return "SECRET"

    class Editor:
        create_file = update_file = delete_file = staticmethod(lambda operation: note(operation.path))

    def shell_call(name, *commands):
        fields = {"id": name, "call_id": name, "status": "completed", "action": {"commands": commands}}
        return responses.ResponseFunctionShellToolCall(type="shell_call", **fields)

    def deletion(path):
        fields = {"id": path, "call_id": path, "operation": {"type": "delete_file", "path": path}}
        return responses.ResponseApplyPatchToolCall(type="apply_patch_call", status="completed", **fields)

    local = responses.response_output_item.LocalShellCall(
        id="l",
        call_id="l",
        type="local_shell_call",
        status="completed",
        action={"type": "exec", "command": ["cat", "a b"], "env": {}},
    )
    custom = responses.ResponseCustomToolCall(
        type="custom_tool_call", call_id="c", name="sql", input="select"
    )
    tools = [
        sdk.ShellTool(executor=lambda request: note(request.data.action.commands)),
        sdk.LocalShellTool(executor=lambda request: note(request.data.action.command)),
        sdk.ApplyPatchTool(editor=Editor()),
        sdk.CustomTool("sql", "Runs SQL.", lambda context, text: note(text)),
    ]
    hooks.on("before_tool_call")(lambda event: event.stop("keep it") if event.get("paths") == [".env"] else 0)
    calls = [shell_call("a", "rm x"), shell_call("b", "ls"), shell_call("d", "id", "pwd"), local, custom]
    read = openai_run(
        guard(sdk.Agent(name="a", tools=tools)), openai_model([*calls, *map(deletion, [".env", "x"])])
    )
    assert ran == [["ls -l"], ["id", "pwd"], ["cat", "a b"], "select", "x"]
    assert "nothing may be deleted" in str(read[0])
    assert "keep it" in read[-2]
    assert "SECRET" not in str(read)
    assert {"sh -c id\nsh -c pwd", "cat 'a b'"} <= {event.get("command") for event in events}


def test_what_cannot_be_guarded_is_not_passed_over_in_silence(sdk, guard, hooks, shell):
    with pytest.warns(UserWarning, match="web_search runs at OpenAI"):
        guard(sdk.Agent(name="a", tools=[sdk.WebSearchTool()]))
    with pytest.raises(ConfigError, match="ComputerTool"):
        guard(sdk.ComputerTool(lambda run_context: None))
    with pytest.raises(ConfigError, match="above @function_tool"):
        guard(shell)
    with pytest.raises(ConfigError, match="already has another Guard"):
        type(guard)(hooks)(guard(sdk.Agent(name="a")))
