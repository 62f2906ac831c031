"""Publishes one event to a gateway. Importing `http.client` would take longer than the whole verdict."""

from __future__ import annotations

import json
import socket
import time

from hookbus.adapters.hosts.link import HookError, OutageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LARGEST_ANSWER = 64 * 1024 * 1024
_SURE_TO_BE_TAKEN = 64 * 1024


class Gateway:
    def __init__(self, url: str, token: str | None, ca_file: str | None = None) -> None:
        self.url, self.token, self.ca_file = url.rstrip("/"), token, ca_file
        scheme, _, rest = self.url.partition("://")
        self.authority, slash, prefix = rest.partition("/")
        self.prefix, self.secure = slash + prefix, scheme.lower() == "https"
        host, colon, port = self.authority.rpartition(":")
        if not colon or "]" in port:
            host, port = self.authority, "443" if self.secure else "80"
        plain = _is_one_word(url) and not any(mark in url for mark in "@?#")
        is_http = plain and scheme.lower() in ("http", "https")
        if not (is_http and host and port.isdigit() and int(port) < 65536):
            # The address is not repeated: a wrong one may hold a password, and the model reads this.
            raise HookError("The gateway's address is wrong. Write http://HOST:PORT or https://HOST:PORT.")
        if token and not _is_one_word(token):
            raise HookError("The token is malformed. Give it just as `hookbus token create` printed it.")
        self.host, self.port = host.strip("[]"), int(port)

    def publish(self, event: dict[str, Any], seconds: float) -> dict[str, Any]:
        """The gateway's answer, with `Result`'s field names."""
        status, body = self._post(json.dumps(event, separators=(",", ":")).encode(), seconds)
        try:
            answer = json.loads(body)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            answer = {}
        if status in (200, 202) and (isinstance(answer.get("blocked"), bool) or event.get("wait") is False):
            return answer
        raise self._refusal(status, str(answer.get("error") or "")[:500])

    def _refusal(self, status: int, error: str) -> HookError:
        said = f"The gateway at {self.url} answered {status}" + (f": {error.rstrip('.')}." if error else ".")
        if status in (401, 403):
            return HookError(f"{said} Run `hookbus install` again with an agent's --token.")
        if status in (502, 503, 504):
            return OutageError(f"{said} `hookbus doctor` says more.")
        if error:
            return HookError(said)
        return HookError(f"{said} That is no verdict: check the address with `hookbus doctor`.")

    def _post(self, body: bytes, seconds: float) -> tuple[int, bytes]:
        lines = [
            f"POST {self.prefix}/api/hook/publish HTTP/1.1",
            f"Host: {self.authority}",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
            "Connection: close",
            *([f"Authorization: Bearer {self.token}"] if self.token else []),
        ]
        deadline, connected = time.monotonic() + seconds, False
        try:
            with self._connect(seconds) as connection:
                connected = True
                try:  # noqa: SIM105 (contextlib is slow to import)
                    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
                except ConnectionError:
                    pass  # a refusal can come before the whole body is sent
                return _read_response(connection, deadline)
        except TimeoutError:
            raise OutageError(
                f"The gateway at {self.url} did not answer in {seconds:g} s. Check it with `hookbus doctor`."
            ) from None
        except OSError as error:
            cause = f"the gateway at {self.url} ({error.strerror or error})"
            if connected and len(body) > _SURE_TO_BE_TAKEN:  # no outage, or size would be a way past policy
                raise HookError(
                    f"Lost {cause} over an event of {len(body)} bytes. Make it smaller."
                ) from None
            raise OutageError(f"Cannot reach {cause}. Start it, or check with `hookbus doctor`.") from None
        except (ValueError, IndexError):
            raise HookError(f"What answers at {self.url} is no gateway. Check the address.") from None

    def _connect(self, seconds: float) -> socket.socket:
        # As bytes, the name spares the import of the IDNA codec.
        connection = socket.create_connection((self.host.encode(), self.port), seconds)  # type: ignore[arg-type]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.secure:
            return connection
        import ssl

        with connection:
            try:
                context = ssl.create_default_context(cafile=self.ca_file)
                return context.wrap_socket(connection, server_hostname=self.host)
            except (TimeoutError, ConnectionError):
                raise
            except OSError as error:
                raise HookError(
                    f"TLS with the gateway at {self.url} failed ({error}). "
                    "For a private authority, give `hookbus install` its certificate with --ca-file."
                ) from None


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _read_response(connection: socket.socket, deadline: float) -> tuple[int, bytes]:
    received = bytearray()
    while len(received) <= LARGEST_ANSWER:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        received += (more := connection.recv(1 << 20))
        if not b"HTTP/1.".startswith(received[:7]):
            break
        if response := _parse(received, closed=not more):
            return response
        if not more:
            raise ConnectionError("it closed the connection")
    raise ValueError("not a gateway's response")


def _parse(received: bytearray, *, closed: bool) -> tuple[int, bytes] | None:
    """The status and the body, once both are whole."""
    if (head_end := received.find(b"\r\n\r\n")) < 0:
        return None
    first, *lines = bytes(received[:head_end]).lower().split(b"\r\n")
    status, headers = int(first.split()[1]), dict(line.split(b":", 1) for line in lines)
    start = head_end + 4
    if b"chunked" in headers.get(b"transfer-encoding", b""):  # as a proxy may send it
        body = _join_chunks(bytes(received[start:])) if received.endswith(b"\r\n\r\n") else None
        return None if body is None else (status, body)
    length = headers.get(b"content-length")
    whole = len(received) - start >= int(length) if length else closed
    return (status, bytes(received[start:])) if whole else None


def _join_chunks(body: bytes) -> bytes | None:
    chunks: list[bytes] = []
    at = 0
    while (line_end := body.find(b"\r\n", at)) >= 0:
        size = int(body[at:line_end].partition(b";")[0], 16)
        if size <= 0:
            return b"".join(chunks)
        at = line_end + size + 4
        chunks.append(body[line_end + 2 : at - 2])
    return None
