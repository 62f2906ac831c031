import json
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from hookbus import Event, Producer, load_policy
from hookbus.bus.fleet import live_workers
from hookbus.policy.registered import check_registration
from tests.support import wait_until

LEAVING = """
    import os

    class Leaving:
        def __init__(self, context): self.folder = context.folder
        def __call__(self, event): pass
        def close(self): (self.folder / f"closed-{os.getpid()}").touch()
"""


def text_of(version, *more):
    hooks = [
        "{name: twice, event: counted, use: rate_limit, with: {limit: 2, per: 1h}}",
        f"{{name: first, event: e, use: set, with: {{values: {{data.first: {version}}}}}}}",
        f"{{name: second, event: e, use: set, with: {{values: {{data.second: {version}}}}}}}",
        *more,
    ]
    return "version: 1\nhooks:\n" + "".join(f"  - {hook}\n" for hook in hooks)


def test_workers_follow_a_file_through_every_kind_of_change(
    write, tmp_path, bus, start_worker, producer, cli
):
    def mount(version, *more):
        """As Kubernetes updates a ConfigMap."""
        write(text_of(version, *more), f"..{version}/hooks.yaml")
        (tmp_path / "..new").symlink_to(f"..{version}")
        os.replace(tmp_path / "..new", tmp_path / "..data")

    def in_force():
        data = producer.publish(Event("e")).data
        assert data["first"] == data["second"], "an event saw parts of two policies"
        return data["first"]

    def all_take(version):
        digest = load_policy(path, bus.url, bus.namespace).policy
        wait_until(lambda: in_force() == version and {w.policy for w in live_workers(bus)} == {digest})
        assert producer.publish(Event("e")).policy == digest

    write(LEAVING, "leaving.py")
    mount(1, "{name: leaving, event: e, use: 'leaving:Leaving'}")
    (path := tmp_path / "hooks.yaml").symlink_to("..data/hooks.yaml")
    worker = start_worker(path, "--processes", 2)
    assert not producer.publish(Event("counted")).blocked
    assert in_force() == 1

    mount(2)
    all_take(2)
    assert "removes: leaving" in worker.log_path.read_text()
    wait_until(
        lambda: len(list(tmp_path.glob("closed-*"))) == 2, what="both processes to close the old handler"
    )

    os.replace(write(text_of(3), ".hooks.yaml.swp"), path)  # as an editor saves
    all_take(3)

    write(text_of(4, "{name: typo, event: e, use: blok}"))
    wait_until(lambda: all(each.problem for each in live_workers(bus)))
    assert in_force() == 3
    assert "Did you mean 'block'?" in worker.log_path.read_text()
    assert "Did you mean 'block'?" in cli("status").stdout

    whole = text_of(5)
    with path.open("w") as file:  # caught half-written, at a point where it is valid
        file.write(whole[: whole.index("  - {name: second")])
        file.flush()
        assert in_force() == 3
        file.write(whole[whole.index("  - {name: second") :])
    all_take(5)
    assert not any(each.problem for each in live_workers(bus))
    assert [producer.publish(Event("counted")).blocked for _ in range(2)] == [False, True]


def test_a_registered_hook_holds_from_a_python_workers_first_event_until_it_is_deleted(
    write, bus, start_worker, producer
):
    app = write("from hookbus import HookManager\nhooks = HookManager()", "app.py")
    hook = check_registration({"name": "halt", "event": "e", "use": "block"})
    bus.redis.hset(bus.keys.registered, "halt", json.dumps(hook))
    waiting = producer.emit(Event("e"))
    start_worker(f"{app}:hooks")
    assert producer.result(waiting, wait=30).blocked_by == "halt"
    bus.redis.hdel(bus.keys.registered, "halt")
    wait_until(lambda: producer.publish(Event("e")).status == "allowed")


def test_the_airline_policy_on_three_workers_blocks_exactly_the_expected_calls(data_dir, bus, start_worker):
    def lines_of(name):
        return [json.loads(line) for line in (data_dir / name).read_text().splitlines()]

    def act(source):
        with Producer(bus.url, namespace=bus.namespace, source=source, timeout=30) as agent:
            return {
                number: agent.publish(Event(call["name"], call["data"], session=call["session"]))
                for number, call in calls[source]
            }

    calls = defaultdict(list)
    for number, call in enumerate(lines_of("airline.jsonl"), 1):
        calls[call["source"]].append((number, call))
    start_worker(data_dir / "airline.yaml", "--processes", 3)
    with ThreadPoolExecutor(len(calls)) as agents:
        results = {number: result for part in agents.map(act, calls) for number, result in part.items()}

    assert len(results) == 577
    assert not any(result.error for result in results.values())
    blocked = {number: result.blocked_by for number, result in results.items() if result.blocked}
    assert blocked == {each["line"]: each["blocked_by"] for each in lines_of("airline.expected.jsonl")}
