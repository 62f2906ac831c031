"""The archiver as a real process, on its bad days."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from hookbus import Event
from hookbus.bus.bus import Bus
from tests.archive.days import SECOND, THIRD, add_days, keeping_from
from tests.support import RedisServer, wait_until
from tests.support.docs import blocks
from tests.support.records import add_result, with_shards


def survives_a_kill_at(step, bus, archive, expected):
    """False once the archiver has fewer steps than this."""
    shutil.rmtree(archive.path, ignore_errors=True)
    bus.call(bus.keys, "DEL", bus.keys.archives)
    retention, dying = keeping_from(bus, 1), [sys.executable, Path(__file__).with_name("dying.py"), str(step)]
    status = archive.start("--once", "--retention", str(int(retention)), command=dying).wait(60)
    assert status in (0, -signal.SIGKILL) and archive.findings() == []
    archive.catch_up(retention)
    assert archive.folder.days() == [SECOND, THIRD] and archive.ids() == expected[5:]
    assert archive.findings() == archive.findings(offline=True) == []
    return status != 0


def test_a_kill_between_the_disk_and_the_bus_loses_and_doubles_nothing(bus, archive):
    expected = add_days(bus)
    assert all(survives_a_kill_at(step, bus, archive, expected) for step in (6, 9, 14))


@pytest.mark.faults
def test_a_kill_before_each_single_step_loses_and_doubles_nothing(bus, archive):
    expected = add_days(bus)
    steps = itertools.takewhile(
        lambda step: survives_a_kill_at(step, bus, archive, expected), itertools.count(1)
    )
    assert len(list(steps)) > 20


@pytest.mark.faults
def test_kills_under_load_lose_and_double_nothing(bus, archive):
    with_shards(bus, 4)
    added, enough, chance = [], threading.Event(), random.Random(1)

    def add():
        while not enough.wait(0.0005):
            added.append(str(len(added)))
            add_result(bus, added[-1], shard=len(added) % 4, data={"text": "x" * 2000})

    (adding := threading.Thread(target=add)).start()
    try:
        for _ in range(15):
            goal = (archive.head().seq if archive.head() else 0) + chance.randint(1, 300)
            process = archive.start()
            wait_until(lambda goal=goal: archive.head() and archive.head().seq >= goal)
            assert archive.findings() == []  # while it writes
            process.kill()
            process.wait()
    finally:
        enough.set()
        adding.join()
    archive.catch_up()
    assert sorted(archive.ids(), key=int) == added and archive.findings() == []


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_a_disk_that_fills_up_in_the_middle_of_a_line_loses_and_doubles_nothing(bus, archive):
    add_result(bus, "first", data={"text": "x" * 10_000})  # the limit holds for the log too
    process = psutil.Process(archive.start().pid)
    archive.wait_for("first")
    _, highest = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (archive.head().offset + 1000, highest))
    for number in range(20):
        add_result(bus, str(number))
    archive.wait_for_log("keeps trying")
    assert "19" not in archive.ids() and archive.findings() == []
    process.rlimit(psutil.RLIMIT_FSIZE, (highest, highest))
    archive.wait_for("19")
    assert archive.ids() == ["first", *map(str, range(20))] and archive.findings() == []


def test_a_second_archiver_on_the_folder_is_refused_until_the_first_is_gone(bus, archive, cli):
    add_result(bus, "first")
    first = archive.start()
    archive.wait_for("first")
    second = cli("archive", archive.path)
    assert second.returncode == 2 and f"process {first.pid}" in second.stderr
    first.kill()
    first.wait()
    add_result(bus, "second")
    third = archive.start()
    archive.wait_for("second")
    third.terminate()
    assert third.wait(30) == 0 and archive.ids() == ["first", "second"]


def test_a_file_that_is_taken_away_under_the_archiver_is_noticed(bus, archive):
    add_result(bus, "first")
    archive.start()
    archive.wait_for("first")
    archive.folder.remove(archive.head().day)
    add_result(bus, "second")
    archive.wait_for("second")
    archive.wait_for_log("cut off or rewritten")
    assert archive.ids() == ["first", "second"] and archive.findings()[0][0] == "missing_file"


def test_it_waits_out_a_redis_that_comes_back_empty(archive, tmp_path):
    with RedisServer(tmp_path / "redis") as server, Bus(server.url) as archive.bus:
        add_result(archive.bus, "before")
        archive.start()
        archive.wait_for("before")
        server.stop()
        archive.wait_for_log("keeps trying")
        server.start()
        add_result(archive.bus, "after")
        archive.wait_for("after")
        assert archive.ids() == ["before", "after"]
        assert [kind for kind, _, _ in archive.findings()] == ["gap"]


def test_the_examples_on_the_page_run_on_masked_records_of_a_real_worker(
    bus, tmp_path, start_worker, producer
):
    (tmp_path / "hooks.yaml").write_text("{version: 1, hooks: []}")
    start_worker(tmp_path / "hooks.yaml")
    producer.publish(Event("before_tool_call", {"params": {"to": ["a@example.com"]}}))
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    page = "docs/archive.md"
    for command in (
        ["sh", "-ec", "".join(blocks(page, "sh"))],
        [sys.executable, "-c", *blocks(page, "python")],
    ):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
    [file] = (tmp_path / "audit").glob("*.jsonl")
    assert "[email:" in file.read_text() and "a@example.com" not in file.read_text()
    assert done.stdout.startswith("3 lines")  # the start, the policy and the result
