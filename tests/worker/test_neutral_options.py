"""Over random policies and events: options that should be neutral never change a verdict."""

import asyncio
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import yaml

from hookbus import AsyncProducer, Event, Producer, load_policy
from hookbus.bus.bus import Bus
from hookbus.policy.backtest.replay import open_replay
from tests.worker.parts import Parts

TOOLS, USERS = ("pay", "search", "drop_table"), ("ann", "bob", None)
HERE = "tests.worker.test_neutral_options"


def label(event, risk):
    event.labels["risk"] = risk


def double(event):
    event.data["params"]["amount"] *= 2


def meddle_and_fail(event):
    event.data["tool"] = "search"
    raise RuntimeError("no")


async def stop_if_large(event, over):
    if event.data["params"]["amount"] > over:
        event.stop("too large", retry_after=over)


def random_hook(rng, name):
    use, options = rng.choice(
        [
            ("block", None),
            ("set", {"values": {"data.tool": rng.choice(TOOLS)}}),
            ("set", {"values": {"data.params.amount": rng.randrange(100)}}),
            (f"{HERE}:label", {"risk": rng.choice(["low", "high"])}),
            (f"{HERE}:label", {"risk": "high"}),
            (f"{HERE}:double", None),
            (f"{HERE}:meddle_and_fail", None),
            (f"{HERE}:stop_if_large", {"over": rng.randrange(100)}),
        ]
    )
    condition = rng.choice(
        [
            {"match": {"data.tool": rng.choice(TOOLS)}},
            {"match": {"labels.risk": "high"}},
            {"match": {"data.user": "ann"}},
            {"when": f"data.params.amount > {rng.randrange(100)}"},
            {"when": 'data.user == "bob"'},  # an error for an event with no user
            *([] if use == "block" else [{}, {}]),
        ]
    )
    hook = {"name": name, "event": "call", "use": use, "priority": rng.randrange(9), **condition}
    hook |= {"on_error": rng.choice(["raise", "block", "continue"])} | ({"with": options} if options else {})
    return hook | ({"mode": "review"} if use == "block" and rng.random() < 0.3 else {})


def random_data(rng):
    amount = rng.choice([rng.randrange(100), rng.uniform(0, 100), Decimal(rng.randrange(100))])
    user = rng.choice(USERS)
    return {"tool": rng.choice(TOOLS), "params": {"amount": amount}} | ({"user": user} if user else {})


def gist(result):
    """With no bus nobody can be asked, so a review counts as a block."""
    status = "blocked" if result.status == "pending" else result.status
    data = (result.data["tool"], float(result.data["params"]["amount"])) if status == "allowed" else None
    return status, result.blocked_by, result.retry_after, data


class OneEvent:
    """What `HookManager.publish` tells, as a result."""

    def __init__(self, publish, event):
        try:
            publish(event)
            self.status = "blocked" if event.blocked else "allowed"
        except Exception:
            self.status = "failed"
        self.blocked_by, self.retry_after, self.data = event.blocked_by, event.retry_after, event.data


@pytest.fixture(scope="module")
def on_a_worker(redis_url):
    """`on_a_worker(hooks, send)` serves what `send(url, namespace)` publishes."""
    with Bus(redis_url, f"test-{uuid.uuid4().hex[:12]}") as bus, ThreadPoolExecutor(1) as aside:

        def serve(hooks, send):
            worker, sending = Parts(bus, hooks, retries=0), aside.submit(send, bus.url, bus.namespace)
            while not sending.done():
                worker.run(worker.read())
            return sending.result()

        yield serve


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(12, 300))]
)
def test_every_way_to_ask_gives_the_same_verdicts(seed, tmp_path, on_a_worker):
    rng = random.Random(seed)
    hooks = [random_hook(rng, f"hook-{number}") for number in range(rng.randint(2, 7))]
    shadows = [random_hook(rng, f"shadow-{number}") | {"mode": "shadow"} for number in range(3)]
    calls = [random_data(rng) for _ in range(10)]
    policies = {
        "as it is": hooks,
        "with shadows": sorted(hooks + shadows, key=lambda hook: hook["priority"]),
        "with timeouts": [hook | {"timeout": 30} for hook in hooks],
    }

    def events():
        return [
            Event("call", data | {"params": dict(data["params"])}, labels={"risk": "none"}) for data in calls
        ]

    def one_by_one(url, namespace):
        with Producer(url, namespace=namespace, timeout=60) as producer:
            return [*map(producer.publish, events())]

    def as_a_batch(url, namespace):
        with Producer(url, namespace=namespace, timeout=60) as producer:
            return producer.publish_batch(events())

    async def from_a_loop(url, namespace):
        async with AsyncProducer(url, namespace=namespace, timeout=60) as producer:
            return await asyncio.gather(*map(producer.publish, events()))

    expected = None
    for variant, policy in policies.items():
        (path := tmp_path / "hooks.yaml").write_text(yaml.safe_dump({"version": 1, "hooks": policy}))
        with load_policy(path) as manager, open_replay(str(path)) as replay:
            ways = {
                "a batch in process": manager.publish_batch(events()),
                "a backtest": [replay.judge(event, 0, {}, set())[0] for event in events()],
                "one by one on a bus": on_a_worker(manager, one_by_one),
                "a batch on a bus": on_a_worker(manager, as_a_batch),
                "async on a bus": on_a_worker(manager, lambda *where: asyncio.run(from_a_loop(*where))),
                "publish": [OneEvent(manager.publish, event) for event in events()],
                "apublish": [OneEvent(lambda each: asyncio.run(manager.apublish(each)), e) for e in events()],
            }
        expected = expected or [*map(gist, ways["a batch in process"])]
        for way, results in ways.items():
            for result, wanted, data in zip(results, expected, calls, strict=True):
                if isinstance(result, OneEvent) and result.status == "failed":
                    result.blocked_by = wanted[1]  # an exception names no handler
                assert gist(result) == wanted, (variant, way, data, policy)
