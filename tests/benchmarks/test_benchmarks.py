import json
import math
import os
import subprocess
import sys
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import ROWS
from benchmarks.figures import Figure, Plan, Target
from benchmarks.pages import write_docs
from benchmarks.report import Report, Row, describe_machine
from benchmarks.rows.side_by_side import PEERS
from benchmarks.workload import WrongVerdictError, check, decide, tool_call
from tests.support.docs import ROOT


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_row_gets_right_verdicts_and_gives_figures(tmp_path):
    options = ["--rounds", "1", "--seconds", "0.02", "--out", tmp_path]
    if not find_spec("faststream"):
        options.append("--without-peers")
    done = subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    assert list(rows) == list(ROWS)
    if not (has_data := os.environ.get("HOOKBUS_TEST_DATA")):
        assert rows.pop("policy")["skipped"]
    for name, row in rows.items():
        assert any("met" in figure for figure in row["figures"]), name
        assert all(math.isfinite(figure["median"]) for figure in row["figures"]), name
    assert "hookbus" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    if not has_data:
        pytest.skip("HOOKBUS_TEST_DATA is not set, so the policy row was left out")


@pytest.mark.parametrize(
    "verdict",
    [
        decide(tool_call(2)),
        decide(tool_call(1)) | {"blocked": True},
        {"blocked": False, "data": tool_call(1)},
    ],
    ids=["of another call", "the opposite", "with no check run"],
)
def test_a_wrong_verdict_is_noticed(verdict):
    check(1, **decide(tool_call(1)))
    with pytest.raises(WrongVerdictError):
        check(1, **verdict)


def test_another_side_goes_first_in_each_round():
    order = []
    Plan(rounds=3).interleave({side: lambda side=side: order.append(side) for side in "abc"})
    assert "".join(order) == "abcbcacab"


def test_writing_the_docs_names_a_missed_target_and_keeps_the_prose(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "docs/performance.md").write_text((ROOT / "docs/performance.md").read_text())
    (tmp_path / "README.md").write_text("<!-- headline -->\nOld figures\n<!-- /headline -->\n")
    systems = list(enumerate(["floor", "hookbus", *PEERS], 1))
    times = [
        Figure(f"{name}, {at}", "ms", [n]) for n, name in systems for at in ("median", "99th percentile")
    ]
    rates = [Figure(name, "verdicts/s", [1000 * n]) for n, name in systems]
    missed = Target("against the floor", "×", [1, 2.1, 3], "at most", 2)
    rows = {"latency": Row("One caller", [*times, missed], 1), "throughput": Row("Many", rates, 1)}

    write_docs(Report(Plan(), describe_machine(Plan(with_peers=False)), rows), tmp_path)

    page = (tmp_path / "docs/performance.md").read_text()
    assert "| One caller | against the floor | 2.1 × | at most 2 × |" in page
    results = (tmp_path / "benchmarks/results.md").read_text()
    assert "| against the floor | 2.1 × (1 to 3) | at most 2 × | **missed** |" in results
    assert "## Method" in page
    assert "the best peer, Celery, gives 5,000 verdicts/s" in (tmp_path / "README.md").read_text()
