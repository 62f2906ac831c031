"""`hookbus gateway` as a real process."""

import json
import os
import subprocess
import uuid

import httpx

from hookbus.access.tokens import create_token
from tests.support.waiting import wait_until
from tests.support.workers import HOOKBUS


class GatewayProcess:
    """Ready once it is made. It takes a free port unless `options` name one."""

    def __init__(self, bus, *options, log_path, env=None, most_files=None):
        self.bus, self.log_path, self._clients = bus, log_path, []
        where = ["--url", bus.url, "--namespace", bus.namespace, "--port", "0"]
        limited = ["sh", "-c", f'ulimit -n {most_files} && exec "$@"', "sh"] if most_files else []
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                [*limited, *HOOKBUS, "gateway", *where, *map(str, options)],
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )
        try:
            self.url = wait_until(self._announced_url, 60, what="the gateway to start")
        except BaseException:
            self.kill()
            raise
        self.port = int(self.url.rpartition(":")[2])

    def token(self, name=None, role="agent", **labels):
        """A new token. Left out, its name is one that no other has."""
        name = name or f"{role}-{uuid.uuid4().hex[:8]}"
        return create_token(self.bus, name, role, labels, by="tests", additional=True)

    def client(self, token=None, **options):
        """An httpx client for this gateway, which is closed with it."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"timeout": 60, "trust_env": False, "verify": False} | options  # loading CAs is slow
        self._clients.append(client := httpx.Client(base_url=self.url, headers=headers, **options))
        return client

    def log(self):
        lines = self.log_path.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def terminate(self):
        """Stop it as an operator would, and return its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        for client in self._clients:
            client.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        print(self.log_path.read_text()[-6000:])

    def _announced_url(self):
        assert self.process.poll() is None, self.log_path.read_text()
        return next((line["url"] for line in self.log() if "url" in line), None)


def start_gateway(bus, folder, *options, env=None):
    """`with start_gateway(bus, tmp_path, "--allow-anonymous") as gateway:` gives its `url` and `token()`."""
    return GatewayProcess(bus, *options, log_path=folder / f"gateway-{uuid.uuid4().hex[:6]}.log", env=env)
