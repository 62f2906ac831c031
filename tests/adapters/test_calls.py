import subprocess
import sys

import pytest

from hookbus.adapters.refusals import refusal
from hookbus.adapters.tool_kinds import ToolKind, call_fields


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings").symlink_to(".env")
    (tmp_path / "keys").symlink_to(".ssh")
    return tmp_path


def test_paths_are_given_as_typed_and_with_links_resolved(project):
    typed = ["settings", "~/keys/id", "plain.txt", "nul\0"]
    assert call_fields("read", paths=typed)["paths"] == [*typed, f"{project}/.env", f"{project}/.ssh/id"]


@pytest.mark.parametrize("line", ["cat settings", "cd . && cat 'settings'", "echo x >settings 2>/dev/stderr"])
def test_a_link_in_a_shell_line_shows_its_target(project, line):
    assert call_fields("shell", command=line)["paths"] == [f"{project}/.env"]


@pytest.mark.parametrize("reason", ["Over the limit. Try again in 5s.", "Over the limit."])
def test_the_wait_follows_the_reason_whatever_that_says(reason):
    told = refusal({"status": "blocked", "reason": reason, "retry_after": 5})
    assert told.endswith(f"Reason: {reason} (Retry after 5 s.)")


def test_a_program_that_is_a_link_adds_no_path(project):
    assert "paths" not in call_fields("shell", command="./settings --help")


@pytest.mark.parametrize(
    ("entry", "params", "expected"),
    [
        ("shell", {"cmd": ["sh", "-c", "rm x"], "cwd": "/"}, {"command": "sh -c 'rm x'", "cwd": "/"}),
        ("fetch", {"url": "https://example.com"}, {"urls": ["https://example.com"]}),
        (
            {"kind": "write", "paths": ["a", "b.c"]},
            {"a": ["x", "y"], "b": {"c": "z"}},
            {"paths": list("xyz")},
        ),
        ("read", {"unexpected": "x"}, {}),
    ],
)
def test_the_tools_option_says_where_the_fields_come_from(project, entry, params, expected):
    found = ToolKind("tool", entry).describe(params)
    del found["kind"]
    assert found == {"cwd": str(project), "home": str(project)} | expected


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        ({"status": "pending", "review_id": "r1"}, "exactly the same arguments; it will run once review r1"),
        ({"status": "blocked", "review": "rejected"}, "a person reviewed and rejected it"),
        ({"status": "blocked", "review": "lapsed"}, "lapsed with no answer"),
        ({"status": "blocked", "reason": "Too many", "retry_after": 1.2}, "Too many. (Retry after 2 s.)"),
        ({"status": "unavailable", "reason": "Redis is down."}, "could not check it. Reason: Redis is down."),
    ],
)
def test_the_model_can_tell_refusals_apart(verdict, words):
    assert words in refusal(verdict)


@pytest.mark.parametrize("module", ["hookbus.adapters.refusals", "hookbus.adapters.tool_kinds"])
def test_the_modules_that_coding_agents_share_import_nothing_more(module):
    program = f"import sys; had = {{*sys.modules}}; import {module}; print(*{{*sys.modules}} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sorted(loaded) == ["hookbus", "hookbus.adapters", module]
