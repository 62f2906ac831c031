"""Reviews and tokens as each release stored them."""

import pytest

from hookbus import Event, Producer
from hookbus.access.activity import last_heard, refusal_counts
from hookbus.access.tokens import Token, list_tokens
from hookbus.bus.bus import Bus
from hookbus.bus.reviews import is_decision
from hookbus.operations.operation import Actor
from hookbus.operations.reviews import approve_review, list_reviews, reject_reviews
from tests.compatibility.dumps import restore
from tests.compatibility.take_sample import SAMPLES
from tests.gateway.conftest import HOOKS
from tests.support import RedisServer
from tests.support.streams import recorded


@pytest.fixture
def bus(tmp_path):
    """On a server of its own, since a sample has the default namespace."""
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        yield bus


def actor(name, role):
    return Actor.of(Token("", name, role, {}, 0, "tests"))


def test_a_review_of_0_1_has_a_source_and_ends_in_a_record(bus):
    restore(bus, (SAMPLES / "0.1/bus.jsonl").read_text(), age=90)

    [listed] = list_reviews(bus, actor("audit", "viewer"), source="billing-agent")["reviews"]
    assert reject_reviews(bus, actor("billing-agent", "admin"), all=True)["count"] == 0
    assert reject_reviews(bus, actor("on-call", "reviewer"), all=True)["ids"] == [listed["review_id"]]

    [record] = filter(is_decision, recorded(bus))
    assert (record.id, record.status, record.decided_by) == ("undecided", "blocked", "on-call")


def test_the_approvals_and_tokens_of_0_2_hold(bus, start_worker):
    restore(bus, (SAMPLES / "0.2/reviews-and-tokens.jsonl").read_text(), age=90)
    start_worker(HOOKS, bus=bus)
    [token], [half_approved] = list_tokens(bus), list_reviews(bus, Actor("operator"))["reviews"]

    approve_review(bus, actor("legal-ann", "reviewer"), review_id=half_approved["review_id"])

    with Producer(bus.url, source="billing-agent", timeout=30) as agent:
        verdicts = agent.publish_batch([Event("wire"), Event("wire"), Event("wire_abroad")])
    assert [each.decided_by for each in verdicts] == ["cfo", "cfo", "cfo, legal-ann"]
    assert (round(token.expires_at - token.created_at), token.has_expired) == (86_400, False)
    assert (last_heard(bus)[token.digest].host, refusal_counts(bus)["unknown"]) == ("claude-code", 3)
