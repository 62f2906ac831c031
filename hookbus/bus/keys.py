"""The Redis keys of a bus. The Lua scripts add the same names, and a few of their own, to a prefix."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from urllib.parse import quote
from zlib import crc32

from hookbus.errors import ConfigError

GROUP = "workers"
WAITING, EMITTED = LANES = ("waiting", "emitted")
# An entry that must wait stays pending in its lane, under a consumer name that is no worker's.
DEFERRED = b"deferred "  # and its source, quoted: that source has its share of the workers already
HELD = b"held"  # an earlier event with its order key has not ended


def default_namespace(namespace: str | None = None) -> str:
    namespace = namespace or os.environ.get("HOOKBUS_NAMESPACE") or "default"
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", namespace):
        raise ConfigError(f"A namespace is up to 64 letters, digits, '.', '_' and '-', not {namespace!r}.")
    return namespace


@lru_cache(4096)
def quoted(text: str | None) -> str:
    """Users' text as one part of a key: it holds no colon, brace or glob character."""
    return quote(text or "", safe="", errors="surrogatepass")


def shard_of(source: str | None, event_id: str, shard_count: int) -> int:
    return crc32(f"{source or ''}:{event_id}".encode()) % shard_count if shard_count > 1 else 0


class Scope:
    """Keys that share a hash tag, so that one script may use them together on a Cluster."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.prefix = f"hookbus:{{{tag}}}:"


class Keys(Scope):
    """The keys of the bus as a whole."""

    def __init__(self, namespace: str) -> None:
        super().__init__(namespace)
        self.namespace = namespace
        self.record = self.prefix + "bus"  # hash: format version, shard count, limits that were set
        self.secret = self.prefix + "secret"  # the key that makes masking tags stable
        self.workers = self.prefix + "workers"  # sorted set: consumer names, by their latest heartbeat
        self.hooks_name = self.prefix + "hooks-name"  # the name of the HOOKS that live workers run
        self.hooks_live = self.prefix + "hooks-live"  # exists while a worker runs those
        self.registered = self.prefix + "registered"  # hash: name -> a hook added over HTTP
        self.frozen = self.prefix + "frozen"  # hash: "all" or "source:NAME" -> who froze it, and why
        self.tokens = self.prefix + "tokens"  # hash: digest of a token -> its name, role and labels
        self.acts = self.prefix + "acts"  # stream: admin acts
        self.archives = self.prefix + "archives"  # hash: an archive's id -> the head of its chain
        self.metrics = self.prefix + "metrics"  # hash: the fleet's counters
        self.reviews = self.prefix + "reviews"  # sorted set: waiting reviews, by when they lapse
        self.review_sizes = self.prefix + "review-sizes"  # hash: their bytes by id, and the "total"
        self.reviews_to_run = self.prefix + "reviews-to-run"  # set: approved reviews of emitted events
        self.alerts = self.prefix + "alerts"  # JSON: how far alerts have got, and those not yet delivered
        self.alert_sender = self.prefix + "alert-sender"  # the process that sends them, while it lives
        self.alerted_reviews = self.prefix + "alerted-reviews"  # sorted set: those announced, by lapse

    def worker(self, consumer: str) -> str:
        """Hash: what a worker process says of itself, and its handlers."""
        return f"{self.prefix}worker:{consumer}"

    def minute(self, minute: int) -> str:
        """Hash: the fleet's counters for one minute since 1970."""
        return f"{self.prefix}minute:{minute}"

    def review(self, review_id: str) -> str:
        """Hash: a review's state and decision, which agents may read."""
        return f"{self.prefix}review:{review_id}"

    def review_call(self, review_id: str) -> str:
        """Hash: the call that a review is about, cut short, and the handlers that ask."""
        return f"{self.prefix}review-call:{review_id}"

    def review_whole(self, review_id: str) -> str:
        """Hash: while a review waits, the whole call, and the event to run if it was emitted."""
        return f"{self.prefix}review-whole:{review_id}"

    def review_of(self, call_digest: str) -> str:
        """The id of a call's latest review."""
        return f"{self.prefix}review-of:{call_digest}"

    def sign_in(self, digest: str) -> str:
        """A sign-in link or a session of the console: its token. It is as secret as `tokens`, for an ACL."""
        return f"{self.tokens}:pass:{digest}"

    def sign_ins(self, kind: str, token_digest: str) -> str:
        """List: the keys of one token's links, or of its sessions, oldest first."""
        return f"{self.tokens}:passes:{kind}:{token_digest}"

    def state(self, hook: str) -> Scope:
        """Where one hook keeps its state."""
        return Scope(f"{self.namespace}:state:{quoted(hook)}")


class Shard(Scope):
    """The keys of one shard. An event stays on one shard from its publishing to its result."""

    def __init__(self, namespace: str, number: int) -> None:
        super().__init__(f"{namespace}:{number}")
        self.number = number
        self.waiting = self.prefix + WAITING  # stream: events that a caller waits for
        self.emitted = self.prefix + EMITTED  # stream: events that nobody waits for
        self.results = self.prefix + "results"  # stream: one record for each event
        self.result_marks = self.prefix + "result-marks"  # list: "ENTRY BYTES TIME", to trim the results by
        self.result_index = self.prefix + "result-index"  # stream: what each block of results holds
        self.indexer = self.prefix + "indexer"  # the name of the one that now adds to that index
        self.dead = self.prefix + "dead"  # stream: what is known of each dead letter
        self.dead_bodies = self.prefix + "dead-bodies"  # hash: entry in `dead` -> the event as published
        self.meter = self.prefix + "meter"  # hash: bytes in use, and this shard's share of the limits
        self.served = self.prefix + "served"  # exists while a worker serves the shard
        self.tidied = self.prefix + "tidied"  # exists for a moment after a worker has trimmed the shard
        self.orders_held = self.prefix + "orders-held"  # set: the lists of `order` that have held entries

    def shares(self, total: str) -> str:
        """Sorted set: how much of one of the meter's totals, such as `dead_bytes`, each source holds."""
        return f"{self.prefix}shares:{total}"

    def order(self, source: str | None, order_key: str) -> str:
        """List: the unfinished events with one order key, each as "LANE ENTRY"."""
        return f"{self.prefix}order:{quoted(source)}:{order_key}"

    def progress(self, lane: str) -> str:
        """Hash: an entry of the lane -> its failed attempts and its outcome."""
        return f"{self.prefix}progress:{lane}"

    def retries(self, lane: str) -> str:
        """Sorted set: a lane's entries that wait for another attempt, by when they are due."""
        return f"{self.prefix}retries:{lane}"

    def reader(self, group: str) -> str:
        """Hash: how many results a group of ResultReaders has passed, and a gap that is not yet reported."""
        return f"{self.prefix}reader:{quoted(group)}"

    def dedup_record(self, source: str | None, event_id: str) -> str:
        """An event's fingerprint and, once it has one, its verdict."""
        return f"{self.prefix}seen:{quoted(source)}:{event_id}"

    def reply(self, source: str | None, token: str) -> str:
        """Stream: the verdicts for one producer's connection."""
        return f"{self.prefix}reply:{quoted(source)}:{token}"
