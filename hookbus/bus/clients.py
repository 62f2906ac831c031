"""redis-py clients for an address: for handlers' own commands, and for all that is off a verdict's path."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from hookbus.bus.address import Address

_SOCKET_TIMEOUT = 5.0  # so a blocking read must ask for less
_CONNECTIONS = 4096  # one for each handler that runs at once; the default pool raises at 100


def make_client(address: Address, *, asynchronous: bool = False) -> Any:
    """A client that never repeats a command by itself, as that could add an entry twice."""
    from redis.backoff import NoBackoff

    package = "redis.asyncio" if asynchronous else "redis"
    redis = import_module(package)
    connection: dict[str, Any] = {
        "socket_timeout": _SOCKET_TIMEOUT,
        "socket_connect_timeout": 2.0,
        "retry": import_module(f"{package}.retry").Retry(NoBackoff(), 0),
        **_tls_options(address),
    }
    options = connection | {
        "credential_provider": _credentials(address.username, address.current_password),
        "protocol": address.protocol,
        "max_connections": _CONNECTIONS,
    }
    match address.kind:
        case "unix":
            return redis.Redis(unix_socket_path=address.path, db=address.db, **options)
        case "single":
            host, port = address.nodes[0]
            return redis.Redis(host=host, port=port, db=address.db, **options)
        case "sentinel":
            asking = {
                "credential_provider": _credentials(
                    address.sentinel_username, address.current_sentinel_password
                )
            }
            sentinel = redis.Sentinel(list(address.nodes), sentinel_kwargs=connection | asking)
            return sentinel.master_for(address.path, db=address.db, **options)
        case "cluster":
            nodes = [import_module(f"{package}.cluster").ClusterNode(*node) for node in address.nodes]
            return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)


def _credentials(username: str | None, password: Callable[[], str | None]) -> Any:
    """What a client asks at every new connection. None if there is nothing to sign in with."""
    from redis.credentials import CredentialProvider

    class Current(CredentialProvider):
        def get_credentials(self) -> tuple[str, str]:
            return username or "default", password() or ""

        async def get_credentials_async(self) -> tuple[str, str]:
            return self.get_credentials()

    return Current() if username or password() else None


def _tls_options(address: Address) -> dict[str, Any]:
    if address.tls is None:
        return {}
    return {
        "ssl": True,
        "ssl_ca_certs": address.ssl_ca_certs,
        "ssl_certfile": address.ssl_certfile,
        "ssl_keyfile": address.ssl_keyfile,
        "ssl_check_hostname": address.tls.check_hostname,
        "ssl_cert_reqs": "required" if address.tls.verify_mode else "none",
    }
