"""Every tool that an installed framework ships is classified, and judged as it will run."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from hookbus import load_policy
from tests.adapters.loops import langchain_model, mcp_results, openai_model, openai_run, pydantic_run

pytestmark = pytest.mark.agents

HARMLESS = "takes no command, path or URL"
ELSEWHERE = "runs at the model's provider"
FORWARDS = "calls another tool, which is judged"

# By package: what marks a tool in its source, and each tool that this finds.
TOOLS = {
    "langchain": (
        r'^ *@tool\b.*\n *def (\w+)|^\w+_TOOL_NAME = "(\w+)"',
        {"shell": "shell", "shell_tool": "shell", "glob_search": "read", "grep_search": "read"}
        | {"write_todos": HARMLESS, "tool_search": HARMLESS, "call_tool": FORWARDS},
    ),
    "agents": (
        r"^class ([A-Z]\w+Tool(?=:|\(Generic)|\w+(?=\((?:Function|Custom)Tool))|^def (codex_tool)",
        dict.fromkeys(["ShellTool", "LocalShellTool", "ExecCommandTool", "WriteStdinTool"], "shell")
        | {"ApplyPatchTool": "write", "SandboxApplyPatchTool": "write", "ViewImageTool": "read"}
        | {"FunctionTool": "the user's own", "CustomTool": "the user's own", "ComputerTool": "is refused"}
        | {"codex_tool": "starts a coding agent, which needs `hookbus install`"}
        | dict.fromkeys(["_LoadSkillTool", "ToolSearchTool"], HARMLESS)
        | {"ProgrammaticToolCallingTool": FORWARDS}
        | dict.fromkeys(["FileSearchTool", "WebSearchTool", "HostedMCPTool"], ELSEWHERE)
        | dict.fromkeys(["CodeInterpreterTool", "ImageGenerationTool"], ELSEWHERE),
    ),
    "pydantic_ai": (
        r"(?s)return Tool\[Any\]\(.*?\n +name='(\w+)'|^class (\w+)\(AbstractNativeTool",
        dict.fromkeys(["web_fetch", "exa_get_contents", "exa_find_similar"], "fetch")
        | dict.fromkeys(["duckduckgo_search", "tavily_search", "exa_search", "exa_answer"], HARMLESS)
        | dict.fromkeys(["x_search", "generate_image"], HARMLESS)
        | dict.fromkeys(["WebSearchTool", "XSearchTool", "CodeExecutionTool", "WebFetchTool"], ELSEWHERE)
        | dict.fromkeys(["ImageGenerationTool", "MCPServerTool", "FileSearchTool", "AdvisorTool"], ELSEWHERE)
        | {"ToolSearchTool": HARMLESS, "MemoryTool": "the user's own", "ComputerTool": "the user's own"},
    ),
    "fastmcp": (
        r"Tool\.from_function\(\s*(?:fn=)?(\w+)",
        {"read_resource": "read or fetch, by its URI"}
        | dict.fromkeys(["call_tool", "execute"], FORWARDS)
        | dict.fromkeys(["tool", "obj", "method", "fn"], "the user's own")
        | dict.fromkeys(["search", "search_tools", "get_schema", "tags", "list_tools"], HARMLESS)
        | dict.fromkeys(["list_resources", "list_prompts", "get_prompt", "submit_feedback"], HARMLESS)
        | dict.fromkeys(["create_session", "end_session", "generate_ui", "_gen"], HARMLESS),
    ),
}

POLICY = """
version: 1
hooks:
  - {name: commands, event: before_tool_call, use: shell, with: {deny: [touch]}}
  - {name: files, event: before_tool_call, use: paths, with: {deny: ["**/.env"]}}
  - {name: sites, event: before_tool_call, use: domains, with: {allow: [example.com]}}
  - {name: no-force, event: before_tool_call, match: {data.params.force: true}, use: block}
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "hooks.yaml").write_text(POLICY)
    with load_policy(tmp_path / "hooks.yaml") as hooks:
        yield hooks


def stopped_by(outputs):
    return [(re.findall(r"blocked it \(([\w-]+)\)", str(output)) or [None])[0] for output in outputs]


@pytest.mark.parametrize("package", TOOLS)
def test_no_tool_of_a_framework_is_unclassified(package):
    pattern, classified = TOOLS[package]
    sources = (path.read_text("utf-8") for path in Path(find_spec(package).origin).parent.rglob("*.py"))
    code = (re.sub(r'(?s)""".*?"""', "", source) for source in sources)
    found = {match[match.lastindex] for text in code for match in re.finditer(pattern, text, re.MULTILINE)}
    assert found == classified.keys()


def push(force: bool = True) -> str:
    """Push a branch."""
    return f"pushed with force={force}"


def through_langchain(policy, calls, tools=(), middleware=()):
    from langchain.agents import create_agent

    from hookbus.adapters.langchain import Guard

    model = langchain_model(calls)
    create_agent(model, tools, middleware=[*middleware, Guard(policy)]).invoke({"messages": "go"})
    return [message.content for message in model.read]


def through_openai(policy, calls, tools):
    from agents import Agent, function_tool

    from hookbus.adapters.openai_agents import Guard

    return openai_run(Guard(policy)(Agent(name="a", tools=[*map(function_tool, tools)])), openai_model(calls))


def through_pydantic(policy, calls, tools):
    from hookbus.adapters.pydantic_ai import Guard

    return [part.content for part in pydantic_run(calls, tools=tools, capabilities=[Guard(policy)])]


def through_pydantic_to_mcp(policy, calls, tools):
    from fastmcp import FastMCP
    from pydantic_ai.mcp import MCPToolset

    from hookbus.adapters.pydantic_ai import Guard

    toolsets = [MCPToolset(FastMCP("shop", tools=tools))]
    return [part.content for part in pydantic_run(calls, toolsets=toolsets, capabilities=[Guard(policy)])]


def through_fastmcp(policy, calls, tools):
    from fastmcp import FastMCP

    from hookbus.adapters.fastmcp import Guard

    server = FastMCP("shop", tools=tools, middleware=[Guard(policy)])
    return [result.content[0].text for result in mcp_results(server, calls)]


@pytest.mark.parametrize(
    "through", [through_langchain, through_openai, through_pydantic, through_pydantic_to_mcp, through_fastmcp]
)
def test_arguments_are_judged_as_the_tool_will_get_them(policy, through):
    calls = [("push", arguments) for arguments in ({"force": 1}, {"force": "yes"}, {}, {"force": "off"})]
    read = through(policy, calls, [push])
    assert stopped_by(read) == ["no-force"] * 3 + [None] and read[-1] == "pushed with force=False"


def test_langchains_shell_and_file_search(policy, tmp_path):
    from langchain.agents.middleware import FilesystemFileSearchMiddleware, ShellToolMiddleware

    (tmp_path / ".env").write_text("KEY=1")
    (tmp_path / "settings").symlink_to(".env")
    middleware = [
        ShellToolMiddleware(tmp_path, tool_name="run"),
        FilesystemFileSearchMiddleware(root_path=str(tmp_path)),
    ]
    calls = {
        "commands": [("run", {"command": "touch made"})],
        "files": [
            ("grep_search", {"pattern": "K", **more}) for more in ({"path": "/settings"}, {"include": ".env"})
        ],
        None: [("run", {"restart": True}), ("glob_search", {"pattern": "*.yaml"})],
    }
    read = through_langchain(policy, [call for some in calls.values() for call in some], [], middleware)
    assert stopped_by(read) == [hook for hook, some in calls.items() for _ in some]
    assert read[-1] == "/hooks.yaml"


def test_the_tools_of_an_openai_sandbox_agent(policy, tmp_path):
    from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
    from agents.sandbox.capabilities import Filesystem, Shell
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
    from openai.types.responses import ResponseCustomToolCall

    from hookbus.adapters.openai_agents import Guard

    def patch(number, text):
        return ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", call_id=number, input=text)

    calls = {
        "commands": [
            ("exec_command", {"cmd": "touch made"}),
            ("exec_command", {"cmd": "made", "shell": "touch"}),
            ("write_stdin", {"session_id": 1, "chars": "touch made\n"}),
        ],
        "files": [
            ("view_image", {"path": "app\\.env"}),
            patch("a", "*** Begin Patch\n*** Add File: .env\n+KEY=1\n*** End Patch"),
            patch("b", json.dumps({"type": "update_file", "path": "a", "move_to": ".env", "diff": "+a"})),
        ],
        None: [patch("c", "*** Begin Patch\n*** Add File: notes\n+hello\n*** End Patch")],
    }
    manifest = Manifest(root=str(tmp_path / "workspace"))
    agent = Guard(policy)(
        SandboxAgent(name="a", default_manifest=manifest, capabilities=[Shell(), Filesystem()])
    )
    model = openai_model([call for some in calls.values() for call in some])
    read = openai_run(agent, model, sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
    assert stopped_by(read) == [hook for hook, some in calls.items() for _ in some]
    assert "Created notes" in read[-1]


def test_fastmcps_tools_that_stand_in_for_resources_and_for_other_tools(policy):
    from fastmcp import FastMCP
    from fastmcp.server.transforms import ResourcesAsTools
    from fastmcp.server.transforms.search import RegexSearchTransform

    from hookbus.adapters.fastmcp import Guard

    server = FastMCP("shop", tools=[push], middleware=[Guard(policy)])
    server.add_transform(ResourcesAsTools(server))
    server.add_transform(RegexSearchTransform())
    calls = [("read_resource", {"uri": "file:///app/.env"}), ("call_tool", {"name": "push", "arguments": {}})]
    assert stopped_by(mcp_results(server, calls)) == ["files", "no-force"]


def test_pydantics_fetching_tools(policy):
    from pydantic_ai import Tool

    def one(url: str) -> str:
        return "fetched"

    def many(urls: list[str]) -> str:
        return "fetched"

    tools = [
        Tool(one, name="web_fetch"),
        Tool(one, name="exa_find_similar"),
        Tool(many, name="exa_get_contents"),
    ]
    other = "https://example.org/"
    calls = [
        ("web_fetch", {"url": other}),
        ("exa_find_similar", {"url": other}),
        ("exa_get_contents", {"urls": [other]}),
    ]
    assert stopped_by(through_pydantic(policy, calls, tools)) == ["sites"] * 3
