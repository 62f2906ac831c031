import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks

PAGE = "docs/gateway.md"


@pytest.fixture
def run(gateway, token):
    variables = {
        "HOOKBUS_URL": gateway.bus.url,
        "HOOKBUS_NAMESPACE": gateway.bus.namespace,
        "HOOKBUS_GATEWAY": gateway.url,
        "HOOKBUS_TOKEN": token,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
    }

    def run(language, *command):
        options = {"env": os.environ | variables, "text": True, "timeout": 60}
        return [subprocess.check_output([*command, block], **options) for block in blocks(PAGE, language)]

    return run


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_shell_examples_run(run):
    published, administered = run("sh", "sh", "-ec")

    assert '"status": "allowed"' in published and '"source": "billing-agent"' in published
    assert re.search("platform-team +unfreeze", administered)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_node_example_runs(run):
    assert run("js", "node", "--input-type=module", "-e") == ["Refused: No shell here\n"]


def test_the_python_example_runs(run, source):
    assert run("python", sys.executable, "-P", "-c") == [f"allowed {source}\n"]
