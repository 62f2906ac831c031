"""Which HTTP proxy to use for a server, as the usual environment variables say."""

from __future__ import annotations

from hookbus.errors import SetupError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY")


class Proxy:
    """No message made here holds the proxy's password."""

    def __init__(self, url: str, variable: str) -> None:
        from binascii import b2a_base64
        from urllib.parse import unquote_to_bytes, urlsplit

        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self.node = parts.hostname or "", parts.port or 80
            if parts.scheme != "http" or not self.node[0] or "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
        except ValueError:
            raise SetupError(
                f"{variable} must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with a password's "
                "/ as %2F. To use no proxy, add the host to NO_PROXY."
            ) from None
        self.variable, self.headers = variable, {}
        if parts.username:
            credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self.headers["Proxy-Authorization"] = f"Basic {b2a_base64(credentials, newline=False).decode()}"

    def __str__(self) -> str:
        return f"the proxy at {self.node[0]}:{self.node[1]}"

    def refusal(self, status: int, authority: str) -> Exception:
        """The error for a status of the proxy's own. Only a 5xx is an outage."""
        if status >= 500:
            return OSError(f"the proxy answered with status {status}")
        remedy = "Have it allow that host and port, or add the host to NO_PROXY."
        if status == 407:
            remedy = f"Check the user and password in {self.variable}."
        return SetupError(f"The way to {authority} is refused by {self}, with status {status}. {remedy}")


def proxy_for(scheme: str, host: str, port: int, environ: Mapping[str, str]) -> Proxy | None:
    """This machine's own servers are always reached directly."""
    variable = f"{scheme}_proxy" if environ.get(f"{scheme}_proxy") else f"{scheme.upper()}_PROXY"
    if not (url := environ.get(variable, "").strip()) or _is_loopback(host := host.lower().rstrip(".")):
        return None
    exceptions = (environ.get("no_proxy") or environ.get("NO_PROXY", "")).lower().replace(",", " ").split()
    return None if any(_covers(each, host, port) for each in exceptions) else Proxy(url, variable)


def _is_loopback(host: str) -> bool:
    if host.replace(".", "").isdigit():
        return host.startswith("127.") or host == "0.0.0.0"
    if ":" in host:
        return any(_is_within(host, network) for network in ("::/127", "::ffff:127.0.0.0/104"))
    return host == "localhost" or host.endswith(".localhost")


def _covers(exception: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is *, a network, or a host with its subdomains and maybe a port."""
    if "/" in exception:
        return _is_within(host, exception)
    name = exception if exception == host else exception.removesuffix(f":{port}").strip("[]*.")
    return exception == "*" or host == name or host.endswith(f".{name}")


def _is_within(host: str, network: str) -> bool:
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False
