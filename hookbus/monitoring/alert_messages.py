"""An alert's body: `type`, `timestamp` and `data` for programs, and `text` and `blocks` for Slack."""

from __future__ import annotations

import html
from typing import Any, NamedTuple

from hookbus.chain.event import new_id
from hookbus.monitoring.alert_ledger import DEAD_LETTERS, REVIEWS
from hookbus.monitoring.alert_news import Item, News, as_time
from hookbus.text.printable import safe

MESSAGE_VERSION = 1


class _Words(NamedTuple):
    one: str
    many: str
    command: str
    id_field: str
    page: str


_WORDS = {
    DEAD_LETTERS: _Words("event failed for good", "events failed for good", "dlq", "id", "dead-letters"),
    REVIEWS: _Words("call waits for a review", "calls wait for a review", "reviews", "review_id", "reviews"),
}


def compose(kind: str, news: News, namespace: str, now: float, gateway_url: str | None) -> dict[str, Any]:
    words = _WORDS[kind]
    headline = f"hookbus ({namespace}): {news.total:,} {words.one if news.total == 1 else words.many}"
    link = gateway_url and f"{gateway_url.rstrip('/')}/console/{words.page}"
    if link and kind == REVIEWS and news.total == len(news.items) == 1:
        link += f"/{news.items[0]['review_id']}"
    unlisted = news.total - len(news.items)
    footer = [
        f"And {unlisted:,} more." if unlisted else None,
        link and f"<{_escaped(link)}|Open the console>",
        f"`hookbus {words.command} list`",
    ]
    return {
        "v": MESSAGE_VERSION,
        "id": f"msg_{new_id()}",
        "type": kind,
        "timestamp": as_time(now),
        "data": {"namespace": namespace, "count": news.total, "items": news.items, "url": link},
        # Slack reads markup in `text` and in mrkdwn, so nothing that an agent wrote goes there.
        "text": headline,
        "blocks": [
            {"type": "header", "text": _plain(headline)},
            *({"type": "section", "text": _plain(_lines(item, words))} for item in news.items),
            {"type": "context", "elements": [{"type": "mrkdwn", "text": "  ".join(filter(None, footer))}]},
        ],
        "unfurl_links": False,
    }


def _lines(item: Item, words: _Words) -> str:
    """At most 560 characters, which stays within Slack's 3,000 for a section even if each is escaped."""
    what = f"{_brief(item['source'] or 'An agent', 60)}: {_brief(item['tool'] or item['name'], 80)}"
    why = ": ".join(filter(None, (_brief(item["handler"], 60), _brief(item["reason"], 250))))
    return "\n".join(filter(None, (what, why, f"{words.id_field} {_brief(item[words.id_field], 80)}")))


def _brief(text: str | None, most: int) -> str:
    line = safe(text or "")
    return line if len(line) <= most else line[: most - 1] + "…"


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)  # &, < and >: the three that Slack asks for
