"""`hookbus worker` as a real process."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from hookbus.bus.fleet import live_workers
from tests.support.waiting import wait_until

HOOKBUS = [sys.executable, "-P", "-m", "hookbus"]


class WorkerProcess:
    """A supervisor and the processes under it."""

    def __init__(self, bus, hooks, *options, log_path, env=None):
        self.bus, self.log_path, options = bus, log_path, [*map(str, options)]
        self.count = int(options[options.index("--processes") + 1]) if "--processes" in options else 1
        command = [*HOOKBUS, "worker", str(hooks), "--url", bus.url, "--namespace", bus.namespace, *options]
        with open(log_path, "ab") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | (env or {}), start_new_session=True
            )

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log_path.read_text()
            return len(self.pids()) >= self.count

        wait_until(is_ready, 60, what="the worker to start")
        return self

    def pids(self):
        """The processes under this supervisor that the bus knows of."""
        children = {child.pid for child in psutil.Process(self.process.pid).children()}
        return [worker.pid for worker in live_workers(self.bus) if worker.pid in children]

    def log(self):
        lines = self.log_path.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def terminate(self):
        """Stop it as an operator would, and return its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """SIGKILL for the supervisor and its processes at once."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
