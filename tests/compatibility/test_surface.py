import ast
import re

import click
import pytest

from tests.compatibility.promises import breaks, parse, promised
from tests.compatibility.python_surface import PUBLIC_MODULES, describe
from tests.compatibility.surface import command_lines, surface_lines
from tests.support.docs import ROOT


def test_nothing_that_was_promised_has_gone(bus):
    assert "hookbus.Producer.publish() > event" in promised()
    assert breaks(promised(), parse(surface_lines(bus))) == []


def released(event, timeout=5, *, wait=0): ...
def with_more(event, timeout=5, retries=0, *, wait=0, trace=None): ...
def more_lenient(event=None, timeout=5, wait=0): ...
def renamed(event, seconds=5, *, wait=0): ...
def moved(event, retries=0, timeout=5, *, wait=0): ...
def keyword_only(event, *, timeout=5, wait=0): ...
def other_default(event, timeout=1, *, wait=0): ...
def more_demanding(event, timeout=5, *, wait=0, source): ...
async def awaited(event, timeout=5, *, wait=0): ...


@pytest.mark.parametrize(
    ("later", "found"),
    [
        (with_more, []),
        (more_lenient, []),
        (renamed, ["publish() > timeout is gone"]),
        (moved, ["publish() > timeout has lost: position 2"]),
        (keyword_only, ["publish() > timeout has lost: position 2"]),
        (other_default, ["publish() > timeout has lost: default 5"]),
        (more_demanding, ["publish() > source is now required"]),
        (awaited, ["publish() has lost: plain"]),
    ],
)
def test_a_changed_function_is_a_break_only_if_a_caller_would_notice(later, found):
    assert breaks(parse(describe("publish", released)), parse(describe("publish", later))) == found


def test_a_command_breaks_when_a_flag_or_its_variable_goes_and_not_when_one_comes():
    def command(*options):
        return parse(command_lines("up", click.Command("up", params=list(options))))

    port = click.Option(["--port"], envvar="HOOKBUS_PORT")
    assert breaks(command(port), command(port, click.Option(["--host"]))) == []
    assert breaks(command(port), command()) == ["up > --port is gone"]
    assert breaks(command(port), command(click.Option(["--port"]))) == [
        "up > --port has lost: variable HOOKBUS_PORT"
    ]


def test_a_removal_from_the_real_code_is_found(bus, monkeypatch):
    from hookbus import HookManager
    from hookbus.cli import main
    from hookbus.handlers import BUILT_INS
    from hookbus.policy.format import HOOK
    from tests.compatibility import surface

    monkeypatch.delattr(HookManager, "close")
    monkeypatch.delitem(main._MODULES, "demo")
    monkeypatch.setattr(surface, "ROUTES", [each for each in surface.ROUTES if each.path != "/metrics"])
    monkeypatch.delitem(HOOK.keys, "unless")
    monkeypatch.delitem(BUILT_INS, "words")
    gone = (
        "hookbus.HookManager.close()",
        "hookbus demo",
        "GET /metrics",
        "policy: a hook > unless",
        "use: words",
    )
    assert {f"{name} is gone" for name in gone} <= set(breaks(promised(), parse(surface_lines(bus))))


def test_the_docs_and_examples_import_only_what_is_public():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").rglob("*.py")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    statements = re.findall(r"^ *((?:from|import) hookbus(?:.*\([^)]*\)|.*))", text, re.MULTILINE)
    names = {name.removesuffix("()") for name in promised()} | {*PUBLIC_MODULES}
    used = {
        f"{node.module}.{each.name}" if isinstance(node, ast.ImportFrom) else each.name
        for node in ast.parse("\n".join(statements)).body
        for each in node.names
    }
    assert used and used - names == set()
