"""What the starter policy masks in a tool's result: what it should, and what it should not.

Source files come from this Python's library, and from the folders in HOOKBUS_TEST_SOURCES, which are
separated as in PATH.
"""

import json
import os
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from random import Random

from benchmarks.secret_samples import TOKEN_SHAPES, drawn, named_secrets
from hookbus import Event, load_policy
from hookbus.masking.masker import Masker

Count = tuple[str, int, int]  # what was counted, how many, and out of how many
Mask = Callable[[str], str]

_LANGUAGES = {
    ".py": "Python",
    ".js": "JavaScript",
    ".ts": "TypeScript",
    ".go": "Go",
    ".rs": "Rust",
    ".php": "PHP",
    ".rb": "Ruby",
}
_LONGEST_FILE = 300_000  # larger ones are generated, and no agent reads one whole


def figures(data_dir: Path) -> Iterator[Count]:
    hooks = load_policy(str(files("hookbus.policy") / "starter.yaml"))

    def as_the_model_reads(text: str) -> str:
        return hooks.publish(Event("after_tool_call", {"result": text})).data["result"]

    folders = filter(None, os.environ.get("HOOKBUS_TEST_SOURCES", "").split(os.pathsep))
    yield from changed_sources(as_the_model_reads, [Path(sysconfig.get_path("stdlib")), *map(Path, folders)])
    yield masked_under_a_name(as_the_model_reads)
    yield masked_by_shape(as_the_model_reads)
    yield from personal_data(Masker(b"any key").text, data_dir)


def changed_sources(mask: Mask, folders: list[Path]) -> Iterator[Count]:
    read, changed = Counter[str](), Counter[str]()
    for path in (path for folder in folders for path in _sources_in(folder)):
        text = path.read_text("utf-8", errors="replace")
        read[_LANGUAGES[path.suffix]] += 1
        changed[_LANGUAGES[path.suffix]] += mask(text) != text
    yield "Source files changed", changed.total(), read.total()
    if len(read) > 1:
        yield from ((f"{name} files changed", changed[name], count) for name, count in read.most_common())


def _sources_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "site-packages"]
        for path in (Path(parent, name) for name in names):
            if path.suffix in _LANGUAGES and not path.is_symlink() and path.stat().st_size <= _LONGEST_FILE:
                yield path


def masked_under_a_name(mask: Mask, seed: int = 100) -> Count:
    samples = list(named_secrets(Random(seed)))
    hidden = sum(_is_hidden(secret, text, mask(text)) for text, secret in samples)
    return "Secrets under a telling name masked", hidden, len(samples)


def masked_by_shape(mask: Mask, seed: int = 100) -> Count:
    """A kind counts only if each of five tokens is masked."""
    random, known = Random(seed), 0
    for shape in TOKEN_SHAPES.values():
        tokens = [drawn(shape, random) for _ in range(5)]
        known += all(max(parts, key=len) not in mask(f"Found {token} there.") for token, parts in tokens)
    return "Kinds of vendors' tokens masked standing alone", known, len(TOKEN_SHAPES)


def personal_data(mask: Mask, data_dir: Path) -> Iterator[Count]:
    rows = [json.loads(line) for line in (data_dir / "personal.jsonl").read_text("utf-8").splitlines()]
    hidden = [
        _is_hidden(label["value"], row["text"], mask(row["text"])) for row in rows for label in row["mask"]
    ]
    clean = [row["text"] for row in rows if not row["mask"]]
    yield "Personal data masked in records", sum(hidden), len(hidden)
    yield "Texts with none that changed", sum(mask(text) != text for text in clean), len(clean)


def _is_hidden(value: str, text: str, masked: str) -> bool:
    """Neither end may show: a value that is only partly masked counts as missed."""
    return all(masked.count(end) < text.count(end) for end in (value, value[:6], value[-6:]))
