"""Threads that a long-running command cannot do without."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

log = logging.getLogger("hookbus")


def start_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Run `work` in a daemon thread. If it raises, the process ends, since it would only look alive."""

    def run() -> None:
        try:
            work(*arguments)
        except BaseException as error:
            die_of(error)

    name = getattr(work, "__name__", "thread").strip("_")
    thread = threading.Thread(target=run, name=f"hookbus-{name}", daemon=True)
    thread.start()
    return thread


def die_of(error: BaseException | None) -> NoReturn:
    try:
        log.error("A thread failed, so this process ends", exc_info=error)
    finally:
        exit_now(1)


def end_forked_child(raised: BaseException | None) -> NoReturn:
    """For a handler's forked child that has come back into our code, with what it raised there."""
    code = raised.code if isinstance(raised, SystemExit) else raised
    with suppress(Exception):
        sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


def exit_now(status: int) -> NoReturn:
    """Write out the log and end the process. An ordinary exit would wait for stuck threads for ever."""
    try:
        logging.shutdown()
    finally:
        os._exit(status)
