"""Every layer of settings that a host reads, and what in them keeps a hook from running.

Hosts skip a hook without a word, so `install` and `doctor` look for the reasons here.
"""

from __future__ import annotations

import json
import os
import plistlib
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

from hookbus.adapters.hosts.config import system_path
from hookbus.adapters.hosts.dialect import Dialect
from hookbus.adapters.hosts.edits import find_ours
from hookbus.adapters.hosts.installation import Installation
from hookbus.adapters.hosts.jsonc import Document
from hookbus.adapters.hosts.quick_json import Json, value_at
from hookbus.text.files import read_text

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["']?([^"'#\r\n]*)""", re.MULTILINE)
_RUN_OTHER_CODE = ("BASH_ENV", "CLAUDE_CODE_SHELL_PREFIX", "DYLD_INSERT_LIBRARIES", "LD_PRELOAD")
_PROFILES = "/Library/Managed Preferences"  # where macOS keeps what device management sets
_CODEX_TRUST = "Codex skips a hook until you trust it: start codex, type /hooks and trust hookbus's."


class Layer(NamedTuple):
    place: str
    settings: Json

    def get(self, key: str) -> Any:
        return value_at(self.settings, *key.split("."))


class Layers:
    """Those that apply to one installation in its project, or else in the working folder."""

    def __init__(self, installation: Installation) -> None:
        self.installation, self.dialect = installation, installation.dialect
        self.managed, self.folder = installation.managed, Path(installation.project or os.getcwd())
        self.remedy = f"Have an administrator run `hookbus install {self.dialect.name} --managed`."

    def obstacles(self) -> list[str]:
        """Why the host would skip the hook, each with its remedy."""
        find = _OBSTACLES.get(self.dialect.name)
        return list(dict.fromkeys([*self.installation.unreadable(), *(find(self) if find else ())]))

    def warnings(self) -> Iterator[str]:
        """What may keep the hook from running, or weaken it."""
        for layer in self.variables()[1:]:
            for name in filter(layer.settings.get, _RUN_OTHER_CODE):
                yield f"{name} in {layer.place} can run other code in the hook's place. Check it."
        if self.dialect.name == "copilot" and not self.managed:
            for layer in _read_layers(Path(self.dialect.user_folder(), "settings.json")):
                if layer.get("disabledHooks"):  # by hashes that only Copilot can make
                    yield f"disabledHooks in {layer.place} may list hookbus's. Check with /env in Copilot."
        if self.managed and os.name != "nt":
            yield from _unsafe_files(self.installation)

    def variables(self) -> list[Layer]:
        """Where the variables come from that the host hands to a hook. This shell's are first."""
        found = [Layer("this shell", dict(os.environ))]
        if self.dialect.name in ("gemini", "qwen"):
            folders = dict.fromkeys([self.folder, *self.folder.parents, Path.home()])
            found += _read_layers(
                *(each / inner / ".env" for each in folders for inner in (self.dialect.folder, ""))
            )
        if self.dialect.name in ("claude-code", "qwen"):
            layers = [*self.user(), *self.project("settings.json", "settings.local.json"), *self.system()]
            found += [Layer(each.place, env) for each in layers if isinstance(env := each.get("env"), dict)]
        return found

    def system(self, name: str = "settings.json") -> list[Layer]:
        dialect = self.dialect
        if dialect.name == "claude-code":
            drop_ins = sorted(Path(dialect.system_path("managed-settings.d")).glob("[!.]*.json"))
            files = _read_layers(dialect.system_path("managed-settings.json"), *drop_ins)
            return files + _above_managed_files(dialect)
        return _read_layers(dialect.system_path(name))

    def user(self, name: str = "settings.json") -> list[Layer]:
        """Of the profile that holds the hook, which need not be the one that this shell names."""
        is_users = not self.managed and not self.installation.project
        folder = Path(self.installation.path).parent if is_users else self.dialect.user_folder()
        return _read_layers(Path(folder, name))

    def project(self, *names: str, folder: str = "") -> list[Layer]:
        """From the top of the checkout down to the working folder."""
        folders = [self.folder, *self.folder.parents]
        depth = next((n for n, each in enumerate(folders) if (each / ".git").exists()), 0)
        inner = folder or self.dialect.folder
        return _read_layers(*(each / inner / name for each in folders[depth::-1] for name in names))

    def switched_off_by(self, *names: str) -> Iterator[str]:
        for layer in self.variables():
            for name in names:
                if str(layer.settings.get(name, "")).strip().lower() in ("1", "true", "yes", "on"):
                    yield f"{name} is set in {layer.place}, which can switch all hooks off. Unset it."


def _claude_code(layers: Layers) -> Iterator[str]:
    system = layers.system()
    yield from _set_in(_last_to_set(system, "disableAllHooks"), "disableAllHooks")
    if layers.managed:
        for leader in _above_managed_files(layers.dialect)[-1:]:
            if leader.get("managedSourcesBehavior") != "merge":
                remedy = 'Set managedSourcesBehavior to "merge" there.'
                yield f"{leader.place} takes the place of this machine's managed files. {remedy}"
    else:
        yield from _only_managed(layers, system)
        own = [*layers.user(), *layers.project("settings.json", "settings.local.json")]
        yield from _set_in(own, "disableAllHooks")
        yield from layers.switched_off_by("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


def _above_managed_files(claude_code: Dialect) -> list[Layer]:
    """Managed settings from a macOS profile, and from the organisation's account."""
    profile = system_path((_PROFILES,) * 3, "com.anthropic.claudecode.plist")
    found = _read_layers(profile, Path(claude_code.user_folder(), "remote-settings.json"))
    return [layer for layer in found if layer.settings]


def _copilot(layers: Layers) -> Iterator[str]:
    yield from _set_in(_read_layers(layers.installation.path), "disableAllHooks")
    if not layers.managed:
        yield from _only_managed(layers, layers.system("managed-settings.json"))
        user = _read_layers(Path(layers.dialect.user_folder(), "settings.json"))
        for folder in (".github/copilot", ".claude"):
            project = layers.project("settings.json", "settings.local.json", folder=folder)
            yield from _set_in(user + project, "disableAllHooks")


def _gemini(layers: Layers) -> Iterator[str]:
    merged = _merged(layers, "GEMINI_CLI")
    yield from _moved(layers, "GEMINI_CLI")
    for layer in _last_to_set(merged, "hooksConfig.enabled"):
        if layer.get("hooksConfig.enabled") is False:
            yield f"hooksConfig.enabled is false in {layer.place}, so no hook runs. Remove it."
    name = layers.dialect.handler("", 0, lenient=False, managed=layers.managed)["name"]
    for layer in merged:
        if isinstance(disabled := layer.get("hooksConfig.disabled"), list) and name in disabled:
            yield f"hooksConfig.disabled in {layer.place} lists {name}. Take it off the list."
    for trust in _read_layers(Path(layers.dialect.user_folder(), "trustedFolders.json")):
        rules = (trust.settings.get(str(folder)) for folder in (layers.folder, *layers.folder.parents))
        if next(filter(None, rules), None) == "DO_NOT_TRUST":
            yield f"{trust.place} distrusts this folder, so no hook runs here. Trust it with /permissions."


def _qwen(layers: Layers) -> Iterator[str]:
    merged = _merged(layers, "QWEN_CODE")
    yield from _moved(layers, "QWEN_CODE")
    yield from _set_in(_last_to_set(merged, "disableAllHooks"), "disableAllHooks")
    yield from _set_in(merged, "tools.executionSandbox")
    yield from layers.switched_off_by("QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE")


def _opencode(layers: Layers) -> Iterator[str]:
    yield from layers.switched_off_by("OPENCODE_PURE")
    if layers.installation.project:
        yield from layers.switched_off_by("OPENCODE_DISABLE_PROJECT_CONFIG")


def _codex(layers: Layers) -> Iterator[str]:
    user, required = layers.user("config.toml"), layers.system("requirements.toml")
    merged = [*layers.system("config.toml"), *user, *layers.project("config.toml")]
    merged += [*layers.system("managed_config.toml"), *required]
    for layer in _last_to_set(merged, "features.hooks", "features.codex_hooks"):
        if False in (layer.get("features.hooks"), layer.get("features.codex_hooks")):
            yield f"Hooks are turned off under [features] in {layer.place}. Turn them on."
    if layers.managed:
        return
    for layer in required:
        if layer.get("allow_managed_hooks_only"):
            yield f"allow_managed_hooks_only in {layer.place} lets only managed hooks run. {layers.remedy}"
    yield from _codex_distrust(layers.installation, user[0].settings if user else {})


def _codex_distrust(installation: Installation, config: Json) -> Iterator[str]:
    path, project = installation.path, installation.project
    folders = [Path(project), *Path(project).parents] if project else []
    if folders and all(
        value_at(config, "projects", str(each), "trust_level") != "trusted" for each in folders
    ):
        yield f"{_CODEX_TRUST} It must trust the project's folder too."
        return
    settings = Document(installation.edits[0].text or "{}").value
    for name, digest in fingerprints(installation.dialect, settings).items():
        states = [
            value_at(config, "hooks", "state", f"{each}:{name}") for each in (path, os.path.realpath(path))
        ]
        if not any(
            value_at(s, "trusted_hash") == digest and value_at(s, "enabled") is not False for s in states
        ):
            yield _CODEX_TRUST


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


_OBSTACLES: dict[str, Callable[[Layers], Iterator[str]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "copilot": _copilot,
    "gemini": _gemini,
    "opencode": _opencode,
    "qwen": _qwen,
}


def _unsafe_files(installation: Installation) -> Iterator[str]:
    """Every user must be able to read what a managed hook is made of, and only root to change it."""
    saved = installation.saved
    python, script = saved["program"][0], saved["program"][-1]
    used = [python, script, saved["fallback"], saved["ca_file"], *installation.files()]
    for path in (Path(each).resolve() for each in used if each and os.path.exists(each)):
        if (status := path.stat()).st_uid or status.st_mode & 0o022:
            yield f"Others than root can change {path}, and with it the hook. Give it to root."
        if not status.st_mode & 0o004 or any(not folder.stat().st_mode & 0o001 for folder in path.parents):
            yield f"Not everyone can read {path}, so the hook would fail. Move it, to /opt for instance."


def _moved(layers: Layers, prefix: str) -> Iterator[str]:
    variable, path = f"{prefix}_SYSTEM_SETTINGS_PATH", layers.installation.path
    if layers.managed and os.environ.get(variable) not in (None, "", path):
        yield f"{variable} is set in this shell, so {path} is not read. Unset it."


def _merged(layers: Layers, prefix: str) -> list[Layer]:
    """Gemini CLI's and Qwen Code's layers, weakest first. Variables can move the system's."""
    system = Path(
        os.environ.get(f"{prefix}_SYSTEM_SETTINGS_PATH") or layers.dialect.system_path("settings.json")
    )
    defaults = os.environ.get(f"{prefix}_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json")
    return [*_read_layers(defaults), *layers.user(), *layers.project("settings.json"), *_read_layers(system)]


def _only_managed(layers: Layers, system: list[Layer]) -> Iterator[str]:
    for key in ("allowManagedHooksOnly", "strictPluginOnlyCustomization"):
        for layer in _last_to_set(system, key):
            if (value := layer.get(key)) is True or (isinstance(value, list) and "hooks" in value):
                yield f"{key} in {layer.place} lets only managed hooks run. {layers.remedy}"


def _set_in(layers: list[Layer], key: str) -> Iterator[str]:
    for layer in layers:
        if layer.get(key):
            yield f"{key} is set in {layer.place}, so no hook runs. Remove it."


def _last_to_set(layers: list[Layer], *keys: str) -> list[Layer]:
    return [layer for layer in layers if any(layer.get(key) is not None for key in keys)][-1:]


def _read_layers(*paths: str | Path) -> list[Layer]:
    """One that cannot be read is left out, as the host cannot read it either."""
    layers = []
    for path in filter(os.path.isfile, map(Path, paths)):
        with suppress(OSError, ValueError, RecursionError, ExpatError):
            if isinstance(settings := _parse(path), dict):
                layers.append(Layer(str(path), settings))
    return layers


def _parse(path: Path) -> Any:
    if path.suffix == ".plist":
        return plistlib.loads(path.read_bytes())
    if path.name == ".env":
        return {name: value.strip() for name, value in _ASSIGNMENT.findall(path.read_text(errors="replace"))}
    return tomllib.loads(read_text(path)) if path.suffix == ".toml" else Document(read_text(path)).value
