"""Has the company's hooks judge an event again after a team's hook has changed it.

A team's hooks run last, so the company's have passed the event as it was. Masking `--dry-run` out of a
command would otherwise get round them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hookbus.adapters.tool_kinds import KINDS, ToolKind
from hookbus.chain.event import Event, copy_data, new_id
from hookbus.chain.explain import explaining
from hookbus.chain.handler import Handler, HandlerFunction
from hookbus.handlers.toolkit.fields import Field
from hookbus.handlers.toolkit.options import listed
from hookbus.masking.masker import Masker

Data = dict[str, Any]


class CompanyHook:
    """An enforcing hook of the company's, which can be asked about other data without counting it."""

    def __init__(self, handler: Handler, hook: Mapping[str, Any]) -> None:
        self.name, self._handler = handler.name, handler
        self._is_webhook = hook.get("use") == "webhook"
        self._keeps_counts = hasattr(handler.func, "settle")
        is_built_in = ":" not in str(hook.get("use"))
        named = [(hook.get("with") or {}).get(option) or [] for option in ("cost", "by") if is_built_in]
        self._counted = [Field(path) for each in named for path in listed(each)]

    def objection(self, event: Event, before: Data, after: Data) -> str | None:
        """What it has against `after` that it did not have against `before`."""
        old, new = _with_data(event, before), _with_data(event, after)
        try:
            if not self._applies(new):
                return None
            applied = self._applies(old)
            if self._keeps_counts and not (applied and self._count_of(old) == self._count_of(new)):
                return "has not counted"
            answer = self._answer(new)
            return None if answer is None or (applied and answer == self._answer(old)) else answer
        except Exception:
            return None if self._handler.on_error == "continue" else "cannot judge"

    def _applies(self, event: Event) -> bool:
        handler = self._handler
        return handler.should_handle(event) and not (handler.exception and handler.exception(event))

    def _count_of(self, event: Event) -> list[Any]:
        return [field.get(event) for field in self._counted]

    def _answer(self, event: Event) -> str | None:
        trial = event.copy()
        if self._is_webhook:  # it is really posted, and must not be taken for a repeat
            trial.occurrence = new_id()
        token = explaining.set(explaining.get() or not self._is_webhook)
        try:
            self._handler.handle(trial)
        finally:
            explaining.reset(token)
        return "stops" if trial.blocked else "would change" if trial.data != event.data else None


@dataclass(frozen=True, eq=False)
class TeamChange:
    """A team's `redact` or `set`. It stops an event that it would change into one the company objects to."""

    change: HandlerFunction
    company: Sequence[CompanyHook]
    secrets: Masker
    give_kind: HandlerFunction | None  # the policy's `tools`

    @property
    def can_stop(self) -> bool:
        return bool(getattr(self.change, "can_stop", True))

    def judged_also_by(self, more: Sequence[CompanyHook]) -> TeamChange:
        return replace(self, company=[*self.company, *more])

    def __call__(self, event: Event) -> None:
        before = copy_data(event.data)
        self.change(event)
        if event.blocked or event.data == before:
            return
        self._keep_secrets_recognisable(event, before)
        # An earlier hook of the team's may have masked what the company's go by, such as `tool`.
        passed = event.data_before_teams = event.data_before_teams or before
        for after in self._readings(event, passed):
            for hook in self.company:
                if objection := hook.objection(event, passed, after):
                    _replace_data(event, before)  # in review mode, the team's own reviewers lift the stop
                    event.stop(f"This hook would change the event into one that {hook.name!r} {objection}.")
                    return

    def _keep_secrets_recognisable(self, event: Event, before: Data) -> None:
        """Masking only `password` in `password=…` would leave the rest in clear in records. Then both go."""
        if (hidden := self.secrets.value(before)) is before:
            return
        self.change(cautious := _with_data(event, hidden))
        if self.secrets.value(event.data) != self.secrets.value(cautious.data):
            _replace_data(event, cautious.data)

    def _readings(self, event: Event, before: Data) -> Iterator[Data]:
        """A tool gets only `params`, while hooks read the copies in `command`, `paths` and `urls`."""
        yield event.data
        params = event.data.get("params")
        if params == before.get("params"):
            return
        as_sent = _with_data(event, _with_copies_changed(before, params))
        if before.get("kind") in KINDS and isinstance(params, dict):
            kind, sent = ToolKind("", before["kind"]), before.get("params")
            old = kind.fields(sent if isinstance(sent, dict) else {})
            as_sent.data |= {key: new for key, new in kind.fields(params).items() if new != old.get(key)}
        if self.give_kind:
            self.give_kind(as_sent)
        if as_sent.data != event.data:
            yield as_sent.data


def _with_data(event: Event, data: Data) -> Event:
    _replace_data(other := event.copy(), copy_data(data))
    return other


def _replace_data(event: Event, data: Data) -> None:
    Field("data").set(event, data)


def _with_copies_changed(before: Data, params: Any) -> Data:
    """For a tool whose arguments have unusual names: wherever a changed text stood, the new one does."""
    data = before | {"params": params}
    for old, new in _changed_texts(before.get("params"), params):
        if isinstance(data.get("command"), str):
            data["command"] = data["command"].replace(old, new)
        for key in ("paths", "urls"):
            if isinstance(data.get(key), list):
                data[key] = [new if str(item).endswith(old) else item for item in data[key]]
    return data


def _changed_texts(before: Any, after: Any) -> Iterator[tuple[str, str]]:
    if isinstance(before, dict) and isinstance(after, dict):
        before, after = list(before.values()), list(after.values())
    if isinstance(before, list) and isinstance(after, list):
        for old, new in zip(before, after, strict=False):
            yield from _changed_texts(old, new)
    elif isinstance(before, str) and before and before != after:
        yield before, str(after)


def company_hook(handler: Handler, hook: Mapping[str, Any]) -> list[CompanyHook]:
    """Empty for a hook that has no say."""
    return [] if handler.mode == "shadow" or hook.get("use") == "audit" else [CompanyHook(handler, hook)]
