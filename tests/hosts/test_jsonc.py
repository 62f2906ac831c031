import json

import pytest
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st

from hookbus.adapters.hosts.jsonc import Document

scalars = st.none() | st.booleans() | st.integers() | st.text('a/*"\\\n,}é', max_size=5)
names = st.text('a/"}', max_size=2)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=6)
gaps = st.sampled_from(["", "", " ", "\n", "\n  ", "\r\n\t", " /* ], */ ", " // a, }  \n", "\n\n"])


def spelt(value, draw):
    """The value as JSON, with any spacing, comments and trailing commas."""
    if isinstance(value, dict):
        items = [
            f"{draw(gaps)}{json.dumps(key)}{draw(gaps)}:{spelt(item, draw)}" for key, item in value.items()
        ]
    elif isinstance(value, list):
        items = [spelt(item, draw) for item in value]
    else:
        return draw(gaps) + json.dumps(value) + draw(gaps)
    inside = ",".join(items) + ("," if items and draw(st.booleans()) else "") + draw(gaps)
    return draw(gaps) + ("{%s}" if isinstance(value, dict) else "[%s]") % inside + draw(gaps)


@budget(max_examples=200)
@given(st.dictionaries(names, values, max_size=3), st.lists(values, max_size=2), st.data())
def test_removing_what_was_added_restores_the_text_exactly(settings, entries, data):
    settings["list"] = entries
    document = Document(text := spelt(settings, data.draw))
    document.add(["list"], None, {"new": [1]})
    document.add([], "hooks", {})
    document.add(["hooks"], "event", [])
    assert document.value == settings | {"list": [*entries, {"new": [1]}], "hooks": {"event": []}}
    for route in (["hooks", "event"], ["list", len(entries)], ["hooks"]):
        document.remove(route)
    assert document.text == text


@given(st.lists(values, min_size=1, max_size=4), st.data())
def test_removing_any_item_leaves_the_others(items, data):
    document = Document(spelt(items, data.draw))
    had_trailing_commas, place = document.has_trailing_commas, data.draw(st.integers(0, len(items) - 1))
    document.remove([place])
    assert document.value == items[:place] + items[place + 1 :]
    assert document.has_trailing_commas <= had_trailing_commas


@pytest.mark.parametrize("text", ["{", '{"a" 1}', '{"a": 1 "b": 2}', "{a: 1}", "[,]", "{} {}", "{} /* open"])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(json.JSONDecodeError):
        Document(text)
