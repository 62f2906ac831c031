"""What a handler class is built with: its share of Redis, the clock, and the masking rules."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hookbus.chain.errors import ConfigError
from hookbus.chain.explain import explaining

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus
    from hookbus.masking.masker import Masker

_MASK_KEY_WITHOUT_A_BUS = os.urandom(32)


class Context:
    """One hook's surroundings. Its `name` keeps its state apart from other hooks', and across reloads."""

    def __init__(
        self,
        name: str,
        *,
        bus: Bus | None = None,
        shadow: bool = False,
        dry_run: bool = False,
        clock: Callable[[], float] | None = None,
        folder: Path | str | None = None,
        keep: Iterable[str] = (),
    ) -> None:
        self.name = name
        self.shadow = shadow
        self.clock = clock
        self.folder = Path.cwd() if folder is None else Path(folder)
        self._bus = bus
        self._dry_run = dry_run
        self._keep = tuple(keep)

    @property
    def dry_run(self) -> bool:
        """True under `explain`, `test` and `backtest`: do nothing that the outside world would notice."""
        return self._dry_run or explaining.get()

    @property
    def redis(self) -> Any:
        return self._connected().redis

    def now(self) -> float:
        if self.clock:
            return self.clock()
        return self._bus.now() if self._bus else time.time()

    def masker(self, kinds: Iterable[str] | None = None, patterns: Any = ()) -> Masker:
        """A new masker whose tags agree with the bus's. The policy's `records.keep` plays no part."""
        from hookbus.masking.masker import Masker

        key = self._bus.mask_key if self._bus else _MASK_KEY_WITHOUT_A_BUS
        return Masker(key, kinds=kinds, patterns=patterns)

    def _connected(self) -> Bus:
        if self._bus is None:
            raise ConfigError(f"Hook {self.name!r} keeps its state in Redis. Give it a Redis url.")
        return self._bus
