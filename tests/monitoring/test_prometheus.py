import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from hookbus import Event
from hookbus.bus.bus import Bus
from hookbus.bus.freezes import freeze
from hookbus.monitoring.metrics import read_totals
from hookbus.monitoring.prometheus import metrics_text
from tests.support import RedisServer, wait_until
from tests.support.docs import ROOT
from tests.support.gateways import start_gateway

HOOKS = f"{Path(__file__).with_name('hooks.py')}:hooks"


def samples(text):
    families = text_string_to_metric_families(text)
    return {
        (each.name.removeprefix("hookbus_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }


def scrape(bus):
    return samples(metrics_text(bus).decode())


def test_metrics_and_status_give_the_whole_fleets_numbers(bus, producer, start_worker, cli):
    start_worker(HOOKS, "--processes", 2, "--retries", 1, "--retry-delay", 0.01)
    for data in [{}] * 7 + [{"stop": "no"}, {"raise": "boom"}, {"ask": "why"}]:
        producer.publish(Event("call", data))
    wait_until(lambda: (totals := read_totals(bus)).events == 10 and totals.retries)
    found = scrape(bus)
    expected = {
        ("events_total", "allowed"): 7,
        ("events_total", "blocked"): 1,
        ("events_total", "failed"): 1,
        ("events_total", "pending"): 1,
        ("events_total", "expired"): 0,
        ("retries_total",): 1,
        ("verdict_latency_seconds_count",): 10,
        ("verdict_latency_seconds_bucket", "+Inf"): 10,
        ("handler_runs_total", "guard", "passed"): 8,
        ("handler_runs_total", "second_look", "review"): 1,
        ("handler_errors_total", "guard"): 2,
        ("handlers",): 4,
        ("workers", "serving"): 2,
        ("dead_letters",): 1,
        ("reviews_waiting",): 1,
        ("warnings", "dead_letters"): 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["handler_seconds_total", "guard"] > 0
    assert [value > 1 << 20 for key, value in found.items() if key[0] == "worker_memory_bytes"] == [True] * 2

    status = json.loads(cli("status", "--json").stdout)
    assert status["totals"]["statuses"] == status["recent"]["statuses"] == read_totals(bus).statuses
    shown = cli("status").stdout
    assert "10: 7 allowed, 1 blocked, 1 pending, 1 failed; retries: 1" in shown
    assert "30.0% not allowed" in shown and "half of the verdicts within" in shown


def test_the_backlog_and_its_age_show_with_no_worker(bus, producer):
    for _ in range(3):
        producer.emit(Event("call"))
    wait_until(lambda: scrape(bus)["backlog_age_seconds", "emitted"] > 0)
    found = scrape(bus)
    assert (found["backlog_events", "emitted"], found["backlog_events", "waiting"]) == (3, 0)
    assert (found["workers", "serving"], found["warnings", "no_workers"]) == (0, 1)


def test_nothing_that_agents_send_makes_a_series(bus, producer, start_worker):
    start_worker(HOOKS)
    freeze(bus, "chosen", by="tests")

    def series_after(first, last):
        producer.publish_batch(
            Event(f"chosen{n}", {"tool": f"chosen{n}"}, source=f"chosen{n}", labels={f"chosen{n}": "x"})
            for n in range(first, last)
        )
        wait_until(lambda: read_totals(bus).events == last)
        return scrape(bus).keys()

    assert series_after(0, 1) == series_after(1, 200)
    assert b"chosen" not in metrics_text(bus)


def test_counters_of_handlers_long_gone_do_not_pile_up(bus, producer, start_worker):
    bus.redis.hset(bus.keys.metrics, mapping={f'step_ms:gone "{n}"\n': 1 for n in range(4000)})
    start_worker(HOOKS)
    producer.publish(Event("call"))
    wait_until(lambda: read_totals(bus).events)
    assert "guard" not in (handlers := read_totals(bus).handlers)
    assert handlers["(other)"].runs == 2


def test_the_route_is_for_reviewers_and_fails_when_the_bus_does(tmp_path):
    with RedisServer(tmp_path) as redis, Bus(redis.url) as bus, start_gateway(bus, tmp_path) as gateway:
        reviewer, agent = (gateway.client(gateway.token(role=role)) for role in ("reviewer", "agent"))
        assert (gateway.client().get("/metrics").status_code, agent.get("/metrics").status_code) == (401, 403)
        answer = reviewer.get("/metrics")
        assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
        assert samples(answer.text)["events_total", "allowed"] == 0
        assert "/metrics" in agent.get("/openapi.json").json()["paths"]
        redis.stop()
        assert reviewer.get("/metrics").status_code == 503


def test_the_docs_list_exactly_the_metrics_that_exist(bus):
    listed = re.findall(r"`(hookbus_\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert sorted(listed) == sorted(re.findall(r"# TYPE (\w+)", metrics_text(bus).decode()))
