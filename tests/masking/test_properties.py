import time

import msgpack
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hookbus.masking.masker import Masker
from tests.masking.samples import BY_CONTEXT, BY_SHAPE, walked

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)

SECRETS = [secret for _, secret in BY_SHAPE]
NAMES = ["password", "token", "pwd", "auth", "pin", "cvv", "phone", "tel", "name", "value", "--pass", "A_KEY"]
SYNTAX = [*" \n\"'\\=:@.-,;[]()+/1a密\ud800\x1a", "\\n", "://", "Bearer ", "[email:12345678]", "4155550132"]
FRAGMENTS = SECRETS + NAMES + SYNTAX * 3 + [text.replace("§", value) for _, text, value in BY_CONTEXT]

texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join)
numbers = st.integers(-(2**63), 2**64 - 1) | st.integers(0, 2000) | st.floats(allow_nan=False)
leaves = texts | numbers | st.sampled_from(NAMES) | st.binary(max_size=8) | st.none() | st.booleans()
keys = st.sampled_from(NAMES) | texts
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=5
)
data = st.dictionaries(keys, values, max_size=2)


def pack(value):
    return msgpack.packb(value, unicode_errors="surrogatepass")


@quick
@given(texts)
def test_masking_text_twice_changes_nothing_more(masker, text):
    once = masker.text(text)
    assert masker.text(once) == once


@quick
@given(data)
@example({"A_KEY": "cvv: 123"})
def test_the_prefilter_misses_nothing_and_masking_data_twice_changes_nothing_more(masker, data):
    once = walked(masker, data)
    assert once == data or masker.may_hold(pack(data))
    assert masker.value(data) == once == walked(masker, once)


@quick
@given(texts, st.sampled_from(SECRETS), texts)
def test_a_secret_set_apart_never_survives_whatever_is_around_it(masker, left, secret, right):
    left, right = left.replace(secret, ""), right.replace(secret, "")
    assert secret not in masker.text(f"{left} | {secret} | {right}")


@quick
@given(data, st.integers(0, 400))
def test_cut_data_stays_near_the_limit(masker, data, limit):
    cut, truncated = masker.cut(data, limit)
    if truncated:
        assert len(pack(cut)) < limit + 300
    else:
        assert cut == masker.value(data)


@quick
@given(
    st.sampled_from(["4", "51", "22", "37", "30", "35", "60", "1800", "81", "9792"]),
    st.integers(13, 16),
    st.randoms(),
)
def test_the_prefilter_sees_every_number_that_is_masked(masker, prefix, length, random):
    start = int(prefix + "".join(random.choices("0123456789", k=length - len(prefix) - 1))) * 10
    for number in [*range(start, start + 10), *map(float, range(start, start + 10))]:
        assert masker.value(number) is number or masker.may_hold(pack(number))


@pytest.mark.parametrize("secret", SECRETS)
def test_the_prefilter_is_not_fooled_by_lengths_and_neighbours_that_look_like_letters(masker, secret):
    for length in [*range(len(secret), 130), 0x141, 0x10041]:
        assert masker.may_hold(pack([65, secret.ljust(length), 65]))
        assert masker.may_hold(pack([65, secret.encode().ljust(length), 65]))


HOSTILE = [
    *[
        "a",
        "1",
        " ",
        "4111 ",
        "a@",
        "a.",
        "sk-",
        "eyJ",
        "://a:",
        "://a:b@",
        "+1 ",
        "DE12 ",
        "--a-",
        "curl ",
        "mysql -p",
    ],
    *[
        "token=",
        "token>",
        'token="',
        "token=$(",
        "cvv=",
        "phone=",
        "A_KEY=",
        "cookie: Bearer $(",
        "password ",
    ],
    *["-----BEGIN PRIVATE KEY-----", "A" * 50 + "\n", "[email:12345678]", "x"],
    *[
        "token: a ",
        "token>\n",
        "token=a;",
        "token('",
        "token=\x1b[m",
        'kind: Secret "kind":{"',
        "kind: Secret\ndata:\n a: b ",
    ],
]


@pytest.mark.parametrize(
    "is_strict", [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.long)]
)
@pytest.mark.parametrize("unit", HOSTILE)
def test_cost_grows_in_line_with_hostile_text(unit, is_strict):
    masker = Masker(b"k", patterns=["x(.*y)?"], evidence=is_strict, show_operators=is_strict)

    def cost(length):
        started = time.process_time()
        masker.text(unit * (length // len(unit)))
        return time.process_time() - started

    assert cost(160_000) < 64 * cost(10_000) + 0.05  # linear is 16 times, quadratic 256
