"""Coding agents, one dialect to a file.

`hook.py` runs at every tool call, so it and all that it imports use only `os`, `json` and a bare socket.
`installing.py` and `checks.py` serve `hookbus install` and `hookbus doctor`, and may import anything.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Dialect

_CLASSES = {"claude-code": "ClaudeCode", "codex": "Codex", "gemini": "Gemini", "copilot": "Copilot"}
HOSTS = tuple(_CLASSES)


def dialect_of(host: str) -> "Dialect":
    module = __import__(f"{__name__}.{host.replace('-', '_')}", fromlist=[_CLASSES[host]])
    dialect: Dialect = getattr(module, _CLASSES[host])()
    return dialect
