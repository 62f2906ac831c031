import json

import pytest
from click.testing import CliRunner

from hookbus.cli.main import hookbus


@pytest.fixture
def run(bus):
    """Runs a command in this process, which is far quicker than `cli`. `.items` is its JSON output."""

    def run(*arguments, status=0, url=None):
        where = {"HOOKBUS_URL": url or bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
        done = CliRunner().invoke(hookbus, [*map(str, arguments)], env=where, catch_exceptions=False)
        assert done.exit_code == status, done.output
        if "--json" in arguments:
            done.items = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run
