"""How each kind of tool in the OpenAI Agents SDK is put behind the guard."""

from __future__ import annotations

import copy
import inspect
import json
import posixpath
import shlex
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, get_args, get_origin

import agents
from agents import ApplyPatchResult, FunctionTool, ToolGuardrailFunctionOutput, ToolTimeoutError
from agents.sandbox.capabilities.tools import ExecCommandTool, SandboxApplyPatchTool, ViewImageTool
from agents.tool import (
    get_function_tool_origin,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from hookbus.adapters.refusals import refusal
from hookbus.adapters.tool_calls import Describe, Refusal, ToolCall, ToolCallError
from hookbus.adapters.tool_kinds import ToolKind, call_fields
from hookbus.errors import ConfigError

Begin = Callable[..., ToolCall]
"""Takes a tool's name, its arguments, the context, and the keywords of `ToolCall`."""

_TOOL_TYPES = tuple(get_origin(kind) or kind for kind in get_args(agents.Tool))
_SHELL = ToolKind("shell", {"kind": "shell", "cwd": "working_directory"}).describe
_PATCH = ToolKind("apply_patch", {"kind": "write", "paths": ["path", "move_to"]}).describe


def guarded_tool(tool: Any, begin: Begin) -> Any:
    """Changes `tool`, which must be the caller's own copy."""
    if isinstance(tool, FunctionTool):
        _guard_function(tool, begin)
    elif isinstance(tool, agents.CustomTool):
        _guard_custom(tool, begin)
    elif isinstance(tool, agents.ShellTool) and tool.executor:
        _guard_shell(tool, begin)
    elif isinstance(tool, agents.LocalShellTool):
        _guard_local_shell(tool, begin)
    elif isinstance(tool, agents.ApplyPatchTool):
        tool.editor = _GuardedEditor(tool.name, tool.editor, begin)
    elif isinstance(tool, agents.ComputerTool):
        raise ConfigError(
            "A ComputerTool cannot be guarded. Guard the others: tools=guard([…]) + [computer]."
        )
    elif not isinstance(tool, _TOOL_TYPES):
        raise ConfigError(f"Guard takes an Agent or tools, not {tool!r}. Put it above @function_tool.")
    elif not isinstance(tool, (agents.ToolSearchTool, agents.ProgrammaticToolCallingTool)):
        warnings.warn(f"{tool.name} runs at OpenAI, where hookbus cannot guard it.", stacklevel=1)
    return tool


async def _run_guarded(call: ToolCall, run: Callable[[dict[str, Any]], Any]) -> Any:
    try:
        params = await call.abefore()
        async with call:
            result = await _awaited(run(params))
        return await call.aafter(result)
    except ToolCallError as error:
        return Refusal.of(error)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _guard_function(tool: FunctionTool, begin: Begin) -> None:
    # The SDK turns errors into ordinary output. The inner copy raises them, so that hooks see an `error`.
    original = copy.copy(tool)
    inner = set_function_tool_failure_error_function(copy.copy(tool), None)
    inner.timeout_behavior = "raise_exception"
    known = {
        "schema": tool.params_json_schema,
        "describe": _in_sandbox(tool),
        "is_mcp": bool(getattr(get_function_tool_origin(tool), "mcp_server_name", None)),
    }

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if (given := _parsed(arguments)) is None:
            return Refusal(refusal({"reason": "Its arguments are not a JSON object."}))

        def run(params: dict[str, Any]) -> Awaitable[Any]:
            text = arguments if json.dumps(params) == json.dumps(given) else json.dumps(params)
            return invoke_function_tool(function_tool=inner, context=context, arguments=text)

        try:
            return await _run_guarded(begin(tool.qualified_name, given, context, **known), run)
        except Exception as error:
            if (told := await _default_error_text(original, context, error)) is None:
                raise
            return told

    tool.on_invoke_tool = invoke
    tool.timeout_seconds = None  # the inner copy has it: waiting for a verdict is not the tool's time
    if callable(tool.needs_approval):
        tool.needs_approval = _approval_rule(original)
    if tool.output_json_schema is not None:
        tool.tool_output_guardrails = [_refusals_need_no_schema, *(tool.tool_output_guardrails or ())]


def _parsed(arguments: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


async def _default_error_text(tool: FunctionTool, context: ToolContext[Any], error: Exception) -> Any:
    """What the unguarded tool would tell the model of this error. None if it would end the run."""
    if isinstance(error, ToolTimeoutError):
        if tool.timeout_behavior == "raise_exception":
            return None
        explain = tool.timeout_error_function
        return await _awaited(explain(context, error)) if explain else Refusal(error)
    if not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):  # built by hand, with no handling
        return None
    return await maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )


def _approval_rule(tool: Any) -> Callable[..., Awaitable[bool]]:
    """The SDK asks a person when validation would alter what a rule saw, but only for unwrapped tools."""

    async def needs_approval(context: Any, params: dict[str, Any], call_id: str) -> bool:
        if prepare := getattr(tool.on_invoke_tool, "prepare_arguments", None):
            prepared = prepare(json.dumps(params), tool.name)
            if prepared is not None and not prepared.unchanged:
                return True
        return bool(await _awaited(tool.needs_approval(context, params, call_id)))

    return needs_approval


@agents.tool_output_guardrail
def _refusals_need_no_schema(data: agents.ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """Text from a tool with an output schema would end the run, unless it comes as a rejection."""
    if isinstance(data.output, Refusal):
        return ToolGuardrailFunctionOutput.reject_content(str(data.output))
    return ToolGuardrailFunctionOutput.allow()


def _guard_custom(tool: agents.CustomTool, begin: Begin) -> None:
    invoke, known = tool.on_invoke_tool, _in_sandbox(tool)
    tool.on_invoke_tool = lambda context, text: _run_guarded(
        begin(tool.name, {"input": text}, context, describe=known),
        lambda params: invoke(context, params["input"]),
    )


def _in_sandbox(tool: Any) -> Describe | None:
    """For the tools of a `SandboxAgent`, whose paths start at the sandbox's workspace."""
    if not isinstance(tool, (ExecCommandTool, SandboxApplyPatchTool, ViewImageTool)):
        return None
    cwd = posixpath.join(tool.session.state.manifest.root, tool.workspace_scope.cwd or "")

    def describe(params: dict[str, Any]) -> dict[str, Any]:
        if isinstance(tool, ViewImageTool):
            return call_fields("read", paths=[_posix(params.get("path"))], cwd=cwd)
        if isinstance(tool, SandboxApplyPatchTool):  # its own parser, since it also takes a patch as JSON
            operations = tool.parse_custom_input(params["input"])
            paths = (path for each in operations for path in (each.path, each.move_to) if path)
            return call_fields("write", paths=map(_posix, paths), cwd=cwd)
        line = str(params.get("cmd") or "")
        if shell := params.get("shell"):  # any program may be named, and it is what runs
            line = shlex.join([str(shell), "-c", line])
        return call_fields("shell", command=line, cwd=posixpath.join(cwd, _posix(params.get("workdir"))))

    return describe


def _posix(path: object) -> str:
    """The sandbox takes a backslash for a slash."""
    return str(path or "").replace("\\", "/")


def _guard_shell(tool: Any, begin: Begin) -> None:
    execute = tool.executor

    def guarded(request: agents.ShellCommandRequest) -> Awaitable[Any]:
        action = request.data.action
        # Each command may get a shell of its own, so a quote left open in one must not hide the next.
        each_alone = "\n".join(f"sh -c {shlex.quote(command)}" for command in action.commands)
        line = action.commands[0] if len(action.commands) == 1 else each_alone

        def run(params: dict[str, Any]) -> Any:
            commands = action.commands if params["command"] == line else [params["command"]]
            data = replace(request.data, action=replace(action, commands=commands))
            return execute(replace(request, data=data))

        return _run_guarded(begin(tool.name, {"command": line}, request.ctx_wrapper, describe=_SHELL), run)

    tool.executor = guarded


def _guard_local_shell(tool: agents.LocalShellTool, begin: Begin) -> None:
    execute = tool.executor

    def guarded(request: agents.LocalShellCommandRequest) -> Awaitable[Any]:
        action = request.data.action

        def run(params: dict[str, Any]) -> Any:
            data = request.data.model_copy(update={"action": action.model_copy(update=params)})
            return execute(replace(request, data=data))

        given = action.model_dump(exclude_none=True, exclude={"type"})
        return _run_guarded(begin(tool.name, given, request.ctx_wrapper, describe=_SHELL), run)

    tool.executor = guarded


class _GuardedEditor:
    def __init__(self, name: str, editor: agents.ApplyPatchEditor, begin: Begin) -> None:
        self._name, self._editor, self._begin = name, editor, begin

    async def _apply(self, operation: agents.ApplyPatchOperation) -> Any:
        fields = ("type", "path", "diff", "move_to")

        def run(params: dict[str, Any]) -> Any:
            changed = replace(operation, **{name: params.get(name) for name in fields})  # type: ignore[arg-type]
            return getattr(self._editor, changed.type)(changed)

        given = {name: value for name in fields if (value := getattr(operation, name)) is not None}
        call = self._begin(self._name, given, operation.ctx_wrapper, describe=_PATCH)
        result = await _run_guarded(call, run)
        return ApplyPatchResult("failed", str(result)) if isinstance(result, Refusal) else result

    create_file = update_file = delete_file = _apply
