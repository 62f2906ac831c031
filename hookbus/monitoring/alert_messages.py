"""What an alert says: the dead letters or reviews that have not been announced yet."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time, read_record
from hookbus.bus.reviews import Review, find_review, review_state
from hookbus.bus.scripts import Script
from hookbus.chain.event import new_id
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker
from hookbus.text.printable import safe

MESSAGE_VERSION = 1
DEAD_LETTERS, REVIEWS = "dead_letters", "reviews"  # the two kinds of alert
LISTED = 10  # in one alert; the rest are only counted
_LONGEST_TEXT = 512
_REVIEWS_AT_ONCE = 1000  # few enough to read their reviewers well within the sender's lease
_NEW_REVIEWS = Script(__file__, "new_reviews")

Item = dict[str, str | None]


class News(NamedTuple):
    total: int
    items: list[Item]  # the oldest
    review_ids: Sequence[str] = ()  # all that were looked at, to be marked as dealt with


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


def new_dead_letters(bus: Bus, after: dict[str, str]) -> News:
    """`after` has each shard's last announced entry. This advances it past the new ones."""
    total, letters = 0, list[Result]()
    for shard in bus.shards:
        last = after.get(str(shard.number), "0-0")
        page = bus.call(shard, "XRANGE", shard.dead, f"({last}", "+", "COUNT", LISTED)
        if not page:
            continue
        ids = {entry_id for entry_id, _ in page}
        if len(page) == LISTED:  # the others' ids will do, and their records can be large
            ids.update(bus.call(shard, "HKEYS", shard.dead_bodies))
        new = [each for each in map(bytes.decode, ids) if _order(each) > _order(last)]
        total, after[str(shard.number)] = total + len(new), max(new, key=_order)
        letters += (read_record(shard, *entry) for entry in page)
    oldest = sorted(letters, key=_failed_at)[:LISTED]
    return News(total, [_item(bus, each, failed_at=_iso_time(_failed_at(each))) for each in oldest])


def new_reviews(bus: Bus, outbox: str, is_wanted: Callable[[Review], bool] | None) -> News:
    """Those that this outbox has not dealt with. With no `is_wanted`, it wants all."""
    ids = wanted = [each.decode() for each in bus.run(_NEW_REVIEWS, bus.keys, outbox)]
    if is_wanted:
        ids = ids[:_REVIEWS_AT_ONCE]
        wanted = [each for each in ids if (review := review_state(bus, each)) and is_wanted(review)]
    items = []
    for review_id in wanted[:LISTED]:
        if (review := find_review(bus, review_id, whole=False)) and (call := review.call):
            call.reason = review.asking.get(call.blocked_by or "")
            items.append(_item(bus, call, review_id=review.id, lapses_at=_iso_time(review.lapses_at)))
    return News(len(wanted), items, ids)


def compose(kind: str, news: News, namespace: str, now: float, gateway_url: str | None) -> dict[str, Any]:
    """An alert's body: `type`, `timestamp` and `data` for programs, and `text` and `blocks` for Slack."""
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
        "timestamp": _iso_time(now),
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


def _iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _item(bus: Bus, call: Result, **own: str) -> Item:
    """More people see an alert than see the bus. So it has no data but the tool, and is all masked."""
    masker = Masker(bus.mask_key)
    about: dict[str, Any] = {
        "id": call.id,
        "name": call.name,
        "source": call.source,
        "trace_id": call.trace_id,
        "tool": call.data.get("tool"),
        "handler": call.blocked_by,
        "reason": call.reason,
    }
    masked = {
        name: masker.text(text)[:_LONGEST_TEXT] if text and isinstance(text, str) else None
        for name, text in about.items()
    }
    return masked | own


def _failed_at(letter: Result) -> float:
    return entry_time(letter.position or "0")


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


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
