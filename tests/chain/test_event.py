from datetime import UTC, datetime

import pytest

from hookbus import BlockedError, Event, HookManager, InvalidEventError, Result, Step


def test_events_do_not_share_their_default_data():
    Event("a").set("key", 1)
    assert Event("a").get("key", "absent") == "absent"


def test_ids_are_made_once_and_differ_between_events():
    one, other = Event("a"), Event("a")
    first_reading = (one.id, one.trace_id, one.created_at)
    assert (one.id, one.trace_id, one.created_at) == first_reading
    assert len({one.id, one.trace_id, other.id, other.trace_id}) == 4


def test_created_at_is_now_unless_given():
    then = datetime(2020, 1, 1, tzinfo=UTC)
    assert abs((datetime.now(UTC) - Event("a").created_at).total_seconds()) < 60
    assert Event("a", {}, then).created_at == then


def test_trace_and_batch_ids_fall_back_on_the_data():
    data = {"trace_id": "t1", "batch_id": "b1"}
    plain, given = Event("a", data), Event("a", data, trace_id="t2", batch_id="b2")
    assert (plain.trace_id, plain.batch_id) == ("t1", "b1")
    assert (given.trace_id, given.batch_id) == ("t2", "b2")


def test_an_event_published_again_is_new_unless_its_id_was_given():
    hooks, made, given = HookManager(), Event("a"), Event("a", id="order-7")
    assert hooks.publish(made).id != hooks.publish(made).id
    assert hooks.publish(given).id == hooks.publish(given).id == "order-7"


@pytest.mark.parametrize(
    ("arguments", "named"), [(("",), "name"), ((3,), "name"), (("a", []), "data"), (("a", {}, 5), "created")]
)
def test_a_malformed_event_is_refused_naming_the_part(arguments, named):
    with pytest.raises(InvalidEventError, match=named):
        Event(*arguments)


def test_a_result_survives_a_round_trip_through_a_dict():
    result = Result(
        id="1",
        name="a",
        status="allowed",
        blocked=False,
        steps=[Step("audit", "passed", 0.1)],
        created_at=datetime.now(UTC),
    )
    assert Result.from_dict(result.to_dict() | {"from_a_later_release": 1}) == result
    result.raise_for_status()


def test_raise_for_status_says_who_blocked_and_why():
    result = Result(id="1", name="pay", status="blocked", blocked=True, blocked_by="limit", reason="spent")
    with pytest.raises(BlockedError, match=r"pay: blocked \(limit\): spent") as caught:
        result.raise_for_status()
    assert caught.value.result is result
