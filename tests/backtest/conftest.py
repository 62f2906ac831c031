import json

import pytest
from click.testing import CliRunner

from hookbus.cli.main import hookbus


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`hookbus backtest …` in this process. With --json, `.results` has what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def invoke(*arguments):
        done = CliRunner().invoke(hookbus, ["backtest", *map(str, arguments)], catch_exceptions=False)
        if "--json" in arguments:
            done.results = [json.loads(line) for line in done.stdout.splitlines()]
            done.statuses = [result["status"] for result in done.results]
        return done

    return invoke


@pytest.fixture
def policy(tmp_path):
    def write(*hooks, name="hooks.yaml"):
        (tmp_path / name).write_text(f"version: 1\nhooks: [{', '.join(hooks)}]\n")
        return tmp_path / name

    return write


@pytest.fixture
def replay(run, tmp_path):
    """Backtests these lines, with --json unless `report` is set. `at` is in seconds from some morning."""

    def with_lines(lines, *options, report=False):
        with open(tmp_path / "events.jsonl", "w") as file:
            for line in lines:
                if isinstance(line, dict):
                    time = {"created_at": 1_767_600_000 + line.get("at", 0)}
                    fields = {"name": "call", "data": {}} | time | line
                    line = json.dumps({key: value for key, value in fields.items() if key != "at"})
                print(line, file=file)
        return run("--file", "events.jsonl", *options, *[] if report else ["--json"])

    return with_lines
