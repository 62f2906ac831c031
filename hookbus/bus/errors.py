"""Turns what went wrong with Redis into an error that names the cause and the remedy."""

from __future__ import annotations

from hiredis import ProtocolError

from hookbus.bus.address import Address
from hookbus.errors import AccessError, HookbusError, SetupError, UnavailableError
from hookbus.network.sockets import tls_problem

_NOT_RUN_YET = ("NOSCRIPT", "MOVED", "ASK", "TRYAGAIN", "READONLY")
# The error replies that pass with time. Any other is taken for a mistake in the set-up.
_PASSING = (
    *_NOT_RUN_YET,
    *("BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "NOBUS", "NOGROUP", "NOREPLICAS"),
    *("REDIRECT", "UNBLOCKED", "ERR max number of clients", "ERR WAIT cannot be used with replica"),
)
_SLOT_MOVING = "The Cluster is moving this part of the bus, which pauses until that is done."
_MEANINGS = {
    "ASK": _SLOT_MOVING,
    "TRYAGAIN": _SLOT_MOVING,
    "CLUSTERDOWN": "A failover may be under way.",
    "READONLY": "A failover may be under way.",
    "NOREPLICAS": "It has fewer replicas than its min-replicas-to-write.",
}


class FullError(UnavailableError):
    """The bus answers, but takes no more. Trying again at once would not help."""


class OversizedReplyError(UnavailableError):
    """A reply held a value too long to be read."""


class RefusalError(UnavailableError):
    """The server answered a command with an error."""

    def __init__(self, text: str, address: Address) -> None:
        self.code = text.partition(" ")[0]
        text = _without_arguments(text)[:300]
        meaning = f" ({_MEANINGS[self.code]})" if self.code in _MEANINGS else ""
        super().__init__(f"Redis at {address} answered: {text}{meaning}")

    @property
    def is_safe_to_repeat(self) -> bool:
        return self.code in _NOT_RUN_YET


class CommandError(RefusalError, SetupError):
    """The server will answer the same however long we wait."""


class UnknownCommandError(CommandError):
    """The server is too old for the command, has it switched off, or is of another kind."""


def refusal(text: str, address: Address) -> HookbusError:
    """The error for an error reply."""
    if text.startswith(("NOAUTH", "WRONGPASS")) or "without any password configured" in text:
        return AccessError(f"Redis at {address} refused the credentials. Check the URL's user and password.")
    if text.startswith("NOPERM") or "ACL failure" in text or "user executing the script" in text:
        return AccessError(f"This Redis user lacks a right at {address}: {text[:300]}")
    if text.startswith("OOM"):
        return FullError(f"Redis at {address} is out of memory. Raise its maxmemory, or run more workers.")
    if text.startswith("ERR unknown command"):
        return UnknownCommandError(text, address)
    return RefusalError(text, address) if text.startswith(_PASSING) else CommandError(text, address)


def outage(error: BaseException, address: Address) -> UnavailableError:
    """The error for a connection that could not be made, broke or went silent."""
    if isinstance(error, TimeoutError):
        return UnavailableError(f"Redis at {address} did not answer in time. Check it, and the network.")
    if address.is_embedded and not isinstance(error, PermissionError):
        return UnavailableError("No local bus is running. Start one with `hookbus up`, or set HOOKBUS_URL.")
    cause = (isinstance(error, OSError) and error.strerror) or str(error).rstrip(".") or type(error).__name__
    kind, remedy = UnavailableError, "Check that it runs, and the URL."
    if problem := tls_problem(error):
        kind, cause = SetupError, problem
        remedy = "Check that it serves TLS, and the URL's host, ssl_ca_certs and ssl_certfile."
    elif isinstance(error, ProtocolError):
        kind, cause = SetupError, "it answers in HTTP or another protocol"
        remedy = "Give Redis's own port, or http:// if that is a gateway."
    elif isinstance(error, (PermissionError, UnicodeError)):
        kind, remedy = SetupError, "Check the URL, and this user's right to connect to it."
    return kind(f"Cannot reach Redis at {address}: {_without_arguments(cause)}. {remedy}")


def _without_arguments(text: str) -> str:
    """A server repeats the arguments of a command that it does not know, and they may be credentials."""
    return text.partition(", with args beginning with")[0]


def too_few_copies(copies: int, address: Address) -> UnavailableError:
    """The error for a WAIT that fell short."""
    return UnavailableError(
        f"Only {copies} of the {address.replicas} replica(s) that the URL asks for confirmed the write. "
        f"Check the replicas of {address}."
    )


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
        return RefusalError(str(error), address)  # the client has cut off the reply's code
    return outage(TimeoutError() if isinstance(error, exceptions.TimeoutError) else error, address)
