"""Programs from conda-forge that some suites need. `python -m tests.support.tools NAME` prints a path."""

import sys
from pathlib import Path

from hookbus.embedded.program import fetch_once

TOOLS = {
    "redis-6": ("redis-server 6.*", "redis-server"),  # too old, and must be refused
    "redis-7": ("redis-server 7.0.*", "redis-server"),
    "redis-8": ("redis-server 8.*", "redis-server"),
    "valkey-9": ("valkey-server 9.*", "valkey-server"),
    "compose": ("docker-compose >=2", "docker-compose"),
    **{f"python-{each}": (f"python {each}.*", "python") for each in ("3.11", "3.14", "3.15")},
}


def tool(name):
    """The program's path. It is fetched into .tools the first time."""
    package, program = TOOLS[name]
    prefix = Path(__file__).parents[2] / ".tools" / name
    fetch_once(package, prefix)
    return next(path for path in (prefix / "bin" / program, *prefix.rglob(program)) if path.is_file())


if __name__ == "__main__":
    print(tool(sys.argv[1]))
