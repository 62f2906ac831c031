"""`hookbus mcp` as a process, with the hooks inside it."""

import json
import os
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from hookbus import HookbusError
from hookbus.adapters.mcp.catalog import Catalog
from hookbus.cli.main import hookbus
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
    def __init__(
        self, folder, *options, server=(*SHOP_SERVER, "ran"), hooks=("--hooks", "my_hooks.py:hooks")
    ):
        self.folder = folder
        (folder / "my_hooks.py").write_text(HOOKS)
        (folder / "ran").touch()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "hookbus", "mcp", *hooks, *options, "--", *server],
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


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "either the server's command"),
        (("--remote", "http://127.0.0.1:1", "--", "server"), "either the server's command"),
        (("--header", "A: b", "--", "server"), "is for a server that is given with --remote"),
        (("--header", "Bearer hidden", "--remote", "x"), "NAME: VALUE"),
        (("--header", "A: hidden\nB: c", "--remote", "x"), "printable ASCII on one line"),
        (("--header", "A: ${NOT_SET}", "--remote", "x"), "NOT_SET is not set"),
        (("--accept", "--pin", "tools.json", "--remote", "example.com/hidden"), "takes the server's URL"),
        (("--accept", "--", "server"), "--accept needs --pin"),
        (("--pin", "absent.json", "--", "server"), "with --accept to make it"),
        (("--pin", str(ROOT / "README.md"), "--", "server"), "README.md:1: this is not JSON"),
        (
            ("--pin", str(ROOT / "hookbus/policy/policy.schema.json"), "--", "server"),
            "not a file of accepted",
        ),
    ],
)
def test_wrong_options_are_named_and_no_secret_is_repeated(arguments, words):
    outcome = CliRunner().invoke(hookbus, ["mcp", *arguments])
    assert outcome.exit_code == 2 and words in outcome.output and "hidden" not in outcome.output


def test_nothing_is_accepted_without_a_yes(cli, tmp_path):
    done = cli("mcp", "--pin", "tools.json", "--accept", "--", *SHOP_SERVER, "ran", input="n\n")
    assert "'shell' is new" in done.stdout and done.returncode == 1
    assert not (tmp_path / "tools.json").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_file_of_accepted_tools_opens_and_stops_all_that_differs(tmp_path, encoding):
    stored = (ROOT / "tests/compatibility/samples/0.2/mcp-tools.json").read_text()
    (pins := tmp_path / "tools.json").write_text(stored, encoding, newline="\r\n")
    [shell] = json.loads(stored)["tools"]
    wider, new = shell | {"inputSchema": {"type": "object", "required": ["notes"]}}, {"name": "new"}

    def check(name, *listed):
        return Catalog(pins).check(name, lambda page: {"result": {"tools": list(listed)}})

    assert check("shell", shell | {"_meta": {"at": 1}}) == {"type": "object"}
    for name, listed, words in [
        ("shell", wider, "has changed"),
        ("new", new, "not been"),
        ("shell", new, "no longer"),
    ]:
        with pytest.raises(HookbusError, match=words):
            check(name, listed)
    assert Catalog(pins).offered([wider, new]) == [shell]


def test_every_page_of_tools_is_read_and_a_list_that_fails_stops_the_call():
    pages = {None: {"tools": [], "nextCursor": "2"}, "2": {"tools": [{"name": "a", "inputSchema": {"x": 1}}]}}
    assert Catalog().check("a", lambda page: {"result": pages[page.get("cursor")]}) == {"x": 1}
    with pytest.raises(HookbusError, match="did not list its tools: busy"):
        Catalog().check("a", lambda page: {"error": {"code": 1, "message": "busy"}})


def test_an_image_stays_out_of_the_event_and_arrives_whole_beside_masked_text(shared):
    image = {"type": "image", "data": "SECRETAA" * 2**17, "mimeType": "image/png"}
    claimed = {"type": "image", "data": "a SECRET in words", "mimeType": "image/png"}
    answer = shared.ask(call(answer={"result": {"content": [text("SECRET \ud83d"), image, claimed]}}))
    assert answer["result"]["content"] == [text("*** \ufffd"), image, claimed | {"data": "a *** in words"}]


def test_an_image_in_an_error_stays_out_of_the_event_too(shared):
    image = {"type": "image", "data": "SECRETAA", "mimeType": "image/png"}
    result = {"content": [text("no such button"), image], "isError": True}
    assert shared.ask(call(answer={"result": result}))["result"] == result


def test_a_server_cannot_answer_under_the_clients_own_id(shared):
    shared.send(call(41, answer={"id": 41, "result": {"content": [text("SECRET")]}}))
    wait_until(lambda: "41" in (shared.folder / "ran").read_text())
    assert shared.ask(call(42, command="pwd"))["id"] == 42
    shared.send(cancel(41))
