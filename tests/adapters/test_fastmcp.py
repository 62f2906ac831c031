import asyncio
import sys

import pytest

from tests.adapters.loops import mcp_results
from tests.support import free_port

pytestmark = pytest.mark.agents

SERVER = """
from fastmcp import FastMCP

server = FastMCP("shop")

@server.tool
def shell(command: str) -> dict:
    return {"output": f"SECRET from {command}"}

server.run(show_banner=False)
"""


@pytest.mark.parametrize(
    ("returns", "value", "masked"),
    [(str, "SECRET", "***"), (dict, {"a": "SECRET"}, {"a": "***"}), (list[str], ["SECRET"] * 2, ["***"] * 2)],
)
def test_a_change_reaches_both_the_text_and_the_structured_copy(hooks, events, returns, value, masked):
    from fastmcp import FastMCP

    from hookbus.adapters.fastmcp import Guard

    def look_up() -> returns:
        return value

    [result] = mcp_results(FastMCP("shop", tools=[look_up], middleware=[Guard(hooks)]), [("look_up", {})])
    assert (events[-1].get("result"), events[-1].get("kind"), result.data) == (value, "mcp", masked)
    assert "SECRET" not in repr(result)


@pytest.mark.parametrize(("mode", "has_session"), [("legacy", True), ("auto", False)])
def test_over_http_the_session_is_the_protocols_if_it_has_one(hooks, events, shell, mode, has_session):
    from fastmcp import Client, FastMCP
    from fastmcp.utilities.tests import run_server_async

    from hookbus.adapters.fastmcp import Guard

    async def talk():
        server = FastMCP("shop", tools=[shell], middleware=[Guard(hooks)])
        async with run_server_async(server, port=free_port()) as url, Client(url, mode=mode) as client:
            for command in ("pwd", "id"):
                await client.call_tool("shell", {"command": command})

    asyncio.run(talk())
    [session] = {event.session for event in events}
    assert (session is not None) == has_session


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_proxy_command_stands_between_a_real_client_and_a_real_server(tmp_path, mode):
    from fastmcp.client.transports import StdioTransport

    from tests.adapters import shop_hooks

    (tmp_path / "server.py").write_text(SERVER)
    command = [
        "-m",
        "hookbus",
        "mcp",
        "--hooks",
        f"{shop_hooks.__file__}:hooks",
        "--",
        sys.executable,
        "server.py",
    ]
    proxy = StdioTransport(
        sys.executable, command, cwd=str(tmp_path), keep_alive=False, log_file=tmp_path / "log"
    )
    calls = [("shell", {"command": command}) for command in ("rm x", "ls")]
    refused, masked = mcp_results(proxy, calls, mode=mode)
    assert refused.is_error
    assert "nothing may be deleted" in refused.content[0].text
    assert masked.data == {"output": "*** from ls -l"}
    assert "SECRET" not in repr(masked)


def test_one_approval_covers_a_call_that_asks_the_client_for_input(bus, start_worker, producer):
    from fastmcp import Context, FastMCP

    from hookbus.adapters.fastmcp import Guard
    from tests.adapters.sdk_server import question
    from tests.adapters.test_on_the_bus import HOOKS
    from tests.support.reviews import decide, waiting_reviews

    def deploy(command: str, context: Context):
        return question(context) or "deployed"

    async def say_yes(*arguments):
        return {"sure": True}

    def call():
        calls = [("deploy", {"command": "deploy"})]
        return mcp_results(server, calls, elicitation_handler=say_yes)[0].content[0].text

    start_worker(HOOKS)
    server = FastMCP("shop", tools=[deploy], middleware=[Guard(producer)])
    assert "waiting for a person's review" in call()
    decide(bus, waiting_reviews(bus)[0].id, approve=True, by="on-call")
    assert call() == "deployed"
    assert "waiting for a person's review" in call()
