"""What a bus's servers say of themselves. A managed service may forbid CONFIG, and an ACL even INFO."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.errors import RefusalError
from hookbus.bus.keys import Scope
from hookbus.errors import AccessError


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """None means that the server would not say."""

    version: str | None  # such as "Redis 7.0.15"
    port: int | None
    memory_bytes: int | None
    max_memory_bytes: int | None  # 0 for no limit
    eviction: str | None  # its maxmemory-policy
    aof: bool | None
    aof_is_failing: bool
    fsync: str | None  # its appendfsync


def read_servers(bus: Bus) -> list[ServerInfo]:
    """Each primary that holds a part of the bus."""
    servers: dict[str | None, ServerInfo] = {}
    for scope in (bus.keys, *bus.shards) if bus.address.kind == "cluster" else (bus.keys,):
        lines = (_ask(bus, scope, "INFO") or b"").decode(errors="replace").splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        if info.get("run_id") not in servers:
            config = as_dict(_ask(bus, scope, "CONFIG", "GET", "appendfsync") or [])
            servers[info.get("run_id")] = _server(info, config.get(b"appendfsync"))
    return [*servers.values()]


def _ask(bus: Bus, scope: Scope, *command: str) -> Any:
    try:
        return bus.call(scope, *command)
    except (RefusalError, AccessError):
        return None


def _server(info: dict[str, str], fsync: bytes | None) -> ServerInfo:
    def number(name: str) -> int | None:
        return int(info[name]) if info.get(name, "").isdecimal() else None

    versions = (f"{kind} {v}" for kind in ("Valkey", "Redis") if (v := info.get(f"{kind.lower()}_version")))
    return ServerInfo(
        version=next(versions, None),
        port=number("tcp_port") or None,
        memory_bytes=number("used_memory"),
        max_memory_bytes=number("maxmemory"),
        eviction=info.get("maxmemory_policy"),
        aof=info["aof_enabled"] == "1" if "aof_enabled" in info else None,
        aof_is_failing=info.get("aof_last_write_status", "ok") != "ok",
        fsync=fsync.decode() if fsync else None,
    )
