"""Real Redis servers on loopback, started and ended by the tests themselves."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import redis

from hookbus.bus.address import parse_address
from hookbus.bus.clients import make_client
from tests.support.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_program():
    chosen = os.environ.get("HOOKBUS_TEST_SERVER")
    if program := chosen or shutil.which("redis-server") or shutil.which("valkey-server"):
        return program
    from hookbus.embedded.server import find_server

    return find_server()


class RedisServer:
    """`options` are the server's own, such as "--appendonly", "yes". It can be stopped and started again."""

    def __init__(self, folder, *options):
        self.folder, self.options, self.port = Path(folder), [*map(str, options)], free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.process = None

    def command(self):
        listening = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [server_program(), *listening, "--save", "", *self.options]

    def client(self):
        return make_client(parse_address(self.url))

    def start(self):
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log)
        wait_until(self._answers, what="Redis to start")
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        try:
            with self.client() as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False
