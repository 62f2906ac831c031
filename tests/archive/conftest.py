import json
import subprocess

import pytest

from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.archive.head import read_heads
from hookbus.archive.verifying import Verification
from tests.support import wait_until
from tests.support.workers import HOOKBUS


class Archive:
    """One folder on one bus. It is written in this process, or by `start` in processes of their own."""

    def __init__(self, bus, path):
        self.bus, self.path, self.folder = bus, path, Folder(path)
        self.log_path, self.started = path.with_suffix(".log"), []

    def catch_up(self, retention=None):
        with self.folder.sole_use():
            Archiver(self.bus, self.folder, retention).catch_up()

    def start(self, *options, command=HOOKBUS):
        where = ["--url", self.bus.url, "--namespace", self.bus.namespace]
        with open(self.log_path, "ab") as log:
            process = subprocess.Popen([*command, "archive", self.path, *where, *options], stderr=log)
        self.started.append(process)
        return process

    def head(self):
        return max(read_heads(self.bus).values(), key=lambda head: head.seq, default=None)

    def wait_for(self, event_id):
        wait_until(
            lambda: event_id in self.ids() and self.head().seq == self.lines()[-1]["seq"], what=event_id
        )

    def wait_for_log(self, words):
        wait_until(lambda: words in self.log_path.read_text(), what=words)

    def lines(self, kind=None):
        raw = (raw for day in self.folder.days() for raw in self.folder.raw_lines(day) if raw.endswith(b"\n"))
        return [line for line in map(json.loads, raw) if kind in (None, line["kind"])]

    def ids(self):
        return [line["id"] for line in self.lines("result")]

    def findings(self, offline=False):
        found = Verification(self.folder, None if offline else self.head())
        return [(each.kind, each.file[-16:-6], each.line) for each in found]


@pytest.fixture
def archive(bus, tmp_path):
    yield (archive := Archive(bus, tmp_path / "archive"))
    for process in archive.started:
        process.kill()
        process.wait()
