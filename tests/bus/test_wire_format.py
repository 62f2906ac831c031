import os
import subprocess
import sys

import pytest

from tests.support.docs import blocks
from tests.support.streams import recorded

HOOKS = """
from hookbus import HookManager
hooks = HookManager()

@hooks.on("before_tool_call")
def check(event):
    event.set("checked_for", event.source)
    del event.data["params"]
"""


def test_a_bare_client_gets_its_verdict_from_the_page_alone(bus, start_worker, tmp_path):
    if bus.address.scheme != "redis":
        pytest.skip("the page's example is for a single server")
    [example] = blocks("docs/wire-format.md", "python")
    assert "import hookbus" not in example
    (tmp_path / "own.py").write_text(HOOKS)
    start_worker(f"{tmp_path}/own.py:hooks")
    env = os.environ | {"HOOKBUS_URL": bus.url.partition("?")[0], "HOOKBUS_NAMESPACE": bus.namespace}
    printed = subprocess.check_output([sys.executable, "-c", example], env=env, text=True)
    assert printed == "go ahead {'tool': 'pay_refund', 'checked_for': 'billing-agent'}\n"
    assert [(result.status, result.source) for result in recorded(bus)] == [("allowed", "billing-agent")]
