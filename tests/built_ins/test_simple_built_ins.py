import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

import hookbus.handlers
from hookbus import ConfigError, Context, Event, Handler, HandlerError
from hookbus.chain.matchers import look_up
from hookbus.handlers import BUILT_INS, Audit, Block, Field, Permission, Set
from tests.built_ins.calls import call, chain

KEY = "ghp_" + "a1B2c3D4e5F6" * 3


def through(built_in, event, **options):
    built_in(Context("rule"), **options)(event)
    return event


def test_all_built_ins_can_be_imported_by_name():
    classes = [place.split(":")[1] for place in BUILT_INS.values()]
    assert [getattr(hookbus.handlers, name).__name__ for name in classes] == classes
    assert set(classes) < set(hookbus.handlers.__all__)


def test_block_stops_with_the_given_reason_or_names_its_hook():
    assert through(Block, call(), reason="No").reason == "No"
    assert "'rule'" in through(Block, call()).reason


keys = st.sampled_from(["a", "b", "0", "a.b", "b.0"])
nested = st.recursive(st.none() | st.integers(), lambda s: st.lists(s, max_size=2) | st.dictionaries(keys, s))


@given(st.dictionaries(keys, nested), st.lists(keys, min_size=1, max_size=3).map(".".join))
def test_a_field_reads_as_matchers_do_and_reads_back_what_it_set(data, path):
    field, event = Field(f"data.{path}"), Event("x", data)
    assert field.get(event) == look_up(data, path)
    try:
        field.set(event, "new")
    except HandlerError as error:
        assert field.path in str(error)
    else:
        assert field.get(event) == "new"


@pytest.mark.parametrize(
    ("path", "hint"),
    [("dat.x", "'data.x'"), ("tool", "'data.tool'"), ("source.x", "no parts"), ("data..x", ""), (5, "")],
)
def test_a_bad_field_is_refused_with_the_likely_fix(path, hint):
    with pytest.raises(ConfigError, match=f"is not a field.*{hint}"):
        Field(path)


def test_set_adds_and_replaces_and_gives_each_event_its_own_copy():
    add = Set(Context("rule"), values={"data.params.dry_run": True, "tags": ["a"], "data.tool": "x"})
    add(first := call(params={"n": 1}))
    assert first.data == {"tool": "x", "params": {"n": 1, "dry_run": True}, "tags": ["a"]}
    first.data["tags"].append("b")
    add(second := call())
    assert second.data == {"tool": "x", "params": {"dry_run": True}, "tags": ["a"]}


@pytest.mark.parametrize(
    "values", [{}, {"source": "x"}, {"labels.a": "x"}, {"params.a": 1}, {"day": datetime.date(2030, 1, 1)}]
)
def test_set_refuses_what_it_could_never_do(values):
    with pytest.raises(ConfigError, match=r"^values"):
        Set(Context("rule"), values=values)


ALLOW = {"billing": ["pay_*", "get_order"], "support-*": "get_*", "retired": []}


@pytest.mark.parametrize(
    ("source", "tool", "allowed"),
    [
        ("billing", "pay_refund", True),
        ("billing", "get_order_and_delete", False),
        ("billing", "PAY_refund", False),
        ("billing", ["pay_a", "pay_b"], True),
        ("billing", ["pay_a", "drop"], False),
        ("billing", [], False),
        ("billing", None, False),
        ("billing", {"pay_a": 1}, False),
        ("support-eu", "get_user", True),
        ("support-eu", "pay_refund", False),
        ("retired", "get_user", False),
        ("stranger", "get_user", False),
        ("*", "get_user", False),
        (None, "get_user", False),
    ],
)
def test_permission_stops_all_that_is_not_listed(source, tool, allowed):
    assert through(Permission, call(tool, source=source), allow=ALLOW).blocked is not allowed


def test_permission_says_who_lacked_what():
    stopped = through(Permission, call("drop", source="billing"), allow=ALLOW)
    assert stopped.reason == "source 'billing' has no permission for 'drop'."
    assert through(Permission, call(source=None), allow={"*": "*"}).reason.startswith("source is missing")


def test_any_role_in_a_list_grants_but_every_field_in_by_must():
    def blocked(by, **data):
        return through(Permission, call("pay_a", **data), allow=ALLOW, by=by).blocked

    assert not blocked("data.roles", roles=["retired", "billing"])
    assert blocked(["source", "data.user"], source="stranger", user="billing")
    assert not blocked(["source", "data.user"], source="billing", user="billing")


def test_audit_writes_one_masked_line_and_leaves_the_event_alone():
    event = call(params={"deep": [KEY], "cause": ValueError(KEY)}, session=f"a\n\x1b[2J {KEY}")
    with capture_logs() as lines:
        through(Audit, event)
    [line] = lines
    assert (line["event"], line["hook"], line["event_id"], line["data"]["tool"]) == (
        "audit",
        "rule",
        event.id,
        "pay",
    )
    assert KEY not in repr(line) and line["session"].isprintable()
    assert event.data["params"]["deep"] == [KEY] and not event.blocked


def test_audit_honours_kept_fields_and_cuts_large_data():
    audit = Audit(Context("rule", keep=["data.to"]))
    with capture_logs() as lines:
        audit(call(to="a@example.com", cc="b@example.com"))
        audit(call(text="word " * 100_000))
    assert lines[0]["data"]["to"] == "a@example.com" and lines[0]["data"]["cc"].startswith("[email:")
    assert [line["truncated"] for line in lines] == [False, True] and len(repr(lines[1])) < 80_000


def test_audit_leaves_out_the_fields_that_records_drop():
    with capture_logs() as lines:
        Audit(Context("rule", drop=["data.content"]))(call(content="private"))
    assert lines[0]["data"] == {"tool": "pay"}


def test_audit_is_silent_in_a_dry_run():
    with capture_logs() as lines:
        Audit(Context("rule", dry_run=True))(call())
        chain(Handler("rule", "*", Audit(Context("rule")))).explain(call())
    assert lines == []
