"""What the model is told of a verdict that stops a call. A verdict has `Result`'s fields, all optional."""

TYPE_CHECKING = False  # the command hook has no time to import typing
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def refusal(verdict: "Mapping[str, Any]") -> str:
    """For a call that must not run."""
    return " ".join(filter(None, [f"This call was not run: {why(verdict)}", _advice(verdict)]))


def withheld(verdict: "Mapping[str, Any]") -> str:
    """In place of the output of a call that did run."""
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
