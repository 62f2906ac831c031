"""What a producer makes of servers that are not quite a gateway."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookbus import Event, Producer
from hookbus.network.http import ResponseParser
from tests.support import free_port

OK = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def server_that_says(response):
    """It reads the start of each request, answers and hangs up. With None, it stays silent."""

    def serve():
        with suppress(OSError):
            while True:
                kept.append(connection := listener.accept()[0])
                connection.recv(65_536)
                if response is not None:
                    connection.sendall(response)
                    connection.close()

    kept = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
    for connection in kept:
        connection.close()


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (None, "unavailable"),
        (b"", "unavailable"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "unavailable"),
        (b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n", "unavailable"),
        (OK + b"Content-Type: application/msgpack\r\nContent-Length: 99\r\n\r\n\x93", "unavailable"),
        (OK + b'Content-Length: 18\r\n\r\n{"blocked": false}', "invalid"),
        (OK + b"Content-Type: application/msgpack\r\n\r\n\x93\x00\xcc\xc8\xc0", "invalid"),
        (b"HTTP/1.1 301 Moved\r\nLocation: /other\r\n\r\n", "invalid"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\nplain HTTP to an HTTPS port", "invalid"),
        (b"HTTP/1.1 500 Oops\r\n\r\n", "invalid"),
        (b"-ERR unknown command\r\n", "invalid"),
    ],
    ids=lambda value: str(value)[:45],
)
def test_only_an_outage_fails_open(response, status):
    timeout = 0.3 if status == "unavailable" else 30
    with (
        server_that_says(response) as url,
        Producer(url, token="t", timeout=timeout, fail_open=True) as producer,
    ):
        result = producer.publish(Event("ping"))

    assert (result.status, result.blocked) == (status, status == "invalid")


def test_a_large_event_that_is_cut_off_does_not_fail_open():
    with server_that_says(b"") as url, Producer(url, token="t", timeout=30, fail_open=True) as producer:
        result = producer.publish(Event("ping", {"blob": bytes(2 << 20)}))

    assert (result.status, result.blocked) == ("invalid", True)


def test_a_gateway_that_is_not_there_blocks_and_is_named():
    with Producer(url := f"http://127.0.0.1:{free_port()}", token="t") as producer:
        result = producer.publish(event := Event("ping", {"a": 1}))

    assert (result.status, result.blocked, event.blocked, result.data) == (
        "unavailable",
        True,
        True,
        {"a": 1},
    )
    assert f"Cannot reach the gateway at {url}: Connection refused" in result.reason


@given(st.lists(st.binary(min_size=1, max_size=40), max_size=4), st.integers(1, 30), st.booleans())
def test_a_body_is_read_whole_however_it_is_cut_up(chunks, step, is_chunked):
    body = b"".join(chunks)
    if is_chunked:
        framed = b"".join(b"%x;note\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
        rest = b"Transfer-Encoding: chunked\r\n\r\n" + framed + b"0\r\nTrailer: 1\r\n\r\n"
    else:
        rest = b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    response, reader, read = b"HTTP/1.1 100 Continue\r\n\r\n" + OK + rest, ResponseParser(), b""

    for start in range(0, len(response), step):
        assert not reader.is_complete
        read += reader.feed(response[start : start + step])

    assert (reader.status, read, reader.leaves_connection_usable) == (200, body, True)
