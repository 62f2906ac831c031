import os
import subprocess
import sys
from pathlib import Path

from hookbus.policy.checking import problems_of
from hookbus.policy.policy import Policy
from tests.support.docs import blocks

PAGE = "docs/policies.md"


def test_the_examples_on_the_page_run_as_they_stand(write, tmp_path):
    shop, conditions, deploys = blocks(PAGE, "yaml")
    guards, in_one_process = blocks(PAGE, "python")
    for text, name in ((shop, "shop.yaml"), (deploys, "deploys.yaml"), (guards, "guards.py")):
        write(text, name)
    assert problems_of(Policy(write(conditions, "conditions.yaml"))) == []
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (["sh", "-ec", "".join(blocks(PAGE, "sh"))], [sys.executable, "-c", in_one_process]):
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
