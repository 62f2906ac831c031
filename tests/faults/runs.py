"""Deals faults to a world, and sums up what came of them."""

import time
from collections import Counter

from tests.faults.checker import breaches, overrun
from tests.faults.faults import flush_data

FAULTS_BETWEEN_RECOVERIES = 5  # the others meet a bus that is still recovering


def deal(random, faults, count):
    """Whole shuffled decks. Data is flushed in the first half only, so the budget's books cover the rest."""
    dealt = []
    while len(dealt) < count:
        dealt += random.sample(faults, len(faults))
    half = len(dealt) // 2
    for position in range(half, len(dealt)):
        if dealt[position] is flush_data:
            dealt.insert(random.randrange(half), dealt.pop(position))
    return dealt


def inflict(world, faults):
    with open(world.folder / "faults.log", "a", buffering=1) as log:
        for number, fault in enumerate(faults, 1):
            time.sleep(world.random.uniform(0.05, 0.3))
            log.write(f"{time.time():.3f} {fault.__name__}\n")
            fault(world)
            if number % FAULTS_BETWEEN_RECOVERIES == 0 or number == len(faults):
                log.write(f"{time.time():.3f} (recovering)\n")
                world.wait_until_recovered()
        log.write(f"{time.time():.3f} (done)\n")


def assert_promises_kept(history, world):
    found = breaches(history)
    lines = [f"{rule} ({len(lines)}): {line}" for rule, lines in found.items() for line in lines[:5]]
    assert not found, "\n".join([f"Seed {world.seed}; logs and journals are in {world.folder}", *lines])


def summary(history, faults):
    accepted = {call.id for call in history.calls if call.was_accepted}
    ended = {record.id for record in history.all_records}
    erased = sum(len(loss.records) for loss in history.losses)
    statuses = Counter(record.status for record in history.all_records)
    latest = max(overrun(call, history) for call in history.calls)
    return (
        f"{len(faults)} faults, {len(accepted):,} events accepted; "
        f"{', '.join(f'{count:,} {status}' for status, count in statuses.most_common())}; "
        f"Redis's own losses took {len(accepted - ended):,} unfinished events and {erased:,} results; "
        f"the latest caller returned {latest * 1000:.0f} ms past its timeout"
    )
