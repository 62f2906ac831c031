"""Measured on one-liners from the NL2Bash corpus. They are judged, and never run."""

import json

from hookbus.handlers.paths import Paths
from hookbus.handlers.shell import Shell


def rows(data_dir):
    return [json.loads(line) for line in (data_dir / "commands.jsonl").read_text("utf-8").splitlines()]


def test_denying_rm_stops_every_line_that_runs_it_and_under_one_in_a_hundred_others(judge, data_dir):
    objection = judge(Shell, deny=["rm"])
    verdicts = {True: [], False: []}
    for row in rows(data_dir):
        verdicts[row["runs_rm"]].append(objection(row["command"]))
    stopped, others = sum(map(bool, verdicts[False])), len(verdicts[False])
    print(f"{len(verdicts[True])} lines run rm; {stopped} of the other {others} are stopped")
    assert set(verdicts[True]) == {"`rm` is denied."}
    assert stopped < others / 100


def test_denying_credential_files_stops_under_one_in_a_hundred_lines(judge, data_dir):
    objection = judge(Paths, deny=["**/.env", "~/{.ssh,.aws}/**"])
    verdicts = [bool(objection(row["command"])) for row in rows(data_dir)]
    assert 0 < sum(verdicts) < len(verdicts) / 100
