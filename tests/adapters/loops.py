"""Each framework's real agent loop, with an offline model that calls `shell` once for each command.

Every loop takes `(bus, shell, commands, **options)` and returns what the model read after each call.
"""

import asyncio
import functools
import json
import os
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from hookbus.adapters import ToolCallError, guard

SHOP_SERVER = [sys.executable, "-S", str(Path(__file__).with_name("shop_server.py"))]


def _read(call):
    try:
        return call()
    except (RuntimeError, ToolCallError) as error:
        return str(error)


def decorator(bus, shell, commands, **options):
    guarded = guard(bus, **options)(shell)
    return [_read(functools.partial(guarded, command)) for command in commands]


def async_decorator(bus, shell, commands, **options):
    @guard(bus, **options)
    @functools.wraps(shell)
    async def guarded(command):
        return shell(command)

    return [_read(lambda command=command: asyncio.run(guarded(command))) for command in commands]


def langchain_model(calls):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        read: list = []  # noqa: RUF012 - pydantic copies it

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *arguments, **options):
            self.read = [message for message in messages if message.type == "tool"]
            return super()._generate(messages, *arguments, **options)

    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call-{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return Scripted(messages=iter([*turns, "done"]))


def _shell_calls(commands):
    return [("shell", {"command": command}) for command in commands]


def langchain(bus, shell, commands, run=lambda agent, start: agent.invoke(start), **options):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    from hookbus.adapters.langchain import Guard

    model = langchain_model(_shell_calls(commands))
    errors_go_to_the_model = ToolRetryMiddleware(max_retries=0)
    agent = create_agent(model, [shell], middleware=[errors_go_to_the_model, Guard(bus, **options)])
    run(agent, {"messages": "go"})
    return [message.content for message in model.read]


def async_langchain(*arguments, **options):
    return langchain(*arguments, run=lambda agent, start: asyncio.run(agent.ainvoke(start)), **options)


def langgraph(bus, shell, commands, **options):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import tools_condition

    from hookbus.adapters.langchain import Guard

    model, graph = langchain_model(_shell_calls(commands)), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", Guard(bus, **options).tool_node([shell], handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    graph.compile().invoke({"messages": "go"})
    return [message.content for message in model.read]


def openai_model(calls):
    """`calls` holds a tool's name and arguments, or any other item of a response."""
    from agents.testing import ScriptedModel, assistant_message, function_call

    turns = [
        [function_call(*call, call_id=f"call-{number}") if isinstance(call, tuple) else call]
        for number, call in enumerate(calls)
    ]
    return ScriptedModel([*turns, [assistant_message("done")]])


def openai_run(agent, model, **config):
    from agents import RunConfig, Runner

    asyncio.run(Runner.run(agent, "go", run_config=RunConfig(model=model, tracing_disabled=True, **config)))
    return [item["output"] for item in model.calls[-1].input if item.get("type", "").endswith("_output")]


def openai_agents(bus, shell, commands, **options):
    from agents import Agent, function_tool

    from hookbus.adapters.openai_agents import Guard

    tool = function_tool(shell, failure_error_function=lambda context, error: str(error))
    agent = Guard(bus, **options)(Agent(name="shop", tools=[tool]))
    return openai_run(agent, openai_model(_shell_calls(commands)))


def pydantic_run(calls, **agent_options):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    script, read = iter([*(ToolCallPart(*call) for call in calls), TextPart("done")]), []

    def model(messages, info):
        read[:] = [part for message in messages[2:] if message.kind == "request" for part in message.parts]
        return ModelResponse([next(script)])

    asyncio.run(Agent(FunctionModel(model), **agent_options).run("go"))
    return read


def pydantic_ai(bus, shell, commands, **options):
    from pydantic_ai.exceptions import ToolFailed

    from hookbus.adapters.pydantic_ai import Guard

    @functools.wraps(shell)
    def tool(command):
        try:
            return shell(command)
        except RuntimeError as error:
            raise ToolFailed(str(error)) from error

    parts = pydantic_run(_shell_calls(commands), tools=[tool], capabilities=[Guard(bus, **options)])
    return [part.content for part in parts]


def mcp_results(server, calls, **client_options):
    from fastmcp import Client

    async def talk():
        async with Client(server, **client_options) as client:
            return [await client.call_tool(*call, raise_on_error=False) for call in calls]

    return asyncio.run(talk())


def fastmcp(bus, shell, commands, **options):
    from fastmcp import FastMCP

    from hookbus.adapters.fastmcp import Guard

    server = FastMCP("shop", tools=[shell], middleware=[Guard(bus, **options)])
    return [result.content[0].text for result in mcp_results(server, _shell_calls(commands))]


def mcp_proxy(bus, shell, commands, session=None, user=None, tools=None, review_wait=0):
    """The proxy on threads of this process, so that it can take any bus. The command has tests of its own."""
    from hookbus.adapters.checkpoint import Checkpoint
    from hookbus.adapters.mcp.catalog import Catalog
    from hookbus.adapters.mcp.proxy import McpProxy
    from hookbus.adapters.mcp.stdio import LocalServer, Pipes

    checkpoint, read = Checkpoint(bus, session, user, tools, review_wait), []
    with tempfile.NamedTemporaryFile() as log:
        requests, answers = os.pipe(), os.pipe()
        client = Pipes("proxy", open(answers[0], "rb"), open(requests[1], "wb"))  # noqa: SIM115
        to_client = Pipes("client", open(requests[0], "rb"), open(answers[1], "wb"))  # noqa: SIM115
        proxy = McpProxy(checkpoint, to_client, LocalServer([*SHOP_SERVER, log.name]), Catalog())
        serving = threading.Thread(target=proxy.serve)
        serving.start()
        try:
            for name, arguments in _shell_calls(commands):
                client.send(
                    {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
                )
                read.append(json.loads(next(client.receive()))["result"]["content"][0]["text"])
        finally:
            client.end()
            serving.join()
        shell.ran += [json.loads(line)["command"] for line in log]
    return read


# Importing the frameworks takes longer than all the other tests of the adapters.
FRAMEWORKS = (langchain, async_langchain, langgraph, openai_agents, pydantic_ai, fastmcp)
LOOPS = [
    decorator,
    async_decorator,
    mcp_proxy,
    *(pytest.param(loop, marks=pytest.mark.agents) for loop in FRAMEWORKS),
]
