"""Logging for hookbus's own processes. Only commands call this: the library configures nobody's logging."""

from __future__ import annotations

import functools
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TextIO

import structlog
from structlog.typing import EventDict

from hookbus.masking.masker import Masker
from hookbus.text.printable import safe, to_json
from hookbus.threads import die_of, start_thread

LEVELS = ("debug", "info", "warning", "error")

# Gives the fields of the event in hand, so that they are on every line, users' own included.
log_context: ContextVar[Callable[[], dict[str, Any]] | None] = ContextVar("log_context", default=None)

_GATHER_SECONDS = 0.02  # after a write; waking the writer for each line would cost more than making the line
_ATOMIC_BYTES = getattr(select, "PIPE_BUF", 512)  # a longer write could mix with another process's
_SHORT_TEXT = 100
_UNMASKED = frozenset({"timestamp", "level", "trace_id", "event_id", "source", "worker", "review_id"})
_masker = Masker(os.urandom(32))  # until the bus's key is known, tags are stable in this process only


class LogWriter(logging.Handler):
    """Writes lines on a thread of its own, so that a full disk or an unread pipe holds nobody up.

    Lines that find no room, or cannot be written, are lost, and a later line says how many.
    It is the handler for `logging` and the logger for structlog.
    """

    MOST_WAITING_BYTES = 8 << 20
    FLUSH_SECONDS = 1.0

    def __init__(self, stream: TextIO | None) -> None:
        super().__init__()
        self._stream, self._pid = stream, os.getpid()
        self._changed = threading.Condition()  # re-entrant, as a signal handler may log
        self._waiting: deque[bytes] = deque()
        self._unwritten_bytes = self._lost = 0
        self._is_mid_line = False  # a disk can fill up within a line, which must not spoil the next
        start_thread(self._keep_writing)

    def msg(self, text: str) -> None:
        line = f"{text}\n".encode(errors="backslashreplace")
        if os.getpid() != self._pid:  # a forked child has no writing thread
            self._write(line)
            return
        with self._changed:
            if self._unwritten_bytes > self.MOST_WAITING_BYTES:
                self._lost += 1
                return
            self._unwritten_bytes += len(line)
            self._waiting.append(line)
            self._changed.notify_all()

    debug = info = warning = error = critical = msg

    def handle(self, record: logging.LogRecord) -> bool:
        """Without the handler's lock, which `logging` holds at exit while the writer may have a last line."""
        self.emit(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):
            self.msg(self.format(record))

    def flush(self) -> None:
        """`logging` calls this at exit."""
        if os.getpid() == self._pid:
            with self._changed:
                self._changed.wait_for(lambda: not self._unwritten_bytes, self.FLUSH_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            lines = self._next_lines()
            is_written = self._write(text := b"".join(lines))
            with self._changed:
                self._lost += 0 if is_written else len(lines)
                lost = self._lost if is_written and not self._waiting else 0
                self._lost -= lost
            if lost:
                logging.warning("The log could not be written, and lost some lines", extra={"lines": lost})
            with self._changed:  # only now, so that `flush` waits for that warning too
                self._unwritten_bytes -= len(text)
                self._changed.notify_all()
            if not self._waiting:
                time.sleep(_GATHER_SECONDS)

    def _next_lines(self) -> list[bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            lines = [self._waiting.popleft()]
            room = _ATOMIC_BYTES - len(lines[0])
            while self._waiting and (room := room - len(self._waiting[0])) >= 0:
                lines.append(self._waiting.popleft())
            return lines

    def _write(self, text: bytes) -> bool:
        """Past the stream's buffer, whose lock a stuck write would hold against `print` and against exit."""
        rest = b"\n" + text if self._is_mid_line else text
        try:
            while rest and self._stream:
                rest = rest[os.write(self._stream.fileno(), rest) :]
                self._is_mid_line = bool(rest)
        except (OSError, ValueError):
            return False
        return True


def mask_logs_with(masker: Masker) -> None:
    global _masker
    _masker = masker


def configure_logging(level: str = "info") -> None:
    """Masked lines on standard error: for people on a terminal, else JSON. Logging never waits or raises."""
    threshold = getattr(logging, level.upper())
    for_people = sys.stderr is not None and sys.stderr.isatty()
    stamp = structlog.processors.TimeStamper("%H:%M:%S" if for_people else "iso", utc=not for_people)
    render = _as_text if for_people else to_json
    steps: list[Any] = [structlog.contextvars.merge_contextvars, structlog.processors.add_log_level, stamp]
    steps.append(functools.partial(_make_line, render))
    writer = LogWriter(sys.stderr)
    structlog.configure(
        steps,
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=lambda *_: writer,
        cache_logger_on_first_use=True,
    )
    formatter = structlog.stdlib.ProcessorFormatter
    adopt = [structlog.stdlib.ExtraAdder()]
    writer.setFormatter(
        formatter(processors=[formatter.remove_processors_meta, *steps], foreign_pre_chain=adopt)
    )
    logging.basicConfig(handlers=[writer], level=max(threshold, logging.INFO), force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # it would print, unmasked, to a standard error that may be stuck
    threading.excepthook = lambda failure: die_of(failure.exc_value)


def _make_line(render: Callable[[EventDict], str], logger: Any, method: str, line: EventDict) -> str:
    """It runs on the thread that logs, which may be in the middle of a verdict."""
    start = {name: line[name] for name in ("level", "timestamp")}
    try:
        return render(_mask(_name_the_event(structlog.processors.format_exc_info(logger, method, line))))
    except Exception as error:
        return render(start | {"message": "A log line could not be made", "error": type(error).__name__})


def _name_the_event(line: EventDict) -> EventDict:
    """structlog calls the message `event`. In our lines, that is the event's name."""
    line["message"] = line.pop("event", "")
    if about := log_context.get():
        line = about() | dict(line)
    if "event_name" in line:
        line["event"] = line.pop("event_name")
    return line


def _mask(line: EventDict) -> EventDict:
    masked = {}
    for name, value in line.items():
        if name in _UNMASKED or value is None or isinstance(value, (bool, float)):
            masked[name] = value
        elif type(value) is str and len(value) <= _SHORT_TEXT:
            masked[name] = _masked_text(_masker, name, value)
        else:
            masked[name] = _masker.value(_showable(value), name)
    return masked


@functools.lru_cache(256)
def _masked_text(masker: Masker, name: str, text: str) -> Any:
    """Messages, and the names of events and handlers, come again and again."""
    return masker.value(text, name)


def _showable(value: Any, depth: int = 200) -> Any:
    """Objects become text before masking, or their text would be made after it."""
    if isinstance(value, (str, bytes, int, float)) or value is None:
        return value
    if depth and isinstance(value, dict):
        return {str(key): _showable(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [_showable(item, depth - 1) for item in value]
    return str(value)


def _as_text(line: EventDict) -> str:
    colour = {"warning": 33, "error": 31, "critical": 31}.get(level := line.pop("level"), 32)
    trace = "".join(f"\n    {safe(each)}" for each in str(line.pop("exception", "")).splitlines())
    start = f"{_paint(line.pop('timestamp'), 2)} {_paint(f'{level:7}', colour)} {safe(line.pop('message'))}"
    fields = (
        f"{_paint(f'{safe(name)}=', 2)}{safe(value)}" for name, value in line.items() if value is not None
    )
    return "  ".join([start, *fields]) + trace


def _paint(text: str, code: int) -> str:
    return text if os.environ.get("NO_COLOR") else f"\x1b[{code}m{text}\x1b[0m"
