"""A record: a result as it stands on the result stream, masked and of bounded size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgpack import unpackb

from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.message import Header
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Edit, Verdict, apply_changes
from hookbus.bus.versions import refuse_newer
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus

RECORD_VERSION = 1
DATA_BYTES = 65_536
_WORDS_BYTES = 16_384
_WORDS = ("reason", "error", "notes")
_FIRST_PAGE, _PAGE_BYTES = 32, 1 << 20

Page = list[tuple[bytes, dict[bytes, bytes]]]  # entries of a stream: their ids and fields


class Recorder:
    """Makes records with one masker. Ids, the event's name and its source stay as they are.

    `drop` lists fields to leave out, such as `data.content`. A `header_masker` takes the session, the
    labels and the order key, by which records are found.
    """

    def __init__(
        self,
        masker: Masker,
        data_bytes: int = DATA_BYTES,
        drop: Iterable[str] = (),
        header_masker: Masker | None = None,
    ) -> None:
        self.masker, self._data_bytes, self._drop = masker, data_bytes, tuple(drop)
        self._masked_field = lru_cache(1024)((header_masker or masker).value)  # sessions and labels repeat
        self._masked_text = lru_cache(1024)((header_masker or masker).text)

    def record(self, header: Header, verdict: Verdict, edit: Edit) -> bytes:
        """`verdict` is without its changes to the data."""
        if self._drop:
            header = without_fields(header, self._drop) | {"id": header["id"], "name": header["name"]}
            edit = self._without_dropped(edit)
        record = header | verdict
        record["blocked"] = verdict["status"] != "allowed"
        data = self._masked(edit.after, edit.packed_after, record)
        if edit.changes:
            if data is edit.after and not (edit.overwritten and self._needs_care(edit.packed_before)):
                record["undo"] = edit.undo()  # the usual case, at half the size
            else:
                record["original"] = self._masked(unpackb(edit.packed_before), edit.packed_before, record)
        if "session" in header:
            record["session"] = self._masked_field(header["session"], "session")
        if "order_key" in header:
            record["order_key"] = self._masked_field(header["order_key"], "order_key")
        if "labels" in header:
            record["labels"] = {
                self._masked_text(key): self._masked_field(text, f"labels.{key}")
                for key, text in header["labels"].items()
            }
        if "evidence" in verdict:
            record["evidence"] = self.masker.value(verdict["evidence"], "evidence")
        for name in _WORDS:
            if name in verdict:
                record[name] = masked_words(verdict[name], self.masker)
        if data is not edit.after:
            return pack(record | {"data": data})
        record["data"] = None  # the last byte, in whose place the data goes as it is packed already
        return pack(record)[:-1] + edit.packed_after

    def _without_dropped(self, edit: Edit) -> Edit:
        before, after = (
            without_fields({"data": data}, self._drop).get("data", {})
            for data in (unpackb(edit.packed_before), edit.after)
        )
        return Edit(pack(before), after, pack(after))

    def _needs_care(self, packed: bytes) -> bool:
        return len(packed) > self._data_bytes or self.masker.may_hold(packed)

    def _masked(self, data: dict[str, Any], packed: bytes, record: dict[str, Any]) -> Any:
        if len(packed) > self._data_bytes:
            record["truncated"] = True
            return self.masker.cut(data, self._data_bytes)[0]
        return self.masker.value(data) if self.masker.may_hold(packed) else data


def without_fields(value: Any, paths: Sequence[str]) -> Any:
    """A copy that lacks the fields at these paths. With no index, a path means each item of a list."""
    if not paths or not isinstance(value, (dict, list)):
        return value
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if str(key) not in paths:
            below = [path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")]
            kept[key] = without_fields(item, below if isinstance(value, dict) else [*below, *paths])
    return kept if isinstance(value, dict) else [*kept.values()]


def masked_words(words: Any, masker: Masker) -> Any:
    """A reason, an error or notes, masked and cut to a sane length."""
    if isinstance(words, dict):
        return {name: masked_words(text, masker) for name, text in words.items()}
    if len(words) > _WORDS_BYTES:
        return masker.cut({"text": words}, _WORDS_BYTES)[0].get("text", "")
    return masker.text(words) if masker.may_hold(pack(words)) else words


def unpack_record(packed: bytes) -> Result:
    record = unpackb(packed)
    if "undo" in record:
        record["original"] = apply_changes(dict(record["data"]), record["undo"])
    return Result.from_dict(record)


def read_record(shard: Shard, entry_id: bytes, fields: Mapping[bytes, bytes] | Sequence[bytes]) -> Result:
    """The result in one entry of a shard's result stream. Its `position` is "ENTRY/SHARD"."""
    entry = as_dict(fields)
    refuse_newer("A result", entry[b"v"], RECORD_VERSION)
    result = unpack_record(entry[b"result"])
    result.position = f"{entry_id.decode()}/{shard.number}"
    return result


def read_pages(
    bus: Bus, shard: Shard, start: str, stop: str, *, newest_first: bool = False, most: int = 512
) -> Iterator[Page]:
    """A range of a shard's results. Pages grow while results are small, so none holds up the server."""
    command, count = "XREVRANGE" if newest_first else "XRANGE", _FIRST_PAGE
    while entries := bus.call(shard, command, shard.results, start, stop, "COUNT", count):
        yield (page := [(entry_id, as_dict(fields)) for entry_id, fields in entries])
        if len(page) < count:
            return
        size = sum(len(entry.get(b"result", b"")) for _, entry in page) + 1
        start, count = f"({page[-1][0].decode()}", min(count * 2, most, count * _PAGE_BYTES // size + 1)


def entry_time(entry_id: bytes | str) -> float:
    """When the server added a stream's entry, in seconds. A result's `position` will do as the id."""
    text = entry_id.decode() if isinstance(entry_id, bytes) else entry_id
    return int(text.partition("-")[0]) / 1000
