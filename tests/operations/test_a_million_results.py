import pytest

from benchmarks.search import SEARCHES, build_index, fill, work_of_search
from hookbus.bus.bus import Bus
from tests.support import RedisServer


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_search_for_a_rare_value_reads_under_a_five_hundredth_of_a_million_results(tmp_path):
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        fill(bus, 1_000_000)
        build_index(bus)
        shard = bus.shards[0]
        index, results = (bus.redis.memory_usage(key, 0) for key in (shard.result_index, shard.results))
        assert index < results / 10
        for name, filters in SEARCHES.items():
            assert work_of_search(bus, filters)["bytes"] < results / 500, name
