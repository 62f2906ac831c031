"""`webhook`: posts the masked event to a service of your own, whose reply may stop it."""

from __future__ import annotations

import json
from hashlib import blake2b
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import HandlerError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.masked_event import masked_event
from hookbus.handlers.toolkit.options import OptionError, in_option, microseconds_option
from hookbus.webhooks import Endpoint, secret_from

_FORMAT_VERSION = 1
# A reply with one of these and no `blocked` may well mean no, so it must not pass for a yes.
_OTHER_VERDICTS = {"allow", "allowed", "approved", "block", "decision", "denied", "deny", "stop", "verdict"}


class Webhook:
    """Posts the masked event, signed. A reply of {"blocked": true, "reason": "…"} stops it.

    `url`: where to post.
    `secret_env`: the environment variable that holds the signing secret. Left out, posts are not signed.
    `timeout`: how long the whole exchange may take.
    `reason`: what a stopped caller is told, if the reply gives no reason.
    """

    def __init__(
        self,
        context: Context,
        *,
        url: str,
        secret_env: str | None = None,
        timeout: str | float = "3s",
        reason: str | None = None,
    ) -> None:
        if secret_env is not None and not (isinstance(secret_env, str) and secret_env.isidentifier()):
            raise OptionError(
                "secret_env must be the name of a variable, such as WEBHOOK_SECRET.", "secret_env"
            )
        with in_option("secret_env", named=False):
            secret = secret_from(secret_env) if secret_env and not context.dry_run else None
        with in_option("url", named=False):
            self._endpoint = Endpoint(url, secret)
        self._timeout = microseconds_option("timeout", timeout) / 1e6
        self._reason = reason or f"The webhook of {context.name!r} said no."
        self._context = context

    def __call__(self, event: Event) -> None:
        context = self._context
        if context.dry_run:
            return
        # The data is sent whole: were it cut, padding would hide the rest from the receiver.
        payload = {"version": _FORMAT_VERSION, "hook": context.name, **masked_event(context, event)}
        message_id = blake2b(ascii((context.name, event.occurrence)).encode(), digest_size=16).hexdigest()
        reply = _parsed(self._endpoint.post(message_id, payload, self._timeout))
        if reply.get("blocked"):
            reason, wait = reply.get("reason"), reply.get("retry_after")
            event.stop(
                reason if isinstance(reason, str) and reason else self._reason,
                retry_after=wait if isinstance(wait, (int, float)) and 0 < wait < 1e9 else None,
            )

    def close(self) -> None:
        self._endpoint.close()


def _parsed(body: bytes) -> dict[str, Any]:
    """Anything unclear is an error: a proxy's sign-in page is not a yes."""
    if body.strip().lower() in (b"", b"ok"):
        return {}
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    if isinstance(reply, dict):
        says_nothing = {"blocked", *_OTHER_VERDICTS}.isdisjoint(map(str.lower, reply))
        if says_nothing or isinstance(reply.get("blocked"), bool):
            return reply
    raise HandlerError(
        "The webhook's reply is unclear. "
        'It must be empty, or JSON such as {"blocked": false} or {"blocked": true, "reason": "…"}.'
    )
