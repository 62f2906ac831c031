"""The gateway and the console under a path prefix."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hookbus import Event, Producer
from tests.gateway.calls import REFUND, waiting_review_of
from tests.support import wait_until
from tests.support.nginx import BARE, behind_nginx

pytestmark = pytest.mark.servers


@pytest.fixture(params=[None, BARE], ids=["as in the docs", "bare"])
def url(request, gateway, tmp_path):
    with behind_nginx(gateway, tmp_path, request.param) as url:
        yield url


def test_an_agent_waits_for_a_review_that_an_operator_approves(
    url, gateway, token, source, reviewer, command
):
    with Producer(url, token=token, timeout=30) as agent, ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.publish, Event("before_tool_call", REFUND), review_wait=60)
        review_id = wait_until(lambda: waiting_review_of(reviewer, source))
        assert [each.status for each in agent.publish_batch([Event("ping"), Event("ping")])] == [
            "allowed"
        ] * 2

        command("reviews", "approve", review_id, "--url", url, token=gateway.token("cfo", "reviewer"))

        assert (waiting.result().status, waiting.result().decided_by) == ("allowed", "cfo")


def test_the_documented_block_lets_a_large_event_through(gateway, token, tmp_path):
    with behind_nginx(gateway, tmp_path) as url, Producer(url, token=token, timeout=30) as agent:
        assert agent.publish(Event("ping", {"text": "word " * 400_000})).status == "allowed"


def test_every_link_form_and_cookie_of_the_console_stays_under_the_prefix(url, gateway, agent, command):
    held = agent.post("/api/hook/publish", json={"event_name": "before_tool_call", "data": REFUND}).json()
    gateway.token("platform", "admin")
    place, _, secret = command("token", "link", "platform", "--gateway", url).stdout.strip().partition("#")
    with httpx.Client(follow_redirects=True, trust_env=False, verify=False) as browser:
        assert browser.get(f"{url}/").url == place
        overview = browser.post(place, data={"link": secret})
        assert (overview.url, [each.path for each in browser.cookies.jar]) == (
            f"{url}/console/",
            ["/hookbus/console"],
        )

        for page in (overview, browser.get(f"{url}/console/reviews/{held['review_id']}")):
            base = page.url.join(re.search(r'<base href="([^"]+)"', page.text)[1])
            for kind, link in set(re.findall(r'(?<!<base )(href|src|action)="([^"#]+)', page.text)):
                target = base.join(html.unescape(link))
                assert str(target).startswith(f"{url}/console/")
                assert kind == "action" or browser.get(target).status_code == 200

        form = {"form_key": re.search(r'name="form_key" value="(\w+)"', page.text)[1], "decision": "approve"}
        assert "Approved by <bdi>platform" in browser.post(page.url, data=form).text
        assert (browser.post(f"{url}/console/sign-out", data=form).url, len(browser.cookies)) == (place, 0)
