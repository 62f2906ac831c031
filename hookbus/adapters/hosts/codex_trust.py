"""Whether Codex trusts hookbus's hooks. It skips the others without a word."""

from __future__ import annotations

import json
import os
import re
import tomllib
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hookbus.adapters.hosts.entries import find_ours
from hookbus.errors import ConfigError
from hookbus.text.files import read_text

if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Dialect, Json


def distrust(codex: Dialect, settings: Json, path: str, project: str | None) -> list[str]:
    config_path = Path(codex.settings_path(None)).with_name("config.toml")
    try:
        config = tomllib.loads(read_text(config_path)) if config_path.exists() else {}
    except (ConfigError, tomllib.TOMLDecodeError) as error:
        return [f"Cannot tell from {config_path} whether Codex trusts the hook: {error}"]
    if False in (_at(config, "features", "hooks"), _at(config, "features", "codex_hooks")):
        return [f"Hooks are turned off under [features] in {config_path}. Turn them on."]
    folders = [Path(project), *Path(project).parents] if project else []
    if folders and all(_at(config, "projects", str(each), "trust_level") != "trusted" for each in folders):
        return [codex.trust_for_project]
    for name, digest in fingerprints(codex, settings).items():
        states = [_at(config, "hooks", "state", f"{each}:{name}") for each in (path, os.path.realpath(path))]
        if not any(_at(s, "trusted_hash") == digest and _at(s, "enabled") is not False for s in states):
            return [codex.trust_for_user]
    return []


def fingerprints(codex: Dialect, settings: Json) -> dict[str, str]:
    """What Codex records of each of hookbus's hooks when a person trusts it, by the hook's place."""
    found = {}
    for event, entries in settings.get("hooks", {}).items():
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        for place, *shared in find_ours(codex, entries):
            if not shared and "hooks" in entries[place]:
                hook = {"event_name": name, "hooks": [{"async": False, **entries[place]["hooks"][0]}]}
                text = json.dumps(hook, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                found[f"{name}:{place}:0"] = f"sha256:{sha256(text.encode()).hexdigest()}"
    return found


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
