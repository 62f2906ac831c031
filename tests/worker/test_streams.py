import json
import subprocess
import sys

import msgpack
import pytest

from hookbus import Event, Producer, UnavailableError
from hookbus.bus import dead_letters
from hookbus.bus.keys import GROUP, LANES
from tests.support import wait_until
from tests.support.streams import SCRIPTED, recorded, result_count, unfinished

HEADER = msgpack.packb({"id": "bare", "name": "call"})
MALFORMED = {
    "no field v": {"event": HEADER},
    "wire version '2'": {"v": 2, "event": HEADER},
    "small msgpack map": {"v": 1, "event": b"\xc1 not msgpack"},
    "needs a name": {"v": 1, "event": msgpack.packb({"id": "x"})},
    "name must be text": {"v": 1, "event": msgpack.packb({"id": "x", "name": 7})},
    "created_at": {"v": 1, "event": msgpack.packb({"id": "x", "name": "n", "created_at": float("nan")})},
    "timeout": {"v": 1, "event": HEADER, "timeout": "soon"},
    "must be a map": {"v": 1, "event": HEADER, "data": msgpack.packb([1])},
    "not msgpack": {"v": 1, "event": HEADER, "data": b"\xdd\xff\xff\xff\xff" * 1000},
    "as a key": {"v": 1, "event": HEADER, "data": msgpack.packb({b"tool": "rm"})},
    "ExtType": {"v": 1, "event": HEADER, "data": msgpack.packb({"a": msgpack.ExtType(1, b"x")})},
    "levels deep": {"v": 1, "event": HEADER, "data": b"\x81\xa1a" + b"\x91" * 500 + b"\x01"},
    "lists and dicts": {"v": 1, "event": HEADER, "data": msgpack.packb({"a": [[]] * 600_000})},
    "the limit is 8 MiB": {"v": 1, "event": HEADER, "data": msgpack.packb({"a": "x" * (8 << 20)})},
}


def add_entry(bus, fields):
    shard = bus.shards[0]
    return bus.call(shard, "XADD", shard.emitted, "*", *(part for pair in fields.items() for part in pair))


def wait_for_group(bus, shard, stream):
    wait_until(lambda: bus.call(shard, "EXISTS", stream) and bus.call(shard, "XINFO", "GROUPS", stream))


def usage(bus, name):
    return sum(int(bus.call(shard, "HGET", shard.meter, name) or 0) for shard in bus.shards)


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_entry_is_a_dead_letter_at_once(served, agent, cause):
    add_entry(served.bus, MALFORMED[cause])
    neighbour = agent.emit(Event("call"))
    [letter] = wait_until(lambda: list(dead_letters.dead_letters(served.bus)))
    dead_letters.drop(served.bus, letter, by="test")
    assert (letter.result.status, letter.result.retries) == ("failed", 0)
    assert cause in letter.result.reason
    assert agent.result(neighbour, wait=30).status == "allowed"


def test_no_reply_stays_until_its_id_is_forgotten_and_can_be_used_again(served):
    bus = served.bus
    shard = bus.shards[0]
    replies, a_while_ago = shard.prefix + "reply:agent", int(bus.now() * 1000) - 35_000
    bus.call(shard, "XADD", replies, a_while_ago, "old", "allowed")
    add_entry(bus, {"v": 1, "event": msgpack.packb({"id": "new", "name": "call"}), "reply": "agent"})
    wait_until(lambda: recorded(bus, "new"))
    assert [fields[0] for _, fields in bus.call(shard, "XRANGE", replies, "-", "+")] == [b"new"]


def test_an_entry_cannot_have_a_worker_write_outside_the_reply_keys(served):
    bus, shard = served.bus, served.bus.shards[0]
    bus.call(shard, "SET", shard.prefix + "reply:spoilt", "not a stream")
    for reply in (shard.meter, "spoilt"):
        header = msgpack.packb({"id": reply, "name": "call"})
        add_entry(bus, {"v": 1, "event": header, "reply": reply})
        wait_until(lambda reply=reply: recorded(bus, reply))
    assert bus.call(shard, "TYPE", shard.meter) == b"hash"
    assert unfinished(bus) == 0


@pytest.mark.parametrize("deletion", [("DEL",), ("XGROUP", "DESTROY")])
def test_workers_go_on_when_a_stream_or_its_group_is_deleted(served, agent, deletion):
    for shard in served.bus.shards:
        for lane in LANES:
            wait_for_group(served.bus, shard, stream := shard.prefix + lane)
            assert served.bus.call(shard, *deletion, stream, *([GROUP] if "XGROUP" in deletion else [])) == 1
    assert agent.publish(Event("call")).status == "allowed"
    assert agent.result(agent.emit(Event("call")), wait=30).status == "allowed"


def test_with_no_worker_publishing_stops_at_the_cap_and_nothing_taken_is_lost(bus, producer, start_worker):
    bus.set_limits(backlog_entries=32)
    taken = []
    with pytest.raises(UnavailableError, match="backlog is at the cap"):
        for _ in range(33):
            taken.append(producer.emit(Event("call")))
    start_worker(SCRIPTED)
    wait_until(lambda: unfinished(bus) == 0)
    assert sorted(result.id for result in recorded(bus)) == sorted(taken)
    assert usage(bus, "emitted_bytes") == 0


def test_the_backlog_is_capped_in_bytes_too(bus, producer):
    bus.set_limits(backlog_bytes=100_000)
    verdict = producer.publish(Event("call", {"text": "x" * 100_000}))
    assert (verdict.status, verdict.blocked, unfinished(bus)) == ("unavailable", True, 0)


def test_an_event_past_its_deadline_is_recorded_expired_and_never_run(bus, producer, start_worker, tmp_path):
    producer.emit(Event("warm-up"))
    verdict = producer.publish(Event("call", {"log": str(tmp_path / "runs")}), timeout=0.5)
    assert (verdict.status, verdict.blocked) == ("expired", True)
    assert "no worker is running" in verdict.reason
    start_worker(SCRIPTED)
    assert producer.result(verdict.id, wait=30).status == "expired"
    assert not (tmp_path / "runs").exists()


def test_waiting_callers_go_ahead_of_a_backlog(bus, producer, start_worker, gate):
    for _ in range(50):
        producer.emit(Event("call", {"gate": gate.path}))
    start_worker(SCRIPTED, "--concurrency", 16)
    gate.wait_for(12)
    if len(bus.shards) == 1:  # with more, readers that ask at the same moment may take a few too many
        assert producer.publish(Event("call")).status == "allowed"
        assert len(gate.entered()) == 12
    gate.open()
    wait_until(lambda: unfinished(bus) == 0)


def test_at_the_cap_of_dead_letters_publishing_is_refused_and_none_is_dropped(bus, producer, start_worker):
    bus.set_limits(dead_entries=1)
    start_worker(SCRIPTED, "--retries", 0)
    refused = wait_until(
        lambda: (
            (verdict := producer.publish(Event("call", {"failures": 1}))).status == "unavailable" and verdict
        )
    )
    assert "dead letters are at the cap" in refused.reason
    letters = list(dead_letters.dead_letters(bus))
    assert len(letters) == result_count(bus)
    for letter in letters:
        dead_letters.drop(bus, letter, by="on-call")
    assert (usage(bus, "dead_bytes"), producer.publish(Event("call")).status) == (0, "allowed")


def test_old_dead_letters_and_results_go_and_the_dead_letters_going_is_on_record(bus, producer, start_worker):
    bus.set_limits(dead_age=1, results_age=1)
    worker = start_worker(SCRIPTED, "--retries", 0)
    verdict = producer.publish(Event("call", {"failures": 1}))
    wait_until(lambda: not list(dead_letters.dead_letters(bus)) and result_count(bus) == 0)
    assert verdict.id in str(bus.call(bus.keys, "XRANGE", bus.keys.acts, "-", "+"))
    assert any("dead_age" in line["message"] and line["event_id"] == verdict.id for line in worker.log())


def test_results_are_trimmed_to_their_size(bus, producer, start_worker):
    bus.set_limits(results_bytes=200_000)
    start_worker(SCRIPTED)
    producer.publish_batch([Event("call", {"text": "word " * 400}) for _ in range(500)])
    wait_until(lambda: result_count(bus) < 100)


def test_recent_verdicts_are_capped(bus, producer, start_worker):
    bus.set_limits(recent_bytes=10_000)
    start_worker(SCRIPTED)
    big = {"set": {"text": "x" * 20_000}}
    assert "recent verdicts" in wait_until(lambda: producer.publish(Event("call", big)).reason)


def test_no_keys_or_consumers_pile_up(bus, start_worker):
    for _ in range(2):
        worker = start_worker(SCRIPTED, "--retry-delay", "10ms")
        for _ in range(20):
            with Producer(bus.url, namespace=bus.namespace, timeout=30) as producer:
                producer.publish(Event("call", {"failures": 1}))
        assert worker.terminate() == 0
    keys = [key.decode() for key in bus.redis.scan_iter(f"hookbus:{{{bus.namespace}*", count=10_000)]
    lasting = {key.rpartition("}:")[2] for key in keys if bus.redis.ttl(key) == -1}
    assert lasting <= {
        "bus",
        "secret",
        "hooks-name",
        "epoch",
        "acts",
        "policy-versions",
        "meter",
        "waiting",
        "emitted",
        "results",
        "result-marks",
    }
    assert [bus.redis.xinfo_consumers(shard.waiting, GROUP) for shard in bus.shards] == [[]] * len(bus.shards)


AGENT = """
import json, sys
from hookbus import Event, Producer
url, namespace, source = sys.argv[1:]
with Producer(url, namespace=namespace, source=source, timeout=60) as bus:
    for line in sys.stdin:
        data = json.loads(line) | {"set": {"for": source}}
        verdict = bus.publish(Event("before_tool_call", data))
        assert (verdict.status, verdict.data) == ("allowed", data | {"for": source}), verdict
        print(verdict.id)
"""


def test_four_agents_get_their_own_verdicts_on_real_tool_calls(bus, start_worker, data_dir, aside):
    events = [json.loads(line) for line in (data_dir / "airline.jsonl").read_text().splitlines()]
    calls = [json.dumps(event["data"]) for event in events if event["name"] == "before_tool_call"]
    start_worker(SCRIPTED, "--processes", 2)

    def run_agent(number):
        command = [sys.executable, "-P", "-c", AGENT, bus.url, bus.namespace, f"agent-{number}"]
        return subprocess.check_output(command, input="\n".join(calls[number::4]), text=True).split()

    told = [aside(run_agent, number) for number in range(4)]
    expected = sorted(
        (f"agent-{number}", event_id) for number in range(4) for event_id in told[number].result()
    )
    assert len(expected) == 577
    assert sorted((result.source, result.id) for result in recorded(bus)) == expected
