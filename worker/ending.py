"""How an event ended, packed once for the record and once for its caller."""

from __future__ import annotations

from typing import Any, NamedTuple

from hookbus.bus.message import Header
from hookbus.bus.records import masked_words
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Edit, Verdict
from hookbus.chain.run import Run
from hookbus.worker.rules import Rules

_LONGEST_REASON = 16_384


class Ending(NamedTuple):
    status: str
    retries: int
    record: bytes
    attempts: bytes  # empty unless the event is a dead letter
    verdict: bytes


def add_particulars(verdict: Verdict, run: Run, rules: Rules) -> None:
    """Complete a verdict with what the run saw. Empty fields are left out, as each is stored for minutes."""
    verdict |= run.particulars(verdict["status"], verdict.get("blocked_by"))
    if run.steps:
        verdict["steps"] = run.steps
    if run.event.retries:
        verdict["retries"] = run.event.retries
    if rules.hooks.policy:
        verdict["policy"] = rules.hooks.policy
    # An exception's text may hold a secret of the worker's own, which is not for the agent to read.
    if run.notes:
        verdict["notes"], verdict["shadowed"] = masked_words(run.notes, rules.secrets), run.shadowed
    if error := verdict.get("error") or run.error:
        verdict["error"] = masked_words(error, rules.secrets)
        if verdict.get("reason") == error:
            verdict["reason"] = verdict["error"]


def pack_ending(header: Header, verdict: Verdict, edit: Edit, attempts: list[Any], rules: Rules) -> Ending:
    status, record = verdict["status"], rules.recorder.record(header, verdict, edit)
    for_caller = verdict | edit.changes
    if "reason" in verdict:
        for_caller["reason"] = verdict["reason"][:_LONGEST_REASON]
    buried = pack(attempts) if status == "failed" else b""
    return Ending(status, verdict.get("retries", 0), record, buried, pack(for_caller))


def stopped(status: str, by: str | None, reason: object, retry_after: float | None = None) -> Verdict:
    verdict = {
        "status": status,
        "blocked_by": by,
        "reason": reason and str(reason),
        "retry_after": retry_after,
    }
    return {name: value for name, value in verdict.items() if value is not None}
