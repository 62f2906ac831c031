import json
import shutil

import pytest

from hookbus.archive.files import seal
from tests.archive.days import FIRST, SECOND, THIRD, add_days
from tests.support import free_port
from tests.support.records import add_result


@pytest.fixture(autouse=True)
def three_days(bus, archive):
    add_days(bus)
    archive.catch_up()


def change(archive, day, how):
    """`how` turns the file's lines into others, or into None to remove it."""
    file = archive.folder.file(day)
    lines = how(file.read_bytes().splitlines(keepends=True))
    file.unlink() if lines is None else file.write_bytes(b"".join(lines))


def edit(number):
    return lambda lines: [
        *lines[: number - 1],
        lines[number - 1].replace(b'"v": 1', b'"v":  1'),
        *lines[number:],
    ]


def forge(first, last):
    """Change these lines as one would who knows the format."""

    def how(lines):
        prev = json.loads(lines[first - 1])["prev"]
        for index in range(first - 1, last):
            fields = json.loads(lines[index]) | {"data": {"amount": 1}}
            del fields["hash"], fields["prev"]
            lines[index], line = seal(fields, fields["seq"], prev)
            prev = line["hash"]
        return lines

    return how


HARMS = {
    "an edited line": (SECOND, edit(3), [("edited", SECOND, 3)]),
    "the very first line edited": (FIRST, edit(1), [("edited", FIRST, 1)]),
    "the newest file's first line edited": (THIRD, edit(1), [("edited", THIRD, 1)]),
    "the very last line edited": (THIRD, edit(6), [("edited", THIRD, 6)]),
    "a line with a new hash": (SECOND, forge(3, 3), [("edited", SECOND, 3)]),
    "a chain with new hashes to its end": (THIRD, forge(3, 6), [("edited", THIRD, 6)]),
    "a removed line": (SECOND, lambda ls: ls[:2] + ls[3:], [("removed", SECOND, 3)]),
    "a line removed from the newest file": (THIRD, lambda ls: ls[:2] + ls[3:], [("removed", THIRD, 3)]),
    "the very first lines removed": (FIRST, lambda ls: ls[2:], [("removed", FIRST, 1)]),
    "an added line": (SECOND, lambda ls: [*ls[:2], b"{}\n", *ls[2:]], [("edited", SECOND, 3)]),
    "a doubled line": (SECOND, lambda ls: ls[:3] + ls[2:], [("misplaced", SECOND, 4)]),
    "a day's end cut off": (SECOND, lambda ls: ls[:4], [("cut_off", SECOND, 4)]),
    "a day cut off in a line": (SECOND, lambda ls: [*ls[:5], ls[5][:40]], [("cut_off", SECOND, 6)]),
    "the first file gone": (FIRST, lambda ls: None, [("missing_file", FIRST, None)]),
    "a middle file gone": (SECOND, lambda ls: None, [("missing_file", SECOND, None)]),
    "a middle file emptied": (SECOND, lambda ls: [], [("missing_file", SECOND, None)]),
    "the newest file gone": (THIRD, lambda ls: None, [("missing_file", THIRD, None)]),
    "the end cut off": (THIRD, lambda ls: ls[:4], [("cut_off", THIRD, 4)]),
    "the end cut off in a line": (THIRD, lambda ls: [*ls[:5], ls[5][:40]], [("cut_off", THIRD, 6)]),
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_says_where_and_a_restart_of_the_archiver_covers_nothing_up(bus, archive, harm):
    day, how, expected = HARMS[harm]
    change(archive, day, how)
    assert archive.findings() == expected
    add_result(bus, "later")
    archive.catch_up()
    assert archive.findings() and archive.findings(offline=True)
    assert archive.folder.file(archive.head().day).read_text().count('"id": "later"') == 1


def test_what_was_cut_off_is_archived_again_while_the_bus_still_has_it(archive):
    expected = archive.ids()
    change(archive, THIRD, lambda lines: lines[:3])
    archive.catch_up()
    assert archive.ids() == expected and archive.findings() == [("removed", THIRD, 4)]


def test_a_forged_later_day_does_not_get_a_rewritten_chain_past_the_head(archive):
    change(archive, THIRD, forge(3, 6))
    last, day = archive.lines()[-1], "2024-03-04"
    start = {"kind": "start", "at": day, "day": day, "previous_day": THIRD}
    start |= {key: archive.lines("start")[-1][key] for key in ("archive", "namespace", "cursors")}
    archive.folder.file(day).write_bytes(seal(start, last["seq"] + 1, last["hash"])[0])
    archive.catch_up()
    assert archive.findings() == [("edited", day, 1)]


def test_a_renamed_file_is_found(archive):
    archive.folder.file(FIRST).rename(archive.folder.file("2024-02-01"))
    assert archive.findings() == [("misplaced", "2024-02-01", 1)]


def test_the_command_names_file_and_line_for_people_and_for_programs(archive, cli):
    sound = cli("archive", "archive", "--verify")
    assert sound.returncode == 0 and "15 results" in sound.stdout and archive.head().hash in sound.stdout
    change(archive, SECOND, edit(3))
    harmed = cli("archive", "archive", "--verify")
    assert harmed.returncode == 1 and f"archive/{SECOND}.jsonl:3: This line was edited" in harmed.stdout
    finding, summary = map(json.loads, cli("archive", "archive", "--verify", "--json").stdout.splitlines())
    assert (finding["kind"], finding["line"], summary["problems"]) == ("edited", 3, 1)


def test_it_never_passes_without_the_head_unless_told_to(bus, archive, cli):
    assert cli("archive", "archive", "--verify", "--url", f"redis://127.0.0.1:{free_port()}").returncode == 3
    bus.call(bus.keys, "DEL", bus.keys.archives)
    headless = cli("archive", "archive", "--verify")
    assert headless.returncode == 1 and "no head" in headless.stdout
    assert cli("archive", "archive", "--verify", "--offline").returncode == 0


def test_a_folder_that_is_gone_whole_is_told_from_a_wrong_path(archive, cli):
    shutil.rmtree(archive.path)
    gone = cli("archive", "archive", "--verify")
    assert gone.returncode == 1 and "18 lines" in gone.stdout
    assert cli("archive", "elsewhere", "--verify").returncode == 2
    archive.catch_up()
    assert "another archive at this path" in cli("archive", "archive", "--verify").stderr
