import json
import re
import time
import urllib.request
from contextlib import ExitStack

import psutil
import pytest

from hookbus.gateway.allowances import Allowance, Hold
from hookbus.gateway.responses import HttpError
from hookbus.gateway.settings import Settings
from tests.gateway.calls import PUBLISH, connect, publish, read_response
from tests.support import wait_until
from tests.support.gateways import GatewayProcess, start_gateway


@pytest.fixture
def agent(strict_gateway, token):
    return strict_gateway.client(token)


def head(token, length):
    headers = f"Authorization: Bearer {token}\r\nContent-Length: {length}"
    return f"POST {PUBLISH} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


def test_a_huge_body_is_refused_before_it_is_sent(strict_gateway, token):
    with connect(strict_gateway) as connection:
        connection.sendall(head(token, 10**12))
        code, body = read_response(connection)

    assert code == 413
    assert "--max-body" in json.loads(body)["error"]


def test_a_huge_body_with_no_stated_length_is_refused_and_the_connection_goes_on(agent):
    assert agent.post(PUBLISH, content=(b" " * 1024 for _ in range(200))).status_code == 413
    assert publish(agent).status_code == 200


@pytest.mark.parametrize(("is_known", "code"), [(True, 413), (False, 401)])
def test_a_caller_that_sends_all_before_it_reads_gets_its_refusal_and_no_reset(
    gateway, token, is_known, code
):
    headers = {"Authorization": f"Bearer {token if is_known else 'wrong'}"}
    request = urllib.request.Request(gateway.url + PUBLISH, b" " * (17 << 20), headers)

    with pytest.raises(urllib.error.HTTPError) as refused:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)

    with refused.value as answer:
        assert (answer.code, json.load(answer)["blocked"]) == (code, True)


def test_a_gateway_that_is_short_of_files_says_so_and_recovers(served_bus, token, tmp_path):
    def logged(words):
        return any(words in line["message"] for line in gateway.log())

    with (
        GatewayProcess(served_bus, log_path=tmp_path / "log", most_files=100) as gateway,
        ExitStack() as held,
    ):
        assert logged("limit on open files")
        connections = [held.enter_context(connect(gateway)) for _ in range(76)]
        connections[-1].sendall(head(token, 0))
        code, body = read_response(connections[-1])
        assert (code, b"ulimit -n" in body) == (429, True)
        wait_until(lambda: logged("Refused a connection"))

        psutil.Process(gateway.process.pid).rlimit(psutil.RLIMIT_NOFILE, (20, 100))
        wait_until(lambda: logged("Out of file descriptors"))
        psutil.Process(gateway.process.pid).rlimit(psutil.RLIMIT_NOFILE, (100, 100))
        held.close()
        wait_until(lambda: publish(gateway.client(token)).status_code == 200)


def test_a_large_batch_is_refused_whole(agent):
    answer = agent.post("/api/hook/batch", json={"events": [{"event_name": "ping"}] * 6})

    assert (answer.status_code, answer.json()["blocked"]) == (413, True)


def test_callers_that_stall_are_dropped_while_a_slow_verdict_is_not(strict_gateway, token, tmp_path):
    event = {"event_name": "gate", "data": {"path": str(tmp_path / "open")}, "timeout": 30}
    body = json.dumps(event).encode()
    beginnings = [head(token, len(body)) + body, b"", b"POST /api/hook/pub", head(token, 100) + b"{"]
    patient, *stalled = connections = [connect(strict_gateway) for _ in beginnings]
    for connection, beginning in zip(connections, beginnings, strict=True):
        connection.sendall(beginning)

    for connection in stalled:
        with connection:
            assert read_response(connection)[0] == 408
            assert connection.recv(1) == b""
    (tmp_path / "open").touch()
    with patient:
        assert read_response(patient)[0] == 200


@pytest.mark.slow
def test_a_caller_that_never_reads_its_answer_is_dropped(served_bus, token, tmp_path):
    body = json.dumps({"event_name": "ping", "data": {"text": "\0" * 2_500_000}, "timeout": 30}).encode()
    with start_gateway(served_bus, tmp_path, "--read-timeout", 2) as gateway, connect(gateway) as connection:
        connection.sendall(head(token, len(body)) + body)
        assert connection.recv(12) == b"HTTP/1.1 200"

        server, ours = psutil.Process(gateway.process.pid), connection.getsockname()
        wait_until(lambda: ours not in [each.raddr for each in server.net_connections()])


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET /healthz HTTP/1.1\r\nPadding: " + b"x" * 66_000, 431),
        (b"GET /healthz HTTP/1.1\r\nPadding: " + b"x" * 66_000 + b"\r\n\r\n", 431),
        (b"hello\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        ("GET /é HTTP/1.1\r\n\r\n".encode(), 400),
    ],
    ids=["endless headers", "large headers", "not HTTP", "a tunnel", "an unquoted path"],
)
def test_what_is_no_sane_request_is_refused_in_json(gateway, sent, code):
    with connect(gateway) as connection:
        connection.sendall(sent)
        status, body = read_response(connection)

    assert (status, json.loads(body)["success"]) == (code, False)


@pytest.mark.parametrize("step", [7, 10_000], ids=["in pieces", "at once"])
def test_pipelined_requests_of_every_framing_are_answered_in_order(gateway, token, step):
    body = b'{"event_name": "ping", "timeout": 30}'
    offer = b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
    chunked = head(token, 0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    chunks = b"5\r\n%b\r\n%x\r\n%b\r\n0\r\nTrailer: 1\r\n\r\n" % (body[:5], len(body) - 5, body[5:])
    requests = [
        (head(token, len(body)) + body, b"200"),
        (b"HEAD /healthz HTTP/1.1\r\n\r\n", b"200"),
        (head("wrong", len(body)) + body, b"401"),
        (chunked + chunks, b"200"),
        (chunked.replace(b"\r\n\r\n", offer) + chunks, b"200"),
        (b"GET /missing HTTP/1.0\r\n\r\n", b"404"),
    ]
    sent = b"".join(request for request, _ in requests)

    with connect(gateway) as connection, connection.makefile("rb") as answers:
        for start in range(0, len(sent), step):
            connection.sendall(sent[start : start + step])
            time.sleep(0.001)
        assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [code for _, code in requests]


def test_a_stalled_request_is_dropped_once_the_one_before_it_is_answered(strict_gateway, token):
    with connect(strict_gateway) as connection, connection.makefile("rb") as answers:
        connection.sendall(head(token, 2) + b"{}GET /hea")
        assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"400", b"408"]


def test_an_answer_with_no_body_is_sent_at_once(agent):
    assert agent.head("/healthz").status_code == 200


def test_a_caller_that_expects_100_continue_gets_it(gateway, token):
    with connect(gateway) as connection:
        connection.sendall(head(token, 2).replace(b"\r\n\r\n", b"\r\nExpect: 100-continue\r\n\r\n"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{}")
        assert read_response(connection)[0] == 400


def test_a_token_past_its_rate_is_told_when_to_return_and_others_go_on(strict_gateway, agent):
    batch = {"events": [{"event_name": "ping"}] * 5, "timeout": 30}
    answers = (agent.post("/api/hook/batch", json=batch) for _ in range(200))
    refused = next(answer for answer in answers if answer.status_code != 200)

    assert (refused.status_code, refused.headers["retry-after"], refused.json()["blocked"]) == (
        429,
        "1",
        True,
    )
    assert publish(strict_gateway.client(strict_gateway.token())).status_code == 200
    time.sleep(refused.json()["retry_after"])
    assert publish(agent).status_code == 200


def test_a_batch_larger_than_the_burst_passes_once_and_leaves_a_debt():
    allowance = Allowance(Settings(rate=1))
    allowance.spend(1)
    allowance.spend(100, paid=1)

    with pytest.raises(HttpError) as refused:
        allowance.spend(1)
    assert refused.value.fields["retry_after"] > 90


def test_a_tokens_unanswered_requests_hold_a_bounded_amount_of_memory():
    allowance = Allowance(Settings())
    first, second = Hold(allowance), Hold(allowance)
    first.add(allowance.room)

    with pytest.raises(HttpError, match="unanswered"):
        second.add(1)
    first.release()
    second.add(1)
    assert allowance.held == 1
