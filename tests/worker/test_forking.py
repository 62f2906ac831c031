import signal
from pathlib import Path

from hookbus import Event
from tests.support.streams import result_count

HOOKS = f"{Path(__file__).with_name('forking_hooks.py')}:hooks"
CHILDREN = [({}, 0), ({"status": 3}, 3), ({"child": "returns"}, 0), ({"child": "raises"}, 1)]


def test_a_handlers_child_ends_and_never_goes_on_as_a_worker(bus, producer, start_worker):
    worker = start_worker(HOOKS)
    pids = worker.pids()
    for name in ("plain", "async"):
        for data, status in CHILDREN:
            verdict = producer.publish(Event(name, dict(data)), timeout=10)
            assert (verdict.status, verdict.data.get("child_status")) == ("blocked", status), (name, data)
    assert producer.publish(Event("terminate")).data["child_status"] == -signal.SIGTERM
    assert (result_count(bus), worker.pids()) == (9, pids)
