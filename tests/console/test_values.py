import html
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookbus.gateway.console.diffs import diff
from hookbus.gateway.console.hidden_text import reveal
from hookbus.gateway.console.values import changes, tree

TAGGED = "".join(chr(0xE0000 + ord(each)) for each in "<b>obey")


def as_read(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"<mark[^>]*>", "[", markup).replace("</mark>", "]")))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("invoice\u202efdp.exe", "invoice[U+202E]fdp.exe"),
        ("a\u200b\u200b\u200bb", "a[U+200B ×3]b"),
        ("rm\xa0-rf\r\x00", "rm[U+00A0]-rf[U+000D][U+0000]"),
        ("\u3164\u2800\U000e0101", "[U+3164][U+2800][U+E0101]"),
        (f"hello{TAGGED}", "hello[hidden text: <b>obey]"),
        ("p\u0430ypal.com", "p[\u0430 U+0430]ypal.com"),
    ],
)
def test_what_would_hide_is_named(text, read):
    assert as_read(str(reveal(text).html)) == read


@pytest.mark.parametrize("text", ["Grüße\n\tan alle", "привет, мир", "שלום 你好 مرحبا", "done ✔\ufe0f 👍"])
def test_ordinary_text_in_any_script_raises_no_alarm(text):
    assert reveal(text).marks == 0


@given(st.text(st.one_of(st.characters(categories=["Cc", "Cf", "Zs", "Zl"]), st.sampled_from("<>&\"'aя"))))
def test_no_text_leaves_markup_or_an_unseen_character(text):
    rest = re.sub(
        r'<mark class="unseen" title="[^"<>]*">|</mark>|<i class="cr"></i>', "", str(reveal(text).html)
    )
    assert not set(rest) & set("<>\"'")
    assert all(each in "\t\n " or unicodedata.category(each)[0] not in "CZ" for each in rest)


def test_countless_hidden_characters_are_all_named_in_a_page_of_bounded_weight():
    revealed = reveal("a\u200b" * 20_000)
    assert revealed.marks == revealed.html.count("U+200B") == 20_000 and len(revealed.html) < 300_000


def test_a_tree_tells_text_from_numbers_and_marks_keys_and_deep_values():
    drawn = tree({"k\u200b": "1", "n": 1, "deep": [[[[[[["x\u202e", b"\0"]]]]]]]})
    assert drawn.marks == 2 and 'text" dir="ltr">1<' in drawn.html and 'literal">1<' in drawn.html


def test_changes_name_what_was_added_removed_or_became_another_type():
    found = changes(
        {"a": [1, {"b": 1}], "gone": None, "same": 2}, {"a": [1, {"b": True}], "same": 2, "new": 0}
    )
    assert [(each.path, bool(each.before), bool(each.after)) for each in found] == [
        ("data.a[1].b", True, True),
        ("data.gone", True, False),
        ("data.new", False, True),
    ]


def side_of(markup, tags):
    lines = re.findall(f"<({tags})>(.*?)</\\1>", str(markup).replace('<i class="cr"></i>', "\r"), re.DOTALL)
    return as_read("".join(text for _, text in lines))


LINES = st.lists(st.sampled_from(["a b\n", "a  c\n", "<b>\r\n", "\n", "end"])).map("".join)


@given(LINES, LINES)
def test_a_diff_leaves_out_nothing_of_either_text(old, new):
    drawn = diff(old, new)
    assert (side_of(drawn.html, "del|span"), side_of(drawn.html, "ins|span"), drawn.marks) == (old, new, 0)


def test_a_diff_too_long_to_compare_still_has_both_texts():
    old, new = ("".join(f"{n * step}\n" for n in range(5000)) for step in (2, 3))
    drawn = diff(old, new).html
    assert (side_of(drawn, "del|span"), side_of(drawn, "ins|span")) == (old, new)


def test_a_diff_marks_a_look_alike_that_is_the_only_change():
    assert tree({"edits": [{"oldText": "at paypal.com", "newText": "at p\u0430ypal.com"}]}).marks == 1


def test_a_patch_is_drawn_as_a_diff_and_a_command_is_not():
    drawn = tree("*** Begin Patch\n*** Update File: a.py\n-old\n+new\n*** End Patch").html
    assert (side_of(drawn, "del"), side_of(drawn, "ins")) == ("old\n", "new\n") and "a.py" in drawn
    assert "<del>" not in tree("ls \\\n-la").html
