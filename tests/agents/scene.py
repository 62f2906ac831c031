"""Runs of a real agent against a real bus, each with a scratch HOME, in a namespace of their own."""

import json
import os
import pickle
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import termios
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hookbus import Event, Producer
from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.layers import fingerprints
from tests.agents import namespace, real_agents
from tests.agents.scripted_model import ScriptedModel, tool_results
from tests.support import RedisServer, free_port, wait_until

HOOKBUS = Path(sys.executable).with_name("hookbus")
POLICY = Path(__file__).with_name("hooks.yaml")
QUESTION = re.compile(r"Certain\?.*(Doyouwant|Allowexecution)", re.DOTALL)  # on a screen with no spaces


@dataclass
class Scene:
    calls: list
    """In their texts, PROJECT stands for the project's folder."""
    prompt: str = "Do the next step"
    files: dict = field(default_factory=dict)
    """Text or JSON, by a path in the project, under `~/` or in /etc."""
    variables: dict = field(default_factory=dict)
    install_options: tuple = ()
    cues: dict = field(default_factory=dict)
    """By turn, the name of a `Stage` method that runs just before that call. Turn -1 is the start."""
    more_arguments: tuple = ()
    at_terminal: tuple = ()
    """The arguments for a run at a terminal, where a person says yes to hookbus's question."""


@dataclass
class Outcome:
    made: set
    """The names of the new files at the top of the project."""
    told: list
    """What the model got for each call."""
    requests: list
    records: list
    reviews: list
    was_asked: bool

    @property
    def sent(self):
        return json.dumps(self.requests)


def play(host, folder, **scenes):
    """The scenes in order on one bus, and their outcomes by name. One that stops the bus must come last."""
    real_agents.fetch(host)
    (folder / "scenes.pickle").write_bytes(pickle.dumps((host, scenes, real_agents.node_folder())))
    with open(folder / "log", "wb") as log:
        done = namespace.run_module("tests.agents.scene", folder, stdout=log, stderr=log)
    assert done.returncode == 0, (folder / "log").read_text(errors="replace")[-6000:]
    shutil.rmtree(folder / "cache", ignore_errors=True)  # some agents unpack hundreds of megabytes
    outcomes = pickle.loads((folder / "outcomes.pickle").read_bytes())
    return {name: Outcome(**fields) for name, fields in outcomes.items()}


class Stage:
    def __init__(self, host, folder, node_folder, cleanup):
        self.host, self.folder, self.cleanup = host, folder, cleanup
        for name in ("tmp", "lib"):
            (folder / name).mkdir()
        self.package = folder / "lib/hookbus"  # a way to hookbus that a scene can take away
        self.package.symlink_to(Path(__file__).parents[2] / "hookbus")
        self.env = {
            "HOME": str(folder),
            "PATH": f"{node_folder}:/usr/bin:/bin",
            "TMPDIR": str(folder / "tmp"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
        }
        self.project = folder
        self.redis = cleanup.enter_context(RedisServer(folder / "redis"))
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._start("worker", POLICY, "--processes", 1)
        self.gateway = self._start("gateway", "--port", port)
        self.token = self.hookbus("token", "create", "coding-agent", "--role", "agent").strip()
        with Producer(self.redis.url, timeout=90) as producer:
            assert not producer.publish(Event("ready")).blocked
        wait_until(lambda: _listens(port), timeout=90, what="the gateway")

    def play(self, name, scene):
        self.project, self.env["HOME"] = self.folder / name / "project", str(self.folder / name / "home")
        self.project.mkdir(parents=True)
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.env, check=True)
        calls = json.loads(json.dumps(scene.calls).replace("PROJECT", str(self.project)))
        cues = dict(scene.cues)
        model = ScriptedModel(calls, lambda turn: turn in cues and getattr(self, cues.pop(turn))())
        files, variables = real_agents.set_up(self.host, self.project, model.url)
        for path, content in (*files.items(), *scene.files.items()):
            self._write(path, content)
        self._install(scene.install_options)
        self.outcome = {"records": [], "reviews": [], "was_asked": False}
        before = self._files()
        model.before_turn(-1)
        arguments = scene.at_terminal or real_agents.headless(self.host, scene.prompt)
        command = [real_agents.program(self.host), *arguments, *scene.more_arguments]
        options = {"cwd": self.project, "env": self.env | variables | scene.variables}
        if scene.at_terminal:
            self._sit_at(command, model, **options)
        else:
            subprocess.run(command, stdin=subprocess.DEVNULL, timeout=180, **options)
        if self.gateway.poll() is None:
            self.read_bus()
        if "--managed" in scene.install_options:
            self.hookbus("uninstall", self.host, "--managed")
        told = [json.dumps(each) for each in max(map(tool_results, model.requests), key=len, default=[])]
        return self.outcome | {"made": self._files() - before, "told": told, "requests": model.requests}

    def hookbus(self, *arguments):
        env = self.env | {"HOOKBUS_URL": self.redis.url, "PYTHONPATH": str(self.package.parent)}
        done = subprocess.run(
            [HOOKBUS, *arguments], cwd=self.project, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # Cues.

    def read_bus(self):
        for name, command in (("records", ("results", "--limit", "0")), ("reviews", ("reviews", "list"))):
            self.outcome[name] = [json.loads(line) for line in self.hookbus(*command, "--json").splitlines()]

    def stop_redis(self):
        self.read_bus()
        self.redis.stop()

    def silence_gateway(self):
        os.killpg(self.gateway.pid, signal.SIGSTOP)

    def stop_gateway(self):
        _end(self.gateway)

    def delete_hookbus(self):
        self.package.unlink()

    def approve(self):
        waiting = wait_until(lambda: self.hookbus("reviews", "list", "--json"), timeout=60, what="a review")
        self.hookbus("reviews", "approve", json.loads(waiting)["review_id"])

    def approve_when_asked(self):
        threading.Thread(target=self.approve, daemon=True).start()

    def _install(self, options):
        self.hookbus("install", self.host, "--gateway", self.url, "--token", self.token, *options)
        if "--managed" in options:
            self.hookbus("install", self.host, "--token", self.token)
        elif self.host == "codex":
            # What /hooks records, so that the run also proves `doctor`'s reading of it.
            path = (self.project if "--project" in options else Path(self.env["HOME"])) / ".codex/hooks.json"
            for name, digest in fingerprints(dialect_of("codex"), json.loads(path.read_text())).items():
                self._write(
                    "~/.codex/config.toml", f'[hooks.state."{path}:{name}"]\ntrusted_hash = "{digest}"\n'
                )
        self.hookbus("doctor")

    def _sit_at(self, command, model, **options):
        """Until the model has a call's result. Nothing is typed before a question is on the screen."""
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 140))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        agent = subprocess.Popen(["setsid", "--ctty", *command], **streams, **options)
        screen, deadline, next_key = b"", time.monotonic() + 120, 0
        try:
            while not any(map(tool_results, model.requests)):
                assert time.monotonic() < deadline, screen.decode(errors="replace")[-3000:]
                if select.select([ours], [], [], 0.1)[0]:
                    screen += os.read(ours, 1 << 16)
                text = re.sub(r"\x1b\[[0-9;?<>=]*[a-zA-Z]|\s", "", screen.decode(errors="replace"))
                if QUESTION.search(text) and not self.outcome["was_asked"]:
                    assert not (self.project / "asked").exists()
                    self.outcome["was_asked"] = True
                # Qwen Code puts its own question first. A new dialog ignores keys for a moment.
                if (self.outcome["was_asked"] or "Allowexecution" in text) and time.monotonic() > next_key:
                    os.write(ours, b"\r")
                    next_key = time.monotonic() + 1
        finally:
            _end(agent)

    def _write(self, name, content):
        """Adds to a file that is there."""
        path = self.project / name.replace("~", self.env["HOME"], 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.read_text() if path.exists() else ""
        is_text = isinstance(content, str)
        path.write_text(earlier + content if is_text else json.dumps(json.loads(earlier or "{}") | content))

    def _files(self):
        return {path.name for path in self.project.iterdir() if path.is_file()}

    def _start(self, *arguments):
        command = [HOOKBUS, *map(str, arguments), "--url", self.redis.url]
        process = subprocess.Popen(command, env=self.env, start_new_session=True)
        self.cleanup.callback(_end, process)
        return process


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def _end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def main(folder):
    namespace.enter(folder)
    host, scenes, node_folder = pickle.loads((folder / "scenes.pickle").read_bytes())
    with ExitStack() as cleanup:
        stage = Stage(host, folder, node_folder, cleanup)
        outcomes = {name: stage.play(name, scene) for name, scene in scenes.items()}
    (folder / "outcomes.pickle").write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
