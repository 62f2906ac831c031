import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus.adapters.hosts import quick_json

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_it_writes_and_reads_as_the_json_package_does(value, switch, encoding):
    options = {"ensure_ascii": switch, "sort_keys": not switch}
    text = quick_json.dumps(value, **options)
    assert text == json.dumps(value, **options)
    content = f" {text}\r\n".encode(encoding, "surrogatepass")
    assert repr(quick_json.loads(content)) == repr(json.loads(content))


@pytest.mark.parametrize("content", [b"", b"{", b"{} {}", b"[1,]", b'"\n"', b'"\xff"', b"\x0c{}"])
def test_it_refuses_what_the_json_package_refuses(content):
    with pytest.raises(ValueError):
        quick_json.loads(content)
