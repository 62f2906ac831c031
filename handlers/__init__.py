"""The built-in handlers, one to a file. Each is built as `C(context, **options)` and called with events."""

from importlib import import_module
from typing import TYPE_CHECKING

# Classes load on first use, so that a policy pays only for the libraries that its own hooks need.
if TYPE_CHECKING:
    from hookbus.handlers.audit import Audit
    from hookbus.handlers.block import Block
    from hookbus.handlers.budget import Budget
    from hookbus.handlers.circuit_breaker import CircuitBreaker
    from hookbus.handlers.domains import Domains
    from hookbus.handlers.paths import Paths
    from hookbus.handlers.permission import Permission
    from hookbus.handlers.provenance import Provenance
    from hookbus.handlers.rate_limit import RateLimit
    from hookbus.handlers.redact import Redact
    from hookbus.handlers.sequence import Sequence
    from hookbus.handlers.set import Set
    from hookbus.handlers.shell import Shell
    from hookbus.handlers.toolkit.context import Context
    from hookbus.handlers.toolkit.fields import Field
    from hookbus.handlers.webhook import Webhook
    from hookbus.handlers.words import Words

__all__ = [
    "BUILT_INS",
    "Audit",
    "Block",
    "Budget",
    "CircuitBreaker",
    "Context",
    "Domains",
    "Field",
    "Paths",
    "Permission",
    "Provenance",
    "RateLimit",
    "Redact",
    "Sequence",
    "Set",
    "Shell",
    "Webhook",
    "Words",
]

BUILT_INS = {
    "block": "hookbus.handlers.block:Block",
    "set": "hookbus.handlers.set:Set",
    "audit": "hookbus.handlers.audit:Audit",
    "permission": "hookbus.handlers.permission:Permission",
    "rate_limit": "hookbus.handlers.rate_limit:RateLimit",
    "budget": "hookbus.handlers.budget:Budget",
    "circuit_breaker": "hookbus.handlers.circuit_breaker:CircuitBreaker",
    "sequence": "hookbus.handlers.sequence:Sequence",
    "provenance": "hookbus.handlers.provenance:Provenance",
    "words": "hookbus.handlers.words:Words",
    "redact": "hookbus.handlers.redact:Redact",
    "shell": "hookbus.handlers.shell:Shell",
    "paths": "hookbus.handlers.paths:Paths",
    "domains": "hookbus.handlers.domains:Domains",
    "webhook": "hookbus.handlers.webhook:Webhook",
}
"""By the name that a policy's `use` gives, where each class lives."""

_HOMES = {"Context": "hookbus.handlers.toolkit.context", "Field": "hookbus.handlers.toolkit.fields"} | {
    name: module for module, name in (place.split(":") for place in BUILT_INS.values())
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
