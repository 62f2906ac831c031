"""How an event's data travels: as msgpack of plain values, checked on both sides of the bus.

Plain values are text, numbers, booleans, None, bytes, lists and dicts. `_Converter` is the one place where
other Python values become plain, for producers, workers and framework guards alike.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import Any

from msgpack import Packer, Unpacker, packb, unpackb

from hookbus.bus.limits import format_bytes
from hookbus.chain.scalars import SCALARS, as_scalar, is_a
from hookbus.errors import InvalidEventError, describe

MAX_CONTAINERS = 500_000  # an empty list is one byte on the wire, and sixty in memory
PACKING_ERRORS = (TypeError, ValueError, OverflowError)  # for a value that is not plain

Path = tuple[str | int, ...]
Decimals = list[tuple[Path, Any]]  # each Decimal in some data, by its keys and indexes

_SENDABLE = "Use text, numbers, booleans, None, bytes, lists and dicts."
_SMALL_BUFFER: dict[str, Any] = {"buf_size": 1024}  # it grows
_LARGEST_KEPT_BUFFER = 65_536
_VALUES_BETWEEN_CHECKS = 4096  # of the deadline
_SECONDS_TO_REFUSE = 0.1  # dropping what was converted takes time too
_DEEPEST_TOOL_VALUE = 250  # above any event_depth, and within Python's own limit


class OverLimitError(InvalidEventError):
    """An event is past one of the bus's limits."""


class _NotPlainError(ValueError):
    pass


def packing(**options: Any) -> Callable[[Any], bytes]:
    """Making a Packer costs more than packing a small event, so one that stayed small is used again."""
    idle: list[Packer] = []

    def pack(value: Any) -> bytes:
        try:
            packer = idle.pop()
        except IndexError:
            packer = Packer(**options, **_SMALL_BUFFER)
        packed = packer.pack(value)
        if len(packed) < _LARGEST_KEPT_BUFFER:
            idle.append(packer)
        return packed

    return pack


pack_exactly, _pack_loosely = packing(strict_types=True), packing()


def pack(value: Any) -> bytes:
    """For what hookbus itself put together. Half a surrogate pair becomes an escape."""
    try:
        return _pack_loosely(value)
    except UnicodeEncodeError:  # asked for from the start, escapes would double the time of all packing
        return packb(value, unicode_errors="backslashreplace")


def pack_data(
    data: Any,
    depth: int,
    most_bytes: float = math.inf,
    deadline: float = math.inf,
    decimals: Decimals | None = None,
) -> tuple[bytes, bytes]:
    """The data packed twice: as it is, and with sorted keys, so that equal data has equal bytes.

    Its size is checked in C, before any slow step. `decimals` is filled for `restore_decimals`.
    """
    if not isinstance(data, dict):
        raise InvalidEventError(f"An event's data must be a dict, not {type(data).__name__}.")
    try:
        if (size := len(packed := pack_exactly(data))) <= most_bytes:
            return packed, pack_exactly(_sorted(data, depth))
    except PACKING_ERRORS:
        if (size := _least_size(data)) <= most_bytes:
            return pack_data(_Converter(depth, deadline, decimals).convert(data), depth, most_bytes)
    raise too_large(size, most_bytes, data)


def too_large(size: int, most_bytes: float, data: Any = None) -> OverLimitError:
    path = "data"
    while isinstance(data, dict) and 0 < len(data) <= 100 and len(path) < 100:
        key = max(data, key=lambda key: _weight(data[key], 3))
        path, data = f"{path}.{key!s:.40}", data[key]
    return OverLimitError(
        f"The event is {format_bytes(size)}{'' if path == 'data' else f', most of it in {path}'}, and the "
        f"limit is {format_bytes(most_bytes)}. Send less, or raise event_bytes with `hookbus limits`."
    )


def plain(value: Any, field: str = "data", depth: int = 100) -> Any:
    """The value as it would arrive. Raises `InvalidEventError` for one that cannot be sent."""
    return _Converter(depth, field=field).convert(value)


def handler_value(value: Any, depth: int) -> Any:
    """Like `plain`, for what a handler has left in an event's data."""
    return _HandlerConverter(depth).convert(value)


def tool_value(value: Any) -> Any:
    """A plain copy of a tool's argument or result. What cannot be sent becomes the text that a model gets."""
    return _ToolConverter(_DEEPEST_TOOL_VALUE).convert(value)


def restore_decimals(data: dict[str, Any], decimals: Decimals) -> None:
    """Hooks get a Decimal as a number. Unless they changed it, the caller gets all its digits, as text."""
    for (*parents, last), decimal in decimals:
        with suppress(LookupError, TypeError):
            holder: Any = data
            for key in parents:
                holder = holder[key]
            if repr(holder[last]) == repr(as_scalar(decimal)):
                holder[last] = str(decimal)


def whole_text(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, such as half an emoji, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def members_of(value: Any) -> Mapping[Any, Any] | None:
    """All that a mapping, a dataclass or a pydantic model holds, by name. None for anything else."""
    if isinstance(value, Mapping):
        return value
    if is_a(value, "pydantic.main", "BaseModel"):
        return {**vars(value), **(value.model_extra or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def items_of(value: Any) -> list[Any] | tuple[Any, ...] | None:
    """The items of a list, a tuple or a set, in the order in which they travel. None for anything else."""
    if isinstance(value, (set, frozenset)):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    return value if isinstance(value, (list, tuple)) and type(value).__module__ != "msgpack.ext" else None


def unpack_data(packed: bytes, depth: int) -> dict[str, Any]:
    """The reverse, for bytes that anyone may have written."""
    try:
        data = unpackb(packed) if len(packed) < 4096 else _unpack_warily(packed)
        if type(data) is not dict:
            raise InvalidEventError(f"An event's data must be a map, not {type(data).__name__}.")
        check_plain(data, depth)
    except InvalidEventError:
        raise
    except _NotPlainError:
        handler_value(data, depth)  # names the field, if it can
        raise InvalidEventError(f"The data holds a msgpack extension. {_SENDABLE}") from None
    except Exception as error:
        raise InvalidEventError(f"The data is not msgpack with text keys ({describe(error)}).") from None
    return data


def _unpack_warily(packed: bytes) -> Any:
    """A few bytes can announce huge lists, so see that the values are all there before making room."""
    walker = Unpacker(max_buffer_size=len(packed))
    walker.feed(packed)
    walker.skip()
    if len(packed) <= MAX_CONTAINERS:
        return unpackb(packed)
    allowance = iter(range(MAX_CONTAINERS))

    def count(container: Any) -> Any:
        if next(allowance, None) is None:
            raise OverLimitError(f"The data holds over {MAX_CONTAINERS:,} lists and dicts. Send less.")
        return container

    return unpackb(packed, list_hook=count, object_hook=count, max_ext_len=0)


def _sorted(value: Any, depth: int) -> Any:
    if depth > 0 and type(value) is dict:
        in_order, keys = {}, sorted(value)
        if keys and type(keys[0]) is not str:  # text cannot be sorted among other keys, so one check will do
            raise _NotPlainError
        for key in keys:
            item = value[key]
            in_order[key] = item if type(item) in SCALARS else _sorted(item, depth - 1)
        return in_order
    if depth > 0 and type(value) is list:
        return [item if type(item) in SCALARS else _sorted(item, depth - 1) for item in value]
    raise _NotPlainError


def check_plain(value: Any, depth: int) -> None:
    """For a dict or a list. Raises one of `PACKING_ERRORS` for what msgpack can hold and an event may not."""
    if depth > 0 and type(value) is dict:
        for key in value:
            if type(key) is not str:
                raise _NotPlainError
        value = value.values()
    elif depth <= 0 or type(value) is not list:
        raise _NotPlainError
    for item in value:
        if type(item) not in SCALARS:
            check_plain(item, depth - 1)


def _least_size(data: Any) -> int:
    """A quick lower bound for data that is not plain yet."""
    try:
        return len(packb(data, default=lambda value: None, unicode_errors="replace"))
    except PACKING_ERRORS:
        return 0


def _weight(value: Any, depth: int) -> float:
    """About the bytes of a value, judged from its first items."""
    if isinstance(value, (str, bytes, bytearray)):
        return len(value)
    if not (isinstance(value, (dict, list, tuple)) and value):
        return 8
    first = [*islice(value.values() if isinstance(value, dict) else value, 16)]
    return len(value) * (sum(_weight(item, depth - 1) for item in first) / len(first) if depth else 8)


class _Converter:
    """The slow way, for data that is not plain already. It knows the path, so it can name a bad field."""

    def __init__(
        self, depth: int, deadline: float = math.inf, decimals: Decimals | None = None, field: str = "data"
    ) -> None:
        self._depth, self._decimals, self._field, self._count = depth, decimals, field, 0
        self._deadline = deadline - _SECONDS_TO_REFUSE

    def convert(self, value: Any, path: Path = ()) -> Any:
        self._count += 1
        if not self._count % _VALUES_BETWEEN_CHECKS and monotonic() > self._deadline:
            # Not an outage, or a large event would be a way past a producer that fails open.
            raise OverLimitError("The event is too large to pack within its timeout. Send less.")
        if type(scalar := as_scalar(value)) in SCALARS:
            if self._decimals is not None and scalar is not value and is_a(value, "decimal", "Decimal"):
                self._decimals.append((path, value))
            if type(scalar) is int and not -(1 << 63) <= scalar < 1 << 64:
                return self._unsendable(scalar, path, "is a number past 64 bits. Send it as text.")
            return whole_text(scalar) if type(scalar) is str else scalar
        if len(path) >= self._depth:
            raise OverLimitError(
                f"{self._name(path)} is nested more than {self._depth} levels deep, or holds itself. "
                "Flatten it."
            )
        value = self._opened(scalar)
        if isinstance(value, Mapping):
            return self._convert_dict(value, path)
        if isinstance(value, (list, tuple)) and items_of(value) is not None:
            return [self.convert(item, (*path, index)) for index, item in enumerate(value)]
        return self._unsendable(
            value, path, f"is a {type(value).__name__}, which cannot be sent. {_SENDABLE}"
        )

    def _convert_dict(self, value: Mapping[Any, Any], path: Path) -> dict[str, Any]:
        converted = {}
        for key, item in value.items():
            if (name := whole_text(key if type(key) is str else self._key(key, path))) in converted:
                raise InvalidEventError(f"{self._name(path)} has the key {name!r} twice, once not as text.")
            converted[name] = self.convert(item, (*path, name))
        return converted

    def _key(self, key: Any, path: Path) -> str:
        if type(simple := str(key) if is_a(key, "decimal", "Decimal") else as_scalar(key)) not in (str, int):
            raise InvalidEventError(f"{self._name(path)} has a {type(key).__name__} as a key. Use text.")
        return str(simple)

    def _opened(self, value: Any) -> Any:
        """The dict or list that stands for a value, or else the value itself."""
        if is_a(value, "pydantic.main", "BaseModel"):
            with suppress(ValueError):
                dumped = value.model_dump(mode="json")
                return dumped if isinstance(dumped, (dict, list)) else {"root": dumped}
        return _contents(value)

    def _unsendable(self, value: Any, path: Path, problem: str) -> Any:
        raise InvalidEventError(f"{self._name(path)} {problem}")

    def _name(self, path: Path) -> str:
        name = self._field + "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path)
        return name if len(name) <= 200 else f"{name[:100]}…{name[-60:]}"


class _HandlerConverter(_Converter):
    """Refuses a set or an object, as the caller could not get it back as the handler left it."""

    def _opened(self, value: Any) -> Any:
        return value


class _ToolConverter(_Converter):
    """Refuses no kind of value, as a tool's author did not write for hooks."""

    def _key(self, key: Any, path: Path) -> str:
        return str(self.convert(key, path))

    def _opened(self, value: Any) -> Any:
        return _contents(value)  # model_dump could leave a field out, which hooks would then not see

    def _unsendable(self, value: Any, path: Path, problem: str) -> Any:
        if type(value) is int:
            return value  # hooks in this process can read it, and a producer refuses it
        text = "".join(str(value))
        # An address in memory would make equal calls differ, and an approval is for one exact call.
        return f"<{type(value).__name__}>" if text == object.__repr__(value) else whole_text(text)


def _contents(value: Any) -> Any:
    return next(each for each in (members_of(value), items_of(value), value) if each is not None)
