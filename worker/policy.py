"""What a worker goes by at one moment. An event sees one whole set, whatever changes while it runs."""

from __future__ import annotations

from dataclasses import dataclass

from hookbus.bus.freezes import Freeze
from hookbus.bus.limits import Limits
from hookbus.bus.message import Header
from hookbus.bus.records import Recorder
from hookbus.chain.manager import HookManager
from hookbus.masking.masker import Masker


@dataclass(frozen=True, slots=True)
class PolicySnapshot:
    hooks: HookManager
    limits: Limits
    freezes: dict[str | None, Freeze]
    recorder: Recorder
    secrets: Masker  # for what agents and reviewers read, who need to see personal data

    def freeze_of(self, source: str | None) -> Freeze | None:
        return self.freezes.get(None) or self.freezes.get(source)

    def recorder_for(self, header: Header) -> Recorder:
        return self.recorder
