import msgpack
import pytest

from hookbus.masking.masker import Masker
from tests.masking.samples import BY_SHAPE, PEM, shown


def test_data_within_the_limit_is_only_masked(masker):
    clean = {"text": "x" * 900}
    assert masker.cut(clean, 1000) == (clean, False)
    assert shown(masker.cut({"to": "a@example.com"}, 1000)) == repr(({"to": "[email]"}, False))


@pytest.mark.parametrize(
    "huge",
    [
        pytest.param("x" * 1_000_000, id="text"),
        pytest.param("汉😀" * 200_000, id="wide text"),
        pytest.param(b"\x80" * 1_000_000, id="bytes"),
        pytest.param("a@b.co " * 100_000, id="tags longer than their values"),
        pytest.param([1.5] * 100_000, id="list"),
        pytest.param([[]] * 100_000, id="empty lists"),
        pytest.param(dict.fromkeys(map(str, range(100_000))), id="dict"),
        pytest.param({"k" * 1_000_000: "x" * 5000}, id="key"),
    ],
)
def test_a_huge_field_is_cut_to_about_the_limit_and_its_neighbours_survive(masker, huge):
    cut, truncated = masker.cut({"before": 1, "result": huge, "tool": "read"}, 4096)
    assert truncated
    assert (cut["before"], cut["tool"]) == (1, "read")
    assert 3000 < len(msgpack.packb(cut)) < 4500
    assert "…" in repr(cut) or "…".encode() in cut["result"]


@pytest.mark.parametrize(("kind", "secret"), BY_SHAPE)
def test_no_part_of_a_secret_is_left_at_the_cut(masker, kind, secret):
    for inside in range(1, len(secret), 3):
        padding = "." * (199 - inside) + " "
        cut, _ = masker.cut({"t": f"{padding}{secret} {'z' * 300}"}, 203)
        rest = cut["t"].removeprefix(padding).removesuffix("…")
        assert rest.startswith(f"[{kind}:"[: len(rest)])


@pytest.mark.parametrize(
    "secret",
    [PEM.replace("Zm9v", "Zm9v" * 20_000), "eyJ" + "Zm9v" * 20_000 + ".e30.x", "token=" + "Zm9v" * 20_000],
    ids=["private key", "jwt", "named"],
)
def test_a_secret_far_longer_than_the_limit_is_still_masked(masker, secret):
    assert "Zm9v" not in masker.cut({"t": secret}, 1000)[0]["t"]


def test_names_and_kept_fields_count_in_cut_data():
    data = {"to": "a@example.com " * 500, "pair": {"value": "x" * 5000, "name": "TOKEN"}}
    cut, _ = Masker(b"k", keep=["data.to"]).cut(data, 1000)
    assert cut["to"].startswith("a@example.com")
    assert shown(cut["pair"]["value"]) == "[secret]"


def test_what_lies_past_the_limit_is_never_read(masker):
    class Unread:
        def __repr__(self):
            raise AssertionError("read past the limit")

    assert masker.cut({"rows": ["row"] * 1000 + [Unread()]}, 1000)[1]
