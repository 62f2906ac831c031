import os
import subprocess

import pytest

from tests.support.docs import ROOT, blocks


@pytest.mark.slow
def test_the_example_of_two_teams_runs_as_written(start_up):
    up = start_up(ROOT / "examples/teams/policy")
    [script] = blocks("examples/teams/README.md", "sh")
    env = os.environ | {"HOOKBUS_GATEWAY": up.about["gateway"]}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=ROOT, env=env, capture_output=True, text=True, timeout=110
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    story, _, audit = done.stdout.partition("who approved what?")
    for line in (
        "billing drops a database: blocked by no-dropping",
        "the pipeline loads too early: blocked by data/extract-before-load",
        "billing loads: allowed",
        "extract: allowed\n  load: allowed",
        "a refund of 900: pending by payments/big-refunds",
        "data approves: Error",
        "the same refund again: allowed",
        "billing's emitted call: allowed\n  billing's waiting call: allowed",
        "the crawler's last call is still waiting",
    ):
        assert line in story
    assert all(word in audit for word in ("no-dropping", "finance-reviewer", "company.yaml, data.yaml"))
    assert "crawler-agent" not in audit and "data-reviewer" not in audit
