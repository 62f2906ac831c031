import pytest

from benchmarks.search import SEARCHES, build_index, fill, work_of_search
from hookbus.bus.bus import Bus
from tests.support import RedisServer


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("count", "share"), [(50_000, 25), pytest.param(1_000_000, 500, marks=pytest.mark.long)]
)
def test_a_search_for_a_rare_value_reads_a_small_share_of_the_results(tmp_path, count, share):
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        fill(bus, count)
        build_index(bus)
        shard = bus.shards[0]
        index, results = (bus.redis.memory_usage(key, 0) for key in (shard.result_index, shard.results))
        assert index < results / 10
        for name, filters in SEARCHES.items():
            assert work_of_search(bus, filters)["bytes"] < results / share, name
