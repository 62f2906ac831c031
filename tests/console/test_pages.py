import html
import os
import re

import pytest

from hookbus import Event, Producer
from hookbus.bus.freezes import freezes
from hookbus.bus.limits import Limits
from hookbus.bus.reviews import count_waiting_reviews, review_state
from tests.console.visitors import Visitor, hostile_pages, letter_page, refund, result_page
from tests.support import wait_until
from tests.support.reviews import decide

KEY = "sk-ant-api03-" + "Zx81Qw7Er5Ty3Ui9" * 5


@pytest.fixture(scope="module")
def admin(site):
    return Visitor(site.gateway, "admin")


@pytest.fixture(scope="module")
def reviewer(site):
    return Visitor(site.gateway, "reviewer")


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<main")[2])).split())


def rows(page):
    return re.findall(r'class="row result" href="([^"]+)"', page)


def test_hostile_text_is_markup_on_no_page(site, admin):
    for page in hostile_pages(site):
        answer = admin.get(page)
        assert answer.status_code == (400 if "within" in page else 200), page
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "<img src=x" not in answer.text and "<script>" not in answer.text, page
        assert not re.search("[\x1b\u202e]", re.sub(r"<[^>]*>", "", answer.text)), page


def test_records_are_masked_and_a_review_shows_personal_data_but_no_secret(site, agent, reviewer):
    data = {"a": [{"b": {"key": KEY, "to": "buyer@example.com"}}], "error": f"bad key {KEY}"}
    held, failed = (agent.publish(Event(name, dict(data))) for name in ("refund", "sync"))
    for page in ("", "results", "dead-letters", result_page(site.bus, held), letter_page(site.bus, failed)):
        assert KEY not in reviewer.read(page)
    assert "[email:" in reviewer.read(result_page(site.bus, held))
    review = reviewer.read(f"reviews/{held.review_id}")
    assert "buyer@example.com" in review and KEY not in review


def test_a_review_shows_all_of_a_large_call(agent, reviewer):
    held = agent.publish(refund(rows=[{"n": n} for n in range(5000)], text="words " * 50_000 + "the end"))
    page = text_of(reviewer.read(f"reviews/{held.review_id}"))
    assert "words the end" in page and '{"n": 4999}' in page and "cut short" not in page


def test_a_rejection_and_its_note_reach_the_agent(site, agent, reviewer):
    page = f"reviews/{agent.publish(refund()).review_id}"
    assert reviewer.post(page, decision="reject", note="Offer a voucher").status_code == 303
    assert agent.publish(refund()).reason.endswith("Offer a voucher")
    assert f"Rejected by {reviewer.name}" in text_of(reviewer.read(page))


def test_a_decision_that_comes_second_is_told_so(site, agent, reviewer):
    review_id = agent.publish(refund()).review_id
    decide(site.bus, review_id, approve=False, by="on-call")
    answer = reviewer.post(f"reviews/{review_id}", decision="approve")
    assert answer.status_code == 409 and "did not count" in answer.text
    assert review_state(site.bus, review_id).state == "rejected"


def test_an_events_page_has_its_steps_and_what_changed(site, agent, reviewer):
    page = text_of(reviewer.read(result_page(site.bus, agent.publish(refund()))))
    assert re.search(r"currency passed [\d.]+ .s second-look review [\d.]+ .s", page)
    assert "What the hooks changed data.params.currency EUR" in page


def test_filters_search_and_timelines_pick_their_results(site, agent, source, reviewer):
    events = [Event(name, {"n": f"{source}/{name}"}, session=source) for name in ("tick", "drop", "fetch")]
    tick, drop, fetch = (result_page(site.bus, agent.publish(event)) for event in events)
    assert rows(reviewer.read("results", source=source)) == [fetch, drop, tick]
    assert rows(reviewer.read("timeline", session=source)) == [tick, drop, fetch]
    assert rows(reviewer.read("timeline", trace_id=events[1].trace_id)) == [drop]
    assert rows(reviewer.read("results", source=source, status="blocked", within="1h")) == [drop]
    assert rows(reviewer.read("results", source=source, status="shadowed")) == [fetch]
    assert rows(reviewer.read("results", text=f" {source.upper()}/TI")) == [tick]


def test_older_results_follow_page_by_page(agent, source, reviewer):
    batch = agent.publish_batch([Event("tick") for _ in range(60)])
    first = reviewer.read("results", source=source)
    second = reviewer.read(html.unescape(re.search(r'rel="next" href="([^"]+)"', first)[1]))
    in_order = rows(reviewer.read("timeline", batch_id=batch[0].batch_id))
    assert len(in_order) == 60 and rows(first) + rows(second) == in_order[::-1]


def test_a_poll_with_no_news_skips_the_search(site, agent, source, reviewer):
    agent.publish(Event("tick"))
    for seen, count in ((site.bus.now() + 2, 0), (site.bus.now() - 60, 1)):
        page = reviewer.get(f"results?source={source}", headers={"hookbus-seen": str(seen)}).text
        assert len(rows(page)) == page.count('id="results"') == count


def test_hooks_show_their_hits_and_would_be_blocks(agent, reviewer):
    agent.publish(Event("fetch"))
    wait_until(lambda: re.search(r"trial shadow fetch (\d+) 0 0 – \1 0", text_of(reviewer.read("hooks"))))
    for window in ("1h", "6h", "24h"):
        assert reviewer.read("", window=window).count('<figure class="card chart">') == 3


def test_an_admin_retries_and_drops_dead_letters_and_a_reviewer_cannot(site, agent, admin, reviewer):
    mended, hopeless = (agent.publish(Event("sync")) for _ in range(2))
    (site.folder / f"mended-{mended.id}").touch()
    for verdict, act in ((mended, "retry"), (hopeless, "drop")):
        page = letter_page(site.bus, verdict)
        assert "The CRM refused" in reviewer.read(page)
        assert [each.post(f"{page}/{act}").status_code for each in (reviewer, admin, admin)] == [
            403,
            303,
            404,
        ]
    wait_until(lambda: agent.result(mended.id).status == "allowed")
    assert f"dlq drop by {admin.name}" in text_of(admin.read("activity"))
    assert reviewer.get("activity").status_code == 403


def test_retry_all_runs_every_dead_letter_again(site, agent, admin, reviewer):
    failed = agent.publish_batch([Event("sync"), Event("sync")])
    for each in failed:
        (site.folder / f"mended-{each.id}").touch()
    assert [each.post("dead-letters/retry").status_code for each in (reviewer, admin)] == [403, 303]
    wait_until(lambda: all(agent.result(each.id).status == "allowed" for each in failed))


def test_only_an_admin_freezes_and_a_missing_name_does_not_freeze_all(site, source, admin, reviewer):
    assert reviewer.post("freeze", source=source).status_code == 403
    assert admin.post("freeze", source=" ").status_code == 400
    assert admin.post("freeze", source=source).status_code == 303
    assert [(each.source, each.by) for each in freezes(site.bus)] == [(source, admin.name)]
    assert [each.post(f"unfreeze?source={source}").status_code for each in (reviewer, admin)] == [403, 303]
    assert freezes(site.bus) == []


@pytest.mark.parametrize(
    ("page", "code"),
    [
        *(
            (f"results?{query}", 400)
            for query in ("status=x", "beyond=1", "within=-1h", "text=" + "x" * 1001, "label=x", "since=x")
        ),
        *(
            (page, 400)
            for page in (
                "timeline",
                "hook",
                "timeline?session=s&at=x",
                "results/x/0",
                "dead-letters/1-0/x",
                "activity?before=x",
            )
        ),
        *(
            (page, 404)
            for page in (
                "nope",
                "policy/x",
                "results/1-0/0",
                "results/1-0/99",
                "dead-letters/1-0/9",
                "reviews/x",
            )
        ),
        *(
            (page, 200)
            for page in ("?window=x", "dead-letters?skip=-1", "results?beyond=0-0/0&path=x&self=y")
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_gets_a_page_that_says_so(admin, page, code):
    answer = admin.get(page)
    assert answer.status_code == code and "</main>" in answer.text


def test_a_reviewer_sees_and_counts_only_what_they_may_decide(site, agent, source):
    finance, legal, sales = (
        Visitor(site.gateway, "reviewer", {"team": each}) for each in ("finance", "legal", "sales")
    )
    viewer = Visitor(site.gateway, "viewer")

    def counts():
        badge = r'id="count-reviews"[^>]*>(\d*)'
        return [int(re.search(badge, each.read("freeze"))[1] or 0) for each in (finance, sales, viewer)]

    before = counts()
    review_id = agent.publish(Event("payout", {"to": "buyer@example.com"})).review_id
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 0, 1]
    listed = [review_id in each.read("reviews", source=source) for each in (finance, sales, viewer)]
    assert listed == [True, False, True] and review_id not in sales.read("reviews", view="all")
    page = f"reviews/{review_id}"
    assert "buyer@example.com" not in sales.read(page) + viewer.read(page)
    assert viewer.post("reviews", all="1").status_code == 403
    assert sales.post("reviews", **{f"id-{review_id}": "on"}).status_code == 403

    finance.post(page, decision="approve")
    assert "It still needs the reviewers of legal" in text_of(legal.read(page))
    legal.post(page, decision="approve")
    assert review_state(site.bus, review_id).state == "approved"
    assert 'href="./activity"' in viewer.read("") and 'href="./activity"' not in sales.read("")


def test_long_lists_of_reviews_follow_page_by_page(agent, source, reviewer):
    held = agent.publish_batch([refund(order=number) for number in range(110)])

    def listed(view):
        first = reviewer.read("reviews", source=source, view=view)
        second = reviewer.read(html.unescape(re.search(r'rel="next" href="([^"]+)"', first)[1]))
        return sorted(re.findall(r'id="review-(\w+)"', first + second))

    assert listed("") == sorted(each.review_id for each in held)
    assert "rejected=110" in reviewer.post(f"reviews?source={source}", all="1").headers["location"]
    assert listed("decided") == sorted(each.review_id for each in held)


def test_an_agent_that_holds_half_of_a_cap_is_named(site, source, admin):
    site.bus.set_limits(review_entries=count_waiting_reviews(site.bus) * 2 + 20)
    try:
        with Producer(site.bus.url, namespace=site.bus.namespace, source=source, timeout=30) as agent:
            wait_until(lambda: agent.publish(refund(order=os.urandom(4).hex())).status == "blocked")
        assert f"{source} noisy" in text_of(admin.read("agents"))
        assert "Reviews are at" in text_of(admin.read("agents")) and f"{source} holds" in text_of(
            admin.read("")
        )
    finally:
        admin.post(f"reviews?source={source}", all="1")
        site.bus.set_limits(review_entries=Limits().review_entries)


def test_each_count_of_an_agents_stops_opens_as_many_results(site, agent, source, reviewer):
    for number, approve in enumerate((True, False, False)):
        decide(site.bus, agent.publish(refund(order=number)).review_id, approve=approve, by="on-call")
    links = re.findall(r'href="(results[^"]+status[^"]+)">(\d+) (\w+)', reviewer.read("agents", text=source))
    counts = {
        kind: (int(count), len(rows(reviewer.read(html.unescape(link))))) for link, count, kind in links
    }
    assert counts == {"held": (3, 3), "blocked": (2, 2)}
