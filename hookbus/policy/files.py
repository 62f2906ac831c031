"""Reads the files that a policy is made of, as bytes."""

from __future__ import annotations

import os
from pathlib import Path

from hookbus.errors import ConfigError

MAX_BYTES = 4 << 20
MAX_FILES = 1000
SUFFIXES = (".yaml", ".yml")

Contents = dict[Path, bytes]


def read_policy_files(path: Path) -> Contents:
    """The file at `path`, or a folder's YAML files by name."""
    try:
        files = policy_files_in(path) if path.is_dir() else [path]
        if not files:
            raise ConfigError(f"{path} has no *.yaml or *.yml file. `hookbus init {path}` writes a starter.")
        if len(files) > MAX_FILES:
            raise ConfigError(f"{path} has over {MAX_FILES:,} policy files. Put some of them together.")
        return {file: _read(file) for file in files}
    except FileNotFoundError as error:
        fix = "Check the path; `hookbus init` writes a starter."
        raise ConfigError(f"There is no file {error.filename}. {fix}") from None
    except OSError as error:
        fix = "Check the path and its rights."
        raise ConfigError(f"Cannot read {error.filename or path}: {error.strerror}. {fix}") from None


def policy_files_in(folder: Path) -> list[Path]:
    """Hidden files are left out: editors, macOS and Kubernetes keep their own there."""
    names = (name for name in os.listdir(folder) if name.lower().endswith(SUFFIXES) and name[0] != ".")
    return [folder / name for name in sorted(names)]


def _read(file: Path) -> bytes:
    with open(file, "rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is over {MAX_BYTES >> 20} MiB. Move word lists to a file of their own.")
    return content
