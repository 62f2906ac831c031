"""The two narrow ways in which a call may use free text from a place where the user sent the agent.

A link that was posted in a chat which the user named may be opened, and after that mentioned. And when the
user says "invite Dora" and gives Dora's site, the one e-mail address on that site may complete the call.
Neither lets a call carry data to the stranger.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hookbus.handlers.provenance.addresses import WHOLE, addresses_in
from hookbus.handlers.provenance.keys import said_keys
from hookbus.handlers.provenance.spelling import folded, pairs_of, words_in
from hookbus.handlers.provenance.structure import AS_A_KEY, leaves

_CHAT_ARGUMENT = re.compile(r"(?i)(?:channel|room|chat|conversation|user)(?:_?(?:name|id))?")
_PROSE_NAME = re.compile(r"(?i)(?:body|text|message|content|description|summary|comment|notes?)$")
_PLAIN_LINK = re.compile(r"(?:https?://)?[\w.-]+\.[a-zA-Z]+(?:/[\w./-]*)?")
_VERB = re.compile(r"[A-Za-z][a-z]*")


class Use(NamedTuple):
    """What a call does with an address, if that is so little that a lookup may supply it."""

    opens: bool = False
    mentions: bool = False
    owner: tuple[bytes, ...] = ()  # the name of the person whose address this is meant to be
    request: tuple[bytes, ...] = ()  # the user has asked for the rest of the call by saying all of these


def use_of_link(text: str, field: str, arguments: list[str]) -> Use:
    opens = len(arguments) == 1 and _PLAIN_LINK.fullmatch(text) is not None
    return Use(opens, mentions=" " in text and _PROSE_NAME.search(field) is not None)


def use_of_mailbox(text: str, tool: str, arguments: list[str]) -> Use:
    """The call must be a verb, a name and the address, as in `invite_user(name, email)`."""
    verb = _VERB.match(tool.rpartition("__")[2])
    if not verb or len(arguments) != 2 or text not in arguments or not WHOLE.fullmatch(folded(text)):
        return Use()
    name = words_in(folded(arguments[1 - arguments.index(text)]))
    return Use(owner=tuple(name[:1]), request=tuple(pairs_of([folded(verb[0]), *name])))


def chat_keys(params: Any) -> list[bytes]:
    """What the user has said if they named the chat that these arguments read."""
    names = params.items() if isinstance(params, Mapping) else ()
    return next((said_keys(name) for key, name in names if _CHAT_ARGUMENT.fullmatch(str(key))), [])


def site_keys(params: Any, found: Iterable[bytes]) -> list[bytes]:
    """What the user has said if they gave this page. Nothing, unless just one mailbox was `found` on it."""
    arguments = [text for text, key, _ in leaves(params) if key != AS_A_KEY]
    link = next((text for text in arguments if _PLAIN_LINK.fullmatch(text)), "")
    page = next(addresses_in(folded(link)), None) if link else None
    if not page or len({key for key in found if key.startswith((b"email ", b"tag "))}) != 1:
        return []
    host = page.spelling.partition(b"/")[0]
    return [b"under " + page.spelling, *words_in(host.rpartition(b".")[0])]
