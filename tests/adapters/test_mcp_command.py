"""`hookbus mcp` as a process, with the hooks inside it."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.adapters.loops import SHOP_SERVER
from tests.support import wait_until
from tests.support.docs import ROOT

HOOKS = """
import os, time
from tests.adapters.shop_hooks import hooks

@hooks.on("before_tool_call")
def talkative(event):
    print("a hook prints", event.source, event.get("kind"), event.get("paths"), flush=True)
    while event.get("params").get("hold") and not os.path.exists("release"):
        time.sleep(0.01)
"""


class Client:
    def __init__(self, folder, *options, server=(*SHOP_SERVER, "ran")):
        self.folder = folder
        (folder / "my_hooks.py").write_text(HOOKS)
        (folder / "ran").touch()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "hookbus", "mcp", "--hooks", "my_hooks.py:hooks", *options, "--", *server],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "HOOKBUS_TOKEN": "the-token"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def send(self, message):
        print(
            message if isinstance(message, str) else json.dumps(message), file=self.process.stdin, flush=True
        )

    def ask(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def finish(self):
        """The remaining answers, and what went to standard error."""
        output, errors = self.process.communicate(timeout=60)
        return [json.loads(line) for line in output.splitlines()], errors

    def ran(self):
        return [json.loads(line).get("command") for line in (self.folder / "ran").read_text().splitlines()]


def call(request_id=1, **arguments):
    return {"id": request_id, "method": "tools/call", "params": {"name": "shell", "arguments": arguments}}


def cancel(request_id):
    return {"method": "notifications/cancelled", "params": {"requestId": request_id}}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("proxy"))
    yield client
    client.finish()


def test_other_messages_pass_through_but_tasks_are_not_offered(shared):
    assert shared.ask({"id": "a", "method": "initialize"})["result"]["capabilities"] == {"tools": {}}
    assert shared.ask({"id": 0, "method": "tools/list"})["result"]["tools"][0]["name"] == "shell"


def test_the_server_does_not_get_the_token(shared):
    assert shared.ask(call(command="$HOOKBUS_TOKEN"))["result"]["content"] == [text("*** from None")]


@pytest.mark.parametrize(
    ("line", "code"),
    [("{not json", -32700), ([call(command="x")], -32600), ({"id": 1, "method": "tools/call"}, -32602)],
)
def test_what_cannot_be_checked_is_not_passed_on(shared, line, code):
    assert shared.ask(line)["error"]["code"] == code
    assert "x" not in shared.ran()


@pytest.mark.parametrize(
    "answer",
    [
        {"result": {"content": [text('{"a": "SECRET"}')], "structuredContent": {"a": "SECRET"}}},
        {"result": {"content": [text("SECRET one"), text("two")], "structuredContent": {"a": "SECRET"}}},
        {"result": {"structuredContent": {"a": "SECRET"}}},
        {"result": {"content": [text("no")], "structuredContent": {"a": "SECRET"}, "isError": True}},
        {"error": {"code": 1, "message": "failed", "data": "SECRET"}},
    ],
)
def test_no_part_of_an_answer_escapes_the_hooks(shared, answer):
    read = json.dumps(shared.ask(call(answer=answer)))
    assert "***" in read
    assert "SECRET" not in read


@pytest.mark.parametrize(
    "answer",
    [
        {
            "result": {
                "content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}],
                "_meta": {"a": 1},
            }
        },
        {"result": {"resultType": "input_required", "requestState": "s"}},
        {"error": {"code": -32602, "message": "Unknown tool"}},
    ],
)
def test_an_answer_that_no_hook_changes_arrives_as_it_was(shared, answer):
    assert shared.ask(call("é", answer=answer)) == {"jsonrpc": "2.0", "id": "é", **answer}


@pytest.mark.parametrize("shape", [lambda x: [x], lambda x: {"a": x}, lambda x: {"result": [x]}])
def test_changed_structured_content_keeps_its_shape(shared, shape):
    result = {"content": [text(json.dumps(shape("SECRET")))], "structuredContent": shape("SECRET")}
    assert shared.ask(call(answer={"result": result}))["result"]["structuredContent"] == shape("***")


def test_a_background_task_is_withheld(shared):
    answer = shared.ask(call(answer={"result": {"task": {"taskId": "t"}}}))
    assert "did run, but its output is withheld" in answer["result"]["content"][0]["text"]


def test_a_call_that_waits_holds_up_no_other_and_never_runs_once_cancelled(tmp_path):
    client = Client(tmp_path)
    client.send(call(1, command="held", hold=True))
    client.send(cancel(1))
    client.send(call(2, answer=None))  # which the server never answers
    wait_until(client.ran)
    client.send(cancel(2))
    assert client.ask(call(3, command="pwd"))["id"] == 3
    (tmp_path / "release").touch()
    answers, errors = client.finish()
    assert (answers, client.ran(), errors.count("cancelled")) == ([], [None, "pwd"], 1)


def test_calls_past_the_limit_are_refused_at_once(tmp_path):
    client = Client(tmp_path)
    for number in range(256):
        client.send(call(number, answer=None))
    assert "256 calls are under way" in client.ask(call("more", command="x"))["result"]["content"][0]["text"]
    client.process.terminate()
    client.finish()


def test_piped_calls_are_answered_and_stray_prints_go_to_standard_error(tmp_path):
    client = Client(tmp_path, "--source", "shop", "--tool", "shell=read:command")
    client.send(call(command="notes.txt"))
    [answer], errors = client.finish()
    assert (answer["result"]["content"], client.process.returncode) == ([text("*** from notes.txt")], 0)
    assert sorted(errors.splitlines()) == ["Shop server starting", "a hook prints shop read ['notes.txt']"]


def test_when_the_server_dies_the_call_is_answered_and_its_status_is_the_proxys(tmp_path):
    client = Client(tmp_path)
    assert "may have run" in client.ask(call(command="exit"))["error"]["message"]
    assert client.process.wait(30) == 7
    assert "Traceback" not in client.finish()[1]


def test_the_server_does_not_outlive_a_terminated_proxy(tmp_path):
    client = Client(
        tmp_path, server=[sys.executable, "-c", "import time; print('{}', flush=True); time.sleep(99)"]
    )
    client.process.stdout.readline()
    [server] = psutil.Process(client.process.pid).children()
    client.process.terminate()
    client.finish()
    assert not server.is_running()


@pytest.mark.parametrize(
    ("options", "words"), [((), "Cannot start ./absent: No such file"), (("--tool", "run"), "NAME=KIND")]
)
def test_wrong_use_gets_a_message_and_status_2(tmp_path, options, words):
    client = Client(tmp_path, *options, server=["./absent"])
    answers, errors = client.finish()
    assert (answers, client.process.returncode) == ([], 2)
    assert words in errors
    assert "Traceback" not in errors
