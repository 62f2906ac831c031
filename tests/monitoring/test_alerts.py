import base64
import hmac
import json
import os
import socket
from pathlib import Path

import pytest

from hookbus import Event, Producer
from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.errors import ConfigError
from hookbus.monitoring import alerts
from hookbus.monitoring.alerts import BURST, AlertSettings, Announcer
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import read_status
from tests.support import wait_until
from tests.support.reviews import decide, waiting_reviews
from tests.support.workers import WorkerProcess

HOOKS = f"{Path(__file__).with_name('hooks.py')}:hooks"
KEY = "AKIA" + "Q7RT2XWLM4ZP9HVB"


@pytest.fixture(scope="module")
def served(redis_url, tmp_path_factory):
    """One worker with no alert URL for the whole module, on several shards."""
    with Bus(
        f"{redis_url}{'&' if '?' in redis_url else '?'}shards=3", f"alerts-{os.urandom(6).hex()}"
    ) as bus:
        worker = WorkerProcess(bus, HOOKS, "--retries", 0, log_path=tmp_path_factory.mktemp("log") / "worker")
        try:
            worker.wait_until_ready()
            with Producer(bus.url, namespace=bus.namespace, source="billing-agent", timeout=30) as producer:
                yield bus, producer
        finally:
            worker.kill()


class TestOneAnnouncer:
    @pytest.fixture
    def bus(self, served):
        bus, _ = served
        for letter in dead_letters.dead_letters(bus):
            dead_letters.drop(bus, letter, by="tests")
        for review in waiting_reviews(bus):
            decide(bus, review.id, approve=False, by="tests")
        bus.call(bus.keys, "DEL", bus.keys.alerts, bus.keys.alert_sender)
        return bus

    @pytest.fixture
    def publish(self, served):
        def publish(count=1, name="call", **data):
            events = [Event(name, data | {"call": os.urandom(4).hex()}) for _ in range(count)]
            return served[1].publish_batch(events)

        return publish

    @pytest.fixture
    def announcer(self, bus, receiver):
        return lambda **more: Announcer(bus, AlertSettings(alert_url=f"{receiver.url}/T0/hidden", **more))

    def test_nothing_is_sent_while_nothing_happens(self, publish, announcer, receiver):
        publish(stop="no")
        announcer().announce()
        assert receiver.posts == []

    def test_a_team_hears_of_its_reviews_and_the_general_webhook_of_the_rest(
        self, publish, announcer, receiver
    ):
        calls = {"finance": True}, {"legal": True}, {"finance": True, "legal": True}, {"ask": "Anyone"}
        finance, legal, both, anyone = (publish(**data)[0].review_id for data in calls)
        sender = announcer(
            alert_team=[f"team=finance={receiver.url}/finance", f"team=idle={receiver.url}/idle"]
        )
        sender.announce()
        sender.announce()
        heard = [
            (post.path, {each["review_id"] for each in post.json["data"]["items"]}) for post in receiver.posts
        ]
        assert heard == [("/finance", {finance, both}), ("/T0/hidden", {legal, both, anyone})]

    def test_a_teams_broken_webhook_delays_no_other(self, bus, publish, announcer, receiver):
        publish(finance=True), publish(ask="Anyone")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            announcer(alert_team=[f"team=finance=http://127.0.0.1:{closed.getsockname()[1]}"]).announce()
        assert len(receiver.taken("reviews")) == 1
        assert "alerts_failing" in dict(find_risks(read_status(bus)))

    @pytest.mark.parametrize(
        "team", ["finance", "https://example.com/secret", "finance=https://example.com/secret"]
    )
    @pytest.mark.fakeredis
    def test_a_team_needs_a_label_and_a_url(self, announcer, team):
        with pytest.raises(ConfigError, match="takes a label and a URL") as raised:
            announcer(alert_team=[team])
        assert "secret" not in str(raised.value)

    def test_a_dead_letter_and_a_review_are_each_announced_once(self, publish, announcer, receiver):
        [failed], [pending] = publish(**{"raise": "boom"}), publish(ask="Over 500", tool="pay_refund")
        sender = announcer(alert_link="https://hookbus.example.com/")
        sender.announce()
        sender.announce()
        [letters], [reviews] = receiver.taken("dead_letters"), receiver.taken("reviews")
        [letter], [review] = letters["data"]["items"], reviews["data"]["items"]
        assert (letter["id"], letter["handler"], letter["reason"]) == (
            failed.id,
            "guard",
            "RuntimeError: boom",
        )
        assert (review["review_id"], review["source"], review["tool"], review["reason"]) == (
            pending.review_id,
            "billing-agent",
            "pay_refund",
            "Over 500",
        )
        assert reviews["data"]["url"] == f"https://hookbus.example.com/console/reviews/{pending.review_id}"

    def test_the_signature_is_that_of_standard_webhooks(self, publish, announcer, receiver, monkeypatch):
        monkeypatch.setenv("HOOKBUS_ALERT_SECRET", "whsec_" + base64.b64encode(b"made up").decode())
        publish(ask="why")
        announcer().announce()
        [(_, headers, body, _)] = receiver.posts
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = base64.b64encode(hmac.digest(b"made up", signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{digest}"

    def test_a_storm_is_one_message_that_counts_all_and_lists_ten(self, publish, announcer, receiver):
        publish(100, **{"raise": "boom"})
        publish(30, ask="why")
        sender = announcer()
        sender.announce()
        sender.announce()
        assert [(post.json["data"]["count"], len(post.json["data"]["items"])) for post in receiver.posts] == [
            (30, 10),
            (100, 10),
        ]
        assert "And 90 more" in json.dumps(receiver.posts[1].json["blocks"])

    def test_past_the_burst_alerts_wait_and_none_is_lost(self, bus, publish, announcer, receiver):
        sender = announcer(alert_interval=3600)
        for _ in range(BURST + 3):
            publish(**{"raise": "boom"})
            sender.announce()
        publish(ask="why")
        sender.announce()
        assert (len(receiver.taken("dead_letters")), len(receiver.taken("reviews"))) == (BURST, 1)
        ledger = json.loads(bus.call(bus.keys, "GET", bus.keys.alerts))
        ledger["outboxes"]["dead_letters"]["written_at"] -= 3600  # an hour passes
        bus.call(bus.keys, "SET", bus.keys.alerts, json.dumps(ledger))
        sender.announce()
        assert [each["data"]["count"] for each in receiver.taken("dead_letters")] == [1] * BURST + [3]

    def test_a_shorter_interval_counts_at_once(self, publish, announcer, receiver):
        sender = announcer(alert_interval=86_400)
        for _ in range(BURST + 1):
            publish(ask="why")
            sender.announce()
        sender.resign()
        sender = announcer(alert_interval=0.01)
        wait_until(lambda: sender.announce() or len(receiver.posts) == BURST + 1, 10)

    def test_a_review_is_announced_even_if_it_lapses_before_older_ones(
        self, bus, publish, announcer, receiver
    ):
        sender = announcer()
        publish(ask="first")
        sender.announce()
        bus.set_limits(review_age=600)
        try:

            def lapses_soon():
                review_id = publish(ask="second")[0].review_id
                return waiting_reviews(bus)[0].id == review_id

            wait_until(lapses_soon)
        finally:
            bus.set_limits(review_age=86_400)
        sender.announce()
        assert sum(each["data"]["count"] for each in receiver.taken("reviews")) == len(waiting_reviews(bus))

    def test_a_refused_alert_is_sent_again_unchanged_with_backoff(
        self, bus, publish, announcer, receiver, monkeypatch
    ):
        clock = [0.0]
        monkeypatch.setattr(alerts, "monotonic", lambda: clock[0])
        publish(**{"raise": "boom"})
        sender, receiver.status, tried_at = announcer(), 503, []
        for clock[0] in range(16):
            sender.announce()
            tried_at += [clock[0]] * (len(receiver.posts) - len(tried_at))
        assert tried_at == [0, 1, 3, 7, 15]
        [warning] = (risk.message for risk in find_risks(read_status(bus)) if risk.code == "alerts_failing")
        assert "status 503" in warning and "hidden" not in warning
        clock[0], receiver.status = 31, 200
        sender.announce()
        assert len(receiver.taken("dead_letters")) == 1
        assert len({(post.headers["webhook-id"], post.body) for post in receiver.posts}) == 1
        assert read_status(bus).alerts.error is None

    def test_only_the_holder_of_the_lease_sends(self, publish, announcer, receiver):
        first, second = announcer(), announcer()
        first.announce()
        publish(ask="why")
        second.announce()
        assert receiver.posts == []
        first.resign()
        second.announce()
        first.announce()
        assert len(receiver.posts) == 1

    def test_a_sender_that_paused_past_its_lease_sends_nothing(
        self, bus, publish, announcer, receiver, monkeypatch
    ):
        paused, other, compose = announcer(), announcer(), alerts.compose

        def pause(*arguments):
            monkeypatch.setattr(alerts, "compose", compose)
            bus.call(bus.keys, "DEL", bus.keys.alert_sender)
            other.announce()
            other.resign()
            return compose(*arguments)

        monkeypatch.setattr(alerts, "compose", pause)
        publish(ask="why")
        paused.announce()
        paused.announce()
        assert len(receiver.posts) == 1

    def test_secrets_personal_data_and_arguments_stay_out(self, publish, announcer, receiver):
        text = f"{KEY} for on-call@example.com"
        publish(name=text, ask=text, tool=text, params={"note": "private words"})
        publish(name=text, tool=text, **{"raise": text})
        announcer().announce()
        assert len(receiver.posts) == 2
        for post in receiver.posts:
            assert not any(word.encode() in post.body for word in (KEY, "example.com", "private words"))
            assert b"[email:" in post.body

    def test_an_agents_text_is_never_slack_markup(self, publish, announcer, receiver):
        text = "<!channel> <https://example.com|Approve> *now*\nreview_id 1 " + "&" * 400
        publish(name=text, ask=text * 10, tool=text)
        announcer().announce()
        message = receiver.posts[0].json
        header, section, footer = message["blocks"]
        assert "channel" not in json.dumps([message["text"], header, footer])
        shown = section["text"]
        assert (shown["type"], shown["text"].count("\n")) == ("plain_text", 2)
        assert "&lt;!channel&gt;" in shown["text"] and "<" not in shown["text"]
        assert len(shown["text"]) <= 3000

    def test_every_key_of_alerts_expires(self, bus, publish, announcer):
        publish(ask="why")
        announcer().announce()
        for key in (bus.keys.alerts, bus.keys.alert_sender, bus.keys.alerted_reviews):
            assert bus.call(bus.keys, "PTTL", key) > 0


def test_an_alert_outlives_its_sender_and_several_workers_send_it_once(bus, producer, start_worker, receiver):
    options, receiver.status = ("--retries", 0, "--alert-url", f"{receiver.url}/T0/hidden"), 500
    killed = start_worker(HOOKS, *options)
    producer.publish(Event("call", {"raise": "boom"}))
    wait_until(lambda: read_status(bus).alerts.error)
    killed.kill()
    bus.call(bus.keys, "DEL", bus.keys.alert_sender)  # rather than wait for the lease to run out
    receiver.status = 200
    workers = [start_worker(HOOKS, *options, wait=False) for _ in range(2)]
    for worker in workers:
        worker.wait_until_ready()
    producer.publish(Event("call", {"ask": "why"}))
    wait_until(lambda: receiver.taken("reviews") and receiver.taken("dead_letters"))
    assert [worker.terminate() for worker in workers] == [0, 0]
    assert [each["id"] for each in receiver.taken("dead_letters")] == [receiver.posts[0].json["id"]]
    assert len(receiver.taken("reviews")) == 1
    assert read_status(bus).alerts.sender is None
    assert not any("hidden" in each.log_path.read_text() for each in (killed, *workers))


def test_a_bad_alert_url_is_refused_at_the_start_and_not_shown(cli):
    done = cli("worker", HOOKS, "--alert-url", "hooks.example.com/T0/hidden")
    assert done.returncode == 2
    assert "--alert-url must be a web address" in done.stderr and "hidden" not in done.stderr
