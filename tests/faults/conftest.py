import pytest


@pytest.fixture
def report(request, capsys):
    """Shows a figure whether or not the test passes."""

    def show(text):
        with capsys.disabled():
            print(f"\n{request.node.name}: {text}")

    return show
