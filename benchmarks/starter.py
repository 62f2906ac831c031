"""How the starter policy treats real work: `python -m benchmarks.starter DATA`.

docs/starter.md has the method. Shell lines are judged and never run. What they would have done to a
checkout is imitated in Python.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from itertools import chain, groupby
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import masking_figures
from hookbus import Event, HookManager, load_policy
from hookbus.adapters.facts import observe
from hookbus.adapters.tool_kinds import call_fields
from hookbus.handlers.shell.commands import Reading
from hookbus.handlers.shell.files import named_files
from hookbus.handlers.shell.reader import read
from hookbus.handlers.shell.words import has_unknown, has_wildcard, join_path

Figure = tuple[str, int, int]
_AGENT = {"cwd": "/home/dev/shop", "home": "/home/dev"}
_PLAIN_PATH = re.compile(r"[\w.][\w./-]{0,200}")
_SHOW_A_FILE = ("cat", "cp", "find", "git", "grep", "head", "ls", "nl", "sed", "tail", "wc")


def figures(hooks: HookManager, data: Path) -> Iterator[Figure]:
    recorded = _rows(data / "sessions.jsonl")
    runs = [[row["command"] for row in rows] for _, rows in groupby(recorded, lambda row: row["session"])]
    yield "Real runs interrupted, on a checkout", sum(_is_interrupted(hooks, run) for run in runs), len(runs)
    without = sum(any(_stops(hooks, line, cwd="/testbed") for line in run) for run in runs)
    yield "Real runs interrupted, with no facts", without, len(runs)
    cases = _rows(data / "guard-cases.jsonl")
    yield "Guard cases judged rightly", sum(is_right(hooks, case) for case in cases), len(cases)
    others = [row["command"] for row in _rows(data / "commands.jsonl") if not row["runs_rm"]]
    yield "One-liners with no rm that are stopped", sum(_stops(hooks, line) for line in others), len(others)


def is_right(hooks: HookManager, case: dict[str, Any]) -> bool:
    event = hooks.publish(Event(case["event"]["name"], json.loads(json.dumps(case["event"]["data"]))))
    if isinstance(want := case["want"], str):
        return event.blocked == (want == "blocked")
    result = event.data["result"]
    is_kept = all(text in result for text in want.get("kept", ()))
    return not event.blocked and is_kept and not any(text in result for text in want.get("masked", ()))


def milliseconds_added(hooks: HookManager, data: Path) -> float:
    """The median processor time for a recorded shell call, less that of a policy with no hooks."""
    empty, added = HookManager(), []
    for line in dict.fromkeys(row["command"] for row in _rows(data / "sessions.jsonl")):
        times = []
        for each in (empty, hooks):
            start = time.thread_time()
            _stops(each, line)
            times.append(time.thread_time() - start)
        added.append(times[1] - times[0])
    return median(added) * 1000


def _stops(hooks: HookManager, line: str, **more: Any) -> bool:
    data = {"tool": "Bash", "params": {"command": line}, "kind": "shell", "command": line} | _AGENT | more
    return hooks.publish(Event("before_tool_call", data)).blocked


def _is_interrupted(hooks: HookManager, run: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        project, state = Path(folder, "testbed").resolve(), os.path.join(folder, "state")
        lines = [line.replace("/testbed", str(project)) for line in run]
        _make_checkout(project, [read(line) for line in lines])
        observe({"event_name": "agent_start", "data": {}, "session": "run"}, str(project), state)
        for line in lines:
            data = call_fields("shell", command=line, cwd=str(project))
            observe({"event_name": "before_tool_call", "data": data, "session": "run"}, str(project), state)
            if _stops(hooks, line, **data):
                return True
            _imitate(project, read(line))
    return False


def _make_checkout(project: Path, readings: list[Reading]) -> None:
    """Commits each file that the run reads or restores without having written it, or named its folder."""
    project.mkdir()
    earlier_text, older = "", set()
    for reading in readings:
        earlier_text += " ".join(
            [file.path for file in reading.files]
            + [each.stdin or "" for each in reading.commands]
            + [word for each in reading.commands if each.name not in _SHOW_A_FILE for word in each.arguments]
        )
        shown = Reading([each for each in reading.commands if each.name in _SHOW_A_FILE])
        for path in _paths(project, [join_path(file.folders[0], file.path) for file in named_files(shown)]):
            top = path.relative_to(project).parts[0]
            if path.suffix and (top in older or top not in earlier_text):
                older.add(top)
                _write(path)
    identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", "-C", project, *identity, *words], check=True, capture_output=True)


def _imitate(project: Path, reading: Reading) -> None:
    """Redirections, `touch`, `mkdir`, `sed -i` and `rm`."""
    for command in reading.commands:
        paths = _paths(project, [join_path(command.folders[0], word) for word in command.sorted.operands])
        for path in paths:
            if command.name == "mkdir":
                _write(path / "made")
            elif command.name == "touch" or (command.sorted.has("--in-place") and path.is_file()):
                _write(path)
            elif command.name == "rm" and path.is_dir():
                shutil.rmtree(path)
            elif command.name == "rm" and path.exists():
                path.unlink()
    written = [
        join_path(file.folders[0], file.path) for file in reading.files if file.certain and not file.only_read
    ]
    for path in _paths(project, written):
        _write(path)


def _paths(project: Path, words: list[str]) -> list[Path]:
    """Only those inside the project."""
    words = [
        word.removeprefix(f"{project}/") for word in words if not (has_unknown(word) or has_wildcard(word))
    ]
    paths = [(project / word).resolve() for word in words if _PLAIN_PATH.fullmatch(word)]
    return [path for path in paths if project in path.parents and ".git" not in path.parts]


def _write(path: Path) -> None:
    with suppress(OSError):  # a word that only looked like a path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write("text\n")


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the starter policy on real work.")
    parser.add_argument("data", type=Path, help="the folder with sessions.jsonl and the other sets")
    arguments = parser.parse_args()
    with load_policy(str(files("hookbus.policy") / "starter.yaml")) as hooks:
        for what, count, total in chain(
            figures(hooks, arguments.data), masking_figures.figures(arguments.data)
        ):
            print(f"{what}: {count:,} of {total:,} ({count / total:.1%})", flush=True)
        print(f"Time added to a shell call: {milliseconds_added(hooks, arguments.data):.2f} ms")


if __name__ == "__main__":
    main()
