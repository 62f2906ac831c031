"""Which gateway a hook asks, with which token and options, and the files in which that is saved."""

from __future__ import annotations

import os
import sys

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.quick_json import Json
from hookbus.places import config_dir, state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

VERSION = 2  # of what `install` saves. Under version 1, the agent's variables override it.
DEFAULT_TIMEOUT = 5.0
SYSTEM_ROOT = ""  # tests move the system's folders under one of their own

# The variables that decide what `~` means, which folder is temporary and which `git` the hook runs.
LOCAL_VARIABLES = ("HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME", "USERPROFILE", "SYSTEMROOT", "TEMP")
_SYSTEM_FOLDERS = "/etc/hookbus", "/Library/Application Support/hookbus", r"C:\ProgramData\hookbus"


class HookError(Exception):
    """No verdict can be had. The text gives the cause and the remedy."""


class OutageError(HookError):
    """The one kind of failure to which `--fallback` and `--fail-open` apply."""


class RefusedTokenError(HookError):
    """The gateway does not take the token."""


class HookConfig:
    """`saved` is what `hookbus install` wrote, or else empty.

    A project can set the variables that its agent hands to a hook. So an installed hook is `pinned`: it goes
    by those that `install` saved.
    """

    def __init__(self, saved: Json, *, installed: bool = False) -> None:
        self.saved = saved = _with_developers_token(saved) if saved.get("managed") else saved
        self.pinned = installed and "environ" in saved
        self.environ: Mapping[str, str] = saved["environ"] if self.pinned else os.environ
        self.timeout = float(saved.get("timeout", DEFAULT_TIMEOUT))
        self.review_wait = float(saved.get("review_wait", 0))
        self.fail_open = saved.get("fail_open") is True
        self.fallback: str | None = saved.get("fallback")
        self.state_folder: str = (self.pinned and saved.get("state")) or state_dir()
        self.ca_file: str | None = saved.get("ca_file")
        self._gateway_given = "" if self.pinned else os.environ.get("HOOKBUS_GATEWAY", "").strip()
        has_own_token = self.pinned and (saved.get("token") or saved.get("up"))
        self._token_given = "" if has_own_token else os.environ.get("HOOKBUS_TOKEN", "").strip()
        if saved.get("managed") and not (saved.get("token") or self._token_given):
            self.fail_open, self.fallback = False, None  # or to have no token would be the easy way

    def address(self) -> tuple[str, str | None]:
        """The gateway and the token: from the environment, else as saved, else those of `hookbus up`."""
        gateway, token = self._gateway_given, self._token_given
        if gateway and token:
            return gateway, token
        # `hookbus up` is asked every time, since its port and token may change with a restart.
        known = self.saved if self.saved.get("gateway") else read_up(self.saved.get("up"))
        if gateway and gateway.rstrip("/") != known.get("gateway", "").rstrip("/"):
            return gateway, None  # a saved token goes only to the gateway that it was saved for
        if known.get("gateway"):
            return known["gateway"], token or known.get("token")
        if self.saved:
            raise OutageError("`hookbus up` is not running. Start it.")
        raise HookError("No gateway is set. Start `hookbus up`, or run `hookbus install` with --gateway.")

    def pin_environment(self, kept: tuple[str, ...]) -> None:
        """For all that runs in this process or is started by it."""
        if self.pinned:
            environ = {**variables(kept), **self.environ}
            os.environ.clear()
            os.environ.update(environ)


def variables(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _with_developers_token(managed: Json) -> Json:
    """The options are the administrator's. The token, the folders and the proxy are the developer's."""
    host, own = managed["host"], {}
    # A project's variables can move hookbus's folder, but not the account's home.
    for path in (token_path(host, _accounts_config_dir()), token_path(host), saved_path(host)):
        found = _read(path, (), f"Run `hookbus install {host} --token TOKEN` again.")
        if found.get("token") and found.get("gateway") == managed["gateway"]:
            own = found
            break
    theirs = own.get("environ") or variables(LOCAL_VARIABLES)
    names = (*LOCAL_VARIABLES, "https_proxy", "HTTPS_PROXY")  # that proxy only carries TLS
    environ = managed["environ"] | {name: theirs[name] for name in names if name in theirs}
    return managed | {"token": own.get("token"), "state": own.get("state"), "environ": environ}


def _accounts_config_dir() -> str | None:
    if sys.platform == "win32":
        return None
    import pwd

    try:
        return os.path.join(pwd.getpwuid(os.getuid()).pw_dir, ".config", "hookbus")
    except KeyError:
        return None


def system_path(folders: tuple[str, str, str], file: str) -> str:
    """`folders` are those of Linux, macOS and Windows."""
    folder = folders[{"darwin": 1, "win32": 2}.get(sys.platform, 0)]
    return os.path.join(SYSTEM_ROOT + folder, *file.split("/"))


def up_path() -> str:
    return os.path.join(state_dir(), "up.json")


def saved_folder() -> str:
    return os.path.join(config_dir(), "hosts")


def saved_path(host: str, place: str | None = None) -> str:
    """Apart from the host's own settings, which people share and commit, because it holds a token."""
    if place:
        from hashlib import sha256

        host += "-" + sha256(os.fsencode(place)).hexdigest()[:12]
    return os.path.join(saved_folder(), f"{host}.json")


def managed_path(host: str) -> str:
    """What `install --managed` saved. Everyone can read it, so it holds no secret."""
    return system_path(_SYSTEM_FOLDERS, f"hosts/{host}.json")


def token_path(host: str, folder: str | None = None) -> str:
    """A developer's own token for a managed hook."""
    return os.path.join(folder or config_dir(), "tokens", f"{host}.json")


def read_up(path: str | None = None) -> Json:
    """What `hookbus up` leaves while it runs."""
    return _read(path or up_path(), ("gateway",), "Start `hookbus up` again.")


def read_saved(path: str) -> Json:
    """What `hookbus install` saved."""
    keys = ("host", "project", "file", "program", "timeout", "review_wait", "fail_open")
    return _read(path, keys, "Run `hookbus install` again.")


def read_token(host: str) -> Json:
    return _read(token_path(host), ("gateway", "token"), "Run `hookbus install` again, with --token.")


def _read(path: str, keys: tuple[str, ...], remedy: str) -> Json:
    """One of hookbus's own files. Empty if there is none."""
    try:
        with open(path, "rb") as file:
            saved = quick_json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise HookError(f"Cannot read {path}: {error.strerror}. Check its rights.") from None
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("v") not in (1, VERSION) or not saved.keys() >= {*keys}:
        raise HookError(f"{path} is damaged, or from another version of hookbus. {remedy}")
    return saved
