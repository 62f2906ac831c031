"""The README and the general pages, run as written."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support import wait_until
from tests.support.docs import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(home, tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    for name in ("HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    return folder


@pytest.mark.slow
def test_the_readme_leads_to_a_block_a_guarded_agent_and_an_approved_call(project, start_up):
    (_, init, up), (publish, install) = (block.splitlines() for block in blocks("README.md", "sh"))
    run("sh", "-c", init)
    start_up(*up.partition("#")[0].split()[2:])
    assert "forbidden-commands" in run("sh", "-c", publish, status=1)
    run("sh", "-c", install)
    run("hookbus", "doctor")

    (project / "hooks.yaml").write_text(blocks("README.md", "yaml")[0])
    wait_until(lambda: "daily-budget" in run("hookbus", "status"))
    program = [sys.executable, "-c", *blocks("README.md", "python")]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as agent:
        review = json.loads(wait_until(lambda: run("hookbus", "reviews", "list", "--json")))
        run("hookbus", "reviews", "approve", review["review_id"])
        small, approved, over_budget = agent.communicate(timeout=60)[0].splitlines()
    assert (small, approved) == ("Refunded 40 for A-17", "Refunded 900 for A-18")
    assert "daily-budget" in over_budget


@pytest.mark.slow
def test_the_concepts_run_in_one_process_and_on_a_bus(project, start_up):
    chain, agent = blocks("docs/concepts.md", "python")
    (project / "hooks.py").write_text(chain)
    assert "route: passed" in run(sys.executable, "hooks.py")
    start_up("hooks.py:hooks")
    said = run(sys.executable, "-c", agent).splitlines()
    assert "'queue': 'payments'" in said[0]
    assert said[1:] == ["allowed", "before_tool_call allowed", "agent_stop allowed"]


@pytest.mark.slow
def test_the_operators_commands_run(project, start_up):
    run("hookbus", "init")
    start_up()
    script = "".join(blocks("docs/operations.md", "sh") + blocks("docs/troubleshooting.md", "sh"))
    assert "100,000" in run("sh", "-ec", script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_links_to_every_page_and_the_architecture_names_real_files():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(
        re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text())
    )
    for name in re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs/architecture.md").read_text()):
        assert os.path.exists(ROOT / name) or os.path.exists(ROOT / "hookbus" / name), name
