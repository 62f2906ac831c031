"""A bus on fakeredis, for unit tests. It has no blocking reads, so no worker can serve it."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Sequence
from hashlib import sha1
from typing import Any

from fakeredis import FakeAsyncRedis, FakeRedis, FakeServer
from msgpack import Unpacker, packb
from redis import ResponseError

from hookbus.bus.bus import Bus
from hookbus.bus.errors import refusal
from hookbus.bus.keys import Scope
from hookbus.bus.scripts import Argument, Script
from hookbus.extras import needing_extra

# What Redis gives a script and fakeredis does not. Its Lua can call Python, and JSON carries tables across.
_MISSING = """
local py = python.eval("lambda name: vars(__import__('sys').modules['MODULE'])[name.decode()]");
redis.sha1hex = py('_sha1hex');
local cmsgpack = {
  pack = function(...) return py('_json_to_msgpack')(cjson.encode({...})) end,
  unpack = function(packed) return unpack(cjson.decode(py('_msgpack_to_json')(packed))) end,
};
""".replace("MODULE", __name__).replace("\n", " ")  # one line keeps a script's line numbers true


class FakeBus(Bus):
    def __init__(self, namespace: str = "test") -> None:
        super().__init__(f"unix://{os.devnull}/fakeredis", namespace)  # no server can be there
        self._server = FakeServer()
        self.redis = FakeRedis(server=self._server)
        self._raw = FakeRedis(server=self._server, protocol=2)
        self._raw.response_callbacks.clear()  # `call` answers as the server does

    def aredis(self) -> FakeAsyncRedis:
        return FakeAsyncRedis(server=self._server)

    def call(self, scope: Scope, *command: Argument, deadline: float | None = None) -> Any:
        try:
            return self._raw.execute_command(*command)  # type: ignore[no-untyped-call]
        except ResponseError as error:
            raise refusal(str(error), self.address) from None

    def run(
        self,
        script: Script,
        scope: Scope,
        *arguments: Argument,
        keys: Sequence[str] | None = None,
        **_: Any,
    ) -> Any:
        """fakeredis has no EVAL_RO, so nothing here stops a script that writes under `explain`."""
        with needing_extra("testing", "A script on fakeredis"):
            import lupa  # type: ignore[import-untyped]  # noqa: F401
        keys = [scope.prefix] if keys is None else keys
        source = re.sub(r"\A#!.*", "", script.source)  # it knows no flags
        return self.call(scope, "EVAL", f"{_MISSING} {source}", len(keys), *keys, *arguments)


def _sha1hex(text: bytes) -> bytes:
    return sha1(text, usedforsecurity=False).hexdigest().encode()


def _json_to_msgpack(text: bytes) -> bytes:
    return b"".join(map(packb, json.loads(text)))


def _msgpack_to_json(packed: bytes) -> bytes:
    return json.dumps([*Unpacker(io.BytesIO(packed))]).encode()
