"""The errors that hookbus raises. Each message names the cause and the remedy."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # the command hook has no time to import typing
if TYPE_CHECKING:
    from hookbus.chain.result import Result


class HookbusError(Exception):
    """The base of every error that hookbus raises on purpose."""


class ConfigError(HookbusError, ValueError):
    """A handler, policy, address or option is wrong."""


class InvalidEventError(HookbusError, ValueError):
    """An event cannot be sent as it is."""


class UnavailableError(HookbusError):
    """The bus cannot be reached, or is full."""


class SetupError(UnavailableError):
    """A server cannot be used as things are set up. Waiting will not help, so it never fails open."""


class ExpiredError(HookbusError):
    """The bus took the event, and no verdict came in time."""


class RefusedError(HookbusError):
    """The bus will not take the event as it is."""


class AccessError(HookbusError):
    """The bus refused the credentials, or they lack a right."""


class HandlerError(HookbusError):
    """A handler could not come to a decision. Its `on_error` says what happens next."""


class HandlerTimeoutError(HandlerError, TimeoutError):
    """A handler, or its matcher, ran out of time."""


class BlockedError(HookbusError):
    """Raised by `Result.raise_for_status()` when the agent must not go ahead."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        by = f" ({result.blocked_by})" if result.blocked_by else ""
        return f"{result.name}: {result.status}{by}: {result.reason or 'no reason given'}"


def describe(error: BaseException) -> str:
    """One error as text for a reason or a record."""
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, HookbusError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def place_of(error: BaseException) -> str | None:
    """The last line of users' code that led to an error, such as `flaky.py, line 6`."""
    place, step = None, error.__traceback__
    while step:
        package = str(step.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if package != "hookbus" and package not in sys.stdlib_module_names:
            place = f"{step.tb_frame.f_code.co_filename.rpartition('/')[2]}, line {step.tb_lineno}"
        step = step.tb_next
    return place
