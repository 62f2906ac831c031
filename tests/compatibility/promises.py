"""The text form of the public surface, and what counts as breaking it.

A line is one name and its traits: `hookbus.Producer() > timeout | default 5.0`.
The file only grows, so a name that gains a trait stands again further down.
"""

from pathlib import Path

SNAPSHOT = Path(__file__).with_name("surface.txt")
REQUIRED = "required"  # the one trait that may go, and may not come


def parse(lines):
    rows = (line.split(" | ") for line in lines if line and not line.startswith("#"))
    return {name: set(traits) for name, *traits in rows}


def promised():
    return parse(SNAPSHOT.read_text("utf-8").splitlines())


def breaks(before, now):
    """What a program that was written against `before` would stumble on."""
    found = [f"{name} is gone" for name in before if name not in now]
    for name, traits in now.items():
        if name in before:
            found += [f"{name} has lost: {trait}" for trait in sorted(before[name] - traits - {REQUIRED})]
        is_newly_required = REQUIRED in traits and REQUIRED not in before.get(name, ())
        if is_newly_required and name.rpartition(" > ")[0] in before:
            found.append(f"{name} is now required")
    return found


def line(name, *traits):
    return " | ".join([name, *filter(None, traits)])
