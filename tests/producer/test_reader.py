import asyncio
import itertools
import random
import threading
import uuid

import pytest

from hookbus import AsyncResultReader, ConfigError, ResultReader
from hookbus.bus.bus import Bus
from tests.support import RedisServer, wait_until
from tests.support.records import add_result, with_shards


@pytest.fixture
def reader(bus):
    made = []

    def make(**options):
        made.append(ResultReader(bus.url, namespace=bus.namespace, **{"group": "billing"} | options))
        return made[-1]

    yield make
    for each in made:
        each.close()


def add(bus, *ids):
    for number, each in enumerate(ids):
        add_result(bus, str(each), shard=number % len(bus.shards))


def drain(reader):
    ids = []
    while result := reader.read():
        ids.append(result.id)
        reader.ack(result)
    return ids


def trim(bus, keep):
    for shard in bus.shards:
        bus.call(shard, "XTRIM", shard.results, "MAXLEN", keep)


def consumers(bus):
    return [each["name"] for each in bus.redis.xinfo_consumers(bus.shards[0].results, "billing")]


def test_a_new_group_starts_now_or_at_the_oldest_and_an_old_one_where_it_was(bus, reader):
    add(bus, "before")
    with reader() as now, reader(group="audit", start="oldest") as oldest:
        add(bus, "after")
        assert (drain(now), drain(oldest)) == (["after"], ["before", "after"])
    add(bus, "meanwhile")
    assert drain(reader()) == ["meanwhile"]


def test_readers_of_one_group_share_the_results_of_all_shards(bus, reader):
    with_shards(bus, 4)
    first, second = reader(), reader()
    add(bus, *range(100))
    shares = [first.read().id], drain(second), drain(first)
    assert all(shares)
    assert sorted(map(int, itertools.chain(*shares))) == [*range(100)]


def test_a_dead_readers_results_are_taken_over_and_its_name_is_forgotten(bus, reader):
    with_shards(bus, 1)
    dead, patient = reader(consumer="dead"), reader()
    add(bus, "a", "b")
    assert dead.read().id == "a"
    assert patient.read() is None
    heir = reader(consumer="heir", lease=0.05)
    heir.ack(heir.read(timeout=30))
    assert heir.read(timeout=30).id == "b"
    assert consumers(bus) == [b"heir"]


def test_closing_or_coming_back_under_the_same_name_frees_results_at_once(bus, reader):
    with reader() as leaving:
        add(bus, "a", "b")
        leaving.ack(leaving.read())
    assert reader(consumer="one").read().id == "b"
    assert drain(reader(consumer="one")) == ["b"]


def test_short_lived_readers_leave_no_consumers(bus, reader):
    for number in range(30):
        with reader() as each:
            add(bus, number)
            assert drain(each) == [str(number)]
    assert consumers(bus) == []


@pytest.mark.parametrize("shards", [1, 3])
def test_every_result_is_either_read_or_counted_in_a_gap(bus, reader, shards):
    with_shards(bus, shards)
    add(bus, *range(9))
    trim(bus, 1)  # before the group began, so no gap
    chance, gaps, read, added = random.Random(shards), [], [], 0
    current = reader(on_gap=gaps.append)
    for _ in range(150):
        step = chance.random()
        if step < 0.35:
            add(bus, *range(added, added := added + chance.randrange(45)))
        elif step < 0.55:
            trim(bus, chance.choice([0, 3, 20]))
        elif step < 0.62:
            current.close()
            current = reader(on_gap=gaps.append)
        else:
            for result in itertools.islice(iter(current.read, None), chance.randrange(40)):
                read.append(result.id)
                current.ack(result)
    read += drain(current)
    assert len(read) == len(set(read)) > 0
    assert 0 < sum(gaps) == added - len(read)


def test_trimming_what_was_read_or_is_being_worked_on_is_no_gap(bus, reader):
    working, other = reader(), reader()
    add(bus, "a")
    result = working.read()
    trim(bus, 0)
    add(bus, "b")
    assert drain(other) == ["b"]
    working.ack(result)
    assert (drain(working), working.missed, other.missed) == ([], 0, 0)


def test_a_gap_is_reported_until_somebody_has_heard_of_it(bus, reader, caplog):
    with_shards(bus, 1)
    with reader(on_gap=lambda count: 1 / 0) as failing:
        add(bus, *range(5))
        trim(bus, 2)
        with pytest.raises(ZeroDivisionError):
            failing.read()
    heir = reader()
    assert (drain(heir), heir.missed) == (["3", "4"], 3)
    assert "3 results were trimmed" in caplog.text


def test_iteration_rides_out_a_restart_that_lost_everything_and_ends_on_close(tmp_path, caplog):
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        reader, seen = ResultReader(server.url, group="billing"), []
        thread = threading.Thread(target=lambda: seen.extend(result.id for result in reader), daemon=True)
        thread.start()
        server.stop()
        wait_until(lambda: "keeps trying" in caplog.text)
        server.start()
        add(bus, marker := uuid.uuid4().hex)
        assert wait_until(lambda: seen) == [marker]
        reader.close()
        wait_until(lambda: not thread.is_alive())


def test_an_async_reader_shares_a_group_with_a_plain_one_and_awaits_on_gap(bus, reader):
    with_shards(bus, 1)
    plain, gaps = reader(), []

    async def on_gap(count):
        gaps.append((count, asyncio.get_running_loop()))

    async def read():
        async with AsyncResultReader(bus.url, namespace=bus.namespace, group="billing", on_gap=on_gap) as it:
            add(bus, *range(6))
            trim(bus, 4)
            async for result in it:
                await it.ack(result)
                if result.id == "3":
                    await it.close()
        assert (gaps, it.missed) == ([(2, asyncio.get_running_loop())], 2)

    asyncio.run(read())
    assert drain(plain) == ["4", "5"]


def test_an_async_read_that_is_cancelled_loses_nothing_and_blocks_no_other_task(bus):
    async def read():
        async with AsyncResultReader(bus.url, namespace=bus.namespace, group="billing") as it:
            for number in range(10):
                add(bus, number)
                reading = asyncio.create_task(it.read(timeout=30))
                await asyncio.sleep(0)  # it is now fetching
                assert reading.cancel()
                await it.ack(result := await it.read(timeout=30))
                assert result.id == str(number)
            assert await it.read() is None

    asyncio.run(read())
    assert consumers(bus) == []


def test_async_iteration_begins_in_an_outage_and_ends_when_another_task_closes_it(tmp_path, caplog):
    server = RedisServer(tmp_path)

    async def read():
        reader, seen = AsyncResultReader(server.url, group="billing", start="oldest"), []

        async def iterate():
            async for result in reader:
                seen.append(result.id)

        iterating = asyncio.create_task(iterate())
        await asyncio.to_thread(wait_until, lambda: "keeps trying" in caplog.text)
        with server, Bus(server.url) as bus:
            add(bus, "a")
            assert await asyncio.to_thread(wait_until, lambda: seen) == ["a"]
            await reader.close()
            await iterating

    asyncio.run(read())


@pytest.mark.parametrize("options", [{"start": "yesterday"}, {"group": ""}, {"consumer": 7}, {"lease": 0}])
def test_a_wrong_option_is_refused(reader, options):
    with pytest.raises(ConfigError):
        reader(**options)
