"""The slips of a first hour each get a message that names the cause."""

import sys
from importlib.util import find_spec

import pytest
from click import unstyle
from click.testing import CliRunner

from hookbus import ConfigError
from hookbus.cli.main import hookbus
from hookbus.cli.output import table_row, width_of
from hookbus.embedded.server import find_server
from tests.support.gateways import start_gateway


def said(*arguments, status):
    done = CliRunner().invoke(hookbus, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.mark.parametrize(("typed", "meant"), [("stauts", "status"), ("Init", "init"), ("help", "--help")])
def test_a_misspelt_command_gets_the_nearest(typed, meant):
    assert f"Did you mean {meant!r}?" in said(typed, status=2)


def test_a_command_that_needs_no_bus_takes_a_url_and_does_not_offer_it(tmp_path):
    said("init", str(tmp_path), "--url", "redis://127.0.0.1:1", "--namespace", "a", status=0)
    assert "--url" not in said("init", "--help", status=0)


def test_a_misspelt_hook_is_logged_and_an_event_that_no_hook_saw_is_pointed_out(bus, start_worker, tmp_path):
    hooks = "[{name: a, event: before_tool_cal, use: block}, {name: b, event: agent_stop, use: audit}]"
    (tmp_path / "hooks.yaml").write_text(f"{{version: 1, hooks: {hooks}}}")
    worker = start_worker(tmp_path / "hooks.yaml")
    assert "Did you mean 'before_tool_call'?" in worker.log_path.read_text()
    where = ("--url", bus.url, "--namespace", bus.namespace, "--timeout", "30")
    assert "No hook applies" in said("publish", "before_tool_call", *where, status=0)
    assert "No hook applies" not in said("publish", "agent_stop", *where, status=0)


def test_a_gateway_taken_for_redis_or_asked_with_no_token_says_so(bus, tmp_path):
    with start_gateway(bus, tmp_path) as gateway:
        assert "answers in HTTP" in said("status", "--url", gateway.url.replace("http", "redis"), status=3)
        assert "HOOKBUS_TOKEN" in said("publish", "x", "--url", gateway.url, "--timeout", "30", status=2)


@pytest.mark.skipif(not find_spec("rattler"), reason="needs the embedded extra")
def test_a_home_that_cannot_be_written_is_not_blamed_on_the_network(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # even root can make no folder in it
    monkeypatch.setenv("HOOKBUS_HOME", str(tmp_path / "file"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match="Set HOOKBUS_HOME"):
        find_server()


@pytest.mark.parametrize("columns", [40, 60, 80, 120])
def test_a_row_fits_a_narrow_terminal_and_keeps_its_ids_whole(columns, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    row = ["2026-01-05 09:30:00", "blocked", "before_tool_call", "billing-agent", "f" * 32, "退款 " * 60]
    text = unstyle(table_row(row, [*map(len, row[:-1])]))
    assert max(map(width_of, text.splitlines())) <= columns
    assert all(cell in text for cell in row[:-1]) and "退款 " * 4 in text
