"""A TCP proxy on loopback that misbehaves on request, as networks do."""

import asyncio
import threading
from contextlib import contextmanager
from typing import NamedTuple


class Proxy:
    """`with Proxy(server.port) as proxy:`, then connect to `proxy.url` or `proxy.port`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self._links = set()
        self._trouble = None  # what new links meet: "refuse", "silence" or "stall"
        self._traps = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self):
        listen = self._loop.create_server(lambda: _Link(self).client, "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listen)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._in_loop(self._server.close)
        self._set_trouble("refuse")
        self._in_loop(lambda: None)  # sockets close in the loop's next turn
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Close every link. New ones work."""
        self._in_loop(lambda: [link.close() for link in list(self._links)])

    def refusing(self):
        """Within this block, links are closed, new ones too."""
        return self._during("refuse")

    def silenced(self):
        """Links that exist within this block swallow everything and never recover, but stay open."""
        return self._during("silence")

    def stalled(self):
        """Nothing moves within this block. Then it all arrives, even if its sender has given up."""
        return self._during("stall")

    def drop_reply(self, to=b"", *, silently=False):
        """The next write that holds `to` reaches the server, and its link is lost before any reply.

        The link is closed, or with `silently` left open. Returns an Event, set once a reply was dropped.
        """
        return self._set_trap(_Trap(to, True, silently, threading.Event()))

    def drop_write(self, holding):
        """Likewise, but the link is closed before the write reaches the server."""
        return self._set_trap(_Trap(holding, False, False, threading.Event()))

    def _set_trap(self, trap):
        self._in_loop(lambda: self._traps.append(trap))
        return trap.sprung

    @contextmanager
    def _during(self, trouble):
        self._set_trouble(trouble)
        try:
            yield
        finally:
            self._set_trouble(None)

    def _set_trouble(self, trouble):
        def change():
            self._trouble = trouble
            for link in list(self._links):
                link.meet(trouble)

        self._in_loop(change)

    def _in_loop(self, work):
        async def run():
            work()

        asyncio.run_coroutine_threadsafe(run(), self._loop).result(30)


class _Trap(NamedTuple):
    bait: bytes
    lets_write_through: bool
    is_silent: bool
    sprung: threading.Event


class _End(asyncio.Protocol):
    """One of a link's two sockets."""

    def __init__(self, link):
        self.link, self.transport, self.unsent, self.has_hung_up = link, None, [], False

    def connection_made(self, transport):
        self.transport = transport
        self.link.opened(self)

    def data_received(self, data):
        self.link.carry(self, data)

    def connection_lost(self, error):
        self.has_hung_up = True
        self.link.flush()


class _Link:
    def __init__(self, proxy):
        self.proxy, self.client, self.server = proxy, _End(self), _End(self)
        self.is_silent = self.is_stalled = self.is_closed = False
        self.trap = None

    def opened(self, end):
        if end is self.client:
            self.proxy._links.add(self)
            self.meet(self.proxy._trouble)
            if not self.is_closed:
                self.connecting = asyncio.ensure_future(self._connect())
        elif self.is_closed:
            end.transport.abort()
        else:
            self.flush()

    def meet(self, trouble):
        self.is_silent, self.is_stalled = self.is_silent or trouble == "silence", trouble == "stall"
        self.close() if trouble == "refuse" else self.flush()

    def carry(self, sender, data):
        if self.is_silent:
            return
        if sender is self.client and not self.trap and self.proxy._traps:
            self.trap = next((trap for trap in self.proxy._traps if trap.bait in data), None)
            if self.trap:
                self.proxy._traps.remove(self.trap)
        if self.trap and (sender is self.server or not self.trap.lets_write_through):
            self.is_silent = self.trap.is_silent
            self.trap.sprung.set()
            if not self.is_silent:
                self.close()
            return
        (self.server if sender is self.client else self.client).unsent.append(data)
        self.flush()

    def flush(self):
        if self.is_silent:
            if self.client.has_hung_up and not self.is_closed:  # the server finds out much later
                self.proxy._loop.call_later(5, self.close)
        elif not (self.is_stalled or self.is_closed) and self.server.transport:
            for end in (self.client, self.server):
                if end.unsent and not end.has_hung_up:
                    end.transport.write(b"".join(end.unsent))
                end.unsent.clear()
            if self.client.has_hung_up or self.server.has_hung_up:
                self.close(gently=True)

    def close(self, gently=False):
        self.is_closed = True
        self.proxy._links.discard(self)
        for end in (self.client, self.server):
            if end.transport:
                end.transport.close() if gently else end.transport.abort()

    async def _connect(self):
        try:
            await self.proxy._loop.create_connection(lambda: self.server, "127.0.0.1", self.proxy.target_port)
        except OSError:
            self.close()
