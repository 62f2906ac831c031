"""Two teams on one bus. It needs `hookbus up examples/teams/policy`; see README.md here."""

import json
import os
import subprocess
import time

from hookbus import Event, Producer

GATEWAY = os.environ.get("HOOKBUS_GATEWAY", "http://127.0.0.1:8750")


def hookbus(*arguments, token=None):
    """Runs a command: through the gateway if there is a token, and else as the bus's operator."""
    through_gateway = {"HOOKBUS_URL": GATEWAY, "HOOKBUS_TOKEN": token} if token else {}
    done = subprocess.run(
        ["hookbus", *arguments], env=os.environ | through_gateway, capture_output=True, text=True
    )
    return (done.stdout if done.returncode == 0 else done.stderr).strip()


def new_token(name, role, team):
    """A token vouches for its name and its labels, so an agent cannot claim to be of another team."""
    return hookbus("token", "create", name, "--role", role, "--label", f"team={team}", "--additional")


def call(tool, order_key=None, **params):
    return Event("before_tool_call", {"tool": tool, "params": params}, order_key=order_key)


def show(what, result):
    print(f"  {what}: {result.status}" + (f" by {result.blocked_by}" if result.blocked_by else ""))


def each_team_has_its_rules(billing, pipeline):
    print("The company's rules hold for all, and a team's for its own agents")
    show("billing drops a database", billing.publish(call("drop_database")))
    show("the pipeline loads too early", pipeline.publish(call("load", table="unseen")))
    show("billing loads", billing.publish(call("load", table="unseen")))


def a_pipeline_keeps_its_order(pipeline):
    print("Events with one order key run in order, although the first is slow")
    table = f"orders-{time.time_ns()}"
    emitted = {step: pipeline.emit(call(step, order_key=table, table=table)) for step in ("extract", "load")}
    for step, event_id in emitted.items():
        show(step, pipeline.result(event_id, wait=30))


def a_review_goes_to_finance(billing):
    print("Only finance decides a big refund")
    show("a refund of 900", waiting := billing.publish(call("pay_refund", amount=900)))
    for team in ("data", "finance"):
        reviewer = new_token(f"{team}-reviewer", "reviewer", team)
        print(f"  {team} approves: {hookbus('reviews', 'approve', waiting.review_id, token=reviewer)}")
    show("the same refund again", billing.publish(call("pay_refund", amount=900)))


def a_flood_holds_up_only_its_sender(billing, crawler):
    print("A crawler sends far more than the workers can do at once")
    *_, last = [crawler.emit(call("crawl", page=page)) for page in range(1000)]
    started = time.monotonic()
    show("billing's emitted call", billing.result(billing.emit(call("get_invoice")), wait=30))
    show("billing's waiting call", billing.publish(call("get_invoice")))
    behind = "is still waiting" if crawler.result(last) is None else "has finished"
    print(f"  both took {time.monotonic() - started:.2f} s, and the crawler's last call {behind}")


def an_auditor_asks():
    print("What did the payments team's agents do last week, what was stopped, and who approved what?")
    viewer, last_week = new_token("auditor", "viewer", "audit"), ("--label", "team=payments", "--since", "7d")
    print(hookbus("results", *last_week, token=viewer))
    print(hookbus("acts", *last_week, token=viewer))
    digest = json.loads(hookbus("results", *last_week, "--limit", "1", "--json", token=viewer))["policy"]
    version = json.loads(hookbus("acts", "--policy", digest, "--limit", "1", "--json", token=viewer))
    print(f"The policy {digest} was: {', '.join(file['name'] for file in version['details']['files'])}")


def main():
    with (
        Producer(GATEWAY, token=new_token("billing-agent", "agent", "payments")) as billing,
        Producer(GATEWAY, token=new_token("pipeline-agent", "agent", "data")) as pipeline,
        Producer(GATEWAY, token=new_token("crawler-agent", "agent", "data")) as crawler,
    ):
        each_team_has_its_rules(billing, pipeline)
        a_pipeline_keeps_its_order(pipeline)
        a_review_goes_to_finance(billing)
        a_flood_holds_up_only_its_sender(billing, crawler)
    an_auditor_asks()


if __name__ == "__main__":
    main()
