"""Facts that only the agent's machine knows, which the command hook adds to an event as `data.facts`.

account   what was on disk when the session began, and what a person changed between its turns
survey    what each path holds that a shell line would delete or overwrite
git       the few questions that those two ask of git

The hook imports this for every call, so the rest is imported only when it is needed.
"""

from __future__ import annotations

import os
import re

from hookbus.places import state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BUSY = (0, 0)


def observe(event: dict[str, Any], cwd: str, state_folder: str | None = None) -> None:
    """Keep the session's account up to date, and add facts to a call that needs them.

    It never raises: a call with no facts is judged by its text, which is the more cautious way.
    """
    if not event.get("session"):
        return
    name = re.sub(r"[^0-9A-Za-z-]", "_", event["session"])[-200:]
    try:
        _observe(event, cwd, os.path.join(state_folder or state_dir(), "sessions", name))
    except Exception:
        return


def _observe(event: dict[str, Any], cwd: str, stem: str) -> None:
    name, data = event["event_name"], event["data"]
    journal = f"{stem}.journal"
    if not os.path.exists(journal):
        if name == "agent_stop":
            return
        from hookbus.adapters.facts.account import Account

        Account.take(stem, cwd)
    elif name in ("agent_start", "message_received"):
        if data.get("source") == "compact":  # in the middle of the agent's turn
            return
        from hookbus.adapters.facts.account import Account

        Account.open(stem, cwd).note_pause()
    # The journal's own time says since when the agent has been idle.
    os.utime(journal, _BUSY if name == "before_tool_call" else None)
