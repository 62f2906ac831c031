import copy
from dataclasses import dataclass

import msgpack
import pytest

from hookbus.errors import describe
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import TOO_DEEP, Masker
from tests.masking.samples import OPENAI_KEY, shown

CASES = [
    ({"a": {"b": [{"c": OPENAI_KEY}]}}, {"a": {"b": [{"c": "[api_key]"}]}}),
    ({"Password": "x", "user": "app"}, {"Password": "[password]", "user": "app"}),
    ({"headers": {"X-Api-Key": "x"}}, {"headers": {"X-Api-Key": "[api_key]"}}),
    (
        {"refreshToken": "x", "password_confirmation": 123456},
        {"refreshToken": "[secret]", "password_confirmation": "[password]"},
    ),
    ({"credentials": {"id": "x", "more": ["y"]}}, {"credentials": {"id": "[secret]", "more": ["[secret]"]}}),
    ({"env": [{"value": "x", "name": "TOKEN"}, 115]}, {"env": [{"value": "[secret]", "name": "TOKEN"}, 115]}),
    ({"headers": [["Cookie", "x"], ["Host", "y"]]}, {"headers": [["Cookie", "[secret]"], ["Host", "y"]]}),
    ({"argv": ["login", "--password", "x", "y"]}, {"argv": ["login", "--password", "[password]", "y"]}),
    ({"a@example.com": 1}, {"[email]": 1}),
    ({"file": b"\xff\x00 a@example.com"}, {"file": b"\xff\x00 [email]"}),
    ({b"password": b"x"}, {b"password": b"[password]"}),
    ({"n": 4111111111111111}, {"n": "[card]"}),
    ({"n": 378282246310005.0}, {"n": "[card]"}),
    ({"n": 4222222222222}, {"n": "[card]"}),
    ({"cvv": 123}, {"cvv": "[card]"}),
    ({"card_number": "1234 5678 9012 3456"}, {"card_number": "[card]"}),
    ({"phone": 4155550132, "ssn": "078051120"}, {"phone": "[phone]", "ssn": "[ssn]"}),
    ({"密码": "x", "手机号": "13800138000"}, {"密码": "[password]", "手机号": "[phone]"}),
]


@pytest.mark.parametrize(("data", "expected"), CASES)
def test_a_secret_is_masked_wherever_it_sits_and_the_original_is_untouched(masker, data, expected):
    original = copy.deepcopy(data)
    assert shown(masker.value(data)) == repr(expected)
    assert masker.may_hold(msgpack.packb(data))
    assert data == original


def test_clean_data_comes_back_as_the_same_object(masker):
    data = {
        "usage": {"max_tokens": 4096, "token": 12, "token_type": "bearer", "next_page_token": "abc"},
        "flags": {"password": None, "secret": True, "api_key": "", "phone": "unknown", "author": "x"},
        "numbers": [1716200000000, 1716200000000000, 4111111111111112, float("nan"), float("inf"), 10**40],
        "fields": ["password", "email"],
    }
    assert masker.value(data) is data


def test_a_key_in_an_exceptions_text_is_masked(masker):
    error = ConnectionError(f"401 for {{'api_key': 'abc'}} with {OPENAI_KEY}")
    assert (
        shown(masker.text(describe(error)))
        == "ConnectionError: 401 for {'api_key': '[api_key]'} with [api_key]"
    )
    assert OPENAI_KEY not in repr(masker.value({"error": error}))


def test_an_object_is_judged_by_what_a_log_would_show(masker):
    @dataclass
    class Login:
        password: str

    assert shown(masker.value([Login("hunter2")])[0]).endswith("Login(password='[password]')")


def test_a_value_has_one_tag_as_a_number_under_a_name_and_in_text(masker):
    assert masker.value(4111111111111111) == masker.text("4111 1111 1111 1111")
    assert f"password={masker.value({'password': 'hunter2'})['password']}" == masker.text("password=hunter2")


def test_keys_that_get_the_same_tag_both_survive(masker):
    assert list(masker.value({"a@example.com": 1, "A@example.com": 2}).values()) == [1, 2]


def test_the_fields_own_name_counts(masker):
    assert shown(masker.value("x", "data.params.password")) == "[password]"


def test_with_secrets_only_personal_data_stays():
    data = {"phone": "4155550132", "n": 4111111111111111, "token": "x"}
    assert shown(Masker(b"k", kinds=SECRETS).value(data)) == repr({**data, "token": "[secret]"})


@pytest.mark.parametrize(
    ("keep", "readable"),
    [
        ("data.to", "a"),
        ("data.t", ""),
        ("data.people", "bc"),
        ("data.people.email", "bc"),
        ("data.people.1.email", "c"),
        ("data.dotted.key", "d"),
        ("labels.to", ""),
        ("data", "abcd"),
    ],
)
def test_kept_fields_stay_readable_and_no_others(keep, readable):
    data = {"to": "a@x.org", "people": [{"email": "b@x.org"}, {"email": "c@x.org"}], "dotted.key": "d@x.org"}
    masked = repr(Masker(b"k", keep=[keep]).value(data))
    assert "".join(letter for letter in "abcd" if f"{letter}@x.org" in masked) == readable


def test_data_that_holds_itself_or_is_very_deep_shows_no_secret(masker):
    loop = {"key": OPENAI_KEY}
    loop["a"] = loop["b"] = loop
    assert shown(masker.value(loop)) == repr({"key": "[api_key]", "a": TOO_DEEP, "b": TOO_DEEP})
    deep = [OPENAI_KEY]
    for _ in range(5000):
        deep = [deep]
    assert TOO_DEEP in repr(masker.value(deep))
    assert TOO_DEEP in repr(masker.cut({"deep": deep}, 1000))
