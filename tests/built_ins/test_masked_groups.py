"""A `by` value that `redact` masks in a report still belongs with the calls that have it unmasked."""

import pytest

from hookbus.handlers import CircuitBreaker, Redact, Sequence
from tests.built_ins.calls import call, chain, report

EARLIER = {"event": "after_tool_call"}


@pytest.mark.parametrize(
    ("kind", "options", "stopped"),
    [
        (Sequence, {"forbid": EARLIER}, "ann"),
        (Sequence, {"require": EARLIER}, "bob"),
        (CircuitBreaker, {"failures": 1, "per": "1m", "cooldown": "1m"}, "ann"),
    ],
)
def test_a_masked_report_counts_for_its_own_group_and_no_other(hook, kind, options, stopped):
    counts = hook(kind, on="before_tool_call", by="data.user", **options)
    hooks = chain(counts, hook(Redact, name="masks", on="after_tool_call"))
    assert hooks.publish(report(user="ann@example.com", error="down")).get("user").startswith("[email:")
    for name in ("ann", "bob"):
        assert hooks.publish(call(user=f"{name}@example.com")).blocked == (name == stopped)
