"""Turns what went wrong with Redis into an error that names the cause and the remedy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from hookbus.bus.address import Address
from hookbus.chain.errors import AccessError, HookbusError, UnavailableError

_NOT_RUN_YET = ("NOSCRIPT", "MOVED", "ASK", "TRYAGAIN")


class FullError(UnavailableError):
    """The bus answers, but takes no more. Trying again at once would not help."""


class RefusalError(UnavailableError):
    """The server answered a command with an error."""

    def __init__(self, text: str, address: Address) -> None:
        super().__init__(f"Redis at {address} answered: {text[:300]}")
        self.code = text.partition(" ")[0]

    @property
    def is_safe_to_repeat(self) -> bool:
        return self.code in _NOT_RUN_YET


def refusal(text: str, address: Address) -> HookbusError:
    """The error for an error reply."""
    if text.startswith(("NOAUTH", "WRONGPASS")) or "without any password configured" in text:
        return AccessError(f"Redis at {address} refused the credentials. Check the URL's user and password.")
    if text.startswith("NOPERM") or "ACL failure" in text or "user executing the script" in text:
        return AccessError(f"This Redis user lacks a right at {address}: {text[:300]}")
    if text.startswith("OOM"):
        return FullError(f"Redis at {address} is out of memory. Raise its maxmemory, or run more workers.")
    return RefusalError(text, address)


def outage(error: BaseException, address: Address) -> UnavailableError:
    """The error for a link that could not be made, broke or went silent."""
    if isinstance(error, TimeoutError):
        return UnavailableError(f"Redis at {address} did not answer in time. Check it, and the link to it.")
    if address.is_embedded:
        return UnavailableError("No local bus is running. Start one with `hookbus up`, or set HOOKBUS_URL.")
    cause = (isinstance(error, OSError) and error.strerror) or str(error).rstrip(".") or type(error).__name__
    return UnavailableError(f"Cannot reach Redis at {address}: {cause}. Check that it runs, and the URL.")


def from_client(error: BaseException, address: Address) -> HookbusError | None:
    """Our error for one of redis-py's. None for any other."""
    if not type(error).__module__.startswith("redis."):  # asking this way spares us the slow import
        return None
    from redis import exceptions

    if isinstance(error, exceptions.AuthenticationError):
        return refusal("WRONGPASS", address)
    if isinstance(error, exceptions.NoPermissionError):
        return refusal(f"NOPERM {error}", address)
    if isinstance(error, exceptions.OutOfMemoryError):
        return refusal("OOM", address)
    if isinstance(error, exceptions.ResponseError):
        return refusal(str(error), address)
    return outage(TimeoutError() if isinstance(error, exceptions.TimeoutError) else error, address)


@contextmanager
def translated(address: Address) -> Iterator[None]:
    """Raise redis-py's errors as hookbus's own."""
    try:
        yield
    except Exception as error:
        if ours := from_client(error, address):
            raise ours from error
        raise
