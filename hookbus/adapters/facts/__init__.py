"""Facts that only the agent's machine knows, which the command hook adds to an event as `data.facts`.

account   what was on disk when the session began, and what a person changed between its turns
survey    what each path holds that a shell line would delete or overwrite
git       the few questions that those two ask of git

The hook imports this for every call, so the rest is imported only when it is needed.
"""

from __future__ import annotations

import os

from hookbus.places import state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BETWEEN_WORDS = str.maketrans(dict.fromkeys("!\"#$%&'()*+,./:;<=>?@[\\]^`{|}~", " "))
# A line with none of these words has nothing to survey. Each in the second table needs one more.
_SURVEYED = (
    "rm mv unlink -delete rsync rimraf del-cli rmtree rmsync rmdirsync unlinksync removesync emptydirsync "
    "rimrafsync remove_tree rm_r rm_rf rm_f remove_dir remove_directory remove_entry "
    "remove remove_entry_secure emptydir remove-item move-item rename-item"
)
_SURVEYED_WITH = {
    "git": "checkout checkout-index clean restore --hard --reset --discard-changes worktree --reverse",
    "switch": "-f --force",
    "branch": "-d --delete",
    "stash": "drop",
    "-r": "apply patch",
    "cp": "example sample template dist",
    "copy-item": "example sample template dist",
    "cmd": "del erase rd ri rmdir move ren",
    "fs": "rmdir",
}


def observe(event: dict[str, Any], cwd: str, state_folder: str | None = None) -> None:
    """Keep the session's account up to date, and add facts to a call that needs them.

    It never raises: a call with no facts is judged by its text, which is the more cautious way.
    """
    if not event.get("session") or not os.path.isdir(cwd):
        return
    name = "".join(each if each.isascii() and each.isalnum() else "-" for each in event["session"][-200:])
    try:
        _observe(event, cwd, os.path.join(state_folder or state_dir(), "sessions", name))
    except Exception:
        return


def _observe(event: dict[str, Any], cwd: str, stem: str) -> None:
    name, data = event["event_name"], event["data"]
    journal = f"{stem}.journal"
    # A session is compacted in the middle of the agent's turn.
    starts_a_turn = name in ("agent_start", "message_received") and data.get("source") != "compact"
    needs_facts = name == "before_tool_call" and _needs_facts(data)
    is_new = not os.path.exists(journal)
    if is_new and name == "agent_stop":
        return
    if is_new or starts_a_turn or needs_facts:
        from hookbus.adapters.facts.account import Account

        account = Account.take(stem, cwd) if is_new else Account.open(stem, cwd)
        if starts_a_turn and not is_new:
            account.note_pause()
        if needs_facts:
            from hookbus.adapters.facts.survey import facts_for

            if facts := facts_for(data, account):
                data["facts"] = facts
    if name != "agent_stop":
        os.utime(journal)  # its time says since when the agent has been idle


def _needs_facts(data: dict[str, Any]) -> bool:
    if not isinstance(line := data.get("command"), str):
        return data.get("kind") == "write" and any(".env" in path for path in data.get("paths", ()))
    words = set(line.replace("checkout -b ", "").translate(_BETWEEN_WORDS).lower().split())
    if "powershell" in f"{data.get('shell')} {data.get('tool')}".lower():
        words.add("cmd")
    return (
        not words.isdisjoint(_SURVEYED.split())
        or any(
            first in words and not words.isdisjoint(rest.split()) for first, rest in _SURVEYED_WITH.items()
        )
        or "File.delete" in line
        or (">" in line and ("git show" in line or "git cat-file" in line))
        or ("env" in words and any(map(_may_write_an_env_file, line.splitlines())))
    )


def _may_write_an_env_file(line: str) -> bool:
    before, found, _ = line.rpartition(".env")
    return bool(found) and any(sign in before for sign in (">", "tee ", "touch ", " File: "))
