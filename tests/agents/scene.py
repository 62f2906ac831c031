"""One run of a real agent against a real bus, with a scratch HOME and a network that holds nothing else."""

import json
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import threading
import urllib.request
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.layers import fingerprints
from tests.agents import real_agents
from tests.agents.scripted_model import ScriptedModel, tool_results
from tests.support import RedisServer, free_port, wait_until

HOOKBUS = Path(sys.executable).with_name("hookbus")
POLICY = Path(__file__).with_name("hooks.yaml")


@dataclass
class Scene:
    host: str
    calls: list
    prompt: str = "Do the next step"
    install_options: tuple = ()
    cues: tuple = ()
    """Pairs of a turn and the name of a `Stage` method, which runs just before the model makes that call."""

    def play(self, folder):
        """In a process with its own network. What the agent did is in `folder / "project"` afterwards."""
        real_agents.fetch(self.host)
        for name in ("home", "project", "tmp"):
            (folder / name).mkdir(exist_ok=True)
        (folder / "scene.pickle").write_bytes(pickle.dumps((self, real_agents.node_folder())))
        isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.agents.scene", folder]
        subprocess.run(isolated, cwd=Path(__file__).parents[2], check=True)
        return json.loads((folder / "outcome.json").read_text())


class Stage:
    def __init__(self, folder, node_folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.home, self.project = folder / "home", folder / "project"
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{node_folder}:/usr/bin:/bin",
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }
        self.program = folder / "hookbus"
        self.program.symlink_to(HOOKBUS)
        self.redis = cleanup.enter_context(RedisServer(folder / "redis"))
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._start("worker", POLICY)
        self.gateway = self._start("gateway", "--port", port)
        self.token = self.hookbus("token", "create", "coding-agent", "--role", "agent").strip()
        wait_until(self._is_ready, timeout=90, what="the gateway and a worker")

    def play(self, scene):
        model = ScriptedModel(scene.calls, lambda turn: self._cue(dict(scene.cues).get(turn)))
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.env, check=True)
        command, variables = real_agents.prepare(scene.host, self.home, self.project, model.url, scene.prompt)
        self.hookbus(
            "install", scene.host, "--gateway", self.url, "--token", self.token, *scene.install_options
        )
        if scene.host == "codex":
            self._trust_in_codex()
        self.hookbus("doctor")
        subprocess.run(
            command, cwd=self.project, env=self.env | variables, stdin=subprocess.DEVNULL, timeout=180
        )
        told = max(map(tool_results, model.requests), key=len, default=[])
        records = [] if scene.cues else self.hookbus("results", "--json", "--limit", "0").splitlines()
        return {
            "told": [json.dumps(each) for each in told],
            "sent": json.dumps(model.requests),
            "events": [json.loads(line)["name"] for line in records],
        }

    def hookbus(self, *arguments):
        env = self.env | {"HOOKBUS_URL": self.redis.url}
        done = subprocess.run(
            [self.program, *arguments], cwd=self.project, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def stop_gateway(self):
        _end(self.gateway)

    def silence_gateway(self):
        os.killpg(self.gateway.pid, signal.SIGSTOP)

    def stop_redis(self):
        self.redis.stop()

    def delete_hookbus(self):
        self.program.unlink()

    def approve_when_asked(self):
        def approve():
            waiting = wait_until(
                lambda: self.hookbus("reviews", "list", "--json"), timeout=60, what="a review"
            )
            self.hookbus("reviews", "approve", json.loads(waiting)["review_id"])

        threading.Thread(target=approve, daemon=True).start()

    def _cue(self, name):
        if name:
            getattr(self, name)()

    def _trust_in_codex(self):
        """What /hooks records, so that the run also proves `doctor`'s reading of it."""
        with open(self.home / ".codex/config.toml", "a") as config:
            for path in filter(
                Path.exists, (each / ".codex/hooks.json" for each in (self.home, self.project))
            ):
                for name, digest in fingerprints(dialect_of("codex"), json.loads(path.read_text())).items():
                    config.write(f'[hooks.state."{path}:{name}"]\ntrusted_hash = "{digest}"\n')

    def _start(self, *arguments):
        command = [HOOKBUS, *map(str, arguments), "--url", self.redis.url]
        process = subprocess.Popen(command, env=self.env, start_new_session=True)
        self.cleanup.callback(_end, process)
        return process

    def _is_ready(self):
        body = json.dumps({"event_name": "ready", "data": {}}).encode()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/api/hook/publish", body, headers)
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply,
        ):
            return not json.load(reply)["blocked"]


def _end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _raise_loopback():
    import fcntl

    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main(folder):
    _raise_loopback()
    scene, node_folder = pickle.loads((folder / "scene.pickle").read_bytes())
    with ExitStack() as cleanup:
        outcome = Stage(folder, node_folder, cleanup).play(scene)
    (folder / "outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
