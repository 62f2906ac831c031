import sys
import textwrap

import pytest


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a policy puts its folder on `sys.path`."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def write(tmp_path):
    """`write(text)` makes hooks.yaml, and `write(text, name)` any other file."""

    def write(text, name="hooks.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def policy(write):
    """`policy(hook, …)` makes hooks.yaml, with the first hook on line 3 and one to a line."""
    return lambda *hooks, more="": write("version: 1\nhooks:\n" + "".join(f"  - {h}\n" for h in hooks) + more)
