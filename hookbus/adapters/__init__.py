"""Guards for agent frameworks and coding agents."""

# Names load on first use: `hookbus hook` passes through here on every call of a coding agent.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.decorator import guard
    from hookbus.adapters.model_calls import ModelGuard
    from hookbus.adapters.tool_calls import Refusal, ToolCallError

__all__ = ["ModelGuard", "Refusal", "ToolCallError", "guard"]

_HOMES = {
    "ModelGuard": "model_calls",
    "Refusal": "tool_calls",
    "ToolCallError": "tool_calls",
    "guard": "decorator",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hookbus.adapters' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"hookbus.adapters.{_HOMES[name]}"), name)
