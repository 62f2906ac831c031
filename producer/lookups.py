"""Finds the latest record of an event. These block, and a producer runs them in its own threads."""

from __future__ import annotations

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.records import read_record
from hookbus.bus.reviews import review_state
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Marker, result_from
from hookbus.chain.result import Result
from hookbus.errors import AccessError
from hookbus.producer.review_wait import show_decision


def look_up_result(bus: Bus, source: str | None, event_id: str, deadline: float) -> Result | None:
    if event_id.encode(errors="replace").decode() != event_id:
        return None
    shard = bus.shard_for(source, event_id)
    marker = Marker.read(bus.call(shard, "GET", shard.seen(source, event_id), deadline=deadline) or b"")
    if not marker.verdict:
        return None
    try:
        entry = marker.result_entry
        found = bus.call(shard, "XRANGE", shard.results, entry, entry, deadline=deadline)
    except AccessError:
        found = []
    if found:
        result = read_record(shard, *found[0])
    else:  # trimmed already, or this Redis user may not read the results: the verdict is all there is
        result = result_from(
            {"id": event_id, "name": "", "source": source}, pack({}), unpackb(marker.verdict)
        )
        result.data, result.truncated = {}, True
    if result.review_id and result.status == "pending":
        review = review_state(bus, result.review_id, deadline)
        if review and review.state != "pending":
            show_decision(result, review.verdict())
    return result
