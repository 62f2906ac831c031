"""The log line and the counts for each attempt that a worker has written to the bus."""

from __future__ import annotations

from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from hookbus.worker.job import Job

# By status. Allowed events are most of the traffic, and a line for each would cost a quarter of the speed.
_LINES = {
    "allowed": ("debug", "Allowed"),
    "blocked": ("info", "Blocked"),
    "pending": ("info", "Waiting for a review"),
    "expired": ("warning", "Expired"),
    "failed": ("error", "Dead letter"),
}

log = structlog.get_logger()


def report_ending(job: Job, latency_ms: float | None) -> None:
    verdict, run = job.verdict, job.run
    job.lane.tally.count(status := verdict["status"], run.steps, latency_ms)
    run.end(status, verdict.get("blocked_by"))
    if status == "allowed" and job.lane.settings.log_level != "debug":
        return
    level, message = _LINES[status]
    line = job.about() | {"handler": verdict.get("blocked_by"), "blocked": status != "allowed"}
    line |= {
        name: verdict[name] for name in ("duration_ms", "reason", "retries", "review_id") if name in verdict
    }
    if run.failure and status == "failed":
        line["exc_info"] = run.failure[1]
    getattr(log, level)(message, **line)


def report_retry(job: Job, delay: float) -> None:
    run = job.run
    assert run.failure is not None
    job.lane.tally.count(None, run.steps, None)
    run.end("retrying", run.failure[0].name)
    line = job.about() | {"handler": run.failure[0].name, "duration_ms": job.duration_ms()}
    log.warning(
        "Attempt failed", **line, error=run.error, attempt=run.event.retries + 1, retry_in=round(delay, 3)
    )
