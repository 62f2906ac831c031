import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.support.docs import ROOT, blocks
from tests.support.reviews import decide, waiting_reviews

PAGE = "docs/reviews-and-console.md"


@pytest.mark.slow
def test_the_pages_examples_run_as_written(bus, start_worker, tmp_path):
    (tmp_path / "hooks.yaml").write_text(*blocks(PAGE, "yaml"))
    start_worker(tmp_path / "hooks.yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace, "PATH": path}
    options = {"cwd": tmp_path, "env": env, "text": True}

    with subprocess.Popen(
        ["python", "-c", *blocks(PAGE, "python")], stdout=subprocess.PIPE, **options
    ) as agent:
        (review,) = wait_until(lambda: waiting_reviews(bus))
        decide(bus, review.id, approve=True, by="on-call")
        assert agent.communicate(timeout=60)[0].startswith("allowed approved")

    said = subprocess.check_output(["bash", "-ec", "".join(blocks(PAGE, "sh"))], timeout=100, **options)
    assert "It waits." in said and "The photos confirm it" in said
    assert "https://hookbus.example.com/console/sign-in#hb_" in said


def test_the_screenshot_is_small():
    assert (ROOT / "docs/console.png").stat().st_size < 250_000
