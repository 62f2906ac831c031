"""What a hook with a fallback policy keeps on disk for the times when the gateway is away.

That is the masked records of its own verdicts, a file each, until the gateway has taken them. And it is the
agent's standing as the gateway last told it: its name and labels, which a policy can match, and any refusal,
so that an outage lifts no freeze and restores no revoked token.
"""

from __future__ import annotations

import os
import time

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.config import HookConfig, HookError
from hookbus.adapters.hosts.quick_json import Json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MOST_RECORDS = 10_000
_BATCH_RECORDS, _BATCH_BYTES = 100, 900_000
_LATELY = 60  # seconds
_RECORD = ".v1.json"


class Spool:
    """Hooks run side by side. Each file appears whole, and the gateway takes a record only once."""

    def __init__(self, saved_path: str, config: HookConfig) -> None:
        name = os.path.basename(saved_path).removesuffix(".json")
        self.folder = os.path.join(config.state_folder, "spool", name)
        self._standing, self._outage = (os.path.join(self.folder, name) for name in ("standing", "outage"))

    def records(self) -> list[str]:
        """Their paths, oldest first."""
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else ()
        return [os.path.join(self.folder, name) for name in sorted(names) if name.endswith(_RECORD)]

    def identity(self) -> Json:
        """The agent's `source` and `labels`. Raises if this machine may not judge for itself."""
        standing: Json = quick_json.loads(_read(self._standing) or "{}")
        if refusal := standing.get("refusal"):
            raise HookError(f"The gateway is away, and its last word holds: {refusal}")
        if len(self.records()) >= MOST_RECORDS:
            raise HookError(
                f"The gateway is away, and {MOST_RECORDS:,} records wait for it. Run `hookbus doctor`."
            )
        return {"source": standing.get("source"), "labels": standing.get("labels") or {}}

    def add(self, record: Json) -> None:
        name = f"{time.time_ns()}-{record['id']}{_RECORD}"
        self._write(os.path.join(self.folder, name), quick_json.dumps(record))

    def note_verdict(self, verdict: Json) -> None:
        if verdict.get("blocked_by") == "freeze":
            self.note_refusal(f"This agent is frozen. {verdict.get('reason') or ''}")
        else:
            self._note(source=verdict.get("source"), labels=verdict.get("labels"))

    def note_refusal(self, refusal: str) -> None:
        self._note(refusal=refusal)

    def note_outage(self) -> None:
        self._write(self._outage, "")

    def had_outage_lately(self) -> bool:
        return os.path.exists(self._outage) and 0 <= time.time() - os.path.getmtime(self._outage) < _LATELY

    def upload(self, send: Callable[[list[bytes], float], None], seconds: float) -> None:
        """As many records as that time allows."""
        waiting, deadline = self.records()[::-1], time.monotonic() + seconds
        while waiting and (left := deadline - time.monotonic()) > 0:
            batch: dict[str, bytes] = {}
            while waiting and len(batch) < _BATCH_RECORDS and sum(map(len, batch.values())) < _BATCH_BYTES:
                path = waiting.pop()
                batch[path] = _read(path)
            if records := [record for record in batch.values() if record]:  # another hook may have sent some
                send(records, left)
            for path in batch:
                _remove(path)

    def _note(self, **standing: object) -> None:
        text = quick_json.dumps({"v": 1, **standing})
        try:
            if text.encode() != _read(self._standing):
                self._write(self._standing, text)
        except (HookError, OSError):
            pass  # a full disk must not undo the gateway's verdict

    def _write(self, path: str, text: str) -> None:
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with open(draft := f"{path}.{os.getpid()}", "wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        except OSError as error:
            raise HookError(
                f"Cannot write in {self.folder}: {error.strerror}. Check its rights and the disk."
            ) from None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _remove(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.remove(path)
    except FileNotFoundError:
        pass
