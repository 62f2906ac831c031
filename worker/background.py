"""For commands that run several services in one process, and stop them in good order."""

from __future__ import annotations

import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self

from hookbus.errors import UnavailableError
from hookbus.worker.supervisor import Supervisor


class Service:
    """Runs in a thread for the length of a `with` block, which starts once it is ready."""

    def __init__(
        self, run: Callable[[], None], stop: Callable[[], None], is_ready: Callable[[], bool]
    ) -> None:
        self._run, self._stop, self._is_ready = run, stop, is_ready
        self._was_asked = False

    @classmethod
    def of_workers(cls, supervisor: Supervisor) -> Self:
        return cls(supervisor.run, supervisor.stop, supervisor.ready.is_set)

    def has_ended(self, within: float = 0) -> bool:
        """Raises what ended it, if that was an error."""
        if is_done := bool(wait([self._running], within).done):
            self._running.result()
        return is_done

    def ask_to_stop(self) -> None:
        if not self._was_asked:
            self._was_asked = True
            self._stop()

    def __enter__(self) -> Self:
        threads = ThreadPoolExecutor(1)
        self._running = threads.submit(self._run)
        threads.shutdown(wait=False)
        try:
            while not self._is_ready():
                if self.has_ended(within=0.02):
                    raise UnavailableError("A service stopped before it was ready. The log above says why.")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.ask_to_stop()
        while not self._running.done():
            try:
                wait([self._running], 0.2)
            except KeyboardInterrupt:
                self._stop()  # asked twice, it hurries


def interrupt_on_signals() -> None:
    """SIGTERM, or a terminal that closes, then unwinds the main thread as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
