import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks

PAGE = "docs/frameworks.md"
REFUSAL = blocks(PAGE, "text")[0].strip()
PLAIN, *WITH_FRAMEWORKS = blocks(PAGE, "python")


@pytest.fixture
def run(bus, start_worker, tmp_path):
    (tmp_path / "hooks.yaml").write_text(blocks(PAGE, "yaml")[0])
    start_worker(tmp_path / "hooks.yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace, "PATH": path}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    return run


def test_the_decorator_and_the_proxy_print_what_the_page_says(run):
    assert run(sys.executable, "-c", PLAIN).strip() == REFUSAL
    assert REFUSAL in run("sh", "-ec", blocks(PAGE, "sh")[0])


@pytest.mark.agents
@pytest.mark.parametrize("example", WITH_FRAMEWORKS, ids=range(len(WITH_FRAMEWORKS)))
def test_each_frameworks_example_prints_what_the_page_says(run, example):
    assert REFUSAL in run(sys.executable, "-c", example)
