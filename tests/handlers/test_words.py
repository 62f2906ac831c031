import pytest

from hookbus import Event
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.words import Words
from tests.support.docs import blocks


def judge(words, data):
    event = Event("message_received", data if isinstance(data, dict) else {"content": data})
    words(event)
    return event


def listing(*words, **options):
    return Words(Context("words"), words=words, **options)


def from_file(folder, content):
    (folder / "words.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Words(Context("words", folder=folder), file="words.txt")


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("falcon", "About FALCON."),
        ("FALCON", "the falcon's launch"),
        ("falcon", "ｆａｌｃｏｎ"),
        ("ｆａｌｃｏｎ", "𝐟𝐚𝐥𝐜𝐨𝐧"),
        ("falcon", "fal\u200bc\u200do\u00adn\ufe0f"),
        ("falcon", "f\u2060a\ufeffl\U000e0020con"),
        ("falcon", "Falcon™ \ud800"),
        ("falcon", "project_falcon.md"),
        ("falcon", "关于falcon的计划"),
        ("falcon", '{"text": "one\\nfalcon"}'),
        ("falcon", "\x1b[31mfalcon\x1b[0m"),
        ("falcon", "\x1b[01;31m\x1b[Kfal\x1b[m\x1b[Kcon"),
        ("wire transfer", "https://example.com/?q=wire%20transfer"),
        ("straße", "STRASSE"),
        ("café", "CAFE\u0301"),
        ("istanbul", "İSTANBUL"),
        ("сокол", "Это СОКОЛ!"),
        ("wire transfer", "a wire \r\n  transfer"),
        ("wire transfer", "wire wire-transfer"),
        ("don't", "don’t"),
        ("c++", "in C++, please"),
        ("💣", "a💣b"),
        ("赌博", "网上赌博网站"),
        ("赌博", "赌\u200b 博"),
        ("赌博", '"\\u8d4c\\u535a"'),
        ("ギャンブル", "これはｷﾞｬﾝﾌﾞﾙです"),
        ("พนัน", "เว็บพนันออนไลน์"),
        (1234, "room 1234"),
    ],
)
def test_a_listed_word_is_found_however_it_is_written(word, text):
    assert judge(listing(word), text).blocked


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("ass", "a classic assistant"),
        ("ass", "cl\u200bass"),
        ("caf", "café"),
        ("кот", "который"),
        ("कम", "कमी"),
        ("wire transfer", "wire the transfer"),
        ("wire transfer", "transfer by wire"),
        ("c++", "plan c"),
        ("a.c", "abc"),
        ("赌博", "打赌。博士"),
    ],
)
def test_part_of_a_word_or_phrase_is_not_a_match(word, text):
    assert not judge(listing(word), text).blocked


def test_an_entry_that_begins_a_longer_one_is_found_in_either_order():
    assert judge(listing("wire transfer", "wire"), "a wire").blocked
    assert judge(listing("wire", "wire transfer"), "a wire").blocked


@pytest.mark.parametrize(
    "value", [{"a": [{"b": ("falcon",)}]}, b"\xff falcon", {"falcon"}, ValueError("falcon")]
)
def test_all_text_in_the_data_is_read(value):
    assert judge(listing("falcon"), {"params": value}).reason == "data holds the listed word 'falcon'."


def test_keys_are_not_text_and_separate_values_make_no_phrase():
    data = {"falcon": None, "parts": ["wire", "transfer"]}
    data["itself"] = data
    assert not judge(listing("falcon", "wire transfer"), data).blocked


def test_field_narrows_the_search_and_reason_hides_the_word():
    words = listing("falcon", field=["data.subject", "data.body"], reason="Confidential")
    assert not judge(words, {"other": "falcon"}).blocked
    assert judge(words, {"body": "falcon"}).reason == "Confidential"


def test_fifty_thousand_words_are_all_in_force(tmp_path):
    words = from_file(tmp_path, "\n".join(f"word{number}" for number in range(50_000)))
    assert judge(words, "clean " * 10_000 + "WORD49999").reason.endswith("'word49999'.")
    assert not judge(words, "word50000").blocked


def test_a_pile_of_accents_does_not_stall_the_search():
    assert judge(listing("falcon"), "a" + "\u0301\u0316" * 400_000 + " falcon").blocked


CLEAN = "falcon\nwire transfer\n赌博\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "# Code names, all\n\n falcon \t\n\u00a0\nwire\u00a0transfer  # finance, legal\n\ufeff赌博\n\x1a",
        'sep=;\n"falcon";;\n;;\n"wire transfer";;\n赌博;;\n',
    ],
)
def test_a_word_file_reads_the_same_however_it_was_saved(tmp_path, content):
    words = from_file(tmp_path, content)
    texts = ["falcon", "wire transfer", "赌博", "code names, all", "finance", "sep=;"]
    assert [judge(words, text).blocked for text in texts] == [True, True, True, False, False, False]


def test_quotes_and_hashes_can_be_part_of_an_entry(tmp_path):
    words = from_file(tmp_path, '"yes, but"\n#falcon\nc#\n"room # 5"\n')
    texts = ["Yes, but", "#falcon", "C#", "room # 5", "room", "falcon"]
    assert [judge(words, text).blocked for text in texts] == [True, True, True, True, False, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("falcon\nheron, osprey\n", "words.txt:2: .* a line of its own"),
        ("falcon\t3\n", "words.txt:1: .* a line of its own"),
        ("falcon\ncafé\n".encode("cp1252"), "words.txt:2: .* UTF-8"),
        ("# nothing yet\n\n", "lists no words"),
        ("x" * 201, "longer than 200"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(ConfigError, match=message):
        from_file(tmp_path, content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "words or file is needed"),
        ({"words": "falcon"}, "must be a list"),
        ({"words": ["\u200b "]}, "no word in it"),
        ({"words": [None]}, "not text"),
        ({"words": ["falcon"], "field": "content"}, "data.content"),
        ({"words": ["falcon"], "field": []}, "empty list"),
        ({"file": "missing.txt"}, "Cannot read"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(options, message):
    with pytest.raises(ConfigError, match=message):
        Words(Context("words"), **options)


def test_the_word_file_in_the_docs_is_read_as_described(tmp_path):
    words = from_file(tmp_path, blocks("docs/masking.md", "text")[1])
    assert [judge(words, text).blocked for text in ["falcon", "Yes, but", "a comma"]] == [True, True, False]
