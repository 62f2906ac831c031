import codecs
import sys

import pytest

from hookbus import ConfigError, Event, load_policy

REFUNDS = """\
version: 1
hooks:
  - name: große-退款
    event: before_tool_call
    match: {data.tool: "pay_*"}
    unless: {labels.team: finance}
    when: >
      data.params.amount > 500
    use: block
    with: {reason: "Über 500: 需要复核"}
"""


def refund(amount, **keywords):
    return Event("before_tool_call", {"tool": "pay_refund", "params": {"amount": amount}}, **keywords)


def test_a_hook_applies_when_all_its_conditions_hold(write):
    hooks = load_policy(write(REFUNDS))
    event = hooks.publish(refund(501))
    assert (event.blocked_by, event.reason) == ("große-退款", "Über 500: 需要复核")
    assert not hooks.publish(refund(500)).blocked
    assert not hooks.publish(refund(501, labels={"team": "finance"})).blocked


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + REFUNDS.encode(),
        REFUNDS.replace("\n", "\r\n").encode(),
        REFUNDS.replace("\n", "\r").encode(),
        REFUNDS.replace("\n", "\r\n").encode("utf-16"),
        REFUNDS.encode("utf-16-be"),
        ("\n\n" + REFUNDS.replace("    match", "\n   \n    match") + "\n\n").encode(),
        ("---\n# a comment\n" + REFUNDS.rstrip()).encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "utf-16-no-bom", "blank-lines", "no-last-newline"],
)
def test_a_file_reads_the_same_however_it_was_saved(write, saved):
    path = write(REFUNDS)
    clean = load_policy(path)
    path.write_bytes(saved)
    hooks = load_policy(path)
    assert hooks.publish(refund(501)).reason == "Über 500: 需要复核"
    assert hooks.policy == clean.policy


def test_the_digest_follows_the_meaning_and_results_name_it(write):
    first = load_policy(write(REFUNDS))
    assert first.publish_batch([refund(1)])[0].policy == first.policy
    assert load_policy(write(REFUNDS.replace("> 500", "> 600"))).policy != first.policy


def test_hooks_run_by_priority_and_then_in_the_files_order(policy):
    path = policy(
        "{name: c, event: e, use: block, priority: 1}",
        "{name: z, event: e, use: block}",
        "{name: a, event: e, use: block, timeout: 500ms}",
    )
    assert [(h.name, h.timeout) for h in load_policy(path).handlers] == [("z", None), ("a", 0.5), ("c", None)]


def test_words_that_older_yaml_took_for_booleans_and_dates_stay_text(policy):
    hooks = load_policy(policy("{name: a, event: e, use: block, match: {data.x: [no, 2026-01-05, 1:30]}}"))
    assert all(hooks.publish(Event("e", {"x": value})).blocked for value in ("no", "2026-01-05", "1:30"))


def test_anchors_and_merges_share_parts_of_hooks(policy):
    hooks = load_policy(policy("&base {name: a, event: e, use: block}", "{<<: *base, name: b, event: f}"))
    assert hooks.publish(Event("f")).blocked_by == "b"


def test_top_level_shadow_records_and_stops_nothing(write):
    [result] = load_policy(write(REFUNDS + "    mode: enforce\nshadow: true\n")).publish_batch([refund(501)])
    assert (result.status, result.shadowed) == ("allowed", ["große-退款"])


def test_records_keep_reaches_the_manager(write):
    assert load_policy(write(REFUNDS + "records: {keep: [data.params.email]}")).keep == ("data.params.email",)


@pytest.mark.parametrize(
    ("on_error", "status"), [(None, "blocked"), ("raise", "failed"), ("continue", "allowed")]
)
def test_on_error_decides_when_a_condition_reads_a_field_that_the_event_lacks(write, on_error, status):
    hooks = load_policy(write(REFUNDS + (f"    on_error: {on_error}" if on_error else "")))
    [result] = hooks.publish_batch([Event("before_tool_call", {"tool": "pay_x", "params": {}})])
    assert result.status == status
    reason = result.reason or result.notes["große-退款"]
    assert "no data.params.amount" in reason
    assert "has(" in reason


LIMIT = "{name: once, event: e, use: rate_limit, with: {limit: 1, per: 1h}}"


def test_hooks_with_state_need_a_url(policy):
    with pytest.raises(ConfigError, match=r"hooks.yaml:3: .*url"):
        load_policy(policy(LIMIT))


def test_two_loads_on_one_bus_share_their_counters(policy, bus):
    path = policy(LIMIT)
    with load_policy(path, bus.url, bus.namespace) as one, load_policy(path, bus.url, bus.namespace) as two:
        assert [hooks.publish(Event("e")).blocked for hooks in (one, two)] == [False, True]


GUARDS = """
    closed = []

    def at_most(event, *, most):
        if event.get("n") > most:
            event.stop(f"over {most}")

    async def never(event):
        event.stop("never")

    class Stamp:
        def __init__(self, context, *, text):
            self.text = f"{context.name} {text} {context.dry_run}"

        def __call__(self, event):
            event.set("stamp", self.text)
            event.set("closed", closed)

        def close(self):
            closed.append(self.text)
"""


def test_functions_beside_the_policy_get_their_options_and_raise_by_default(write, policy):
    write(GUARDS, "guards.py")
    hooks = load_policy(
        policy(
            "{name: a, event: e, use: 'guards:at_most', with: {most: 3}}",
            "{name: b, event: f, use: 'guards:never'}",
        )
    )
    assert [hooks.publish(Event("e", {"n": n})).reason for n in (3, 4)] == [None, "over 3"]
    assert hooks.publish(Event("f")).reason == "never"
    with pytest.raises(TypeError):
        hooks.publish(Event("e"))


def test_a_class_is_built_with_a_context_and_closed_once_at_the_end(write, policy):
    write(GUARDS, "guards.py")
    with load_policy(policy("{name: a, event: e, use: 'guards:Stamp', with: {text: hi}}")) as hooks:
        data = hooks.publish(Event("e")).data
        assert data == {"stamp": "a hi False", "closed": []}
    assert data["closed"] == ["a hi False"]


def test_two_policies_each_get_the_module_that_lies_beside_them(write):
    for team in ("red", "blue"):
        write(f"def stop(event): event.stop({team!r})", f"{team}/rules.py")
        path = write("{version: 1, hooks: [{name: a, event: e, use: 'rules:stop'}]}", f"{team}/hooks.yaml")
        assert load_policy(path).publish(Event("e")).reason == team


@pytest.fixture
def installed_package(write):
    source = """
        class Curfew:
            def __init__(self, context, *, hour: int, reason: str = "too late"):
                self.hour, self.reason = hour, reason

            def __call__(self, event):
                if event.get("hour") >= self.hour:
                    event.stop(self.reason)
    """
    sys.path.append(str(write(source, "site/night.py").parent))
    write("Name: night\nVersion: 1\n", "site/night-1.dist-info/METADATA")
    points = "[hookbus.handlers]\ncurfew = night:Curfew\nblock = night:Curfew\n"
    write(points, "site/night-1.dist-info/entry_points.txt")


def test_a_package_adds_a_built_in_through_an_entry_point(installed_package, policy):
    hooks = load_policy(policy("{name: a, event: e, use: curfew, with: {hour: 22}}"))
    assert hooks.publish(Event("e", {"hour": 23})).reason == "too late"
    assert "TypeError" in hooks.publish(Event("e")).reason  # it can stop an event, so its errors block
    with pytest.raises(ConfigError, match=r"(?s)'hour' must be a whole number.*Did you mean 'curfew'"):
        load_policy(
            policy("{name: a, event: e, use: curfew, with: {hour: x}}", "{name: b, event: e, use: curfw}")
        )


def test_a_package_cannot_replace_a_built_in(installed_package, policy):
    assert load_policy(policy("{name: a, event: e, use: block}")).publish(Event("e", {"hour": 0})).blocked
