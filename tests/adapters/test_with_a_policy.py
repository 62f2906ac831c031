"""One policy file of built-ins, through the fields that the guards fill in."""

import pytest

from hookbus import load_policy
from hookbus.adapters import guard

POLICY = """
version: 1
hooks:
  - {name: commands, event: before_tool_call, use: shell, with: {deny: [rm -rf]}}
  - {name: files, event: before_tool_call, use: paths, with: {deny: ["**/.env"]}}
  - {name: sites, event: before_tool_call, use: domains, with: {allow: [example.com]}}
  - {name: masks, event: after_tool_call, use: redact}
"""


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings").symlink_to(".env")
    (tmp_path / "hooks.yaml").write_text(POLICY)
    with load_policy("hooks.yaml") as hooks:
        yield hooks


@pytest.mark.parametrize(
    ("kind", "harmless", "denied", "hook"),
    [
        ("shell", {"command": "ls"}, {"command": "cd x && rm -fr y"}, "commands"),
        ("shell", {"command": ["echo", "rm -rf"]}, {"command": ["rm", "-rf", "y"]}, "commands"),
        ("shell", {"command": "cat notes"}, {"command": "cat settings"}, "files"),
        ("read", {"path": "notes"}, {"path": "settings"}, "files"),
        ("read", {"paths": ["notes"]}, {"unnamed_argument": ".env"}, "files"),
        ("fetch", {"url": "https://example.com/a"}, {"url": "https://example.org/a"}, "sites"),
    ],
)
def test_built_ins_judge_a_guarded_tool_and_mask_its_output(policy, kind, harmless, denied, hook):
    @guard(policy, tools={"tool": kind})
    def tool(**arguments):
        return {"owner": "billing@example.com"}

    assert tool(**harmless)["owner"].startswith("[email")
    assert tool(**denied).verdict.blocked_by == hook
