"""One hook bus for all of a team's AI agents."""

__version__ = "0.2.0"

# Names load on first use, so that `hookbus hook` and the in-process chain import nothing they do not need.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.chain.event import Event
    from hookbus.chain.explain import Explanation
    from hookbus.chain.handler import Handler
    from hookbus.chain.manager import HookManager
    from hookbus.chain.matchers import (
        AllMatchMatcher,
        AnyMatchMatcher,
        AttributeMatcher,
        BaseMatcher,
        CallableMatcher,
        EventNameMatcher,
        EventNamePatternMatcher,
        NotMatcher,
    )
    from hookbus.chain.result import Result, Step
    from hookbus.errors import (
        AccessError,
        BlockedError,
        ConfigError,
        HandlerError,
        HandlerTimeoutError,
        HookbusError,
        InvalidEventError,
        UnavailableError,
    )
    from hookbus.handlers.toolkit.context import Context
    from hookbus.policy.sources import load_policy
    from hookbus.producer.producer import AsyncProducer, Producer
    from hookbus.producer.reader import AsyncResultReader, ResultReader

__all__ = [
    "AccessError",
    "AllMatchMatcher",
    "AnyMatchMatcher",
    "AsyncProducer",
    "AsyncResultReader",
    "AttributeMatcher",
    "BaseMatcher",
    "BlockedError",
    "CallableMatcher",
    "ConfigError",
    "Context",
    "Event",
    "EventNameMatcher",
    "EventNamePatternMatcher",
    "Explanation",
    "Handler",
    "HandlerError",
    "HandlerTimeoutError",
    "HookManager",
    "HookbusError",
    "InvalidEventError",
    "NotMatcher",
    "Producer",
    "Result",
    "ResultReader",
    "Step",
    "UnavailableError",
    "load_policy",
]

_HOMES = {
    "AccessError": "errors",
    "AllMatchMatcher": "chain.matchers",
    "AnyMatchMatcher": "chain.matchers",
    "AsyncProducer": "producer.producer",
    "AsyncResultReader": "producer.reader",
    "AttributeMatcher": "chain.matchers",
    "BaseMatcher": "chain.matchers",
    "BlockedError": "errors",
    "CallableMatcher": "chain.matchers",
    "ConfigError": "errors",
    "Context": "handlers.toolkit.context",
    "Event": "chain.event",
    "EventNameMatcher": "chain.matchers",
    "EventNamePatternMatcher": "chain.matchers",
    "Explanation": "chain.explain",
    "Handler": "chain.handler",
    "HandlerError": "errors",
    "HandlerTimeoutError": "errors",
    "HookManager": "chain.manager",
    "HookbusError": "errors",
    "InvalidEventError": "errors",
    "NotMatcher": "chain.matchers",
    "Producer": "producer.producer",
    "Result": "chain.result",
    "ResultReader": "producer.reader",
    "Step": "chain.result",
    "UnavailableError": "errors",
    "load_policy": "policy.sources",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hookbus' has no attribute {name!r}")
    from importlib import import_module

    value = globals()[name] = getattr(import_module(f"hookbus.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
