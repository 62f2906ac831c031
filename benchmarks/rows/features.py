"""What a policy, the gateway and a coding agent's hook add to a verdict."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from itertools import count
from pathlib import Path

from benchmarks import hook_start, stage
from benchmarks.figures import CannotMeasureError, Figure, Plan, Target, percentile_ms
from benchmarks.systems.with_hookbus import ask, expect
from benchmarks.workload import one_caller, prose
from hookbus import Event, Producer

AIRLINE_POLICY = Path(__file__).with_name("airline.yaml")
STARTER_POLICY = Path(str(files("hookbus.policy") / "starter.yaml"))
HOOK_CALLS = 40  # in a round


def policy(plan: Plan) -> Iterator[Figure]:
    """A policy of 30 hooks with two limits, on an airline agent's calls"""
    path = Path(os.environ.get("HOOKBUS_TEST_DATA", ""), "airline.jsonl")
    if not path.is_file():
        raise CannotMeasureError("HOOKBUS_TEST_DATA does not name a folder with airline.jsonl.")
    calls = [json.loads(line) for line in path.read_text().splitlines()]
    statuses, passes = list(_airline_statuses(calls)), count()

    def replay(producer: Producer, expected: list[str]) -> list[float]:
        this_time = next(passes)

        def send(number: int) -> None:
            lap, at = divmod(number - 1, len(calls))
            call = calls[at]
            session = f"{call['session']}/{this_time}/{lap}"  # each lap starts with unspent limits
            event = Event(call["name"], call["data"], source=call["source"], session=session)
            expect(producer.publish(event), expected[at])

        return one_caller(send, plan.seconds)

    with _beside_an_empty_policy(AIRLINE_POLICY) as (full, empty):
        times = plan.interleave(
            {
                "an empty policy": partial(replay, empty, ["allowed"] * len(calls)),
                "30 hooks": partial(replay, full, statuses),
            }
        )
    without, with_hooks = (percentile_ms(f"{name}, median", rounds) for name, rounds in times.items())
    yield from (without, with_hooks)
    yield Target("median, against an empty policy", "×", with_hooks / without, "at most", 2)


def starter(plan: Plan) -> Iterator[Figure]:
    """The starter policy, on a coding agent's events"""

    def send_all(producer: Producer, make: Callable[[int], Event]) -> list[float]:
        return one_caller(
            lambda _: expect(producer.publish(make(next(numbers))), "allowed"), plan.seconds / 2
        )

    numbers = count()  # no two events are alike, so that no cache helps
    kinds = {"a shell command": _shell_call, "a file read": _read_call, "a result of 2 KB": _tool_result}
    with _beside_an_empty_policy(STARTER_POLICY) as (full, empty):
        expect(full.publish(_coding_event(kind="shell", command="gh auth token")), "blocked")
        for kind, make in kinds.items():
            sides = {"empty": partial(send_all, empty, make), "starter": partial(send_all, full, make)}
            times = plan.interleave(sides)
            without, with_hooks = (percentile_ms(f"{kind}, {name} policy", times[name]) for name in sides)
            yield from (without, with_hooks)
            yield Target(f"added to {kind}", "ms", with_hooks - without, "under", 0.2)


def gateway(plan: Plan) -> Iterator[Figure]:
    """Through the gateway"""
    with (
        stage.served_bus() as bus,
        stage.gateway(bus) as server,
        Producer(bus.url) as on_redis,
        Producer(server.url, token=server.token()) as on_http,
    ):
        producers = {"direct": on_redis, "gateway": on_http}
        times = plan.interleave(
            {name: partial(one_caller, partial(ask, each), plan.seconds) for name, each in producers.items()}
        )
    direct, through = (percentile_ms(f"{name}, median", rounds) for name, rounds in times.items())
    yield from (direct, through)
    yield Target("median, against direct", "×", through / direct, "at most", 2.5)


def hook(plan: Plan) -> Iterator[Figure]:
    """A coding agent's hook: the whole process, verdict included"""
    turns = hook_start.take_turns(plan.rounds * (calls := plan.sized(HOOK_CALLS)))
    rounds = [turns[start : start + calls] for start in range(0, len(turns), calls)]
    bare = percentile_ms('python -c "import json, socket"', [[turn[0] for turn in each] for each in rounds])
    whole = percentile_ms("hookbus hook", [[turn[1] for turn in each] for each in rounds])
    yield from (bare, whole)
    yield Target("median, against starting Python", "×", whole / bare, "at most", hook_start.TARGET)


@contextmanager
def _beside_an_empty_policy(path: Path) -> Iterator[tuple[Producer, Producer]]:
    with stage.scratch_folder() as folder:
        (empty_path := folder / "empty.yaml").write_text("version: 1\nhooks: []\n")
        with (
            stage.served_bus(path) as full_bus,
            stage.served_bus(empty_path) as empty_bus,
            Producer(full_bus.url) as full,
            Producer(empty_bus.url) as empty,
        ):
            yield full, empty


def _airline_statuses(calls: list[dict]) -> Iterator[str]:
    """The rules of airline.yaml that these calls break, worked out without hookbus."""
    changes = Counter()
    for call in calls:
        tool, params = call["data"]["tool"], call["data"]["params"]
        payments = [method["payment_id"] for method in params.get("payment_methods", [])]
        is_blocked = sum(payment.startswith("certificate") for payment in payments) > 1
        is_blocked |= tool == "send_certificate" and params["amount"] > 100
        if not is_blocked and tool in ("book_reservation", "cancel_reservation"):
            changes[call["session"], tool] += 1
            is_blocked = changes[call["session"], tool] > 2
        yield "blocked" if is_blocked else "allowed"


def _coding_event(name: str = "before_tool_call", **data: object) -> Event:
    return Event(name, {**data, "cwd": "/home/dev/shop", "home": "/home/dev"}, session="a-session")


def _shell_call(number: int) -> Event:
    command = f"git status && pytest -q tests/test_{number}.py"
    return _coding_event(tool="Bash", params={"command": command}, kind="shell", command=command)


def _read_call(number: int) -> Event:
    path = f"/home/dev/shop/src/orders_{number}.py"
    return _coding_event(tool="Read", params={"file_path": path}, kind="read", paths=[path])


def _tool_result(number: int) -> Event:
    return _coding_event("after_tool_call", **_read_call(number).data, result=prose(2000))


ROWS = [policy, starter, gateway, hook]
