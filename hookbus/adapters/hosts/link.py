"""Which gateway a hook talks to, and on what terms."""

from __future__ import annotations

import json
import os

from hookbus.places import config_dir, state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
DEFAULT_TIMEOUT = 5.0


class HookError(Exception):
    """No verdict can be had. The text gives the cause and the remedy."""


class OutageError(HookError):
    """The one kind of failure that `--fail-open` lets a call through."""


class Link:
    """`saved` is what `hookbus install` wrote, or else empty."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.saved = saved
        self.timeout = float(saved.get("timeout", DEFAULT_TIMEOUT))
        self.review_wait = float(saved.get("review_wait", 0))
        self.fail_open = saved.get("fail_open") is True
        self.ca_file: str | None = saved.get("ca_file")

    def address(self) -> tuple[str, str | None]:
        """The gateway and the token: from the environment, else as saved, else those of `hookbus up`."""
        gateway, token = (os.environ.get(f"HOOKBUS_{name}", "").strip() for name in ("GATEWAY", "TOKEN"))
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


def read_up(path: str | None = None) -> dict[str, Any]:
    """What `hookbus up` leaves while it runs."""
    return _read(path or up_path(), ("gateway",), "Start `hookbus up` again.")


def read_saved(path: str) -> dict[str, Any]:
    """What `hookbus install` saved."""
    keys = ("host", "project", "file", "program", "timeout", "review_wait", "fail_open")
    return _read(path, keys, "Run `hookbus install` again.")


def _read(path: str, keys: tuple[str, ...], remedy: str) -> dict[str, Any]:
    """One of hookbus's own files. Empty if there is none."""
    try:
        with open(path, "rb") as file:
            saved = json.loads(file.read())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise HookError(f"Cannot read {path}: {error.strerror}. Check its rights.") from None
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("v") != VERSION or any(key not in saved for key in keys):
        raise HookError(f"{path} is damaged, or from another version of hookbus. {remedy}")
    return saved
