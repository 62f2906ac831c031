import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from hookbus import Event
from hookbus.access.sign_in import sign_in_link
from hookbus.access.tokens import revoke_tokens
from hookbus.bus.freezes import freezes, unfreeze
from hookbus.bus.reviews import review_state
from tests.console.visitors import hostile_pages, letter_page, refund
from tests.support import wait_until
from tests.support.reviews import decide

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "color_scheme": "dark"}


def test_approving_on_a_phone_lets_the_waiting_agent_go_on(open_console, agent, source):
    page = open_console("reviewer", **PHONE)
    page.get_by_role("navigation").get_by_role("link", name="Reviews").click()
    expect(page.get_by_role("heading", name="Reviews")).to_be_visible()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(agent.publish, refund(order="A-1"), review_wait=90)
        page.get_by_role("link", name=source).click()  # it appears with no reload
        expect(page.locator(".data").first).to_contain_text("A-1")
        page.get_by_label("Note for the agent").fill("Only this once")
        assert not waiting.done()
        page.get_by_role("button", name="Approve").click()
        verdict = waiting.result(60)
    assert verdict.status == "allowed" and "Only this once" in verdict.reason
    expect(page.get_by_role("status")).to_contain_text(f"Approved by {page.name}")
    assert agent.publish(refund(order="A-1")).status == "pending"


def test_the_link_leaves_its_secret_in_no_address_and_no_history(site, open_console):
    page, asked = open_console("admin", signed_in=False), []
    page.on("request", lambda ask: asked.append(ask.url.partition("#")[0]))
    page.goto(link := sign_in_link(site.bus, site.url, by="tests"))
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    history = page.evaluate("navigation.entries().map((entry) => entry.url)")
    assert history and link.partition("#")[2] not in repr([asked, history])

    late = open_console("admin", signed_in=False)
    late.goto(link)
    expect(late.get_by_role("alert")).to_contain_text("used already")


@pytest.mark.parametrize("has_script", [True, False])
def test_a_link_to_a_review_leads_through_the_form_to_the_decision(site, open_console, agent, has_script):
    review_id = agent.publish(refund()).review_id
    page = open_console("reviewer", signed_in=False, **{} if has_script else {"java_script_enabled": False})
    page.goto(f"reviews/{review_id}")
    page.get_by_label("token").fill(page.token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("status")).to_contain_text("Rejected by")
    assert review_state(site.bus, review_id).state == "rejected"


def test_an_open_page_notices_another_persons_decision_and_its_own_revocation(site, open_console, agent):
    review_id, page = agent.publish(refund()).review_id, open_console("reviewer")
    page.goto(f"reviews/{review_id}")
    decide(site.bus, review_id, approve=False, by="on-call")
    expect(page.get_by_role("status")).to_contain_text("Rejected by on-call")
    expect(page.get_by_role("button", name="Approve")).to_be_hidden()
    revoke_tokens(site.bus, page.name, by="tests")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_an_admin_freezes_and_drops_where_a_reviewer_has_no_button(site, open_console, page, agent):
    letter = letter_page(site.bus, failed := agent.publish(Event("sync")))
    reviewer, admin = open_console("reviewer"), page
    for address in (letter, "freeze", "agents"):
        reviewer.goto(address)
        expect(reviewer.locator("main form[method=post]")).to_have_count(0)

    admin.goto(letter)
    admin.get_by_role("button", name="Drop").click()
    admin.get_by_role("dialog").get_by_role("button", name="Drop").click()
    expect(admin.get_by_role("status")).to_contain_text("dropped")
    assert letter_page(site.bus, failed) is None

    admin.goto("freeze")
    admin.get_by_role("button", name="Freeze all agents").click()
    admin.get_by_role("dialog").get_by_label("Reason").fill("A drill")
    try:
        admin.get_by_role("dialog").get_by_role("button", name="Freeze all agents").click()
        wait_until(lambda: "A drill" in (agent.publish(Event("tick")).reason or ""))
        admin.get_by_role("button", name="Unfreeze").click()
        admin.get_by_role("dialog").get_by_role("button", name="Unfreeze").click()
        expect(admin.get_by_role("status")).to_contain_text("is lifted")
        wait_until(lambda: not agent.publish(Event("tick")).blocked)
    finally:
        unfreeze(site.bus, None, by="tests")


def test_hostile_text_stays_text_and_no_page_is_wider_than_the_screen(site, page):
    for number, address in enumerate(hostile_pages(site)):
        page.goto(address or ".")
        assert page.locator("main img, main script").count() == 0, address
        for width in (320, 1140) if number % 2 else (1140, 320):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (address, width)
        if address.startswith("reviews/"):
            call = page.locator(".data").first
            expect(call).to_contain_text("<script>alert(1)</script>{{7*7}}U+001B[31m =SUM(A1)U+202E")
            for value in call.locator(".value, .diff").all():
                assert value.evaluate(
                    "box => box.scrollWidth <= box.clientWidth + 1"
                )  # none of it is cut off


def test_a_review_can_be_found_and_approved_by_keyboard_alone(site, open_console, agent, source):
    review_id, page = agent.publish(refund()).review_id, open_console("reviewer")

    def press(*keys, reaching):
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_url(re.compile(reaching))

    press("g", "i", reaching="reviews$")
    press("/", reaching="results")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type(source)
    press("Enter", reaching="text=")
    press("j", "Enter", reaching=r"results/\d")
    press("u", reaching=f"results.text={source}")
    press("g", "i", reaching="reviews$")
    press(*"j" * page.locator("a.row").count(), "Enter", reaching=review_id)
    press("?", reaching=review_id)
    expect(page.get_by_role("dialog", name="Keyboard")).to_be_visible()
    press("Escape", "n", *"ok", "Tab", "Tab", "Tab", "Enter", reaching=review_id)
    expect(page.get_by_role("status")).to_contain_text("Approved by")
    assert review_state(site.bus, review_id).note == "ok"


def test_live_results_keep_the_focus_can_be_paused_and_say_when_they_are_stale(open_console, agent, source):
    agent.publish(Event("first"))
    page = open_console("reviewer")
    page.goto(f"results?source={source}")
    page.keyboard.press("j")
    agent.publish(Event("second"))
    expect(page.locator("a.row")).to_have_count(2)
    expect(page.locator("a.row:focus")).to_contain_text("first")

    page.keyboard.press("p")
    title = page.title()
    agent.publish(refund())
    expect(page).not_to_have_title(title)  # the count of reviews shows that it has looked since
    assert page.locator("a.row").count() == 2
    page.keyboard.press("p")
    expect(page.locator("a.row")).to_have_count(3)

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_server_on_another_port_can_act_neither_through_the_browser_nor_with_its_cookie(site, open_console):
    page, cookies = open_console("admin"), []
    form = {"form_key": page.locator("[name=form_key]").first.input_value(), "all": "1"}
    fields = "".join(f"<input name={name} value={value}>" for name, value in form.items())

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["cookie"])
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f"<form method=post action={site.url}/console/freeze>{fields}<button>".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/console/")
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("came from another site")
        neighbour.shutdown()
    answer = site.gateway.client().post("/console/freeze", data=form, headers={"cookie": cookies[0]})
    assert "hb_" in cookies[0] and "sign-in" in answer.headers["location"]
    assert freezes(site.bus) == []
