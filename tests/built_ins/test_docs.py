import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookbus.cli.main import hookbus
from hookbus.handlers import BUILT_INS
from hookbus.policy.uses import ENTRY_POINTS
from tests.support.docs import ROOT, blocks

BUILT_INS_PAGE, OWN_PAGE = "docs/built-ins.md", "docs/own-handlers.md"


def test_the_table_lists_every_built_in():
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / BUILT_INS_PAGE).read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(BUILT_INS)


@pytest.mark.parametrize(
    "policy", blocks(BUILT_INS_PAGE, "yaml"), ids=lambda text: re.findall(r"use: (\w+)", text)[0]
)
def test_each_policy_passes_its_own_tests(policy, tmp_path):
    (tmp_path / "hooks.yaml").write_text(policy)
    outcome = CliRunner().invoke(hookbus, ["test", str(tmp_path / "hooks.yaml")])
    assert outcome.exit_code == 0, outcome.output


def test_the_python_example_runs(bus, monkeypatch):
    monkeypatch.setenv("HOOKBUS_URL", bus.url)
    monkeypatch.setenv("HOOKBUS_NAMESPACE", bus.namespace)
    [example] = blocks(BUILT_INS_PAGE, "python")
    exec(example, {})


def test_the_handlers_on_the_page_pass_their_tests(tmp_path):
    for block in blocks(OWN_PAGE, "python") + blocks(OWN_PAGE, "yaml"):
        (tmp_path / block.partition("\n")[0].removeprefix("# ")).write_text(block)
    [commands] = blocks(OWN_PAGE, "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout + done.stderr


def test_the_entry_point_is_in_the_group_that_policies_look_in():
    [example] = blocks(OWN_PAGE, "toml")
    assert list(tomllib.loads(example)["project"]["entry-points"]) == [ENTRY_POINTS]
