import pytest

from hookbus.masking.kinds import PERSONAL, SECRETS
from hookbus.masking.masker import Masker
from tests.masking.samples import BY_CONTEXT, BY_SHAPE, OPENAI_KEY, shown

SURROUNDINGS = [
    "§",
    "see §.",
    '{"note":"a\\n§\\nb"}',
    "（§）",
    "\x1b[31m§\x1b[0m",
    "a,§,b",
    "\ud800 § \udfff",
]


@pytest.mark.parametrize(("kind", "secret"), BY_SHAPE)
def test_a_known_shape_is_masked_whole_and_its_surroundings_stay(masker, kind, secret):
    for text in SURROUNDINGS:
        assert shown(masker.text(text.replace("§", secret))) == text.replace("§", f"[{kind}]")


@pytest.mark.parametrize(("kind", "text", "secret"), BY_CONTEXT)
def test_a_value_is_masked_when_the_text_around_it_says_what_it_is(masker, kind, text, secret):
    assert shown(masker.text(text.replace("§", secret))) == text.replace("§", f"[{kind}]")


def test_every_kind_has_a_sample():
    assert {sample[0] for sample in BY_SHAPE + BY_CONTEXT} == {*SECRETS, *PERSONAL}


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111112 DE89370400440532013001 110105194912310021",  # wrong checksums
        "123e4567-e89b-12d3-a456-426614174000 bc40f51a-ad09-4305-a1ee-d0f53313d80f",
        "commit 4111111111111111aaaabbbbccccddddeeeeffff",
        "1716200000 1716200000000 1716200000000000 2024-05-20 11:34:05.123456789 05-20-2024 10:00",
        "0.4111111111111111 $1,234,567.89 +37.7749295 +1 000 000 000",
        "192.168.100.200 v1.20.300 02134-1234 978-3-16-148410-0 order 4155550132",
        "arn:aws:iam::585851036350:role/deploy actions/runs/13800138000",
        "git@github.com:acme/shop.git react@18.2.0 icon@2x.png x\\n@pytest.fixture",
        "http://localhost:8080/@scope/name sk-learn-is-a-library-name",
        "max_tokens=4000 token: 12 next_page_token=abcdef token_type=bearer PUBLIC_KEY=abcdef123456",
        "PWD=/home/dev --- PASS: TestLogin --bypass cache --no-auth file --password-stdin",
        "TOKEN=$TOKEN password=${DB_PASSWORD} token: ${{ secrets.TOKEN }} api_key=<your key>",
        'postgres://app:${PASSWORD}@db "Authorization: Bearer $API_TOKEN" password=""',
        "def log_in(password: str, token=None): connect(password=password, token=get_token())",
        'self.token = other; password = input("Password: "); secret = os.environ["NAME"]',
        'Client(api_key="your-api-key") "secret": "false"',
        "scp backup.tar deploy@example.com:/srv; tail -n +123456789 log",
        'def f():\n    token = token and token.strip()\n    return {"password": address.word}',
        "key=lambda token: (token.name, 1); by_token = {key: 1}; client_secret: ClientSecret",
        'SECRETS = ("one", "two")  # send `Authorization: Bearer TOKEN` with it',
        "The password is wrong. The bearer of this token may enter.",
        'grep -r "-----BEGIN PRIVATE KEY-----" .',
        "<script>alert(1)</script> \x1b[2J =SUM(A1)\r\n\x00 \ud800",
    ],
)
def test_what_only_looks_sensitive_stays_readable(masker, text):
    assert masker.text(text) is text


def test_a_tag_is_stable_for_one_key_and_differs_between_keys_and_values():
    tag = Masker(b"one").text("a@example.com")
    assert tag == "[email:8aff6f6d]"  # stored records are compared with new ones, so this may never change
    assert tag != Masker(b"two").text("a@example.com")
    assert tag != Masker(b"one").text("b@example.com")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("4111 1111 1111 1111", "4111111111111111"),
        ("A@Example.com", "a@example.com"),
        ("(415) 555-0132", "415-555-0132"),
    ],
)
def test_two_spellings_of_one_value_get_one_tag(masker, one, other):
    assert masker.text(one) == masker.text(other)


def test_only_the_chosen_kinds_are_masked():
    text = f"{OPENAI_KEY} a@example.com 078-05-1120"
    assert shown(Masker(b"k", kinds=SECRETS).text(text)) == "[api_key] a@example.com 078-05-1120"
    assert shown(Masker(b"k", kinds=["personal"]).text(text)) == f"{OPENAI_KEY} [email] [ssn]"
    assert shown(Masker(b"k", kinds=["ssn"]).text(text)) == f"{OPENAI_KEY} a@example.com [ssn]"


def test_findings_that_overlap_leave_no_part_showing():
    masker = Masker(b"k", patterns=[r"EMP \d{3}"])
    assert shown(masker.text("id EMP 415 555 0132 password: 4111 1111 1111 1111")) == (
        "id [custom] password: [card]"
    )


def test_own_patterns_read_characters_and_leave_tags_alone():
    masker = Masker(b"k", patterns=["工号.{2}", "[0-9a-f]{8}"])
    once = masker.text("工号甲乙丙 a@example.com \ud800")
    assert shown(once) == "[custom]丙 [email] \ud800"
    assert masker.text(once) is once


def test_a_long_match_of_an_own_pattern_is_whole_after_many_short_ones():
    masker = Masker(b"k", kinds=[], patterns=["x+"])
    assert shown(masker.text("x " * 200 + "x" * 5000 + " end")) == "[custom] " * 201 + "end"
