import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT, blocks

PAGE = "docs/frameworks.md"
REFUSAL = blocks(PAGE, "text")[0].strip()
DECORATED, GRAPH, MODEL_GUARD = blocks(PAGE, "python")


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


def test_the_examples_print_what_the_pages_say(run):
    assert run(sys.executable, "-c", DECORATED).strip() == REFUSAL
    assert run(sys.executable, "-c", MODEL_GUARD) == "Nothing.\n"
    assert REFUSAL in run("sh", "-ec", blocks("docs/mcp.md", "sh")[0])


@pytest.mark.agents
def test_the_graph_prints_the_same(run):
    assert run(sys.executable, "-c", GRAPH).strip() == REFUSAL


@pytest.mark.agents
@pytest.mark.parametrize("framework", ["fastmcp", "openai_agents", "pydantic_ai"])
def test_the_other_frameworks_print_the_same(run, framework):
    assert run(sys.executable, ROOT / f"examples/frameworks/with_{framework}.py").strip() == REFUSAL
