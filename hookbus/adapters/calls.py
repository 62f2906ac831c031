"""What every adapter says about a tool call: to the bus before it, and to the model when it is refused.

A coding agent starts a new process for each call, so this module imports nothing but `os`.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

KINDS = ("shell", "read", "write", "fetch", "mcp", "other")
MOST_WORDS_FOLLOWED = 2000

_BETWEEN_COMMANDS = str.maketrans(";&|(`", "\n\n\n\n\n")
_BETWEEN_WORDS = str.maketrans("<>=)", "    ", "'\"")


def particulars(
    kind: str,
    *,
    command: str | None = None,
    paths: "Iterable[str]" = (),
    urls: "Iterable[str]" = (),
    cwd: str | None = None,
) -> "dict[str, Any]":
    """The fields that let one policy fit every tool: `kind`, `command`, `paths`, `urls`, `cwd` and `home`.

    An empty field is left out, so that a hook which needs it stops the call instead of passing it.
    """
    cwd, home = _resolved(cwd or "."), _resolved(os.path.expanduser("~"))
    typed = list(paths)
    targets = _link_targets(typed, cwd, home)
    if command:
        targets += _link_targets(_operands(command), cwd, home)
    found = {"command": command, "paths": [*dict.fromkeys(typed + targets)], "urls": list(urls)}
    return {"kind": kind, **{name: value for name, value in found.items() if value}, "cwd": cwd, "home": home}


def _resolved(path: str) -> str:
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):  # a NUL or a deleted working folder: nothing can be opened through it
        return path


def _link_targets(paths: "Iterable[str]", cwd: str, home: str) -> list[str]:
    """Where those of the paths lead that go through a link. Only the agent's machine can tell."""
    targets = []
    for path in paths:
        whole = os.path.join(cwd, home + path[1:] if path == "~" or path.startswith("~/") else path)
        if (target := _resolved(whole)) != os.path.normpath(whole):
            targets.append(target)
    return targets


def _operands(command: str) -> list[str]:
    """Roughly, the words that a shell line hands to its programs, so that `cat link` shows its target."""
    lines = command.translate(_BETWEEN_COMMANDS).translate(_BETWEEN_WORDS).split("\n")
    words = dict.fromkeys(word for line in lines for word in line.split()[1:] if len(word) <= 4096)
    # What /dev/stderr or /proc/self lead to here says nothing about the process that will open them.
    return [word for word in words if not word.startswith(("/dev/", "/proc/"))][:MOST_WORDS_FOLLOWED]


def refusal(verdict: "Mapping[str, Any]") -> str:
    """For the model, when a call must not run. `verdict` has `Result`'s field names; any may be missing."""
    return " ".join(filter(None, [f"This call was not run: {why(verdict)}", _advice(verdict)]))


def withheld(verdict: "Mapping[str, Any]") -> str:
    """For the model, in place of the output of a call that did run."""
    return (
        f"The tool did run, but its output is withheld: {why(verdict)} "
        "Whatever the call does has been done, so do not repeat it."
    )


def why(verdict: "Mapping[str, Any]") -> str:
    """Who stopped an event and why, as the end of a sentence."""
    status, review = verdict.get("status"), verdict.get("review")
    hook = f" ({verdict['blocked_by']})" if verdict.get("blocked_by") else ""
    if status == "pending":
        cause = f"it is waiting for a person's review{hook}"
    elif review == "rejected":
        cause = f"a person reviewed and rejected it{hook}"
    elif review == "lapsed":
        cause = f"its review lapsed with no answer{hook}"
    elif status == "blocked":
        cause = f"hookbus blocked it{hook}"
    else:
        cause = f"hookbus could not check it{hook}"
    reason = str(verdict.get("reason") or verdict.get("error") or "").strip()
    if not reason:
        return f"{cause}."
    return f"{cause}. Reason: {reason}{'' if reason.endswith(('.', '!', '?')) else '.'}"


def _advice(verdict: "Mapping[str, Any]") -> str:
    if verdict.get("status") == "pending":
        review = f"review {verdict['review_id']}" if verdict.get("review_id") else "it"
        return f"Try again later with exactly the same arguments; it will run once {review} is approved."
    if seconds := verdict.get("retry_after"):  # an aside, since the reason may name the wait too
        return f"(Retry after {-int(-seconds // 1)} s.)"
    return ""
