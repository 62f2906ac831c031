import pytest

from hookbus.errors import ConfigError
from hookbus.monitoring.metrics import Counts, read_recent, read_series, read_totals
from hookbus.worker.tally import Tally

NOW = 1_800_000_000 + 7 * 60 + 30  # half a minute into the eighth minute of an hour


@pytest.fixture
def count(bus, monkeypatch):
    monkeypatch.setattr(bus, "now", lambda: NOW)

    def count(minutes_ago, counters):
        bus.redis.hset(bus.keys.minute(NOW // 60 - minutes_ago), mapping=counters)

    return count


@pytest.mark.fakeredis
def test_a_bus_with_no_events_has_zeros_and_no_rates(bus):
    totals = read_totals(bus)
    assert (totals.events, totals.block_rate, totals.latency_ms(0.5)) == (0, None, None)


def test_what_a_worker_counts_is_read_back():
    tally = Tally()
    tally.attempts.append(("allowed", [("a: b", "passed", 2.0)], 3))
    tally.attempts.append(("blocked", [("a: b", "blocked", 4.0)], 5))
    tally.attempts.append((None, [("a: b", "error", 6.0)], None))
    counts = Counts.of(tally.take())
    assert (counts.events, counts.block_rate, counts.retries, counts.latency_total_ms) == (2, 0.5, 1, 8)
    assert counts.latencies[5] == 2  # a bound is inclusive, as Prometheus has it
    assert (counts.handlers["a: b"].runs, counts.handlers["a: b"].mean_ms) == (3, 4.0)


def test_a_quantile_lies_between_the_bounds_of_its_bucket():
    counts = Counts.of({"latency:1": 50, "latency:10": 40, "latency:inf": 10})
    assert [counts.latency_ms(quantile) for quantile in (0.25, 0.7, 0.99)] == [0.5, 7.5, 10_000]


def test_a_series_has_every_minute_oldest_first(bus, count):
    count(0, {"status:allowed": 60})
    count(99, {"status:blocked": 120})
    count(100, {"status:blocked": 1})
    series = read_series(bus, 100)
    assert [period.rate for period in series] == [2, *[0] * 98, 2]
    assert series[-1].start == NOW - 30


def test_longer_periods_begin_on_round_minutes(bus, count):
    for minutes_ago in range(20):
        count(minutes_ago, {"status:allowed": 1})
    periods = read_series(bus, 15, step=5)
    assert [(each.start % 300, each.seconds, each.counts.events) for each in periods] == [
        (0, 300, 5),
        (0, 300, 5),
        (0, 150, 3),
    ]


def test_recent_counts_add_up_each_handlers_minutes(bus, count):
    for minutes_ago in (0, 4, 5):
        count(minutes_ago, {"step:shadowed:trial": 2, "step_ms:trial": 0.5})
    trial = read_recent(bus, 5).to_dict()["handlers"]["trial"]
    assert (trial["runs"], trial["shadowed"], trial["total_ms"]) == (4, 4, 1.0)


@pytest.mark.fakeredis
def test_more_than_a_day_is_refused(bus):
    with pytest.raises(ConfigError, match="kept for a day"):
        read_series(bus, 1441)
