"""Secrets in a terminal's colours, in Kubernetes Secrets, in shell lines, and beside encoded data."""

import base64
import json
from random import Random

import msgpack
import pytest
import yaml

from hookbus.masking.gaps import Abridged, bulk_in
from hookbus.masking.masker import Masker
from tests.masking.samples import GITHUB_TOKEN, JWT, OPENAI_KEY, PEM, shown

VALUE = base64.b64encode(b"postgres.internal").decode()
SECRET = {
    "apiVersion": "v1",
    "data": {"HOST": VALUE, "b": "YWJj"},
    "kind": "Secret",
    "metadata": {"name": "db"},
}
SETTINGS = {"apiVersion": "v1", "data": {"HOST": "db.internal"}, "kind": "ConfigMap"}
APPLIED = SECRET | {
    "metadata": {"annotations": {"last-applied": json.dumps(SECRET, separators=(",", ":")) + "\n"}}
}
NOISE = Random(1).randbytes(30_000)


@pytest.mark.parametrize(
    "text",
    [
        "DB_\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=§\x1b[0m",
        '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"§"\x1b[0m',
        "DB_\\u001b[31mPASSWORD\\u001b[m=§",
    ],
)
def test_colours_hide_nothing_and_stay(masker, text):
    whole = text.replace("§", "q7Vn2xLp9")
    assert masker.text(whole) == text.replace("§", masker.value("q7Vn2xLp9", "data.password"))
    assert masker.may_hold(msgpack.packb(whole))


def test_a_colour_may_stand_inside_a_token_or_be_all_that_parts_it_from_a_word(masker):
    assert masker.text(f"{GITHUB_TOKEN[:3]}\x1b[m{GITHUB_TOKEN[3:]}") == masker.text(GITHUB_TOKEN)
    assert shown(masker.text(f"key\x1b[1m{GITHUB_TOKEN}")) == "key\x1b[1m[api_key]"


@pytest.mark.parametrize("evidence", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        lambda items: {"items": items},
        lambda items: json.dumps({"items": items}, indent=2),
        lambda items: json.dumps({"items": items}),
        lambda items: yaml.safe_dump({"items": items}),
        yaml.safe_dump_all,
        lambda items: yaml.safe_dump_all([dict(reversed(each.items())) for each in items], sort_keys=False),
        lambda items: "".join(
            f"{n:6}\t{line}\r\n" for n, line in enumerate(yaml.safe_dump_all(items).split("\n"))
        ),
    ],
)
def test_all_data_of_a_kubernetes_secret_is_masked_and_none_of_its_neighbours(evidence, shape):
    data = {"result": shape([json.loads(json.dumps(each)) for each in (SETTINGS, SECRET, SETTINGS)])}
    masked = Masker(b"k", kinds=["secrets"], evidence=evidence).value(data)
    assert shown(masked) == repr(data).replace(VALUE, "[secret]").replace("YWJj", "[secret]")


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda secret: yaml.safe_dump(secret, width=999), lambda secret: secret]
)
def test_so_is_the_copy_that_kubectl_keeps(masker, dump):
    assert VALUE not in str(masker.value({"result": dump(APPLIED)}))


def test_a_template_of_a_secret_stays():
    text = (
        "kind: Secret\nstringData:\n  a: {{ .Values.a | quote }}\n  b: ${B}\n  c: <fill in>\n  d: changeme\n"
    )
    assert Masker(b"k", evidence=True).text(text) == text


@pytest.mark.parametrize(
    "line",
    [
        "export DB_PASSWORD=§;./wipe.sh",
        "echo password=§>app.conf",
        "echo password=§>>/etc/app/conf",
        "mysql -u root -p§<drop.sql",
        "PASSWORD=§;rm -rf build",
    ],
)
def test_a_command_or_a_file_after_a_password_shows_everywhere(masker, line):
    for each in (masker, Masker(b"k", show_operators=True)):
        assert shown(each.text(line.replace("§", "x1y2z3"))) == line.replace("§", "[password]")


@pytest.mark.parametrize(
    "line",
    [
        "PASSWORD=§;reboot",
        "PASSWORD=§&&X=1 make",
        "PASSWORD=§|sh",
        "PASSWORD=§&wipe",
        "echo password=§>hosts",
        'PASSWORD="§$(reboot)" ls',
        "PASSWORD=§`./wipe.sh`",
        "curl -u app:§;reboot",
        "sshpass -p §;reboot",
        "echo\npassword: §; rm -rf /",
    ],
)
def test_a_reviewer_sees_any_command_after_a_password(line):
    masked = Masker(b"k", show_operators=True).text(line.replace("§", "x1y2z3"))
    assert shown(masked) == line.replace("§", "[password]")


@pytest.mark.parametrize(
    "line", ["PASSWORD='x1y2z3;horse'", "PASSWORD=x1y2z3;K9q&7z", "redis://:x1y2&horse@db"]
)
def test_a_reviewer_sees_only_the_operators_of_a_password_that_has_some(line):
    masked = Masker(b"k", show_operators=True).text(line)
    assert not [part for part in ("x1y2", "horse", "K9q", "7z") if part in shown(masked)]


ENCODED = {
    "base64": base64.b64encode(NOISE),
    "for URLs": base64.urlsafe_b64encode(NOISE),
    "in lines": base64.encodebytes(NOISE),
    "in escaped lines": base64.encodebytes(NOISE).replace(b"\n", b"\\n"),
    "compressed": NOISE,
}


@pytest.mark.parametrize("bulk", ENCODED.values(), ids=ENCODED)
def test_encoded_data_is_skipped_and_what_stands_beside_it_is_not(masker, bulk):
    assert len(Abridged(bulk, bulk_in(bulk)).text) < 1500
    key = OPENAI_KEY.encode()
    data = {"image": b"%b\n%b\n%b\n%b\n%b" % (key, bulk, key, bulk, key)}
    assert masker.value(data)["image"] == data["image"].replace(key, masker.value(key))


def test_a_secret_that_is_itself_long_and_encoded_is_masked_whole(masker):
    body = base64.urlsafe_b64encode(NOISE[:3000]).decode()
    lines = base64.encodebytes(NOISE[:3000]).decode()
    assert shown(masker.text(f"a {JWT.replace('.', '.' + body, 1)} b")) == "a [jwt] b"
    assert shown(masker.text(f"token={body} b")) == "token=[secret] b"
    assert shown(masker.text(PEM.replace("\n", "\n" + lines, 1))) == "[private_key]"
    assert shown(masker.text(lines + PEM.rpartition("\n")[2])) == "[private_key]"


def test_a_list_of_tokens_and_a_token_between_rules_are_not_taken_for_encoded_data(masker):
    tokens = ["AKCp" + base64.b32encode(NOISE[at : at + 45]).decode()[:69] for at in range(0, 2000, 45)]
    assert set(shown(masker.text("\n".join(tokens))).split()) == {"[api_key]"}
    assert OPENAI_KEY not in masker.text("-" * 2000 + OPENAI_KEY)


def test_an_own_pattern_is_found_inside_encoded_data():
    text = ENCODED["base64"].decode()
    assert "ACME1234" not in Masker(b"k", patterns=[r"ACME\d+"]).text(f"{text}ACME1234{text}")
