"""Coding agents ("hosts"): the hook that they call, and the commands that install and check it.

Each host has a dialect in a file of its own. One call of the hook goes through:

hook         reads the payload, keeps the deadline, and turns every failure into a deny
config       which gateway to ask, with which token and options
translation  payload to event, and verdict to answer; `tools` and `implied` say what a call touches
terminal     whether a person is there to be asked, in place of a review
verdicts     the gateway's or, while that is away, the fallback policy's, which go into the `spool`

An agent waits for those at every tool call, so they import next to nothing. `installation` (with `edits`,
`settings_file` and `jsonc`) and `checks` (with `layers`) may import anything.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Dialect

_CLASSES = {
    "claude-code": "ClaudeCode",
    "codex": "Codex",
    "gemini": "Gemini",
    "copilot": "Copilot",
    "opencode": "OpenCode",
    "qwen": "Qwen",
    "cursor": "Cursor",
}
HOSTS = tuple(_CLASSES)


def dialect_of(host: str) -> "Dialect":
    module = __import__(f"{__name__}.{host.replace('-', '_')}", fromlist=[_CLASSES[host]])
    dialect: Dialect = getattr(module, _CLASSES[host])()
    return dialect
