"""Reads an HTTP/1.1 response piece by piece, for blocking sockets and event loops alike.

`http.client` can do neither that nor keep a deadline, and the plain install takes no HTTP library.
"""

from __future__ import annotations

_LONGEST_HEAD = 65_536
_UNTIL_CLOSED = 1 << 62


class ResponseReader:
    """Raises ValueError for what is not HTTP, and ConnectionError for a response that is cut short."""

    def __init__(self) -> None:
        self.status = 0  # until the head is whole
        self.headers: dict[bytes, bytes] = {}  # in lower case
        self.is_complete = False
        self._keeps_alive = self._is_chunked = self._in_trailers = False
        self._unread = b""
        self._left = 0  # of the body, or of the chunk

    @property
    def leaves_connection_usable(self) -> bool:
        return self.is_complete and self._keeps_alive and not self._unread

    def feed(self, data: bytes) -> bytes:
        """The part of the body that is in these bytes. No bytes means that the connection has closed."""
        if not data:
            if self._left < _UNTIL_CLOSED // 2:
                raise ConnectionError("it closed the connection")
            self.is_complete = True
            return b""
        self._unread += data
        while not self.status:
            if not self._read_head():
                return b""
        if self._is_chunked:
            return self._read_chunks()
        body, self._unread = self._unread[: self._left], self._unread[self._left :]
        self._left -= len(body)
        self.is_complete = not self._left
        return body

    def _read_head(self) -> bool:
        head, blank_line, rest = self._unread.partition(b"\r\n\r\n")
        if not b"HTTP/1.".startswith(self._unread[:7]) or len(head) > _LONGEST_HEAD:
            raise ValueError("not HTTP")
        if not blank_line:
            return False
        self._unread = rest
        first, *lines = head.lower().split(b"\r\n")
        if (status := int(first[9:12])) < 200:  # an interim response; the real one follows
            return True
        for line in lines:
            name, _, value = line.partition(b":")
            self.headers[name] = value.strip()
        self._is_chunked = b"chunked" in self.headers.get(b"transfer-encoding", b"")
        self._left = 0 if self._is_chunked else _size(self.headers.get(b"content-length"), 10)
        is_closing = b"close" in self.headers.get(b"connection", b"") or self._left == _UNTIL_CLOSED
        self.status, self._keeps_alive = status, first.startswith(b"http/1.1") and not is_closing
        return True

    def _read_chunks(self) -> bytes:
        unread, at, parts = self._unread, 0, []
        while at < len(unread) and not self.is_complete:
            if self._left:
                parts.append(part := unread[at : at + self._left])
                at, self._left = at + len(part), self._left - len(part)
            elif (end := unread.find(b"\r\n", at)) >= 0:
                line, at = unread[at:end], end + 2
                if self._in_trailers:
                    self.is_complete = not line
                elif line:  # an empty one ends a chunk
                    self._left = _size(line.partition(b";")[0], 16)
                    self._in_trailers = not self._left
            elif len(unread) - at > _LONGEST_HEAD:
                raise ValueError("not a chunk")
            else:
                break
        self._unread = unread[at:]
        return b"".join(parts)


def _size(text: bytes | None, base: int) -> int:
    if text is None:
        return _UNTIL_CLOSED
    if not 0 <= (size := int(text, base)) < _UNTIL_CLOSED // 2:
        raise ValueError("not a size")
    return size
