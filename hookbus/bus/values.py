"""How an event's data travels: as msgpack of plain values, checked on both sides of the bus."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from msgpack import Packer, Unpacker, unpackb

from hookbus.chain.scalars import SCALARS, as_scalar, is_a
from hookbus.errors import InvalidEventError, describe

MAX_CONTAINERS = 500_000  # an empty list is one byte on the wire, and sixty in memory

_PACKING_ERRORS = (TypeError, ValueError, OverflowError)
_SENDABLE = "Use text, numbers, booleans, None, bytes, lists and dicts."
_SMALL_BUFFER: dict[str, Any] = {"buf_size": 1024}  # it grows
_LARGEST_KEPT_BUFFER = 65_536


class OverLimitError(InvalidEventError):
    """An event is past one of the bus's limits."""


class _NotPlainError(ValueError):
    pass


def _packing(**options: Any) -> Callable[[Any], bytes]:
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


pack = _packing(unicode_errors="backslashreplace")  # for what hookbus itself put together
pack_exactly = _packing(strict_types=True)


def pack_data(data: Any, depth: int) -> tuple[bytes, bytes]:
    """The data packed twice: as it is, and with sorted keys, so that equal data has equal bytes."""
    if not isinstance(data, dict):
        raise InvalidEventError(f"An event's data must be a dict, not {type(data).__name__}.")
    try:
        in_order = _sorted(data, depth)
        return pack_exactly(data), pack_exactly(in_order)
    except _PACKING_ERRORS:
        data = plain(data, depth=depth)
        return pack_exactly(data), pack_exactly(_sorted(data, depth))


def plain(value: Any, field: str = "data", depth: int = 100) -> Any:
    """The value as it would arrive: only text, numbers, booleans, None, bytes, lists and dicts."""
    return _Converter(depth, from_handler=False).plain(value, field, depth)


def repack_data(data: Any, packed_before: bytes, depth: int) -> tuple[dict[str, Any], bytes]:
    """The data as handlers left it, plain and packed. If they changed nothing, the same bytes."""
    if not isinstance(data, dict):
        raise InvalidEventError(f"A handler made the data a {type(data).__name__}. It must stay a dict.")
    try:
        if (packed := pack_exactly(data)) == packed_before:
            return data, packed_before
        _check(data, depth)
    except _PACKING_ERRORS:
        data = _Converter(depth, from_handler=True).plain(data, "data", depth)
        packed = pack_exactly(data)
    return data, packed


def unpack_data(packed: bytes, depth: int) -> dict[str, Any]:
    """The reverse, for bytes that anyone may have written."""
    try:
        data = unpackb(packed) if len(packed) < 4096 else _unpack_warily(packed)
        if type(data) is not dict:
            raise InvalidEventError(f"An event's data must be a map, not {type(data).__name__}.")
        _check(data, depth)
    except InvalidEventError:
        raise
    except _NotPlainError:
        _Converter(depth, from_handler=True).plain(data, "data", depth)  # names the field, if it can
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
        in_order = {}
        for key in sorted(value):
            if type(key) is not str:
                raise _NotPlainError
            item = value[key]
            in_order[key] = item if type(item) in SCALARS else _sorted(item, depth - 1)
        return in_order
    if depth > 0 and type(value) is list:
        return [item if type(item) in SCALARS else _sorted(item, depth - 1) for item in value]
    raise _NotPlainError


def _check(value: Any, depth: int) -> None:
    if depth > 0 and type(value) is dict:
        for key in value:
            if type(key) is not str:
                raise _NotPlainError
        value = value.values()
    elif depth <= 0 or type(value) is not list:
        raise _NotPlainError
    for item in value:
        if type(item) not in SCALARS:
            _check(item, depth - 1)


class _Converter:
    """The slow way, for data that is not plain already. It knows the path, so it can name a bad field."""

    def __init__(self, limit: int, from_handler: bool) -> None:
        self.limit = limit
        self.from_handler = from_handler  # the caller could not get a set or an object back as it was left

    def plain(self, value: Any, path: str, depth: int) -> Any:
        value = as_scalar(value)
        if type(value) in SCALARS:
            return _packable(value, path)
        if depth <= 0:
            raise OverLimitError(
                f"{_short(path)} is nested more than {self.limit} levels deep, or holds itself. Flatten it."
            )
        if not self.from_handler:
            value = _opened(value)
        if isinstance(value, Mapping):
            return self._plain_dict(value, path, depth)
        if isinstance(value, (list, tuple)) and type(value).__module__ != "msgpack.ext":
            return [self.plain(item, f"{path}[{index}]", depth - 1) for index, item in enumerate(value)]
        raise InvalidEventError(
            f"{_short(path)} is a {type(value).__name__}, which cannot be sent. {_SENDABLE}"
        )

    def _plain_dict(self, value: Mapping[Any, Any], path: str, depth: int) -> dict[str, Any]:
        converted = {}
        for key, item in value.items():
            if type(simple := as_scalar(key)) not in (str, int):
                raise InvalidEventError(f"{_short(path)} has a {type(key).__name__} as a key. Use text.")
            name = str(_packable(simple, f"A key of {path}"))
            if name in converted:
                raise InvalidEventError(f"{_short(path)} has the key {name!r} twice, once not as text.")
            converted[name] = self.plain(item, f"{path}.{name}", depth - 1)
        return converted


def _opened(value: Any) -> Any:
    """The list or dict that stands for a set, a dataclass or a pydantic model."""
    if isinstance(value, (set, frozenset)):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_a(value, "pydantic.main", "BaseModel"):
        try:
            dumped = value.model_dump(mode="json")
        except ValueError:
            return dict(value)
        return dumped if isinstance(dumped, (dict, list)) else {"root": dumped}
    return value


def _packable(scalar: Any, path: str) -> Any:
    try:
        pack_exactly(scalar)
    except _PACKING_ERRORS:
        problem = "a number past 64 bits. Send it as text"
        if isinstance(scalar, str):
            problem = "text with a lone surrogate, which UTF-8 cannot hold. Send it as bytes"
        raise InvalidEventError(f"{_short(path)} is {problem}.") from None
    return scalar


def _short(path: str) -> str:
    return path if len(path) <= 200 else f"{path[:100]}…{path[-60:]}"
