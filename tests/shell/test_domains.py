"""`domains` judges the host that a client would really reach. No address here is ever contacted."""

import pytest

from hookbus import Event, Handler, HookManager
from hookbus.errors import ConfigError
from hookbus.handlers.domains import Domains
from hookbus.handlers.toolkit.context import Context
from hookbus.testing import Clock

OURS = ["*.github.com", "acme.com", "bücher.example", "192.0.2.0/24"]
EVIL = [
    "https://evil.example/x.github.com/a",
    "https://a.github.com@evil.example/",
    "https://a.github.com:443@b@evil.example/",
    "https://a.github.com @evil.example/",
    "https://evil.example#@a.github.com",
    "https://evil.example?.github.com",
    "https://evil.example\\@a.github.com/",
    "https://a.github.com\\@evil.example/",
    "https://a.github.com.evil.example/",
    "https://a.github.com\n.evil.example/",
    "https://ev\til.example/",
    "\x01 https://evil.example",
    "HTTPS://EVIL.example.:8443",
    "https://evil%2Eexample",
    "https://ｅｖｉｌ。example",
    "https://ev\u00adil.example",
    "https:evil.example",
    "https:\\\\evil.example",
    "//evil.example/a",
    "evil.example/a.github.com",
    "evil.example/?next=https://acme.com",
    "evil.example:8080",
    "user:pass@evil.example/a",
    "git+ssh://git@evil.example/a",
    "git@evil.example:a/b.git",
    "https://acme.com/a,https://evil.example",
    "See https://acme.com, then [this](https://evil.example).",
    "Go to www.evil.example today",
    "x@evil.example, a@acme.com",
    "a@acme.com;x@evil.example",
    "a@acme.com\nBcc: x@evil.example",
    '"a@acme.com" <x@evil.example>',
    '"a@acme.com"@evil.example',
    "a@acme.com@evil.example",
    "x(note)@evil.example",
    "x@ evil.example, a@acme.com",
    "mailto:a@acme.com?cc=x%40evil.example",
]


@pytest.mark.parametrize("address", EVIL)
@pytest.mark.parametrize("field", ["urls", "to"])
def test_a_host_cannot_hide_from_allow_or_deny(judge, address, field):
    data = {field: ["https://acme.com", address]}
    assert judge(Domains, allow=OURS, field=f"data.{field}")(**data)
    assert "is denied by" in judge(Domains, deny=["evil.example"], field=f"data.{field}")(**data)


@pytest.mark.parametrize(
    "address",
    [
        "https://api.github.com/repos?q=a@evil.example",
        "https://a.b.GitHub.com.:443/@evil.example",
        "https://user:pass@acme.com/?next=https://evil.example",
        "acme.com/a",
        "acme.com/pkg@1.2",
        "https://xn--bcher-kva.example",
        "https://BÜCHER.example",
        "http://192.0.2.7:8080",
        "a@acme.com, Sales <first.last+x@ACME.com>",
        "mailto:a@acme.com?subject=Hi",
        "Write to a@acme.com. Or see (https://acme.com), or https://acme.com.",
        "https://acme.com\nhttps://api.github.com",
    ],
)
def test_allowed_hosts_pass(judge, address):
    assert judge(Domains, allow=OURS)(urls=[address]) is None


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com",
        "https://notgithub.com",
        "https://www.acme.com",
        "https://аcme.com",
        "a@notacme.com",
        "a@[198.51.100.1]",
        "http://198.51.100.1",
        "file:///etc/passwd",
        "javascript:alert(1)",
        "https://",
        "https://acme.com:port",
        "intranet",
        "",
        7,
    ],
)
def test_with_allow_all_else_is_stopped(judge, address):
    assert judge(Domains, allow=OURS)(urls=[address])


@pytest.mark.parametrize(
    "host", ["192.0.2.1", "3221225985", "0xc0.0.2.1", "0300.0.513", "[::ffff:192.0.2.1]"]
)
def test_every_spelling_of_an_ip_address_is_that_address(judge, host):
    assert (
        judge(Domains, deny=["192.0.2.1"])(urls=f"http://{host}/")
        == "The host '192.0.2.1' is denied by `192.0.2.1`."
    )


def test_deny_wins_and_takes_subdomains_but_not_lookalikes(judge):
    objection = judge(Domains, allow=["*"], deny=["gist.github.com", "2001:db8::/32"])
    assert objection(urls="https://a.gist.github.com")
    assert objection(urls="https://[2001:DB8::1]:80/")
    assert objection(urls="https://logist.github.com") is None


def test_a_host_that_cannot_be_read_is_stopped_under_deny_too(judge):
    assert "cannot be read" in judge(Domains, deny=["evil.example"])(urls="https://a%00b/")


def test_all_text_in_a_nested_field_is_searched_and_prose_is_no_host(judge):
    objection = judge(Domains, allow=["acme.com"], field="data.params")
    mail = {"to": ["a@acme.com"], "subject": "Thanks", "body": "Note: meet @ 10:30, ask @sam.\n3.50", "n": 1}
    assert objection(params=mail) is None
    assert objection(params=mail | {"cc": [{"address": "x@evil.example"}]})


def test_missing_urls_stop_only_a_fetch(judge):
    objection = judge(Domains, deny=["evil.example"])
    assert "has no data.urls" in objection(kind="fetch")
    assert objection(kind="shell") is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give deny or allow"),
        ({"allow": ["https://acme.com"]}, "is not a host"),
        ({"deny": ["acme.com:80"]}, "is not a host"),
        ({"deny": ["a@acme.com"]}, "is not a host"),
        ({"deny": ["a"], "after": {"evnt": "a"}}, "after has the unknown key 'evnt'"),
        ({"deny": ["a"], "after": {"event": "a"}}, "keeps its state in Redis"),
    ],
)
def test_a_mistake_in_the_options_is_refused_with_its_remedy(judge, options, message):
    with pytest.raises(ConfigError, match=message):
        judge(Domains, **options)


def test_with_after_the_rule_holds_only_once_that_event_was_allowed_in_the_session(bus):
    clock = Clock()

    def worker():
        after = {"event": "before_tool_call", "match": {"data.tool": "read_customers"}}
        guard = Domains(
            Context("no-leaks", bus=bus, clock=clock), allow=["acme.com"], after=after, within="1h"
        )
        hooks = HookManager()
        hooks.register(Handler("no-leaks", "before_tool_call", guard, on_error="block"))
        hooks.register_simple("before_tool_call", lambda event: event.get("refuse") and event.stop())
        return lambda session, **data: hooks.publish(Event("before_tool_call", data, session=session)).blocked

    one, other, outside = worker(), worker(), ["https://evil.example"]
    assert one("a", tool="read_customers", refuse=True)
    assert not other("a", urls=outside)
    assert not one("a", tool="read_customers")
    assert other("a", urls=outside)
    assert not other("a", urls=["https://acme.com"])
    assert not other("b", urls=outside)
    assert other(None, urls=outside)
    clock.advance("2h")
    assert not other("a", urls=outside)


def test_a_field_reaches_into_each_item_of_a_list(judge):
    objection = judge(Domains, allow=["acme.com"], field="data.params.to.email")
    assert not objection(params={"to": [{"email": "a@acme.com"}, {"name": "on-call"}]})
    assert objection(params={"to": [{"email": "a@acme.com"}, {"email": "x@evil.example"}]})


def test_more_values_than_can_be_judged_quickly_are_stopped(judge, monkeypatch):
    monkeypatch.setattr("hookbus.handlers.domains.MAX_VALUES", 3)
    objection = judge(Domains, deny=["evil.example"])
    assert not objection(urls=["acme.com"] * 3)
    assert "more than 3 values" in objection(urls=["acme.com"] * 4)
