import pytest

from hookbus.adapters.tool_kinds import ToolKind


@pytest.mark.parametrize(
    ("params", "line"),
    [
        ({"command": ["git", "status"]}, "git status"),
        ({"command": ["git", "commit", "-m", "a; b"]}, "git commit -m 'a; b'"),
        ({"command": ["cd app", "rm -rf src"]}, "cd app\nrm -rf src"),
        ({"commands": ["ls", "reboot"]}, "ls\nreboot"),
        ({"command": ["echo", "rm -rf src"]}, "echo 'rm -rf src'"),
        ({"command": ["/my tools/git", "push"]}, "/my tools/git\npush\n'/my tools/git' push"),
    ],
)
def test_a_list_is_sent_as_arguments_as_lines_or_in_doubt_as_both(params, line):
    assert ToolKind("terminal", "shell").describe(params)["command"] == line
