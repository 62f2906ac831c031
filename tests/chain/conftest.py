import asyncio

import pytest

from hookbus import HookManager


@pytest.fixture
def hooks():
    return HookManager()


@pytest.fixture(params=["publish", "apublish"])
def publish(request, hooks):
    """Both ways in, which must follow the same rules."""
    return hooks.publish if request.param == "publish" else lambda event: asyncio.run(hooks.apublish(event))
