import copy

import pytest

from tests.adapters.loops import LOOPS
from tests.adapters.shop_hooks import make_hooks


@pytest.fixture(params=LOOPS)
def loop(request):
    return request.param


@pytest.fixture
def hooks():
    return make_hooks()


@pytest.fixture
def events(hooks):
    """Each event as it was published."""
    seen = []
    hooks.on("*", priority=-1)(lambda event: seen.append(copy.deepcopy(event)))
    return seen


@pytest.fixture
def shell():
    """A tool that runs nothing. `shell.ran` lists what it was asked to."""

    def shell(command: str) -> str:
        """Run a command."""
        shell.ran.append(command)
        if command == "fail":
            raise RuntimeError("SECRET from fail")
        return f"SECRET from {command}"

    shell.ran = []
    return shell
