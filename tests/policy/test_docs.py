import os
import subprocess
import sys
from pathlib import Path

from hookbus.policy.checking import problems_of
from hookbus.policy.policy import Policy
from tests.support.docs import blocks


def run(command, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_examples_on_the_page_of_policies_run_as_they_stand(write, tmp_path):
    page = "docs/policies.md"
    shop, conditions = blocks(page, "yaml")
    write(shop, "shop.yaml")
    assert problems_of(Policy(write(conditions, "conditions.yaml"))) == []
    run(["sh", "-ec", "".join(blocks(page, "sh"))], tmp_path)
    run([sys.executable, "-c", *blocks(page, "python")], tmp_path)


def test_the_examples_on_the_page_of_teams_run_as_they_stand(write, tmp_path):
    for text, name in zip(blocks("docs/teams.md", "yaml"), ("company", "payments"), strict=True):
        write(text, f"policy/{name}.yaml")
    run(["sh", "-ec", *blocks("docs/teams.md", "sh")], tmp_path)
