"""`paths`: judges the files that a tool opens, and those that a shell line names or redirects to."""

from __future__ import annotations

import os
import re
from functools import partial

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.paths.globs import Glob, GlobList, globs_for
from hookbus.handlers.paths.places import UNKNOWN_FOLDER, Place, normal
from hookbus.handlers.paths.targets import BadPaths, Target, targets_of
from hookbus.handlers.shell.words import UNKNOWN, Wildcard, has_unknown, shown
from hookbus.handlers.toolkit.allow_deny import (
    OnUnreadable,
    Rules,
    blocks_unreadable,
    cannot_read,
    missing_field,
    rules_option,
)
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import field_option

_STREAM = re.compile(r"/dev/(?:null|zero|u?random|tty|std(?:in|out|err)|fd/\d+)")
_UNKNOWN_START = re.compile(f"(?:/{UNKNOWN})+(?=/)")


class Paths:
    """Stops a call that names a denied path, or one that is not allowed.

    `deny`: globs of paths to stop, such as `~/.ssh/**`. They win over `allow`.
    `allow`: globs of the only paths to let through.
    `read_only`: globs of paths that may be read, and not changed.
    `templates`: globs such as `**/.env.example`. `cp` may make a denied `.env` of one, if there is none yet.
    `unreadable`: block or allow a shell line whose commands cannot all be told from its text.
    `field`: where the paths are. A shell line in `data.command` is judged too.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        deny: Rules = None,
        allow: Rules = None,
        read_only: Rules = None,
        templates: Rules = None,
        unreadable: OnUnreadable = "block",
        field: str = "data.paths",
        reason: str | None = None,
    ) -> None:
        if not deny and not read_only and allow is None:
            raise ConfigError('Give deny or allow, such as deny: ["~/.ssh/**"].')
        self._deny = _glob_list("deny", deny)
        self._allow = None if allow is None else _glob_list("allow", allow)
        self._read_only = _glob_list("read_only", read_only) if read_only else None
        self._templates = _glob_list("templates", templates) if templates else None
        self._blocks_unreadable = blocks_unreadable(unreadable)
        self._field = field_option("field", field)
        self._reason = reason

    def __call__(self, event: Event) -> None:
        if objection := self._objection(event):
            event.stop(self._reason or objection)

    def _objection(self, event: Event) -> str | None:
        given = self._field.get(event)
        if given is None:
            missing = missing_field(event, self._field, ("read", "write"))
            if missing or event.data.get("command") is None:
                return missing
        try:
            place, targets, unreadable = targets_of(event, given)
        except BadPaths as bad:
            return str(bad)
        for target in targets:
            if (glob := _match(self._deny, target, place)) and not self._is_made_anew(target, place):
                return f"{_subject(target)} is denied by `{glob.written}`."
            if self._read_only and not target.only_read and (glob := _match(self._read_only, target, place)):
                return f"{_subject(target)} is read-only by `{glob.written}`, and this call might change it."
            if self._allow and target.certain and (refusal := _refusal(self._allow, target, place)):
                return f"The path {shown(target.written)} {refusal}."
        return cannot_read(unreadable) if unreadable and self._blocks_unreadable else None

    def _is_made_anew(self, target: Target, place: Place) -> bool:
        """Whether it is copied from its template, and overwrites nothing."""
        if not (self._templates and (copy := target.copy)) or target.others:
            return False
        template = target.path + copy.suffix
        if not self._templates.find(template, place):
            return False
        # A worker that sees the template sees the agent's folder, and so can tell what is not in it.
        return copy.spares_existing or (os.path.isfile(template) and not os.path.lexists(target.path))


def _subject(target: Target) -> str:
    subject = "A file that matches" if isinstance(target.written, Wildcard) else "The path"
    return f"{subject} {shown(target.written)}"


def _match(globs: GlobList, target: Target, place: Place) -> Glob | None:
    paths = [target.path]
    if unknown := _UNKNOWN_START.match(target.path):  # `$DIR/.ssh/id_rsa` may well start at home
        paths += [normal(start + target.path[unknown.end() :]) for start in (place.home, place.cwd, "")]
    for path in paths:
        if glob := globs.find(path, place, wildcard=isinstance(target.written, Wildcard)):
            return glob
    for path in target.others:
        if glob := globs.find(path, place):
            return glob
    return None


def _refusal(allowed: GlobList, target: Target, place: Place) -> str | None:
    if _STREAM.fullmatch(target.path):
        return None
    if has_unknown(target.written[:1]) or UNKNOWN in f"{target.path}/".removeprefix(f"{place.cwd}/"):
        return "is not known for sure; write it out in full"
    if all(allowed.find(path, place) for path in (target.path, *target.others)):
        return None
    if target.path.startswith(UNKNOWN_FOLDER):
        return "is relative and the event has no cwd; send one, or an absolute path"
    return "is outside the allowed paths"


def _glob_list(option: str, patterns: Rules) -> GlobList:
    denies = option in ("deny", "read_only")
    globs = rules_option(option, patterns, partial(globs_for, denies=denies))
    if globs and all(glob.is_exception for glob in globs):
        raise ConfigError(f"{option} has only `!` exceptions. Add the pattern that they are exceptions to.")
    return GlobList(globs, denies=denies)
