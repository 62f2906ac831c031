"""The handler: it watches what a session says and reads, and judges its calls by that."""

from __future__ import annotations

import re
from collections.abc import Callable

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.handlers.provenance.keys import argument_keys, chat_keys, result_keys, said_keys, site_keys
from hookbus.handlers.provenance.memory import Memory, SessionEntry
from hookbus.handlers.provenance.spelling import folded
from hookbus.handlers.provenance.structure import content_of
from hookbus.handlers.provenance.tracing import CallTarget, Lookup, Trace, address_targets, value_targets
from hookbus.handlers.shell.words import alternatives
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.groups import Groups
from hookbus.handlers.toolkit.options import (
    Rules,
    fields_option,
    microseconds_option,
    rules_option,
    whole_number_option,
)
from hookbus.text.globs import compile_glob, is_glob
from hookbus.text.invisible import spelled_out

_OPENINGS = ("message_received", "agent_start")
_MOST_SHOWN, _LONGEST_SHOWN = 10, 200
_GAPS = {
    "full": "this session has read more than the hook can remember",
    "lost": "the hook has no record of how this session began",
}


class Provenance:
    """Stops a call aimed at something that the user never said and that came from free text in a result.

    `addresses`: the fields to search for links, hosts, e-mail addresses, IBANs and phone numbers.
    `values`: the fields whose whole value is traced, such as a user's name or a file's id.
    `allow`: hosts, addresses and values that always pass, such as `*.acme.com` or `*@acme.com`.
    `lookups`: let it open a link from a chat that the user named, and use the address on a person's site.
    `by`: the field or fields that tell one session from another.
    `within`: how long after its last event a session is remembered.
    `max_bytes`: how much is remembered of one session. After that, only what is trusted passes.
    `reason`: what a stopped caller is told. By default, the value and the call that brought it.
    """

    needs_redis = True

    def __init__(
        self,
        context: Context,
        *,
        addresses: str | list[str] = "data.params",
        values: str | list[str] | None = None,
        allow: Rules = None,
        lookups: bool = True,
        by: str | list[str] = "session",
        within: str | float = "24h",
        max_bytes: int = 1_000_000,
        reason: str | None = None,
    ) -> None:
        self._addresses = fields_option("addresses", addresses)
        self._values = fields_option("values", values or [])
        if not self._addresses and not self._values:
            raise ConfigError("addresses and values are both empty, so nothing would ever be traced.")
        whole_number_option("max_bytes", max_bytes, 1000, 10**8)
        self._allow = rules_option("allow", allow, lambda rule: map(_allowance, alternatives(rule)))
        self._lookups, self._reason = lookups, reason
        self._groups = Groups(by)
        duration = microseconds_option("within", within)
        self._masker = context.masker(["secrets"])
        self._memory = Memory(context, self._masker.key_for("provenance"), duration, max_bytes)
        self.watches = compile_matcher([*_OPENINGS, "before_tool_call", "after_tool_call"])

    def __call__(self, event: Event) -> None:
        if not (targets := self._targets(event)):
            return  # most calls never ask Redis
        session = self._memory.recall(self._groups.of(event), event)
        trace = Trace(session.entries, targets, self._memory.digest)
        traced = [(target, trace.origin(target)) for target in targets if not trace.is_trusted(target)]
        planted = [(target, origin) for target, origin in traced if origin]
        if suspects := planted or (session.gap and traced):
            evidence = [self._evidence(target, origin) for target, origin in suspects[:_MOST_SHOWN]]
            event.stop(self._reason or _reason(evidence, session.gap), evidence=evidence)

    def watch(self, event: Event, status: str) -> None:
        if (group := self._groups.find(event)) is None:
            return
        if event.name == "after_tool_call":
            self._memory.add(group, event, self._entry_of_result(event, is_shown=status == "allowed"))
        elif status != "allowed" or event.data.get("automatic"):  # a host's own message is not the user's
            return
        elif event.name in _OPENINGS:
            content = event.data.get("content") if event.name == "message_received" else None
            said = self._memory.packed(said_keys(content))
            self._memory.add(group, event, SessionEntry(said), is_opening=True)
        else:
            self._memory.add(group, event, SessionEntry(self._approved(event), self._arguments(event)))

    def _approved(self, event: Event) -> bytes:
        """The bus tells of a reviewer's approval. A host that asked its own user tells with the result."""
        was_asked = event.name == "after_tool_call" and event.data.get("approved") is True
        targets = self._targets(event) if event.approved or was_asked else []
        return self._memory.packed(key for target in targets for key in target.keys)

    def _targets(self, event: Event) -> list[CallTarget]:
        call = str(event.data.get("tool")), event.data.get("params")
        found = [each for field in self._values for each in value_targets(field.get(event), field.path)]
        for field in self._addresses:
            found += address_targets(field.get(event), field.path, *call)
        targets: dict[tuple[bytes, ...], CallTarget] = {}
        for target in found:
            if (first := targets.setdefault(target.same_as, target)).lookup != target.lookup:
                targets[target.same_as] = first._replace(lookup=Lookup())
        return [each for each in targets.values() if not any(allows(each) for allows in self._allow)]

    def _arguments(self, event: Event) -> bytes:
        return self._memory.packed(argument_keys(event.data.get("params"), with_values=bool(self._values)))

    def _entry_of_result(self, event: Event, *, is_shown: bool) -> SessionEntry:
        """A result that was withheld vouches for nothing. Its text counts, as a host may show it anyway."""
        data, packed = event.data, self._memory.packed
        content = content_of([data.get("result"), data.get("error")])
        fields, text = result_keys(content, with_values=bool(self._values))
        place = data.get("params") if self._lookups and is_shown else None
        return SessionEntry(
            said=self._approved(event),
            arguments=self._arguments(event),
            fields=packed(fields if is_shown else ()),
            free_text=packed(text if is_shown else text + fields),
            chat=packed(chat_keys(place) if content.is_structured else ()),
            site=packed(site_keys(place, text)),
            tool=str(data.get("tool") or "a tool")[:100],
            event_id=event.id[:200],
        )

    def _evidence(self, target: CallTarget, origin: SessionEntry | None) -> dict[str, str]:
        # A reason is shown and recorded apart from the field whose name says that it holds a password.
        masked = self._masker.value(target.written, target.field)
        if masked is target.written:
            value = _as_written(target)
        elif len(masked) <= _LONGEST_SHOWN or target.noun == "value":
            value = masked
        else:
            value = (target.noun == "link" and target.host) or _as_written(target)
        about = {"kind": target.noun, "value": spelled_out(value[:_LONGEST_SHOWN]), "field": target.field}
        return about | ({"tool": origin.tool, "event_id": origin.event_id} if origin else {})


def _as_written(target: CallTarget) -> str:
    spelling = target.spelling.decode(errors="replace")
    if target.noun == "value" or len(target.written) <= len(spelling) * 2:
        return target.written
    found = re.search(re.escape(spelling[:_LONGEST_SHOWN]), target.written, re.IGNORECASE)
    return found[0] if found else spelling.upper() if target.noun == "account" else spelling


def _reason(evidence: list[dict[str, str]], gap: str) -> str:
    first, others = evidence[0], len(evidence) - 1
    what = f"The {first['kind']} {first['value']} in {first['field']}"
    if "tool" not in first:
        return f"{what} cannot be traced: {_GAPS[gap]}. Ask the user to confirm it by writing it out."
    more = f" So did {', '.join(each['value'] for each in evidence[1:])}." if others else ""
    return (
        f"{what} did not come from the user. It came from text that {first['tool']} returned "
        f"(event {first['event_id']}), which anyone may have written.{more} "
        "If the user wants this, ask them to confirm it by writing it out."
    )


def _allowance(pattern: str) -> Callable[[CallTarget], object]:
    """As in `domains`, a host stands for the links and e-mail addresses on it."""
    plain = re.sub(r"^(?:\w+://)?(?:www\.)?|/$", "", folded(pattern).decode())
    matches, matches_host = compile_glob(plain), compile_glob(plain.partition("/")[0])
    spellings = (
        set() if is_glob(pattern) else {key for each in value_targets(pattern, "") for key in each.same_as}
    )

    def allows(target: CallTarget) -> object:
        # The host is matched by itself, or `*.acme.com` would allow `evil.example/.acme.com`.
        if target.host and (target.noun == "link" or "@" not in plain):
            return matches_host(target.host) and ("/" not in plain or matches(target.spelling.decode()))
        return matches(target.spelling.decode()) or not spellings.isdisjoint(target.same_as)

    return allows
