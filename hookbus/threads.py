"""Threads that a long-running command cannot do without."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable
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


def exit_now(status: int) -> NoReturn:
    """Write out the log and end the process. An ordinary exit would wait for stuck threads for ever."""
    try:
        logging.shutdown()
    finally:
        os._exit(status)
