"""`hookbus hook HOST`: one payload in, one answer or nothing out.

Hosts run the tool when a hook crashes, is slow or prints a stray line. So the work is done on a thread,
whatever goes wrong there becomes a deny, and the main thread answers by the deadline in any case.
"""

from __future__ import annotations

import _thread
import json
import os
import sys
import time

from hookbus.adapters.hosts import HOSTS, dialect_of
from hookbus.adapters.hosts.dialect import START, STOP
from hookbus.adapters.hosts.gateway import Gateway
from hookbus.adapters.hosts.link import DEFAULT_TIMEOUT, HookError, Link, OutageError, read_saved
from hookbus.adapters.hosts.translation import Translation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json

LARGEST_INPUT = 64 * 1024 * 1024
GRACE = 1.0  # seconds for the way to the gateway and back, on top of what the bus is given
_NOTICE_SECONDS = {START: 2.0, STOP: 0.8}  # hosts allow little time at the end of a session
_WITH_VALUE = ("--event", "--settings", "--timeout", "--review-wait", "--url", "--namespace")


def main(argv: list[str]) -> int:
    try:
        exchange = Exchange(*_parse(argv))
    except HookError as error:
        print(f"hookbus hook: {error} See `hookbus hook --help`.", file=sys.stderr)
        return 2  # with text on standard error, every host takes this for a deny
    with os.fdopen(os.dup(1), "wb") as to_host:
        os.dup2(2, 1)  # nothing else may reach the host's standard output
        if answer := exchange.answer_in_time():
            to_host.write(json.dumps(answer).encode() + b"\n")
    return 0


def longest_run(timeout: float, review_wait: float) -> float:
    """The seconds within which the hook answers, whatever happens."""
    return (timeout + 2 * GRACE) * (2 if review_wait else 1) + review_wait


class Exchange:
    def __init__(self, host: str, options: Json) -> None:
        self.host, self.options = host, options
        self.translation = Translation(dialect_of(host), options.get("event"), {})
        self.deadline = time.monotonic() + options.get("timeout", DEFAULT_TIMEOUT) + GRACE
        self.fail_open = False
        self.pending: Json | None = None
        self.failure: BaseException = HookError("Its input did not arrive in time. Run `hookbus doctor`.")
        self.answers: list[Json | None] = []

    def answer_in_time(self) -> Json | None:
        working = _thread.allocate_lock()
        working.acquire()
        _thread.start_new_thread(self._work, (working,))
        while not working.acquire(timeout=0.05) and time.monotonic() < self.deadline:
            pass  # the work moves the deadline as it learns its terms
        return self.answers[0] if self.answers else self._answer_to_failure()

    def _work(self, working: _thread.LockType) -> None:
        try:
            self.answers.append(self._ask())
        except BaseException as error:
            self.failure = error
        finally:
            working.release()

    def _ask(self) -> Json | None:
        self.translation = Translation(self.translation.dialect, self.options.get("event"), _read_payload())
        self.failure = HookError("Reading its settings or the call's paths took too long. Try again.")
        link, event = self._link(), self.translation.event()
        self.fail_open = link.fail_open
        gateway = Gateway(*link.address(), link.ca_file)
        if seconds := _NOTICE_SECONDS.get(self.translation.moment or ""):
            self._publish(gateway, {**event, "wait": False}, seconds)
            return None
        event["timeout"] = link.timeout
        verdict = self._publish(gateway, event, link.timeout + GRACE)
        if verdict.get("status") == "pending" and link.review_wait:
            # Asked apart, so that an outage during the wait is known to be no reason to fail open.
            self.pending = verdict
            event |= {"review_wait": link.review_wait, "trace_id": verdict.get("trace_id")}
            verdict = self._publish(gateway, event, link.timeout + link.review_wait + GRACE)
        if verdict.get("status") in ("expired", "unavailable"):
            raise OutageError(f"{verdict.get('reason') or 'No verdict came.'} `hookbus doctor` says more.")
        return self.translation.answer(verdict)

    def _link(self) -> Link:
        path = self.options.get("settings")
        saved = read_saved(path or dialect_of(self.host).saved_path(None))
        if path and not saved:
            raise HookError(f"{path} is missing. Run `hookbus install {self.host}` again.")
        link = Link(saved)
        link.timeout = self.options.get("timeout", link.timeout)
        link.review_wait = self.options.get("review-wait", link.review_wait)
        link.fail_open |= "fail-open" in self.options
        return link

    def _publish(self, gateway: Gateway, event: Json, seconds: float) -> Json:
        self.deadline = time.monotonic() + seconds + 0.1  # a socket's timeout does not cover a name's look-up
        self.failure = OutageError(f"The gateway at {gateway.url} did not answer. Run `hookbus doctor`.")
        return gateway.publish(event, seconds)

    def _answer_to_failure(self) -> Json | None:
        failure, reason = self.failure, str(self.failure)
        if not isinstance(failure, HookError):  # its text is left out, as it may quote a withheld output
            reason = f"The hook itself failed ({type(failure).__name__}). Run `hookbus doctor`."
        outage = isinstance(failure, OutageError)
        if self.pending and outage:
            return self.translation.objection(self.pending)
        if self.translation.moment in (START, STOP) or (self.fail_open and outage):
            print(f"hookbus: not checked. {reason}", file=sys.stderr)
            return None
        return self.translation.objection({"reason": reason})


def _read_payload() -> Json:
    chunks, size = [], 0
    while chunk := os.read(0, 1 << 20):  # unbuffered, so that a read left hanging holds no lock at exit
        chunks.append(chunk)
        if (size := size + len(chunk)) > LARGEST_INPUT:
            raise HookError(f"Its input is over {LARGEST_INPUT >> 20} MiB. Make the call smaller.")
    try:
        payload = json.loads(b"".join(chunks))
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise HookError("Its input is not a JSON object. Run `hookbus install` again, then `hookbus doctor`.")
    return payload


def _parse(argv: list[str]) -> tuple[str, Json]:
    """By hand, since importing a parser would double the time of a call. cli/hook.py has the help."""
    hosts, words = [], iter(argv)
    options: Json = {}
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _WITH_VALUE:
            value = value if equals else next(words, "")
            options[flag[2:]] = _value(flag, value)
        elif word == "--fail-open":
            options["fail-open"] = True
        elif word.startswith("-"):
            raise HookError(f"There is no option {flag!r}.")
        else:
            hosts.append(word)
    if len(hosts) != 1 or hosts[0] not in HOSTS:
        raise HookError(f"Name one host: {', '.join(HOSTS)}.")
    return hosts[0], options


def _value(flag: str, text: str) -> str | float:
    if flag not in ("--timeout", "--review-wait"):
        return text
    if (flag, text) == ("--review-wait", "0"):
        return 0
    from hookbus.text.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise HookError(str(error)) from None
