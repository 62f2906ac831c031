"""What `hookbus check` finds: mistakes, and hooks that can never run or may not mean what they say."""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import HandlerError, HookbusError
from hookbus.handlers.conditions.cel import CelMatcher, reads_of
from hookbus.handlers.conditions.matching import FieldMatcher, name_matcher
from hookbus.handlers.toolkit.options import listed
from hookbus.policy.builder import Builder
from hookbus.policy.hooks import Hook
from hookbus.policy.offline import scratch_bus
from hookbus.policy.policy import SUFFIXES, Policy
from hookbus.policy.problems import Place, PolicyError, Problem, nearest
from hookbus.text.globs import is_glob

_Warning = tuple[Place, str]

_CALL = ("tool", "params", "user", "kind", "command", "paths", "urls", "cwd", "home", "mcp")
_STANDARD_EVENTS = {
    "before_tool_call": _CALL,
    "after_tool_call": (*_CALL, "result", "error"),
    "message_received": ("content",),
    "before_model_call": ("model",),
    "after_model_call": ("model", "content", "usage", "error"),
    "agent_start": (),
    "agent_stop": (),
}
_LOOKS_LIKE_A_REGEX = re.compile(r"^\^|\w\$$|^\w+_\.[*+]|^\.\*.+\.\*$|^\(?[\w*]+(\|[\w*]+)+\)?$|\\[dsw]")
# What coding agents call the standard events.
_OTHER_NAMES = {
    **dict.fromkeys(("pretooluse", "beforetool", "toolcall"), "before_tool_call"),
    **dict.fromkeys(("posttooluse", "aftertool"), "after_tool_call"),
    "userpromptsubmit": "message_received",
}
_SPARES_PART_OF_A_LINE = re.compile(
    r"![\s(]*data\.(params\.)?command\.(startsWith|endsWith|contains|matches)"
)
_WHOLE_LINE = (
    "This exempts the whole line, so `rm -rf out && rm -rf ~` passes with `rm -rf out`. "
    "To exempt one command, list it under the `except` option of `shell`."
)
# Text that its author most likely meant as something else, with what to say of it.
_ODD_VALUES = (
    (r"[“‘„].*", "starts with curly quotes, which count as part of the value. Use straight ones."),
    (r".*[\xa0\u200b-\u200f\ufeff].*", "holds a character that cannot be seen. Type the value again."),
    (r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", "is text, and fits no number. For a number, leave out the commas."),
    (r"[A-Za-z_][\w.*-]*(, ?[A-Za-z_][\w.*-]*)+", "is one value. For any of several, put them in [ ]."),
    (r"(?:[<>]=?|!=) ?-?[\d.]+", "is text, and compares nothing. Write a comparison under 'when'."),
)


def problems_of(policy: Policy) -> list[Problem]:
    """All mistakes and warnings, file by file. Every hook is built, as only that tries its options."""
    _try_building(policy, needs_redis=False)
    if any(hook.crashed and hook.use and hook.use.may_need_redis(hook.options) for hook in policy.hooks):
        with suppress(HookbusError):  # perhaps only for want of Redis: try again with one, if one can be had
            policy = _try_building(Policy(policy.given), needs_redis=True)
    _add_warnings(policy)
    return policy.problems


def _try_building(policy: Policy, needs_redis: bool) -> Policy:
    with scratch_bus(needs_redis) as bus, Builder(bus, dry_run=True) as builder, suppress(PolicyError):
        policy.build(builder)
    return policy


def _add_warnings(policy: Policy) -> None:
    """Adds to the files' reports. Hooks with mistakes are left out, as their other keys may mislead."""
    if not policy.hooks and not any(file.report.errors for file in policy.files):
        policy.files[0].report.warn(("hooks",), "There are no hooks, so every event is allowed.")
    if all(file.shadow for file in policy.files):
        policy.files[0].report.warn(("shadow",), "Every hook is in shadow, so nothing is stopped.")
    for file in policy.files:
        sound = (hook for hook in file.hooks if hook.is_sound)
        in_order = sorted(sound, key=lambda hook: hook.keys.get("priority", 0))
        excepted, earlier = {each.hook for each in file.exceptions}, list[Hook]()
        for hook in in_order:
            for place, why in _why_it_never_runs(hook, earlier):
                file.report.warn((*hook.place, *place), f"{hook.keys['name']!r} can never run: {why}")
            if not file.shadow and hook.keys["name"] not in excepted:
                earlier.append(hook)
        for exception in file.exceptions:
            if exception.until.timestamp() <= time.time():
                message = f"This exception ended on {exception.end}. Take it out, or give it a later date."
                file.report.warn((*exception.place, "until"), message)
    add_quick_warnings(policy)


def add_quick_warnings(policy: Policy) -> None:
    """The warnings that take one look at each hook, and so are quick enough for every reload."""
    _warn_of_subfolders(policy)
    for file in policy.files:
        sound = {hook.keys["name"]: hook for hook in file.hooks if hook.is_sound}
        for hook in sound.values():
            written = {(part,): hook.keys.get(part, {}) for part in ("match", "unless", "reviewers")}
            found = (
                *_misspellings(hook),
                *_odd_values(written | {(): {"event": hook.keys["event"]}}),
                *_misuses(hook),
            )
            for place, message in found:
                file.report.warn((*hook.place, *place), message)
        excepted = {(*each.place, "match"): each.match for each in file.exceptions}
        for place, message in _odd_values(excepted | {("scope",): file.scopes[0] if file.scopes else {}}):
            file.report.warn(place, message)
        for each in file.exceptions:
            for path in _loose_commands(sound[each.hook], each.match) if each.hook in sound else ():
                file.report.warn((*each.place, "match", path), _WHOLE_LINE)


def _warn_of_subfolders(policy: Policy) -> None:
    found = (path for suffix in SUFFIXES for path in policy.path.glob(f"[!.]*/[!.]*{suffix}"))
    if unread := min(found, default=None):
        name = unread.relative_to(policy.path).as_posix()
        policy.files[0].report.warn(
            1, f"{name} is in a subfolder, so it is not read. Move it up if it has hooks."
        )


def _misuses(hook: Hook) -> Iterator[_Warning]:
    for path in _loose_commands(hook, hook.keys.get("unless", {})):
        yield ("unless", path), _WHOLE_LINE
    if hook.keys["use"] == "shell" and _SPARES_PART_OF_A_LINE.search(hook.keys.get("when", "")):
        yield ("when",), _WHOLE_LINE
    if "reviewers" in hook.keys and hook.keys.get("mode", "enforce") == "enforce":
        yield ("reviewers",), "This hook blocks, so its reviewers are never asked. Add `mode: review`."


def _loose_commands(hook: Hook, exempting: Mapping[str, Any]) -> Iterator[str]:
    """The fields that exempt a shell line by a glob or a regex. A whole line written out is safe."""
    judged = listed(hook.options.get("field", [])) if hook.keys["use"] == "shell" else []
    for path, wanted in exempting.items():
        is_command = path in ("data.command", "data.params.command", *judged)
        if is_command and not all(map(_is_exact, listed(wanted))):
            yield path


def _why_it_never_runs(hook: Hook, earlier: list[Hook]) -> Iterator[_Warning]:
    keys, events = hook.keys, name_matcher(hook.keys["event"])
    match = keys.get("match", {})
    if keys.get("unless") and _covers(keys["unless"], {"name": keys["event"]} | match):
        yield ("unless",), "'unless' exempts every event that it matches."
    if "when" in keys and _is_always_false(keys["when"]):
        yield ("when",), "its condition is always false."
    names = listed(match.get("name", "*"))
    if all(_is_exact(name) and not events.match(Event(str(name) or "-")) for name in names):
        yield ("match", "name"), "no name fits both its 'event' and its 'match'."
    if keys["use"] == "circuit_breaker" and not events.match(Event("before_tool_call")):
        yield ("event",), "a breaker stops before_tool_call, and watches after_tool_call by itself."
    if blocker := _blocker_of(hook, earlier):
        name = blocker.keys["name"]
        yield (), f"{name!r} blocks all of its events first. Give it a lower priority than {name!r}."


def _blocker_of(hook: Hook, earlier: list[Hook]) -> Hook | None:
    narrow = {"name": hook.keys["event"]} | hook.keys.get("match", {})
    for other in reversed(earlier):
        keys = other.keys
        if other.use and (not other.use.is_built_in or keys["use"] in ("set", "redact")):
            narrow = {"name": narrow["name"]}  # it may change the data in between
        if (
            (keys["use"], keys.get("mode", "enforce")) == ("block", "enforce")
            and all(keys.get(key) in (None, hook.keys.get(key)) for key in ("when", "unless"))
            and _covers({"name": keys["event"]}, narrow)
            and _covers(keys.get("match", {}), narrow)
        ):
            return other
    return None


def _covers(wide: Mapping[str, Any], narrow: Mapping[str, Any]) -> bool:
    """Whether all that `narrow` matches is sure to match `wide` too."""
    return all(
        path in narrow and all(_takes(path, listed(wanted), choice) for choice in listed(narrow[path]))
        for path, wanted in wide.items()
    )


def _takes(path: str, wanted: list[Any], choice: Any) -> bool:
    if _is_exact(choice):
        return FieldMatcher(path, wanted).fits(choice)
    # A glob whose only wildcard is * takes another glob if it takes its text.
    stars = [each for each in wanted if isinstance(each, str) and "*" in each and "?" not in each]
    takes_text = bool(stars) and isinstance(choice, str) and FieldMatcher(path, stars).fits(choice)
    return takes_text or choice in wanted or "*" in wanted


def _is_always_false(when: str) -> bool:
    with suppress(HandlerError):
        return not reads_of(when) and not CelMatcher(when).match(Event("any"))
    return False


def _misspellings(hook: Hook) -> Iterator[_Warning]:
    names = listed(hook.keys["event"])
    for name in names:
        near = _OTHER_NAMES.get(re.sub(r"[\W_]", "", name).lower())
        near = near or nearest(re.sub(r"\W", "_", name), _STANDARD_EVENTS, cutoff=0.92)
        if near and near != name and not is_glob(name):
            yield ("event",), f"No adapter publishes {name!r}. Did you mean {near!r}?"
    usual = {key for name in names for key in _STANDARD_EVENTS.get(name, ())}
    for part in ("match", "unless"):
        for path in hook.keys.get(part, {}):
            root, _, below = path.partition(".")
            key, dot, rest = below.partition(".")
            if root == "data" and key not in usual and (near := nearest(key, usual, cutoff=0.8)):
                meant = f"data.{near}{dot}{rest}"
                yield (part, path), f"Adapters send no {path}. Did you mean {meant!r}?"


def _odd_values(fields: Mapping[Any, Mapping[str, Any]]) -> Iterator[_Warning]:
    """`fields` has mappings in the shape of `match`, by their places."""
    written = {(*place, path): wanted for place, each in fields.items() for path, wanted in each.items()}
    for place, wanted in written.items():
        for choice in (each for each in listed(wanted) if isinstance(each, str)):
            oddities = (words for shape, words in _ODD_VALUES if re.fullmatch(shape, choice, re.S))
            if oddity := next(oddities, None):
                yield place, f"{choice!r} {oddity}"
            elif not unicodedata.is_normalized("NFC", choice):
                oddity = "has its accents as separate characters, unlike most text. Retype it."
                yield place, f"{choice!r} {oddity}"
            elif _LOOKS_LIKE_A_REGEX.search(choice):
                fix = "Use a list or a glob." if place == ("event",) else "For a regex, write {regex: '…'}."
                yield place, f"{choice!r} is taken as it stands, but for * and ?. {fix}"


def _is_exact(choice: object) -> bool:
    return not is_glob(choice) if isinstance(choice, str) else not isinstance(choice, dict)
