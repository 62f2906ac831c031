"""Masking of records, on public data and on made-up ids."""

import json
import random
import uuid
from datetime import UTC, datetime

import msgpack

from benchmarks.masking_figures import personal_data
from tests.masking.samples import walked


def rows(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def test_labelled_personal_data_is_masked_and_no_clean_text_changes(masker, data_dir):
    (_, hidden, labelled), (_, changed, _) = personal_data(masker.text, data_dir)
    assert hidden >= 0.98 * labelled
    assert changed == 0


def test_an_airline_agents_calls_stay_readable_and_rarely_pass_the_prefilter(masker, data_dir):
    events = rows(data_dir / "airline.jsonl")
    suspected = sum(masker.may_hold(msgpack.packb(event["data"])) for event in events)
    print(f"the prefilter suspected {suspected} of {len(events)} calls")
    assert [event for event in events if walked(masker, event) != event] == []
    assert suspected <= len(events) / 100


def test_ids_hashes_timestamps_and_amounts_stay_readable(masker):
    chance = random.Random(1)
    for _ in range(2000):
        moment = chance.uniform(1.4e9, 1.9e9)
        data = {
            "ids": [str(uuid.UUID(int=chance.getrandbits(128), version=4)), chance.getrandbits(63)],
            "hashes": [chance.randbytes(size).hex() for size in (16, 20, 32)],
            "times": [str(datetime.fromtimestamp(moment, UTC)), moment, str(moment)],
            "ticks": [form(int(moment * 10**power)) for power in (0, 3, 6, 9) for form in (int, str)],
            "amounts": [
                f"{chance.uniform(0, 1e9):,.2f}",
                f"{chance.uniform(-1e9, 1e9):+.2f}",
                str(chance.random()),
            ],
        }
        assert walked(masker, data) == data
