"""One line, and no traceback, for a part of hookbus that is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from hookbus.errors import ConfigError


class MissingExtraError(ConfigError):
    """What was asked for needs an extra that is not installed."""

    @classmethod
    def of(cls, extra: str, what: str) -> MissingExtraError:
        return cls(f"{what} needs the {extra} extra: pip install 'hookbus[{extra}]'")


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Wraps the imports that `what` needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == "hookbus":
            raise
        raise MissingExtraError.of(extra, what) from None
