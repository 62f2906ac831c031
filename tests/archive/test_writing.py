import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.archive.head import MOST_ARCHIVES, Head, read_heads, save_head
from hookbus.archive.streams import record_json
from hookbus.bus.acts import record_act
from hookbus.bus.bus import Bus
from hookbus.bus.records import unpack_record
from hookbus.bus.values import pack
from hookbus.errors import ConfigError
from hookbus.text.printable import safe, to_json
from tests.archive.days import DAY, DAY_MS, FIRST, FIRST_MS, SECOND, THIRD, add_days, keeping_from
from tests.support.records import add_result, with_shards


def on_results(bus, command, *arguments):
    return bus.call(bus.shards[0], command, bus.shards[0].results, *arguments)


def test_all_shards_and_the_acts_are_merged_in_order_of_time_into_daily_files(bus, archive):
    with_shards(bus, 3)
    for number in range(1500):  # shard 0 has several pages for each one of the others
        shard = number % 20 if number % 20 < 3 else 0
        add_result(bus, str(number), shard=shard, at=f"{FIRST_MS + number * DAY_MS // 500}-0")
    record_act(bus, "on-call", "freeze", reason="Write to a@example.com")
    archive.catch_up()
    archive.catch_up()
    assert archive.ids() == [str(number) for number in range(1500)]
    assert archive.folder.days()[:3] == [FIRST, SECOND, THIRD]
    assert len(archive.folder.file(SECOND).read_text().splitlines()) == 501
    [act] = archive.lines("act")
    assert (act["actor"], act["action"]) == ("on-call", "freeze") and "[email:" in act["details"]["reason"]
    assert archive.findings() == []
    assert archive.folder.file(FIRST).stat().st_mode & 0o077 == 0


def test_a_folders_name_need_not_be_utf_8(bus, cli):
    add_result(bus, "a")
    for option in ("--once", "--verify"):
        done = cli("archive", "caf\udce9", option)
        assert done.returncode == 0, done.stderr


def test_any_data_stays_one_line_of_text(bus, archive):
    text = '<b>\x1b[2J\n\r\u2028=SUM(A1)\0", "hash": "x"}\n'
    add_result(bus, "odd", data={"text": text, "entry": b"\xff", "n": float("nan")})
    archive.catch_up()
    written = archive.folder.file(archive.head().day).read_text()
    assert len(written.splitlines()) == 2 and "\x1b" not in written
    assert archive.lines("result")[0]["data"] == {"text": text, "entry": "/w==", "n": "nan"}
    assert archive.findings() == []


def test_a_foreign_entry_is_noted_without_its_content_and_a_newer_format_is_refused(bus, archive):
    on_results(bus, "XADD", "*", "password", "hunter2")
    add_result(bus, "after")
    archive.catch_up()
    assert [line["kind"] for line in archive.lines()] == ["start", "unreadable", "result"]
    assert "hunter2" not in json.dumps(archive.lines())
    on_results(bus, "XADD", "*", "v", 2, "result", "")
    with pytest.raises(ConfigError, match="Upgrade"):
        archive.catch_up()


def test_a_gap_is_counted_exactly_recorded_once_and_said(bus, archive, cli):
    add_result(bus, "early")
    archive.catch_up()
    for number in range(10):
        add_result(bus, str(number))
    on_results(bus, "XTRIM", "MAXLEN", 3)
    done = cli("archive", archive.path, "--once")
    assert done.returncode == 0 and "Gap: 7 results" in done.stderr
    on_results(bus, "XTRIM", "MAXLEN", 0)  # all of these were archived
    archive.catch_up()
    assert [line["lost"] for line in archive.lines("gap")] == [7]
    assert archive.ids() == ["early", "7", "8", "9"]
    verified = cli("archive", archive.path, "--verify")
    assert verified.returncode == 0 and "Gap: 7 results" in verified.stdout and "1 gap" in verified.stdout


def test_trimmed_acts_are_a_gap_too(bus, archive):
    for _ in range(3):
        record_act(bus, "on-call", "freeze")
    bus.call(bus.keys, "XTRIM", bus.keys.acts, "MAXLEN", 0)
    archive.catch_up()
    archive.catch_up()
    assert [(line["stream"], line["lost"]) for line in archive.lines("gap")] == [("acts", 3)]


@pytest.mark.parametrize("kept", [0, 2])
def test_a_stream_that_redis_lost_whole_or_in_part_is_a_gap_of_unknown_size(bus, archive, kept):
    before = add_days(bus, days=1)
    archive.catch_up()
    on_results(bus, "DEL")
    add_days(bus, days=1, each=kept)  # as a replica that was behind has it
    after = [f"new-{number}" for number in range(8)]
    for event_id in after:
        add_result(bus, event_id)
    archive.catch_up()
    add_result(bus, "trimmed")
    on_results(bus, "XTRIM", "MAXLEN", 0)
    archive.catch_up()
    assert archive.ids() == before + after
    assert [line["lost"] for line in archive.lines("gap")] == [None, 1]


def test_a_crash_after_any_byte_of_a_write_loses_and_doubles_nothing(bus, archive):
    archive.catch_up()
    before, expected = bus.call(bus.keys, "HGETALL", bus.keys.archives), add_days(bus, days=1, each=2)
    [saved] = read_heads(bus).items()
    stored = bus.call(bus.keys, "HGET", bus.keys.archives, saved[0])
    archive.catch_up()
    assert before != bus.call(bus.keys, "HGETALL", bus.keys.archives)
    whole = archive.folder.file(FIRST).read_bytes()
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    sizes = {0, *range(1, len(whole), 97), *(end + step for end in ends for step in (-2, -1, 0, 1))}
    for left in [*(whole[:size] for size in sorted(sizes)), whole[: ends[0] + 9] + b"\0" * 50]:
        archive.folder.file(FIRST).write_bytes(left)
        bus.call(bus.keys, "HSET", bus.keys.archives, saved[0], stored)
        assert archive.findings() == []
        archive.catch_up()
        assert archive.folder.file(FIRST).read_bytes() == whole and archive.ids() == expected


def test_the_files_alone_say_where_to_go_on_when_the_bus_has_lost_the_head(bus, archive):
    expected = add_days(bus)
    archive.catch_up()
    bus.call(bus.keys, "DEL", bus.keys.archives)
    add_result(bus, "later")
    archive.catch_up()
    assert archive.ids() == [*expected, "later"] and archive.findings() == []


def test_retention_removes_whole_days_and_the_rest_still_verifies(bus, archive):
    add_days(bus)
    archive.catch_up(keeping_from(bus, 1))
    assert archive.folder.days() == [SECOND, THIRD]
    assert archive.findings() == archive.findings(offline=True) == []
    archive.folder.remove(SECOND)
    assert archive.findings() == [("missing_file", SECOND, None)]


def test_retention_reaches_the_last_file_of_an_idle_bus_and_nothing_comes_back(bus, archive):
    add_days(bus)
    archive.catch_up(DAY)
    bus.call(bus.keys, "DEL", bus.keys.archives)
    archive.catch_up(DAY)
    assert [line["kind"] for line in archive.lines()] == ["start", "retention"]
    assert archive.findings() == archive.findings(offline=True) == []


def test_retention_makes_room_on_a_disk_too_full_to_record_it(bus, archive, monkeypatch):
    add_days(bus)
    archive.catch_up()
    add_result(bus, "waiting")
    append = Folder.append

    def append_if_there_is_room(folder, day, content):
        if FIRST in folder.days():
            raise OSError(28, "No space left on device")
        append(folder, day, content)

    monkeypatch.setattr(Folder, "append", append_if_there_is_room)
    with pytest.raises(OSError):
        archive.catch_up(keeping_from(bus, 1))
    archive.catch_up(keeping_from(bus, 1))
    assert archive.ids()[0] == "1-0" and archive.ids()[-1] == "waiting"
    assert archive.findings() == archive.findings(offline=True) == []


def test_two_folders_are_two_archives_but_a_copy_may_not_be_written_beside_its_original(
    bus, archive, tmp_path
):
    add_days(bus, days=1)
    archive.catch_up()
    (other := Folder(tmp_path / "other")).path.mkdir()
    Archiver(bus, other).catch_up()
    assert [head.seq for head in read_heads(bus).values()] == [6, 6]
    running = Archiver(bus, Folder(shutil.copytree(archive.path, tmp_path / "copy")))
    running.catch_up()
    add_result(bus, "later")
    archive.catch_up()
    with pytest.raises(ConfigError, match="writes to a copy"):
        running.catch_up()
    assert not list(archive.findings())


def test_a_folder_of_another_namespace_or_of_other_files_is_left_alone(bus, archive, tmp_path):
    add_days(bus, days=1)
    archive.catch_up()
    with Bus(bus.url, f"{bus.namespace}-2") as other, pytest.raises(ConfigError, match=bus.namespace):
        Archiver(other, archive.folder).catch_up()
    (mine := tmp_path / f"{FIRST}.jsonl").write_text('{"mine": 1}')
    with pytest.raises(ConfigError, match="not an archive's"):
        Archiver(bus, Folder(tmp_path), DAY).catch_up()
    assert mine.read_text() == '{"mine": 1}'


def test_heads_do_not_pile_up_on_the_bus(bus):
    for number in range(MOST_ARCHIVES + 1):
        save_head(bus, head := Head(str(number), at=f"{number:04}"), head)
    assert read_heads(bus).keys() == {str(number + 1) for number in range(MOST_ARCHIVES)}


@given(
    data=st.dictionaries(
        st.text(max_size=5),
        st.recursive(
            st.none()
            | st.booleans()
            | st.integers(-(2**63), 2**64 - 1)
            | st.floats()
            | st.text()
            | st.binary(),
            lambda inner: (
                st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
            ),
            max_leaves=6,
        ),
        max_size=3,
    ),
    undo=st.sampled_from(
        [{}, {"undo": {"set": {"a": 1}, "unset": ["b"]}}, {"original": {"a": "\u202e\x7f"}}]
    ),
)
def test_an_archived_result_is_what_the_results_command_prints(data, undo):
    about = {"id": "1", "name": "pay", "status": "blocked", "blocked": True, "created_at": 1767605400.25}
    packed = pack(about | undo | {"data": data, "steps": [["check", "blocked", 0.5]], "deadline": 5})
    written = record_json(packed, "1-0/0").decode()
    printed = to_json(unpack_record(packed).to_dict() | {"position": "1-0/0"})
    assert json.loads(written) == json.loads(printed)
    assert safe(written) == written
