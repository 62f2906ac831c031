"""The same hooks give the same verdicts in one process and on workers."""

import uuid
from pathlib import Path

import pytest

from hookbus import (
    Event,
    Producer,
)
from hookbus.bus.bus import Bus
from tests.support.workers import WorkerProcess
from tests.worker.scenario_hooks import hooks


@pytest.fixture(scope="module", params=["in one process", "on workers"])
def publisher(request, tmp_path_factory):
    if request.param == "in one process":
        yield hooks
        return
    with Bus(request.getfixturevalue("redis_url"), f"test-{uuid.uuid4().hex[:12]}") as bus:
        log_path = tmp_path_factory.mktemp("worker") / "worker.log"
        worker = WorkerProcess(
            bus, f"{Path(__file__).with_name('scenario_hooks.py')}:hooks", "--retries", 0, log_path=log_path
        )
        try:
            worker.wait_until_ready()
            with Producer(bus.url, namespace=bus.namespace, timeout=60) as producer:
                yield producer
        finally:
            worker.kill()


@pytest.fixture
def publish(publisher):
    def publish(name, **data):
        publisher.publish(event := Event(name, data))
        return event

    return publish


def test_an_admin_passes_audit_permission_and_payment(publish):
    event = publish("before_tool_call", user="admin", tool="pay_refund")
    assert (event.blocked, event.get("ran")) == (False, ["audit", "payment"])


def test_a_guest_is_stopped_before_the_payment(publish):
    event = publish("before_tool_call", user="guest", tool="pay_refund")
    assert (event.blocked, event.blocked_by, event.reason) == (
        True,
        "permission",
        "only staff may call tools",
    )
    assert event.get("ran") == ["audit"]


def test_a_glob_catches_only_its_own_names(publish):
    names = ["stage_start", "stage_end", "stage", "backstage_start", "Stage_start"]
    assert [name for name in names if publish(name).get("ran")] == ["stage_start", "stage_end"]


def test_messages_are_routed_by_type(publish):
    assert [publish("message", msg_type=kind).get("ran") for kind in ("text", "image", "video")] == [
        ["text"],
        ["image"],
        None,
    ]


def test_priorities_win_over_the_order_of_registration(publish):
    assert publish("ordered").get("ran") == [10, 20, 30]


def test_a_handler_reads_what_an_earlier_one_wrote(publish):
    assert publish("relay", price=21).get("read") == 42


def test_a_function_can_be_a_matcher(publish):
    assert [publish("upload", size=size).get("ran") for size in (100, 101)] == [None, ["large"]]


def test_one_function_runs_under_a_hundred_names(publish):
    assert publish("many").get("ran") == ["again"] * 100


def test_a_failing_event_costs_its_batch_only_itself(publisher):
    results = publisher.publish_batch([Event("item", {"n": n, "bad": n == 1}) for n in range(3)])
    assert [(each.data["n"], each.status) for each in results] == [
        (0, "allowed"),
        (1, "failed"),
        (2, "allowed"),
    ]
    assert (results[1].blocked_by, results[1].error) == ("fail_on_demand", "ValueError: a bad one")
    assert len({each.batch_id for each in results}) == 1
