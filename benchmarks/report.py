"""A run's findings as lines for a terminal, and as JSON."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.figures import Figure, Plan, Target
from tests.support.servers import server_program

_PEER_PACKAGES = ("faststream", "taskiq", "taskiq-redis", "celery", "pluggy")


@dataclass
class Row:
    title: str
    figures: list[Figure]
    seconds: float
    skipped: str | None = None  # why it was not measured

    @property
    def targets(self) -> list[Target]:
        return [figure for figure in self.figures if isinstance(figure, Target)]

    def figure(self, label: str) -> Figure:
        return next(figure for figure in self.figures if figure.label == label)

    def lines(self) -> list[str]:
        lines = [f"  Not measured: {self.skipped}"] if self.skipped else []
        for figure in self.figures:
            line = f"  {figure.label:<56}{figure!s:>18}  {figure.spread:<18}"
            if isinstance(figure, Target):
                line += f"{'met   ' if figure.is_met else 'MISSED'}  {figure.wording}"
            lines.append(line.rstrip())
        return lines


@dataclass
class Report:
    plan: Plan
    machine: dict
    rows: dict[str, Row] = field(default_factory=dict)

    @property
    def targets(self) -> list[Target]:
        return [target for row in self.rows.values() for target in row.targets]

    def to_dict(self) -> dict:
        rows = {
            name: vars(row) | {"figures": [figure.to_dict() for figure in row.figures]}
            for name, row in self.rows.items()
        }
        return {"v": 1, "plan": asdict(self.plan), "machine": self.machine, "rows": rows}

    def machine_in_words(self) -> str:
        machine = self.machine
        packages = ", ".join(f"{name} {number}" for name, number in machine["packages"].items())
        return (
            f"{machine['cores']} cores of {machine['processor']}, {machine['memory_gib']} GiB, "
            f"{machine['system']}, {machine['python']}, {machine['server']}; {packages}. "
            f"Load average at the start: {machine['load']}."
        )


def describe_machine(plan: Plan) -> dict:
    server = subprocess.run([server_program(), "--version"], capture_output=True, text=True).stdout
    packages = ("hookbus", *(_PEER_PACKAGES if plan.with_peers else ()))
    return {
        "processor": _processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "server": re.sub(r" server v=(\S+).*", r" \1", server.strip()),
        "packages": {name: version(name) for name in packages},
        "load": round(os.getloadavg()[0], 1),
    }


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
