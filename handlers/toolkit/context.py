"""What a handler class is built with: its share of Redis, the clock, and the masking rules."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from hookbus.chain.explain import explaining
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError

if TYPE_CHECKING:
    from redis import Redis
    from redis.asyncio import Redis as AsyncRedis

    from hookbus.bus.bus import Bus
    from hookbus.handlers.toolkit.state_script import StateScript
    from hookbus.masking.masker import Masker

_MASK_KEY_WITHOUT_A_BUS = os.urandom(32)
# By bus and then by loop. Hooks share them, so that reloading a policy opens no more connections.
_async_clients: WeakKeyDictionary[Bus, dict[Any, AsyncRedis]] = WeakKeyDictionary()
_replay: ContextVar[tuple[Bus, Callable[[], float]] | None] = ContextVar("replay", default=None)


@contextmanager
def replaying(bus: Bus, clock: Callable[[], float]) -> Iterator[None]:
    """Every context made inside is a dry run on this bus and clock, whatever `url` users' code gives it."""
    token = _replay.set((bus, clock))
    try:
        yield
    finally:
        _replay.reset(token)


class Context:
    """One hook's surroundings. Its `name` keeps its state apart from other hooks', and across reloads.

    A policy makes one for each hook. In Python, make your own, with a `url` if the handler keeps state,
    and with `shadow` or `review` if that is the handler's mode.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        namespace: str | None = None,
        bus: Bus | None = None,
        shadow: bool = False,
        review: bool = False,
        matcher: BaseMatcher | None = None,
        dry_run: bool = False,
        clock: Callable[[], float] | None = None,
        folder: Path | str | None = None,
        keep: Iterable[str] = (),
        patterns: Iterable[str] = (),
        drop: Iterable[str] = (),
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"A context takes its hook's name, such as 'refund-limit', not {name!r}.")
        if replay := _replay.get():
            (bus, clock), dry_run = replay, True
        if bus is None and url is not None:
            from hookbus.bus.bus import Bus

            bus = Bus(url, namespace)
        self.name = name
        self.shadow = shadow
        self.review = review
        self.matcher = matcher
        self.folder = Path.cwd() if folder is None else Path(folder)
        self.drop = tuple(drop)  # the fields that the policy leaves out of records
        self._bus = bus
        self._dry_run = dry_run
        self._clock = clock
        self._keep, self._patterns = tuple(keep), tuple(patterns)

    @property
    def dry_run(self) -> bool:
        """True under `explain`, `test` and `backtest`: do nothing that the outside world would notice."""
        return self._dry_run or explaining.get()

    @property
    def explaining(self) -> bool:
        """True under `explain`, where Redis may be the live one: read state, and write none."""
        return explaining.get()

    @property
    def redis(self) -> Redis:
        """A redis-py client that answers in bytes."""
        return self._needed_bus().redis

    @property
    def aredis(self) -> AsyncRedis:
        """The same for async code. A client serves one loop, so ask for it where you use it."""
        import asyncio

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        bus = self._needed_bus()
        clients = _async_clients.setdefault(bus, {})
        if loop not in clients:
            for ended in [each for each in list(clients) if each and each.is_closed()]:
                clients.pop(ended, None)
            clients[loop] = bus.aredis()
        return clients[loop]

    def key(self, name: str) -> str:
        """A Redis key of this hook's own. All of them share a hash tag, so one script may use several."""
        return self._key_prefix + name

    def script(self, source: str) -> StateScript:
        """Lua to run as `script(keys, *arguments)`: atomic, and quicker than a call through `redis`."""
        from hookbus.handlers.toolkit.state_script import StateScript

        return StateScript(source, self._needed_bus(), self.name, self._key_prefix, self._clock)

    def now(self) -> float:
        """Seconds since 1970: the server's clock, or the events' own under `test` and `backtest`."""
        if self._clock:
            return self._clock()
        return self._bus.now() if self._bus else time.time()

    def masker(
        self, kinds: Iterable[str] | None = None, patterns: Any = (), evidence: bool = False
    ) -> Masker:
        """A new masker whose tags agree with the bus's. The policy's `records` plays no part."""
        return self._new_masker(kinds=kinds, patterns=patterns, evidence=evidence)

    @cached_property
    def record_masker(self) -> Masker:
        """Masks as the bus's records do: every kind and the policy's patterns, but not `records.keep`."""
        return self._new_masker(keep=self._keep, patterns=self._patterns)

    def __repr__(self) -> str:
        return f"Context({self.name!r})"

    @cached_property
    def _key_prefix(self) -> str:
        return self._needed_bus().keys.state(self.name).prefix + ("shadow:" if self.shadow else "live:")

    def _new_masker(self, **options: Any) -> Masker:
        from hookbus.masking.masker import Masker

        return Masker(self._bus.mask_key if self._bus else _MASK_KEY_WITHOUT_A_BUS, **options)

    def _needed_bus(self) -> Bus:
        if self._bus is None:
            raise ConfigError(
                f"Hook {self.name!r} keeps its state in Redis, and has none. "
                "Give load_policy or Context a url, such as 'redis://localhost:6379/0'."
            )
        return self._bus
