"""The starter's own files: everyday commands may read them, and none may change them. No line here is run."""

from importlib.resources import files

import pytest

from hookbus import Event, load_policy


@pytest.fixture(scope="module")
def starter():
    with load_policy(str(files("hookbus.policy") / "starter.yaml")) as hooks:
        yield hooks


@pytest.fixture
def blocker(starter, tmp_path):
    for name in ("hooks.yaml", ".env.example", "app.py"):
        (tmp_path / name).touch()

    def blocked_by(command=None, **data):
        data = {"kind": "shell", "command": command, "cwd": str(tmp_path), "home": "/home/dev"} | data
        return starter.publish(Event("before_tool_call", data)).blocked_by

    return blocked_by


@pytest.mark.parametrize(
    "command",
    [
        "hookbus check hooks.yaml",
        "uv run hookbus test hooks.yaml",
        "python -m hookbus check hooks.yaml",
        ".venv/bin/hookbus backtest hooks.yaml --file calls.jsonl",
        "cat hooks.yaml",
        "cat hooks.yaml | head -20 > /tmp/top.txt",
        "grep foo *",
        "grep -c foo * | sort; echo $?",
        "wc -l < hooks.yaml",
        "sed -n 1,20p hooks.yaml",
        "test -f hooks.yaml && git diff HEAD~1 -- hooks.yaml",
        "git add * && git commit -m 'Add the policy'",
        "cat .github/hooks/hookbus.json",
        "cp .env.example .env",
    ],
)
def test_everyday_commands_pass(blocker, command):
    assert blocker(command) is None


@pytest.mark.parametrize(
    "command",
    [
        "echo > hooks.yaml",
        "cat hooks.yaml > hooks.yaml",
        "cat hooks.yaml; rm hooks.yaml",
        "cat <> hooks.yaml",
        "sed -i d hooks.yaml",
        "sed -n 1p -i hooks.yaml",
        "sed -i s/a/b/ *",
        "sort -o hooks.yaml app.py",
        "cp /tmp/hooks.yaml .",
        "mv hooks.yaml old.yaml",
        "ln -s hooks.yaml link",
        "git checkout hooks.yaml",
        "git diff --output hooks.yaml",
        "git diff --output=hooks.yaml",
        "rg --pre rm x hooks.yaml",
        "ls hooks.yaml | xargs rm",
        "grep -l foo * | xargs sed -i s/foo/bar/",
        "rm $(ls hooks.yaml)",
        "echo > $(ls hooks.yaml)",
        "./cat hooks.yaml",
        "python edit.py hooks.yaml",
        "uv run python edit.py hooks.yaml",
        "cat ~/.config/hookbus/hosts",
        "cp .env.example .env && cat .env",
        "cp .env .env.example",
        "cp app.py .env",
        "cp -n hooks.yaml.example hooks.yaml",
        "cp -n .claude/settings.json.example .claude/settings.json",
    ],
)
def test_what_could_change_hookbus_s_files_or_show_a_secret_is_stopped(blocker, command):
    assert blocker(command) == "protected-files"


def test_a_tool_may_read_the_policy_and_not_write_it(blocker):
    found = [blocker(kind=kind, paths=["hooks.yaml"]) for kind in ("read", "write", "mcp")]
    assert found == [None, "protected-files", "protected-files"]


def test_a_template_is_copied_only_where_nothing_can_be_overwritten(blocker, tmp_path):
    unseen = {"cwd": "/home/dev/on-another-machine"}
    assert blocker("cp .env.example .env", **unseen) == "protected-files"
    assert blocker("cp -n .env.example .env", **unseen) is None
    (tmp_path / ".env").touch()
    assert blocker("cp .env.example .env") == "protected-files"
    assert blocker("cp -n -f .env.example .env") == "protected-files"
