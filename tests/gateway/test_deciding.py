"""Who may decide a review, one at a time or in bulk."""

import json

import pytest

from hookbus.bus.acts import latest_acts
from hookbus.bus.reviews import decision_counts
from tests.gateway.calls import PUBLISH, REFUND, publish, waiting_review_of
from tests.support.streams import recorded


@pytest.fixture
def finance(gateway):
    return gateway.client(gateway.token("cfo", "reviewer", team="finance"))


@pytest.fixture
def legal(gateway):
    return gateway.client(gateway.token("legal-ann", "reviewer"))


def path_of(verdict):
    return f"/api/reviews/{verdict.json()['review_id']}"


def test_only_a_hooks_reviewers_decide_and_see_personal_data(agent, finance, reviewer, admin):
    data = {"to": "ann@example.com"}
    path = path_of(publish(agent, "wire", data))

    for outsider in (reviewer, admin):
        refused = [outsider.post(f"{path}/{decision}") for decision in ("approve", "reject")]
        assert [(each.status_code, "finance" in each.text) for each in refused] == [(403, True)] * 2
        assert "ann@" not in outsider.get(path).text + outsider.get("/api/reviews").text
    assert finance.get(path).json()["data"] == data
    assert finance.post(f"{path}/approve").json()["review"] == "approved"
    assert publish(agent, "wire", data).json()["decided_by"] == "cfo"


def test_where_two_hooks_name_two_teams_both_must_approve_and_the_shorter_term_holds(agent, finance, legal):
    path = path_of(publish(agent, "wire_abroad"))

    for _ in range(2):
        assert finance.post(f"{path}/approve").json()["signed"] == {"wires": "cfo"}
    assert publish(agent, "wire_abroad").json()["status"] == "pending"
    assert legal.post(f"{path}/approve", json={"seconds": 3600}).json()["decided_by"] == "cfo, legal-ann"

    assert [publish(agent, "wire_abroad").json()["status"] for _ in range(2)] == ["allowed", "pending"]


def test_the_command_says_who_is_missing_and_then_the_term_that_holds(gateway, agent, command):
    review_id = publish(agent, "wire_abroad").json()["review_id"]
    tokens = gateway.token("cfo", "reviewer", team="finance"), gateway.token("legal-ann", "reviewer")

    first = command("reviews", "approve", review_id, "--for", "1h", token=tokens[0])
    second = command("reviews", "approve", review_id, "--for", "2h", token=tokens[1])

    assert ("legal-*" in first.stderr, " for 1h: " in second.stdout) == (True, True)


def test_either_team_can_reject(agent, finance, legal):
    path = path_of(publish(agent, "wire_abroad"))
    finance.post(f"{path}/approve")
    legal.post(f"{path}/reject")

    assert publish(agent, "wire_abroad").json()["review"] == "rejected"


def test_an_approval_by_a_gateway_that_knows_no_reviewers_lets_nothing_through(agent, served_bus):
    review_id = publish(agent, "wire").json()["review_id"]
    served_bus.redis.hset(served_bus.keys.review(review_id), "state", "approved")  # all that 0.1 would check

    assert publish(agent, "wire").json()["status"] == "pending"


def test_a_rule_that_cannot_be_read_names_nobody_and_spoils_no_list(agent, finance, served_bus, source):
    review_id = publish(agent, "wire").json()["review_id"]
    served_bus.redis.hset(served_bus.keys.review(review_id), "reviewers", '{"wires": {"team": null}}')

    assert waiting_review_of(finance, source) == review_id
    assert finance.post(f"/api/reviews/{review_id}/approve").status_code == 403


def test_nobody_decides_their_own_call_with_any_token_of_their_name_or_in_the_console(gateway, source, admin):
    tokens = [gateway.token(source, "admin") for _ in range(2)]
    own, other = map(gateway.client, tokens)
    review_id = publish(own, "before_tool_call", REFUND).json()["review_id"]
    browser = gateway.client()
    browser.post("/console/sign-in", data={"token": tokens[0]})
    page = browser.get(f"/console/reviews/{review_id}").text
    form = {"form_key": page.partition('name="form_key" value="')[2].partition('"')[0], "decision": "approve"}

    refused = [
        own.post(f"/api/reviews/{review_id}/approve"),
        other.post("/api/reviews:approve", json={"ids": [review_id]}),
        browser.post(f"/console/reviews/{review_id}", data=form),
    ]

    assert [(each.status_code, "own token" in each.text) for each in refused] == [(403, True)] * 3
    assert own.post("/api/reviews:approve", json={"all": True, "source": source}).json()["count"] == 0
    assert admin.post(f"/api/reviews/{review_id}/approve").status_code == 200


def test_deciding_one_page_of_reviews_hides_none_of_the_next(agent, reviewer, source):
    events = [{"event_name": "before_tool_call", "data": REFUND | {"n": n}} for n in range(5)]
    asked = agent.post("/api/hook/batch", json={"events": events, "timeout": 30}).json()["results"]
    query, rejected = {"source": source, "limit": 2}, []
    for _ in range(3):
        page = reviewer.get("/api/reviews", params=query).json()
        ids = [each["review_id"] for each in page["reviews"]]
        rejected += reviewer.post("/api/reviews:reject", json={"ids": ids}).json()["ids"]
        query["after"] = page["next"]
    assert (sorted(rejected), page["next"]) == (sorted(each["review_id"] for each in asked), None)


def test_a_sources_reviews_are_listed_and_decided_in_bulk_as_one_act(gateway, agent, source, command):
    events = [{"event_name": "before_tool_call", "data": REFUND | {"n": n}} for n in range(205)]
    agent.post("/api/hook/batch", json={"events": [*events, {"event_name": "wire"}], "timeout": 30})
    bystander = publish(gateway.client(gateway.token()), "before_tool_call", REFUND).json()
    token = gateway.token("on-call", "reviewer")
    rejected_before = decision_counts(gateway.bus).get("refunds", {}).get("rejected", 0)

    def listed(*options):
        lines = command("reviews", "list", "--json", "--source", source, *options, token=token).stdout
        return [json.loads(line)["review"] for line in lines.splitlines()]

    assert [len(listed()), len(listed("--mine")), len(listed("--hook", "wires"))] == [206, 205, 1]
    assert (
        command("reviews", "reject", "--all", "--source", source, token=token).stdout
        == "Rejected 205 reviews.\n"
    )

    assert (listed(), listed("--decided")) == (["pending"], ["rejected"] * 205)
    assert bystander["review_id"] in command("reviews", "list").stdout
    [act] = [each for each in latest_acts(gateway.bus, 10) if each["action"] == "reviews reject"][:1]
    about = {name: act["details"][name] for name in ("count", "source", "labels", "tool")}
    assert about == {"count": 205, "source": source, "labels": {"team": "finance"}, "tool": "refund"}
    assert (
        sum(each.source == source and each.decided_by == "on-call" for each in recorded(gateway.bus)) == 205
    )
    assert decision_counts(gateway.bus)["refunds"]["rejected"] == rejected_before + 205


@pytest.mark.parametrize("body", [{}, {"ids": []}, {"source": "x"}, {"ids": ["a"], "all": True}], ids=str)
def test_a_bulk_act_must_say_what_it_is_for(admin, body):
    paths = (
        "/api/reviews:approve",
        "/api/reviews:reject",
        "/api/dead-letters:drop",
        "/api/dead-letters:retry",
    )

    assert {admin.post(path, json=body).status_code for path in paths} == {400}


def asking(agent, event_name):
    body = {"event_name": event_name, "timeout": 30}
    return agent.post(PUBLISH, json=body, headers={"Hookbus-Can-Ask": "1"}).json()


def test_a_question_for_the_keyboard_is_on_record_and_not_in_the_queue(agent, reviewer, source, served_bus):
    asked = asking(agent, "question")

    assert (asked["status"], asked["blocked"], asked["ask"]) == ("pending", True, True)
    assert waiting_review_of(reviewer, source) is None
    assert reviewer.post(f"/api/reviews/{asked['review_id']}/approve").status_code == 409
    assert "keyboard" in recorded(served_bus, asked["id"])[1].reason
    assert publish(agent, "question").json()["review_id"] == waiting_review_of(reviewer, source) is not None


def test_the_keyboard_cannot_answer_for_a_hook_that_wants_a_review(agent, reviewer, source):
    held = asking(agent, "wire_question")

    assert (held["ask"], held["review_id"]) == (False, waiting_review_of(reviewer, source))
