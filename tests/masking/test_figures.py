"""The figures in docs/masking.md, on public data and on made-up ids. `pytest -s` prints them."""

import json
import random
import uuid
from collections import Counter
from datetime import UTC, datetime

import msgpack

from tests.masking.samples import walked

AT_LEAST = {"card": 0.98, "email": 0.98, "iban": 0.98, "ssn": 0.98, "phone": 0.60}


def rows(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def test_labelled_personal_data_is_masked(masker, data_dir):
    labelled, hidden = Counter(), Counter()
    for row in rows(data_dir / "personal.jsonl"):
        masked = masker.text(row["text"])
        for label in row["mask"]:
            value = label["value"]
            labelled[label["kind"]] += 1
            # Neither end may show: a value that is only partly masked counts as missed.
            hidden[label["kind"]] += all(
                masked.count(end) < row["text"].count(end) for end in (value, value[:6], value[-6:])
            )
    print({kind: f"{hidden[kind]} of {labelled[kind]}" for kind in labelled})
    for kind, share in AT_LEAST.items():
        assert hidden[kind] / labelled[kind] >= share, kind


def test_at_most_one_clean_text_in_a_hundred_changes(masker, data_dir):
    clean = [row["text"] for row in rows(data_dir / "personal.jsonl") if not row["mask"]]
    changed = [text for text in clean if masker.text(text) != text]
    print(f"{len(changed)} of {len(clean)} clean texts changed")
    assert len(changed) <= len(clean) / 100, changed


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
