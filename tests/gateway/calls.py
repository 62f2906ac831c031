"""Short ways to call a gateway."""

import socket

from hookbus.network.http import ResponseParser

PUBLISH = "/api/hook/publish"
REFUND = {"tool": "refund", "params": {"amount": 900}}


def publish(client, event_name="ping", data=None, **fields):
    return client.post(PUBLISH, json={"event_name": event_name, "data": data or {}, "timeout": 30} | fields)


def waiting_review_of(reviewer, source):
    waiting = reviewer.get("/api/reviews").json()["reviews"]
    return next((review["review_id"] for review in waiting if review["source"] == source), None)


def connect(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), 30)


def read_response(connection):
    reader, body = ResponseParser(), b""
    while not reader.is_complete:
        body += reader.feed(connection.recv(65_536))
    return reader.status, body
