"""Where hookbus keeps a user's own files. The command hook imports this, so it imports only `os`."""

import os

_LONGEST_SOCKET_PATH = 100  # macOS allows 104 bytes and Linux 108


def state_dir() -> str:
    """The embedded server's data, and what `hookbus up` leaves for other commands."""
    return _folder("state", "XDG_STATE_HOME", ".local/state")


def config_dir() -> str:
    return _folder("config", "XDG_CONFIG_HOME", ".config")


def cache_dir() -> str:
    return _folder("cache", "XDG_CACHE_HOME", ".cache")


def embedded_socket() -> str:
    """The socket of the server that `hookbus up` runs."""
    folder = state_dir()
    path = os.path.join(folder, "redis.sock")
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH or not hasattr(os, "getuid"):
        return path
    from hashlib import sha256

    return f"/tmp/hookbus-{os.getuid()}/{sha256(os.fsencode(folder)).hexdigest()[:16]}.sock"


def _folder(kind: str, variable: str, under_home: str) -> str:
    if home := os.environ.get("HOOKBUS_HOME"):
        return os.path.join(os.path.abspath(home), kind)
    return os.path.join(os.environ.get(variable) or os.path.expanduser(f"~/{under_home}"), "hookbus")
