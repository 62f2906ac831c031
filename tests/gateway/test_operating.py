import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus.access.tokens import revoke_tokens
from hookbus.gateway.routes.hooks import MOST_REGISTERED
from tests.gateway.calls import PUBLISH, REFUND, connect, publish, waiting_review_of
from tests.support import wait_until

REGISTER = "/api/hook/register"


def latest_acts(admin, count):
    acts = admin.get("/api/acts", params={"limit": 20}).json()["acts"]
    return [(act["actor"], act["action"]) for act in acts if act["action"] != "policy"][:count]


def handlers(admin):
    return {each["name"]: each["registered"] for each in admin.get("/api/hook/handlers").json()["handlers"]}


def test_a_registered_hook_joins_the_workers_own_until_it_is_deleted(agent, admin):
    hook = {"name": "no/trials", "event_name": "trial", "use": "block", "with": {"reason": "Not today"}}

    assert admin.post(REGISTER, json=hook).json() == {"success": True, "name": "no/trials"}
    wait_until(lambda: publish(agent, "trial").json()["reason"] == "Not today")
    wait_until(lambda: handlers(admin).get("no/trials"))
    assert handlers(admin)["no-shell"] is False
    assert admin.post(REGISTER, json=hook).status_code == 409

    assert admin.delete("/api/hook/handlers/no%2Ftrials").json() == {"success": True}
    wait_until(lambda: not publish(agent, "trial").json()["blocked"])
    assert admin.delete("/api/hook/handlers/no%2Ftrials").status_code == 404
    assert latest_acts(admin, 2) == [("platform", "deregister"), ("platform", "register")]


def test_a_registered_hook_is_listed_with_its_secrets_masked(admin):
    values = {"data.password": "x7Kq2mVw9z", "data.owner": "ann@example.com"}
    admin.post(REGISTER, json={"name": "login", "event_name": "x", "use": "set", "with": {"values": values}})
    listed = admin.get("/api/hook/handlers").text
    admin.delete("/api/hook/handlers/login")

    assert "ann@example.com" in listed and "x7Kq2mVw9z" not in listed


def test_a_workers_own_hook_can_be_neither_replaced_nor_removed(admin):
    assert admin.post(REGISTER, json={"name": "no-shell", "event_name": "x"}).status_code == 409
    assert admin.delete("/api/hook/handlers/no-shell").status_code == 409


@pytest.mark.parametrize(
    "keys",
    [
        {"use": "gateway_handlers:need_file"},
        {"use": "webhook", "with": {"url": "http://127.0.0.1:1/"}},
        {"use": "words", "with": {"file": "words.txt"}},
        {"use": "words", "with": {"words": ["x" * 70_000]}},
        {"when": "data.amount >"},
        {"prority": 3},
        {"event": "other"},
    ],
    ids=lambda keys: str(keys)[:40],
)
def test_a_hook_that_runs_code_reads_a_file_calls_a_url_or_is_wrong_is_refused(admin, keys):
    answer = admin.post(REGISTER, json={"name": "unsafe", "event_name": "x"} | keys)

    assert answer.status_code == 400
    assert admin.get("/api/hook/handlers").json()["registered"] == []


def test_the_number_of_registered_hooks_is_capped(admin, served_bus):
    hook = {"v": 1, "event": "never", "use": "audit"}
    stored = {f"h{n}": json.dumps(hook | {"name": f"h{n}"}) for n in range(MOST_REGISTERED)}
    served_bus.redis.hset(served_bus.keys.registered, mapping=stored)
    try:
        answer = admin.post(REGISTER, json={"name": "one-more", "event_name": "x"})
    finally:
        served_bus.redis.delete(served_bus.keys.registered)

    assert (answer.status_code, "Delete some" in answer.json()["error"]) == (409, True)


def test_a_reviewer_sees_a_call_and_approves_it_for_an_agent_that_waits(agent, reviewer, admin, source):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(publish, agent, "before_tool_call", REFUND, review_wait=30)
        path = f"/api/reviews/{wait_until(lambda: waiting_review_of(reviewer, source))}"
        shown = reviewer.get(path).json()
        assert (shown["data"], shown["asking"]) == (REFUND, {"refunds": "Refunds need a second look"})
        assert agent.post(f"{path}/approve").status_code == 403

        assert reviewer.post(f"{path}/approve").json()["decided_by"] == "on-call"

        assert waiting.result().json()["status"] == "allowed"
    assert reviewer.post(f"{path}/reject").status_code == 409
    assert latest_acts(admin, 1) == [("on-call", "reviews approve")]


def test_a_rejections_note_reaches_the_agent(agent, reviewer):
    pending = publish(agent, "before_tool_call", REFUND, review_wait=0.05).json()
    assert (pending["status"], pending["blocked"]) == ("pending", True)

    reviewer.post(f"/api/reviews/{pending['review_id']}/reject", json={"note": "Ask finance"})

    verdict = publish(agent, "before_tool_call", REFUND).json()
    assert (verdict["review"], "Ask finance" in verdict["reason"]) == ("rejected", True)
    assert (
        reviewer.get("/api/reviews/abc").status_code
        == reviewer.post("/api/reviews/é/reject").status_code
        == 404
    )


def test_a_caller_that_has_left_does_not_spend_the_approval(gateway, token, agent, reviewer, source):
    body = json.dumps({"event_name": "before_tool_call", "data": REFUND, "review_wait": 30})
    head = f"POST {PUBLISH} HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    with connect(gateway) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        review_id = wait_until(lambda: waiting_review_of(reviewer, source))
    assert publish(agent, "before_tool_call", REFUND, review_wait=0.5).json()["review_id"] == review_id

    reviewer.post(f"/api/reviews/{review_id}/approve")

    assert agent.get("/api/hook/results/none", params={"wait": 0.5}).status_code == 404  # time for a rerun
    assert publish(agent, "before_tool_call", REFUND).json()["status"] == "allowed"


def test_revoking_a_token_ends_its_wait_for_a_review(gateway, agent, reviewer, source):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(publish, agent, "before_tool_call", REFUND, review_wait=30)
        wait_until(lambda: waiting_review_of(reviewer, source))

        revoke_tokens(gateway.bus, source, by="tests")

        assert waiting.result().status_code == 401


def test_a_frozen_agent_is_blocked_until_it_is_unfrozen(gateway, agent, admin, reviewer, source):
    assert admin.post("/api/freeze", params={"source": source}).status_code == 400
    admin.post("/api/freeze", json={"source": source, "reason": "Looping"})

    wait_until(lambda: "Looping" in (publish(agent).json()["reason"] or ""))
    assert [(each["source"], each["by"]) for each in reviewer.get("/api/freezes").json()["freezes"]] == [
        (source, "platform")
    ]
    assert publish(gateway.client(gateway.token())).json()["blocked"] is False
    assert admin.post("/api/unfreeze").status_code == 409
    assert admin.post("/api/unfreeze", json={"source": source}).status_code == 200
    wait_until(lambda: not publish(agent).json()["blocked"])


def test_dead_letters_are_listed_retried_and_dropped(gateway, agent, admin, source, tmp_path):
    data = {"path": str(tmp_path / "mended")}
    for client, event_id in ((agent, "again"), (agent, "gone"), (gateway.client(gateway.token()), "gone")):
        assert publish(client, "broken", data, id=event_id).json()["status"] == "failed"

    def listed(**query):
        page = admin.get("/api/dead-letters", params={"source": source} | query).json()
        return [letter["id"] for letter in page["dead_letters"]], page["more"]

    assert (listed(limit=1), listed(offset=1)) == ((["again"], True), (["gone"], False))
    after = admin.get("/api/dead-letters", params={"source": source, "limit": 1}).json()["next"]
    assert listed(after=after) == (["gone"], False)
    assert admin.delete("/api/dead-letters/gone").status_code == 409
    assert admin.delete("/api/dead-letters/gone", params={"source": source}).json()["count"] == 1
    (tmp_path / "mended").touch()
    assert admin.post("/api/dead-letters/again/retry").json()["count"] == 1
    wait_until(lambda: agent.get("/api/hook/results/again").json().get("status") == "allowed")
    assert listed() == ([], False)
    assert admin.post("/api/dead-letters/again/retry").status_code == 404

    newest = admin.get("/api/acts", params={"limit": 1}).json()["acts"][0]
    earlier = admin.get("/api/acts", params={"limit": 1, "before": newest["id"]}).json()["acts"][0]
    assert [(act["action"], act["details"]["id"]) for act in (newest, earlier)] == [
        ("dlq retry", "again"),
        ("dlq drop", "gone"),
    ]
