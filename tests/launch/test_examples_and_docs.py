import re
import subprocess

import click
import pytest
from click.testing import CliRunner

from hookbus.cli.main import COMMANDS, hookbus
from tests.support.docs import ROOT, blocks

NAMES = [name for group in COMMANDS.values() for name in group]


def shell(script):
    done = subprocess.run(["bash", "-ec", script], cwd=ROOT, capture_output=True, text=True, timeout=110)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_examples_and_the_page_of_commands_run_as_written(start_up):
    start_up(ROOT / "examples/policy/hooks.yaml")
    (script,) = blocks("examples/README.md", "sh")
    said = shell(script)
    assert all(path.name in script for path in ROOT.glob("examples/*.py"))
    assert "support-agent blocked: only billing may move money" in said
    assert "pay_refund runs with {'amount': 40}\ndrop_database blocked" in said
    assert "19 allowed\n31 blocked" in said
    assert said.count("billing-agent was refused") == 32
    shell("hookbus test examples/policy/hooks.yaml")
    assert "billing-agent is frozen, by" in shell("".join(blocks("docs/commands.md", "sh")))


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_an_example_in_its_help(name):
    command = hookbus.get_command(click.Context(hookbus), name)
    for each in (command, *getattr(command, "commands", {}).values()):
        assert "Example" in each.help


def test_the_docs_explain_every_warning():
    source = (ROOT / "hookbus/monitoring/risks.py").read_text()
    codes = re.findall(r'(?:Risk\(\s*|\(|^    )"([a-z_]+)"(?:, [f"]|,\n|: \()', source, re.MULTILINE)
    codes = {code for code in codes if not code.endswith(("_entries", "_bytes"))}
    page = (ROOT / "docs/monitoring.md").read_text()
    assert len(codes) >= 25
    assert [code for code in codes if f"`{code}`" not in page] == []


def test_every_long_option_of_up_is_a_variable_too():
    options = [each for each in hookbus.get_command(None, "up").params if isinstance(each, click.Option)]
    assert {"--processes", "--port", "--url"} <= {each.opts[0] for each in options}
    assert all(each.envvar == f"HOOKBUS_{each.name.upper()}" for each in options)


def test_a_shell_completes_commands():
    env = {"_HOOKBUS_COMPLETE": "bash_complete", "COMP_WORDS": "hookbus dlq re", "COMP_CWORD": "2"}
    assert CliRunner().invoke(hookbus, env=env).output == "plain,retry\n"
