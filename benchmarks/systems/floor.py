"""The floor: the Redis commands that the job needs, over a bare socket, with no feature at all."""

import socket
from contextlib import closing
from time import perf_counter
from urllib.parse import urlsplit

import hiredis
import msgpack

from benchmarks.workload import CALLERS, WARM_UP, check, decide, one_caller, tool_call

# For each (id, verdict): acknowledge, record, reply and delete.
FINISH = """
local events, results, replies = KEYS[1], KEYS[2], KEYS[3]
for at = 1, #ARGV, 2 do
  local id, verdict = ARGV[at], ARGV[at + 1]
  if redis.call('XACK', events, 'g', id) == 1 then
    redis.call('XADD', results, 'MAXLEN', '~', '100000', '*', 'v', verdict)
    redis.call('XADD', replies, 'MAXLEN', '~', '1000', '*', 'v', verdict)
    redis.call('XDEL', events, id)
  end
end
"""


class Socket:
    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self._socket = socket.create_connection((address.hostname, address.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._replies = hiredis.Reader()

    def send(self, *commands: tuple) -> list:
        """All in one write. Gives the last one's reply."""
        self._socket.sendall(b"".join(map(hiredis.pack_command, commands)))
        for _ in commands:
            while (reply := self._replies.gets()) is False:
                # A larger buffer would cost the floor an mmap for each read.
                if not (received := self._socket.recv(1 << 16)):
                    raise ConnectionError("Redis has gone.")
                self._replies.feed(received)
        return reply

    def close(self) -> None:
        self._socket.close()


class Client(Socket):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.send(("DEL", "replies"))
        self.sent, self.answered, self._last_reply = 0, 0, b"0"

    def exchange(self, in_flight: int) -> None:
        """Send calls until so many are in flight, and take the verdicts that are there."""
        numbers = range(self.sent, self.answered + in_flight)
        adds = [("XADD", "events", "*", "e", msgpack.packb(tool_call(number))) for number in numbers]
        self.sent += len(adds)
        [[_, replies]] = self.send(*adds, ("XREAD", "BLOCK", 0, "STREAMS", "replies", self._last_reply))
        self._last_reply = replies[-1][0]
        for _, (_, packed) in replies:
            verdict = msgpack.unpackb(packed)
            check(self.answered, verdict["blocked"], verdict["data"])
            self.answered += 1

    def rate(self, seconds: float) -> float:
        before, start = self.answered, perf_counter()
        self.exchange(CALLERS)
        while perf_counter() < start + seconds:
            self.exchange(CALLERS)
        while self.answered < self.sent:
            self.exchange(0)
        return (self.answered - before) / (perf_counter() - start)


def serve(url: str) -> None:
    redis = Socket(url)
    redis.send(("XGROUP", "CREATE", "events", "g", 0, "MKSTREAM"))
    finish = ("EVALSHA", redis.send(("SCRIPT", "LOAD", FINISH)), 3, "events", "results", "replies")
    read = ("XREADGROUP", "GROUP", "g", "c", "COUNT", 256, "BLOCK", 0, "STREAMS", "events", ">")
    [[_, entries]] = redis.send(read)
    while True:
        verdicts = []
        for entry_id, (_, packed) in entries:
            verdicts += entry_id, msgpack.packb(decide(msgpack.unpackb(packed)))
        [[_, entries]] = redis.send((*finish, *verdicts), read)


def alone(url: str, seconds: float) -> list[float]:
    with closing(Client(url)) as client:
        return one_caller(lambda _: client.exchange(1), seconds)


def crowd(url: str, seconds: float) -> float:
    with closing(Client(url)) as client:
        client.rate(seconds * WARM_UP)
        return client.rate(seconds)
