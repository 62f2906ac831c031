import pytest

from tests.support.tools import tool


@pytest.fixture(
    scope="module",
    params=["redis-7", *(pytest.param(name, marks=pytest.mark.long) for name in ("redis-8", "valkey-9"))],
)
def each_server(request):
    """Runs a test once for each supported server: whatever it starts is then that one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOKBUS_TEST_SERVER", str(tool(request.param)))
        yield request.param
