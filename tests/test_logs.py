"""Logging never waits and never raises, and a thread that dies ends its process."""

import fcntl
import json
import os
import select
import socket
import subprocess
import sys
import textwrap

from hookbus.logs import LogWriter


def run(script):
    start = "import structlog\nfrom hookbus.logs import configure_logging\nconfigure_logging()\n"
    command = [sys.executable, "-c", start + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.returncode, [json.loads(line) for line in done.stderr.splitlines()]


def test_a_log_that_was_unwritable_goes_on_with_whole_lines_and_says_how_many_it_lost(caplog):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)  # so that a write fails halfway, as on a full disk
    with open(writing, "w") as stream:
        writer = LogWriter(stream)
        writer.msg("x" * (fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ) + 10))
        writer.msg("lost")
        writer.flush()
        assert set(os.read(reading, 1 << 20)) == set(b"x")
        writer.msg("back")
        writer.flush()
        assert os.read(reading, 1 << 20) == b"\nback\n"
    os.close(reading)
    assert [record.lines for record in caplog.records] == [2]


def test_lines_that_nobody_reads_take_up_a_bounded_room(caplog, monkeypatch):
    monkeypatch.setattr(LogWriter, "MOST_WAITING_BYTES", 100_000)
    reading, writing = os.pipe()
    with open(writing, "w") as stream, open(reading, "rb") as lines:
        writer = LogWriter(stream)
        for _ in range(1000):
            writer.msg("x" * 999)
        os.set_blocking(reading, False)
        arrived = 0
        while not caplog.records:
            arrived += len(lines.read() or b"")
        writer.flush()
        arrived += len(lines.read() or b"")
    assert arrived < 200_000
    assert sum(record.lines for record in caplog.records) == 1000 - arrived // 1000


def test_lines_that_were_lost_just_before_the_exit_are_counted_too():
    _, lines = run("""
        from hookbus.logs import LogWriter

        LogWriter.MOST_WAITING_BYTES = 10_000
        writer = structlog.get_config()["logger_factory"]()
        with writer._changed:  # so that none is written meanwhile
            for _ in range(1000):
                writer.msg('{"message": "One of many"}')
    """)
    *written, last = lines
    assert len(written) + last["lines"] == 1000


def test_a_burst_goes_out_in_few_writes_that_no_other_process_can_break_into():
    lines = [f"{number:099}" for number in range(500)]
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)  # which keeps each write apart
    with ours, theirs:
        writer, writes = LogWriter(ours), []
        for line in lines:
            writer.msg(line)
        while sum(map(len, writes)) < 100 * len(lines):
            writes.append(theirs.recv(1 << 20))
    assert b"".join(writes).decode().splitlines() == lines
    assert all(len(each) <= select.PIPE_BUF and each.endswith(b"\n") for each in writes)
    assert len(writes) < len(lines) / 2


def test_a_value_that_cannot_be_shown_costs_only_its_line_and_a_dead_thread_ends_the_process():
    status, lines = run("""
        import threading

        class Unprintable:
            def __str__(self):
                raise RuntimeError("ghp_" + "a1B2c3" * 6)

        structlog.get_logger().info("Odd", value=Unprintable())
        threading.Thread(target=lambda: str(Unprintable())).start()
        threading.Event().wait()
    """)
    assert [line["message"] for line in lines] == [
        "A log line could not be made",
        "A thread failed, so this process ends",
    ]
    assert (status, "a1B2c3" * 6 in str(lines)) == (1, False)
