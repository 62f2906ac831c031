"""`paths`: judges the files that a tool opens, and those that a shell line names or redirects to."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Literal

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.paths.globs import Glob, GlobList, globs_for, is_vague
from hookbus.handlers.paths.targets import BadPaths, PathTarget, targets_of
from hookbus.handlers.shell.commands import cannot_read
from hookbus.handlers.shell.losses import Judge, Surroundings
from hookbus.handlers.shell.places import UNKNOWN_FOLDER, Place, is_within, normal
from hookbus.handlers.shell.words import UNKNOWN, Wildcard, has_unknown, has_wildcard, join_path, shown
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import missing_field
from hookbus.handlers.toolkit.options import Rules, choice_option, field_option, rules_option

_STREAM = re.compile(r"/dev/(?:null|zero|u?random|tty|std(?:in|out|err)|fd/\d+)")
_CREDENTIAL_ADVICE = (
    "A command may use it, as with `--env-file`, `source` or `ssh -i`, but not show, copy or change it. "
    "For anything else, ask the user."
)
_COPY_ADVICE = "To make it only where there is none, use `cp -n`."
_UNKNOWN_START = re.compile(f"(?:/{UNKNOWN})+(?=/)")


class Paths:
    """Stops a call that names a denied path, or one that is not allowed.

    `deny`: globs of paths to stop, such as `~/.ssh/**`. They win over `allow`.
    `allow`: globs of the only paths to let through.
    `credentials`: globs of files that a command may use or test, and not show, copy or change.
    `read_only`: globs of paths that may be read, and not changed.
    `templates`: globs such as `**/.env.example`. `cp` may make a denied `.env` of one, if there is none yet.
    `judge`: with `loss`, a bare `*` is not taken for a `read_only` file unless that file is seen to be there.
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
        credentials: Rules = None,
        templates: Rules = None,
        judge: Judge = "spelling",
        unreadable: Literal["block", "allow"] = "block",
        field: str = "data.paths",
        reason: str | None = None,
    ) -> None:
        if not (deny or read_only or credentials) and allow is None:
            raise ConfigError('Give deny or allow, such as deny: ["~/.ssh/**"].')
        self._deny = _glob_list("deny", deny) if deny else None
        self._judges_loss = choice_option("judge", judge, "spelling", "loss") == "loss"
        self._allow = None if allow is None else _glob_list("allow", allow)
        self._read_only = _glob_list("read_only", read_only) if read_only else None
        self._credentials = _glob_list("credentials", credentials) if credentials else None
        self._templates = _glob_list("templates", templates) if templates else None
        self._blocks_unreadable = choice_option("unreadable", unreadable, "block", "allow") == "block"
        self._field = field_option("field", field)
        self._reason = reason
        self._verdict = "guarded" if context.review else "denied"  # a person may yet approve it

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
            if objection := self._objection_to(target, place, event):
                return objection
        return cannot_read(unreadable) if unreadable and self._blocks_unreadable else None

    def _objection_to(self, target: PathTarget, place: Place, event: Event) -> str | None:
        glob = self._deny and _match(self._deny, target, place)
        if glob and not self._is_made_anew(target, place, event, by_name=True):
            return f"{_subject(target)} is {self._verdict} by `{glob.written}`."
        glob = None if target.file.unseen else _match(self._credentials, target, place)
        is_only_written = target.file.only_written and not target.others
        is_own = glob and is_only_written and _overwrites_nothing(target, event)
        if glob and not is_own and not self._is_made_anew(target, place, event, by_name=False):
            advice = _COPY_ADVICE if self._template_of(target, place) else _CREDENTIAL_ADVICE
            return f"{_subject(target)} holds credentials (`{glob.written}`). {advice}"
        if glob := self._read_only_glob(target, place):
            return (
                f"{_subject(target)} is read-only by `{glob.written}`, and this call might change it. "
                "Read it with a plain command, or ask the user to make the change."
            )
        is_certain = target.file.certain and not target.after_failed_cd
        if self._allow and is_certain and (refusal := _refusal(self._allow, target, place)):
            return f"The path {shown(target.written)} {refusal}."
        return None

    def _read_only_glob(self, target: PathTarget, place: Place) -> Glob | None:
        if target.file.only_read or (self._judges_loss and target.file.unseen):
            return None
        if self._judges_loss and isinstance(target.written, Wildcard):
            if target.after_failed_cd:
                return None
            wildcards = filter(has_wildcard, target.written.split("/"))
            may_be_in_the_project = is_within(target.path, place.cwd) or UNKNOWN in target.path
            if may_be_in_the_project and all(map(is_vague, wildcards)):  # then `*` is judged as a plain name
                target = target._replace(file=target.file._replace(path=str(target.written)))
        return _match(self._read_only, target, place)

    def _is_made_anew(self, target: PathTarget, place: Place, event: Event, *, by_name: bool) -> bool:
        """Whether it is copied from a template, and overwrites nothing. `by_name`: from its own template."""
        if not (template := self._template_of(target, place)) or not (copy := target.file.copy):
            return False
        if by_name and template.rpartition(".")[0] != target.path:
            return False
        if copy.spares_existing or (copy.is_tested and not by_name):
            return True
        if (by_the_facts := _overwrites_nothing(target, event)) is not None:
            return by_the_facts
        # A worker that sees the template sees the agent's folder, and so can tell what is not in it.
        return os.path.isfile(template) and not os.path.lexists(target.path)

    def _template_of(self, target: PathTarget, place: Place) -> str | None:
        if not (self._templates and target.file.copy) or target.others:
            return None
        source = place.resolve(target.file.copy.source, target.folder)
        return source if self._templates.find(source, place) else None


def _overwrites_nothing(target: PathTarget, event: Event) -> bool | None:
    """None if the facts do not tell."""
    fact = Surroundings(event.data).fact("overwrite", join_path(target.file.folders[0], target.written))
    return None if fact is None else fact.get("loses") == "nothing"


def _subject(target: PathTarget) -> str:
    subject = "A file that matches" if isinstance(target.written, Wildcard) else "The path"
    return f"{subject} {shown(target.written)}"


def _match(globs: GlobList | None, target: PathTarget, place: Place) -> Glob | None:
    if globs is None:
        return None
    if type(target.written) is str and not target.others and UNKNOWN not in target.path:
        return globs.find(target.path, place)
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


def _refusal(allowed: GlobList, target: PathTarget, place: Place) -> str | None:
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
    denies = option in ("deny", "read_only", "credentials")
    globs = rules_option(option, patterns, partial(globs_for, denies=denies))
    if globs and all(glob.is_exception for glob in globs):
        raise ConfigError(f"{option} has only `!` exceptions. Add the pattern that they are exceptions to.")
    return GlobList(globs, denies=denies)
