"""TCP and TLS connections that keep a deadline. Every deadline is a time on `time.monotonic`."""

from __future__ import annotations

import _socket  # `socket` imports enum and selectors, which the command hook has no time for
import os
import sys
from time import monotonic

from hookbus.errors import SetupError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from ssl import SSLContext
    from typing import Any

Socket = _socket.socket
Node = tuple[str, int]

_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", *_BUNDLES)


def wait_until(connection: Socket, deadline: float, longest: float = float("inf")) -> None:
    """Have the socket's next call give up at the deadline, or after `longest` seconds."""
    if (timeout := min(deadline - monotonic(), longest)) <= 0:
        raise TimeoutError
    if timeout != connection.gettimeout():  # setting it is a system call
        connection.settimeout(timeout)


def connect_tcp(node: Node, deadline: float, longest: float = float("inf")) -> Socket:
    """A connection to the first of a host's addresses that answers within `longest` seconds."""
    failure = OSError("its name has no address")
    for family, *_, target in _look_up(node, deadline):
        try:
            connection = connect(family, target, min(deadline, monotonic() + longest))
        except OSError as error:
            failure = error
        else:
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            return connection
    raise failure


def connect(family: int, target: Any, deadline: float) -> Socket:
    connection = Socket(family, _socket.SOCK_STREAM)
    try:
        wait_until(connection, deadline)
        connection.connect(target)
    except BaseException:
        connection.close()
        raise
    return connection


def start_tls(connection: Socket, context: SSLContext, host: str, deadline: float) -> Socket:
    try:
        wait_until(connection, deadline)
        return context.wrap_socket(connection, server_hostname=host)  # type: ignore[arg-type]
    finally:
        connection.close()  # the TLS socket has taken the descriptor over


def tls_context(ca_file: str | None, environ: Mapping[str, str]) -> SSLContext:
    """Trusts `ca_file` alone, or else the system's authorities and those that `environ` names."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # create_default_context would read os.environ
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise SetupError(f"Cannot read the authority's file {ca_file}: {error.strerror}.") from None
        return context
    if sys.platform == "win32":
        context.load_default_certs()
    system = ssl.get_default_verify_paths()
    context.load_verify_locations(capath=environ.get("SSL_CERT_DIR") or system.openssl_capath)
    for path in {environ.get("SSL_CERT_FILE") or system.openssl_cafile, *map(environ.get, _BUNDLES)}:
        if path and os.path.isfile(path):
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise SetupError(f"Cannot read the authority's file {path}: {error.strerror}.") from None
    return context


def would_block(error: OSError) -> bool:
    """Whether a socket that must not wait had nothing to read."""
    ssl = sys.modules.get("ssl")  # slow to import, and loaded if there is a TLS socket
    return isinstance(error, (BlockingIOError, ssl.SSLWantReadError) if ssl else BlockingIOError)


def tls_problem(error: BaseException) -> str | None:
    """Why TLS was refused, by either side. None for any other error, a broken connection included."""
    if (ssl := sys.modules.get("ssl")) and type(error) in (ssl.SSLError, ssl.SSLCertVerificationError):
        if problem := getattr(error, "verify_message", None):
            return f"certificate verify failed ({problem.rstrip('.')})"
        return str(getattr(error, "reason", None) or error).lower().replace("_", " ")
    return None


def serves_tls(node: Node, deadline: float) -> bool:
    """For a server that hung up on plain text. Nothing is sent but the start of a handshake."""
    import ssl

    trusting_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        start_tls(connect_tcp(node, deadline), trusting_nobody, node[0], deadline).close()
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True


def serves_redis(node: Node, deadline: float) -> bool:
    """For a server that hung up on HTTP or TLS, as plain Redis does without a word."""
    try:
        connection = connect_tcp(node, deadline)
        try:
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith((b"+PONG", b"-NOAUTH", b"-NOPERM", b"-DENIED"))
        finally:
            connection.close()
    except OSError:
        return False


def _look_up(node: Node, deadline: float) -> list[Any]:
    """The system's resolver takes no timeout, so a name is looked up in a thread that can be left behind."""
    host, port = node[0].encode("ascii" if node[0].isascii() else "idna"), node[1]
    try:
        return _socket.getaddrinfo(host, port, 0, _socket.SOCK_STREAM, 0, _socket.AI_NUMERICHOST)
    except _socket.gaierror:
        import _thread

    answers: list[list[Any] | OSError] = []
    (done := _thread.allocate_lock()).acquire()

    def look_up() -> None:
        try:
            answers.append(_socket.getaddrinfo(host, port, 0, _socket.SOCK_STREAM))
        except OSError as error:
            answers.append(error)
        done.release()

    _thread.start_new_thread(look_up, ())
    if not done.acquire(timeout=max(deadline - monotonic(), 0)):
        raise OSError("its name was not resolved in time")
    if isinstance(answers[0], OSError):
        raise answers[0]
    return answers[0]
