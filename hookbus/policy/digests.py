"""The digests by which a result names the policy or the Python handlers that judged it."""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
from pathlib import Path

from hookbus.chain.manager import HookManager


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def handlers_digest(hooks: HookManager, origin: str | None) -> str:
    """Of how the handlers are set up, the files that define them, and `origin`, the file that builds them."""
    handlers = [
        [h.name, repr(h.matcher), h.priority, h.mode, h.on_error, h.timeout, h.reviewers, code_digest(h.func)]
        for h in hooks.handlers
    ]
    return digest_of([handlers, hooks.keep, hooks.patterns, hooks.drop, origin and _file_digest(origin)])


def code_digest(code: object) -> str | None:
    """Of the file that defines a function, a class or an object's class. hookbus's own code has none."""
    while isinstance(code, functools.partial):
        code = code.func
    code = inspect.unwrap(code) if inspect.isroutine(code) else code if inspect.isclass(code) else type(code)
    if str(getattr(code, "__module__", "")).partition(".")[0] == "hookbus":
        return None
    try:
        return _file_digest(inspect.getfile(code))
    except (TypeError, OSError):
        return None


@functools.cache  # code is imported once, so a later edit of its file changes nothing that runs
def _file_digest(file: str) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]
    except OSError:
        return None
