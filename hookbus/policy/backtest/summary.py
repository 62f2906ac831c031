"""What a backtest found, in counts and a few examples. It stays small however many events pass."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter, defaultdict
from typing import Any

from hookbus.bus.policies import RecordRules
from hookbus.bus.records import DATA_BYTES, masked_words, without_fields
from hookbus.chain.explain import changes_between
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result
from hookbus.errors import ConfigError
from hookbus.masking.masker import Masker
from hookbus.policy.backtest.run import Replayed

OTHER_AGENTS = "(others)"
_MOST_AGENTS, _MOST_SESSIONS = 10_000, 100_000
_SEVERITY = ("passed", "unsure", "stopped")


class Summary:
    """The counters of `by_hook` and `by_agent` are by status, with `events`, `shadowed` and `changed`."""

    def __init__(self, hooks: HookManager, records: RecordRules, examples: int) -> None:
        self.statuses, self.doubted = Counter[str](), Counter[str]()
        self.by_hook: defaultdict[str, Counter[str]] = defaultdict(
            Counter, {h.name: Counter() for h in hooks.handlers}
        )
        self.by_agent: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self.changes = Counter[tuple[str, str, str | None]]()  # the status before and now, and the hook
        self.hook_examples: defaultdict[str, list[Replayed]] = defaultdict(list)
        self.change_examples: defaultdict[tuple[str, str, str | None], list[Replayed]] = defaultdict(list)
        self.compared = self.doubtful = self.doubtful_changes = self.bad_lines = 0
        self.sessions: dict[tuple[str | None, str | None], str] = {}  # for each, the worst of `_SEVERITY`
        self.altered = 0  # allowed events whose data the hooks changed
        self.altered_examples: list[tuple[Replayed, list[str]]] = []  # with the fields
        self.period: tuple[float, float] | None = None
        self._examples, self._drop = examples, records.drop
        try:
            self._masker = Masker(os.urandom(32), keep=records.keep, patterns=records.patterns)
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def add(self, outcome: Replayed) -> None:
        result = outcome.result
        self.statuses[result.status] += 1
        if outcome.time is None:
            self.bad_lines += outcome.is_bad_input
            return
        first, last = self.period or (outcome.time, outcome.time)
        self.period = min(first, outcome.time), max(last, outcome.time)
        has_room = result.source in self.by_agent or len(self.by_agent) < _MOST_AGENTS
        agent = self.by_agent[result.source if has_room else OTHER_AGENTS]
        agent.update(["events", result.status])
        agent["shadowed"] += bool(result.shadowed)
        agent["changed"] += outcome.is_changed
        self._count_session(outcome)
        if result.status == "allowed" and result.original is not None:
            self.altered += 1
            if len(self.altered_examples) < self._examples:
                fields = [
                    self._masker.text(each.field) for each in changes_between(result.original, result.data)
                ]
                self.altered_examples.append((self._as_example(outcome), fields))
        for name in {step.name for step in result.steps}:
            self.by_hook[name]["events"] += 1
        stops = [(name, "shadowed") for name in result.shadowed]
        for name, how in stops + ([(result.blocked_by, result.status)] if result.blocked_by else []):
            self.by_hook[name][how] += 1
            self._keep(outcome, self.hook_examples[name])
        self.doubted.update(outcome.doubted)
        self.doubtful += bool(outcome.doubted)
        self.compared += outcome.was is not None
        if outcome.was and outcome.is_changed:
            change = outcome.was.status, result.status, result.blocked_by or outcome.was.blocked_by
            self.changes[change] += 1
            self.doubtful_changes += bool(outcome.doubted)
            self._keep(outcome, self.change_examples[change])

    def _count_session(self, outcome: Replayed) -> None:
        result = outcome.result
        key = result.source, result.session
        if result.session and (key in self.sessions or self.has_all_sessions):
            how = "passed" if not result.blocked else "unsure" if outcome.item.lacks_facts else "stopped"
            self.sessions[key] = max(self.sessions.get(key, how), how, key=_SEVERITY.index)

    @property
    def has_all_sessions(self) -> bool:
        return len(self.sessions) < _MOST_SESSIONS

    def masked(self, result: Result) -> Result:
        """As the bus would record it: a file of events holds real secrets, and CI logs are read by many."""
        masker = self._masker
        (data, is_cut), (original, is_original_cut) = (
            masker.cut(without_fields({"data": each}, self._drop).get("data", {}), DATA_BYTES)
            for each in (result.data, result.original)
        )
        words: dict[str, Any] = {name: getattr(result, name) for name in ("reason", "error", "notes")}
        return dataclasses.replace(
            result,
            data=data,
            original=original,
            truncated=is_cut or is_original_cut or result.truncated,
            session=masker.value(result.session, "session"),
            labels=masker.value(result.labels, "labels"),
            **{name: masked_words(text, masker) for name, text in words.items() if text},
        )

    def _keep(self, outcome: Replayed, examples: list[Replayed]) -> None:
        if len(examples) < self._examples:
            examples.append(self._as_example(outcome))

    def _as_example(self, outcome: Replayed) -> Replayed:
        bare = outcome.item._replace(event=None, fields={})
        return outcome._replace(item=bare, result=self.masked(outcome.result))
