"""What a record leaves out and masks, and how it is read back."""

import pytest

from hookbus.bus.records import Recorder, read_pages, read_record, unpack_record
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Edit
from hookbus.masking.masker import Masker
from hookbus.testing.fake_bus import FakeBus

MASKER = Masker(b"k" * 32)
HEADER = {"id": "1", "name": "call", "session": "run-1", "labels": {"team": "ops", "host": "a"}}
DATA = {"prompt": "secret plan", "messages": [{"role": "user", "content": "hi"}, {"content": "ho"}]}


def record_of(data, after=None, header=HEADER, **options):
    edit = Edit(pack(data), after, pack(after)) if after else Edit.none(pack(data))
    return Recorder(MASKER, **options).record(header, {"status": "allowed"}, edit)


@pytest.mark.parametrize(
    ("field", "left"),
    [
        ("data.prompt", {"messages": DATA["messages"]}),
        ("data.messages.content", DATA | {"messages": [{"role": "user"}, {}]}),
        ("data.messages.0", DATA | {"messages": [{"content": "ho"}]}),
        ("data.content", DATA),
        ("data", {}),
    ],
)
def test_a_dropped_field_is_left_out_of_the_data_and_the_original(field, left):
    assert unpack_record(record_of(DATA, drop=[field])).data == left
    changed = unpack_record(record_of(DATA | {"n": 1}, DATA | {"n": 2}, drop=[field]))
    assert (changed.data, changed.original) == ((left | {"n": 2}, left | {"n": 1}) if left else ({}, None))


def test_a_session_or_a_label_can_be_dropped_but_not_the_id():
    result = unpack_record(record_of(DATA, drop=["session", "labels.host", "id"]))
    assert (result.id, result.session, result.labels) == ("1", None, {"team": "ops"})


def test_a_labels_key_and_an_order_key_are_masked():
    header = HEADER | {"labels": {"eve@example.com": "x"}, "order_key": "bob@example.com"}
    assert b"@example.com" not in record_of({}, header=header)


def test_records_are_read_in_pages_in_either_direction():
    bus = FakeBus()
    [shard] = bus.shards
    for number in range(100):
        bus.redis.xadd(shard.results, {"v": 1, "result": record_of({"n": number})})

    def numbers(*bounds, **how):
        pages = read_pages(bus, shard, *bounds, **how)
        return [read_record(shard, *entry).data["n"] for page in pages for entry in page]

    assert numbers("-", "+") == [*range(100)] == numbers("+", "-", newest_first=True)[::-1]
