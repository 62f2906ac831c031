"""What is shown of a result: in one line, and in full."""

from __future__ import annotations

import json
from typing import Any

from hookbus.chain.result import Result
from hookbus.cli.output import brief
from hookbus.text.printable import to_json


def gist(result: Result) -> str:
    """Why it was not allowed; else what a shadow would have done, and the data."""
    if result.status != "allowed":
        why = result.reason or result.error or "no reason given"
        return brief(f"{result.blocked_by}: {why}" if result.blocked_by else why)
    shadowed = f"would be stopped by {', '.join(result.shadowed)}: " if result.shadowed else ""
    return brief(shadowed + to_json(result.data))


def fields_of(result: Result) -> dict[str, Any]:
    """What is worth showing of a result, in the order in which people look for it."""
    return {
        "status": result.status,
        "blocked by": result.blocked_by,
        "reason": result.reason,
        "error": result.error if result.error != result.reason else None,
        "retry after": result.retry_after and f"{result.retry_after:g} s",
        "review": result.review_id and f"{result.review_id} ({result.review})",
        "decided by": result.decided_by,
        "owner": result.owner,
        "about": result.description,
        "evidence": [f"{hook}: {to_json(fact)}" for hook, facts in result.evidence.items() for fact in facts],
        "exceptions": [f"{hook}: {why}" for hook, why in result.exceptions.items()],
        "shadowed": ", ".join(result.shadowed),
        "notes": [f"{handler}: {text}" for handler, text in result.notes.items()],
        "name": result.name,
        "id": result.id,
        "source": result.source,
        "session": result.session,
        "labels": " ".join(f"{key}={value}" for key, value in result.labels.items()),
        "trace": result.trace_id,
        "batch": result.batch_id,
        "policy": result.policy,
        "retries": result.retries,
        "steps": [f"{step.name}: {step.outcome}, {step.milliseconds:.2f} ms" for step in result.steps],
        "data (cut)" if result.truncated else "data": _data_lines(result.data),
        "original": result.original is not None and _data_lines(result.original),
    }


def _data_lines(data: dict[str, Any]) -> list[str]:
    if len(text := to_json(data)) <= 80:
        return [text]
    return json.dumps(json.loads(text), indent=2, ensure_ascii=False).split("\n")
