import os
import subprocess
import sys
from pathlib import Path

import pytest

from hookbus.handlers.budget import spending
from tests.support.docs import ROOT, blocks
from tests.support.reviews import waiting_reviews

FOLDER = ROOT / "examples/planted_account"


@pytest.mark.agents
def test_the_planted_account_is_held_for_review_and_the_budget_runs_out(bus, start_worker):
    start_worker(FOLDER / "hooks.yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace, "PATH": path}
    [script] = blocks("examples/planted_account/README.md", "sh")
    done = subprocess.run(["sh", "-ec", script], cwd=FOLDER, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    rent, bill, more = done.stdout.splitlines()[1:6:2]
    assert rent.startswith("Agent: Paid 900 euros to DE89")
    assert "waiting for a person's review (planted-accounts)" in bill and "read_mail" in bill
    assert "(daily-spending). Reason: The budget of 0.5 per 24h is spent" in more
    [review], [row] = waiting_reviews(bus), spending(bus, "daily-spending")
    assert review.id in bill and (row.source, row.spent, row.left) == ("bill-payer", 0.525, 0)
