"""`hookbus hook HOST`: one payload in, one answer or nothing out.

Hosts run the tool when a hook crashes, is slow or prints a stray line. So the work is done on a thread,
whatever goes wrong there becomes a deny, and the main thread answers by the deadline in any case.
"""

from __future__ import annotations

import _thread
import os
import sys
from time import monotonic

from hookbus.adapters.facts import observe
from hookbus.adapters.hosts import HOSTS, dialect_of, quick_json
from hookbus.adapters.hosts.config import DEFAULT_TIMEOUT, HookConfig, HookError, OutageError, read_saved
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.translation import Translation
from hookbus.adapters.hosts.verdicts import GRACE, JUDGED_HERE, VerdictSource, longest_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.hosts.verdicts import Judge

PROBE = "hookbus_doctor"  # the tool and the session of the calls that `hookbus doctor` makes
LARGEST_INPUT = 64 * 1024 * 1024
MOST_OPEN_QUESTIONS = 100
_DISK_SECONDS = 5.0  # for the facts about the checkout
_NOTICE_SECONDS = {START: 2.0, STOP: 0.8}  # hosts allow little time at the end of a session
_WITH_VALUE = ("--event", "--settings", "--timeout", "--review-wait", "--url", "--namespace")


def main(argv: list[str], judge: Judge) -> int:
    try:
        invocation = Invocation(*_parse(argv), judge)
    except HookError as error:
        print(f"hookbus hook: {error} See `hookbus hook --help`.", file=sys.stderr)
        return 2  # with text on standard error, every host takes this for a deny
    with os.fdopen(os.dup(1), "wb") as to_host:
        os.dup2(2, 1)  # nothing else may reach the host's standard output
        if (answer := invocation.answer_in_time()) is not None:
            to_host.write(quick_json.dumps(answer).encode() + b"\n")
    # A deny looks the same whatever its cause, so `doctor` is told by the status if no decision came.
    is_probe = invocation.translation.payload.get("session_id") == PROBE
    return 2 if is_probe and not invocation.is_decided else 0


class Invocation:
    """The answer to one payload, made on a thread and given by the deadline."""

    def __init__(self, host: str, options: Json, judge: Judge) -> None:
        self.host, self.options, self.judge = host, options, judge
        self.translation = Translation(dialect_of(host), options.get("event"), {})
        self.deadline = monotonic() + options.get("timeout", DEFAULT_TIMEOUT) + GRACE
        self.fail_open, self.state_folder = False, ""
        self.failure: BaseException = HookError("Its input did not arrive in time. Run `hookbus doctor`.")
        self.answers: list[Json | None] = []
        self.is_decided = False

    def answer_in_time(self) -> Json | None:
        working = _thread.allocate_lock()
        working.acquire()
        _thread.start_new_thread(self._work, (working,))
        while not working.acquire(timeout=0.05) and monotonic() < self.deadline:
            pass  # the work moves the deadline once it knows its options
        answer = self.answers[0] if self.answers else self._answer_to_failure()
        return answer or self.translation.dialect.no_objection(self.translation.moment)

    def _work(self, working: _thread.LockType) -> None:
        try:
            payload = _read_payload()
            self.translation = Translation(self.translation.dialect, self.options.get("event"), payload)
            if self.translation.dialect.is_noise(payload):
                self.answers.append(None)
                return
            self.failure = HookError("Reading its settings, the disk or a policy took too long. Try again.")
            verdicts = self._verdicts()
            self.answers.append(self._answer(verdicts))
            self.is_decided = verdicts.gateway_status in ("allowed", "blocked", "pending")
            verdicts.upload_spool()  # with the answer safe, whatever becomes of this
        except BaseException as error:
            self.failure = error
        finally:
            working.release()

    def _verdicts(self) -> VerdictSource:
        given = self.options.get("settings")
        saved = read_saved(path := given or dialect_of(self.host).saved_path(None))
        if given and not saved:
            raise HookError(f"{path} is missing. Run `hookbus install {self.host}` again.")
        config = HookConfig(saved, installed=bool(given))
        config.timeout = self.options.get("timeout", config.timeout)
        config.review_wait = self.options.get("review-wait", config.review_wait)
        config.pin_environment(self.translation.dialect.own_variables)
        self.fail_open = config.fail_open or "fail-open" in self.options
        self.state_folder = config.state_folder
        seconds = longest_run(config.timeout, config.review_wait, bool(config.fallback))
        self.deadline = monotonic() + _DISK_SECONDS + seconds
        return VerdictSource(config, path, self.translation.dialect.name, self.judge)

    def _answer(self, verdicts: VerdictSource) -> Json | None:
        translation, event = self.translation, self.translation.event()
        if not event["data"].get("automatic"):
            self._observe(event)
        if seconds := _NOTICE_SECONDS.get(translation.moment or ""):
            verdicts.notify(event, seconds)
            return None
        answer = self._answer_to_implied_calls(verdicts) or self._answer_to_event(event, verdicts)
        if answer is None and verdicts.is_gateway_away and translation.moment == PROMPT:
            return translation.dialect.tell_user(JUDGED_HERE)
        return answer

    def _answer_to_event(self, event: Json, verdicts: VerdictSource) -> Json | None:
        translation, questions = self.translation, Questions(self.state_folder)
        if translation.moment in (AFTER, FAILED) and questions.was_approved(event):
            event["data"]["approved"] = True
        can_ask = translation.moment == BEFORE and translation.dialect.can_ask(translation.payload)
        verdict = verdicts.get(event, can_ask=can_ask)
        is_for_user = can_ask and verdict.get("status") == "pending" and verdict.get("ask") is True
        if is_for_user and (question := translation.question(verdict)):
            questions.note(event)
            return question
        verdict = verdicts.after_review(event, verdict, was_for_user=is_for_user)
        return translation.answer(verdict)

    def _answer_to_implied_calls(self, verdicts: VerdictSource) -> Json | None:
        for event in self.translation.implied_events():
            self._observe(event)
            verdict = verdicts.after_review(event, verdicts.get(event))
            if objection := self.translation.answer_to_implied(event, verdict):
                return objection
        return None

    def _observe(self, event: Json) -> None:
        observe(event, self.translation.dialect.cwd(self.translation.payload), self.state_folder)

    def _answer_to_failure(self) -> Json | None:
        failure, reason = self.failure, str(self.failure)
        if not isinstance(failure, HookError):  # its text is left out, as it may quote a withheld output
            reason = f"The hook itself failed ({type(failure).__name__}). Run `hookbus doctor`."
        if self.translation.moment in (START, STOP) or (self.fail_open and isinstance(failure, OutageError)):
            print(f"hookbus: not checked. {reason}", file=sys.stderr)
            return None
        return self.translation.objection({"reason": reason})


class Questions:
    """The calls that the user was asked about. No host reports the answer, but if one ran, it was yes."""

    def __init__(self, state_folder: str) -> None:
        self._folder = os.path.join(state_folder, "questions")

    def note(self, event: Json) -> None:
        from contextlib import suppress

        with suppress(OSError):  # at worst the user is asked once more
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            open(self._path(event), "wb").close()
            for old in sorted(os.scandir(self._folder), key=os.path.getmtime)[:-MOST_OPEN_QUESTIONS]:
                os.remove(old)

    def was_approved(self, event: Json) -> bool:
        """For the event that follows a call."""
        try:
            if not any(name.startswith(_session_prefix(event)) for name in os.listdir(self._folder)):
                return False
            os.remove(self._path(event))
        except OSError:
            return False
        return True

    def _path(self, event: Json) -> str:
        from hashlib import sha256

        call = quick_json.dumps([event["data"]["tool"], event["data"]["params"]], sort_keys=True)
        return os.path.join(self._folder, _session_prefix(event) + sha256(call.encode()).hexdigest())


def _session_prefix(event: Json) -> str:
    return f"{event.get('session', '').encode().hex()[-120:]}-"


def _read_payload() -> Json:
    chunks, size = [], 0
    while chunk := os.read(0, 1 << 20):  # unbuffered, so that a read left hanging holds no lock at exit
        chunks.append(chunk)
        if (size := size + len(chunk)) > LARGEST_INPUT:
            raise HookError(f"Its input is over {LARGEST_INPUT >> 20} MiB. Make the call smaller.")
    try:
        payload = quick_json.loads(b"".join(chunks))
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
