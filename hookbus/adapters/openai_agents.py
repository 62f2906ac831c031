"""The guard for the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import functools
import warnings
import weakref
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from hookbus.adapters.checkpoint import AnyBus, Checkpoint, Session
from hookbus.adapters.model_calls import ModelCall, UserMessages
from hookbus.adapters.tool_calls import ToolCall
from hookbus.adapters.tool_kinds import Tools
from hookbus.chain.event import new_id
from hookbus.errors import ConfigError
from hookbus.extras import needing_extra

with needing_extra("openai-agents", "The guard for the OpenAI Agents SDK"):
    from agents import AgentBase, Handoff, Model, RunConfig, RunContextWrapper, Tool, get_current_trace

    from hookbus.adapters.openai_models import WRAP_MODEL, GuardedModel, intercept_models
    from hookbus.adapters.openai_tools import guarded_tool

__all__ = ["Guard"]

Guarded = TypeVar("Guarded", bound=AgentBase[Any] | Tool | list[Any])

_runs: dict[int, str] = {}  # by the id of a run's usage, the one object that all of its contexts share
_turn: ContextVar[RunContextWrapper[Any]] = ContextVar("turn")  # the context of the turn now being taken


class Guard:
    """`Guard(bus)(agent)` guards an agent's tools, its MCP servers and the agents that it hands work to.

    It also takes one tool or a list of them, and then returns guarded copies.
    """

    def __init__(
        self,
        bus: AnyBus,
        *,
        session: Session = None,
        user: Any = None,
        tools: Tools | None = None,
        review_wait: float = 0,
        model_calls: bool = False,
    ) -> None:
        self._checkpoint = Checkpoint(bus, session, user, tools, review_wait)
        self._user_messages, self._guards_models = UserMessages(self._checkpoint), model_calls
        self._agent_classes: dict[type, type] = {}
        if model_calls:
            intercept_models()

    def __call__(self, what: Guarded) -> Guarded:
        if isinstance(what, (list, tuple)):
            return cast(Guarded, [self(each) for each in what])
        if not isinstance(what, AgentBase):
            if self._guards_models:
                warnings.warn(
                    "model_calls=True needs the agent: guard it too, not only its tools.", stacklevel=2
                )
            return cast(Guarded, self._tool(what))
        if _guard_of(what) not in (None, self):
            raise ConfigError(
                f"Agent {what.name!r} already has another Guard. "
                "For a user or session that varies, give the one Guard a function."
            )
        self._guard_agent(what)
        for tool in what.tools:
            self._tool(tool)  # so that one which cannot be guarded is refused now, and not in mid-run
        return cast(Guarded, what)

    def _guard_agent(self, agent: Any) -> None:
        """In place, so that no unguarded twin is left to be run by mistake. Its clones stay guarded."""
        if not isinstance(agent, AgentBase) or _guard_of(agent):
            return
        if type(agent) not in self._agent_classes:
            self._agent_classes[type(agent)] = self._guarded_class(type(agent))
        agent.__class__ = self._agent_classes[type(agent)]
        self._guard_helpers(agent)

    def _guarded_class(self, base: Any) -> type:
        # The SDK has no middleware. It asks for an agent's tools on each turn, those of MCP servers too.
        async def get_all_tools(agent: AgentBase[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
            _turn.set(run_context)
            self._guard_helpers(agent)
            return [self._tool(tool) for tool in await base.get_all_tools(agent, run_context)]

        members = {"get_all_tools": get_all_tools, "_hookbus_guard": self}
        if self._guards_models:
            members[WRAP_MODEL] = self._guarded_model
        return type(base.__name__, (base,), members)

    def _guard_helpers(self, agent: AgentBase[Any]) -> None:
        for tool in agent.tools:
            self._guard_agent(getattr(tool, "_agent_instance", None))
        for handoff in getattr(agent, "handoffs", ()):
            if isinstance(handoff, AgentBase):
                self._guard_agent(handoff)
            elif not _guard_of(handoff):
                self._guard_handoff(handoff)

    def _guard_handoff(self, handoff: Handoff[Any, Any]) -> None:
        hand_over = handoff.on_invoke_handoff

        @functools.wraps(hand_over)
        async def hand_over_guarded(*arguments: Any) -> Any:
            self._guard_agent(agent := await hand_over(*arguments))
            return agent

        handoff.on_invoke_handoff = hand_over_guarded
        vars(handoff)["_hookbus_guard"] = self
        if known := getattr(handoff, "_agent_ref", None):  # a resumed run may start beyond the handoff
            self._guard_agent(known())

    def _tool(self, tool: Any) -> Any:
        if _guard_of(tool) is self:
            return tool
        self._guard_agent(getattr(tool, "_agent_instance", None))
        guarded = guarded_tool(copy.copy(tool), self._call)
        vars(guarded)["_hookbus_guard"] = self
        return guarded

    def _call(self, tool: str, params: dict[str, Any], context: Any, **known: Any) -> ToolCall:
        return ToolCall(self._checkpoint, tool, params, context=context, session=_run_of(context), **known)

    def _guarded_model(self, agent: Any, model: Model, run_config: RunConfig) -> GuardedModel:
        names = (getattr(model, "model", None), run_config.model or agent.model, type(model).__name__)
        name = next(name for name in names if isinstance(name, str))
        context = _turn.get()
        session = _run_of(context, run_config)
        check = functools.partial(self._user_messages.acheck, context=context, session=session)
        return GuardedModel(model, agent, ModelCall(self._checkpoint, name, context, session), check)


def _guard_of(what: object) -> object:
    return getattr(what, "_hookbus_guard", None)


def _run_of(context: RunContextWrapper[Any], run_config: RunConfig | None = None) -> str:
    """The run's `group_id`, which names a conversation, or else an id that lasts as long as the run."""
    if (key := id(context.usage)) not in _runs:
        _runs[key] = new_id()
        weakref.finalize(context.usage, _runs.pop, key, None)
    for holder in (run_config, getattr(context, "run_config", None), get_current_trace()):
        if group := getattr(holder, "group_id", None):
            _runs[key] = str(group)  # for shell and patch tools, whose context does not have it
            break
    return _runs[key]
