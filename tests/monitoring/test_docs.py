import os
import re
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from hookbus.monitoring.prometheus import metrics_text
from hookbus.webhooks import Endpoint
from tests.support.docs import blocks

PAGE = "docs/monitoring.md"


def test_the_commands_run(bus, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace, "PATH": path}
    subprocess.run(["sh", "-ec", "".join(blocks(PAGE, "sh"))], cwd=tmp_path, env=env, check=True, timeout=90)
    [job] = YAML(typ="safe").load(blocks(PAGE, "yaml")[0])["scrape_configs"]
    assert (tmp_path / job["authorization"]["credentials_file"]).read_text().startswith("hb_")


def test_the_rules_name_metrics_that_exist(bus):
    [group] = YAML(typ="safe").load(blocks(PAGE, "yaml")[1])["groups"]
    named = {name for rule in group["rules"] for name in re.findall(r"hookbus_\w+", rule["expr"])}
    text = metrics_text(bus).decode()
    assert named and all(name in text for name in named)


def test_the_receivers_check_tells_a_true_post_from_a_changed_one(receiver):
    exec(blocks(PAGE, "python")[0], page := {})
    Endpoint(receiver.url, b"made up").post("msg_1", {"count": 1}, 30)
    [(_, headers, body, _)] = receiver.posts
    assert page["is_from_hookbus"](b"made up", headers, body)
    assert not page["is_from_hookbus"](b"made up", headers, body.replace(b"1", b"2"))


def test_the_tracing_example_prints_its_spans():
    printed = subprocess.check_output([sys.executable, "-P", "-c", blocks(PAGE, "python")[1]], timeout=60)
    assert b'"handler closed"' in printed and b'"event before_tool_call"' in printed
