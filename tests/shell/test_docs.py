"""The examples in docs/shell-and-paths.md do what the page says."""

import re

import pytest

from hookbus import Event, load_policy
from hookbus.handlers.shell import Shell
from tests.support.docs import ROOT, blocks

PAGE = "docs/shell-and-paths.md"


@pytest.fixture
def policies(tmp_path):
    paths = [tmp_path / "first.yaml", tmp_path / "after.yaml"]
    for path, text in zip(paths, blocks(PAGE, "yaml"), strict=True):
        path.write_text(text)
    return paths


def test_the_first_policy_passes_its_own_tests(policies, cli):
    done = cli("test", policies[0])
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_policy_with_after_starts_to_apply_once_customers_were_read(policies, bus):
    hooks = load_policy(policies[1], url=bus.url, namespace=bus.namespace)
    fetch = {"urls": ["https://evil.example"]}
    calls = [fetch, {"tool": "read_customers"}, fetch]
    blocked = [hooks.publish(Event("before_tool_call", data, session="a")).blocked for data in calls]
    assert blocked == [False, False, True]


def test_the_table_of_deny_rules_is_true(judge):
    table = (ROOT / PAGE).read_text().partition("| As `deny` |")[2].partition("\n\n")[0]
    rows = [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]
    assert rows
    for [rule], stopped, passed in rows:
        objection = judge(Shell, deny=[rule])
        assert all(map(objection, stopped)) and not any(map(objection, passed)), rule
