import pytest

from hookbus.access import sign_in as sign_ins
from hookbus.access.tokens import find_token, list_tokens, revoke_tokens
from hookbus.bus.bus import Bus
from hookbus.bus.freezes import freezes
from hookbus.errors import ConfigError
from hookbus.gateway.console.routes import routes
from tests.console.visitors import Visitor
from tests.support import RedisServer
from tests.support.gateways import start_gateway

OPEN_TO_ALL = ("/", "/console", "/console/sign-in", "/console/static/{name}")


def is_signed_in(client):
    return client.get("/console/reviews").status_code == 200


def use_link(site, link):
    client = site.gateway.client()
    client.post("/console/sign-in", data={"link": link.partition("#")[2]})
    return client


def test_every_page_and_form_sends_a_stranger_to_sign_in(site):
    stranger = site.gateway.client()
    for route in routes:
        if route.path not in OPEN_TO_ALL:
            answer = stranger.request(route.method, route.path.replace("{", "").replace("}", ""))
            assert answer.status_code == 303 and answer.next_request.url.path == "/console/sign-in"


def test_a_link_signs_in_once_and_lapses(site):
    link = sign_ins.sign_in_link(site.bus, site.url, by="tests")
    assert link.startswith(f"{site.url}/console/sign-in#")
    key = sign_ins._key(site.bus, "link", secret := link.partition("#")[2])
    assert 0 < site.bus.redis.ttl(key) <= 15 * 60
    assert site.gateway.client(secret).get("/api/reviews").status_code == 401
    assert not is_signed_in(site.gateway.client(cookies={f"hookbus-{site.bus.namespace}": secret}))
    assert is_signed_in(use_link(site, link))
    assert not is_signed_in(use_link(site, link))
    assert secret not in site.gateway.log_path.read_text()


def test_links_share_one_local_admin_and_none_is_made_for_an_agent(site, source):
    for _ in range(2):
        sign_ins.sign_in_link(site.bus, site.url, by="tests")
    assert [token.role for token in list_tokens(site.bus) if token.name == "local-admin"] == ["admin"]
    site.gateway.token(source)
    with pytest.raises(ConfigError, match="an agent's token"):
        sign_ins.sign_in_link(site.bus, site.url, source, by="tests")


def test_an_agents_token_or_a_wrong_one_does_not_sign_in(site):
    for token, why in (
        (site.gateway.token(), "an agent&#39;s token"),
        ("hb_wrong", "unknown or was revoked"),
    ):
        answer = site.gateway.client().post("/console/sign-in", data={"token": token})
        assert answer.status_code == 403 and why in answer.text
        assert "set-cookie" not in answer.headers and token not in answer.text


def test_the_cookie_is_no_token_and_opens_no_route_of_the_api(site):
    admin = Visitor(site.gateway, "admin")
    cookie = admin.welcome.headers["set-cookie"]
    assert admin.token not in cookie and "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert admin.client.get("/api/reviews", headers={"cookie": cookie.partition(";")[0]}).status_code == 401


def test_behind_a_proxy_with_tls_the_cookie_is_secure(site):
    headers = {"host": "hookbus.example.com", "origin": "https://hookbus.example.com"}
    form = {"token": site.gateway.token(role="reviewer")}
    assert (
        "Secure"
        in site.gateway.client().post("/console/sign-in", data=form, headers=headers).headers["set-cookie"]
    )


def test_revoking_a_token_ends_its_sessions_and_links(site):
    reviewer = Visitor(site.gateway, "reviewer")
    link = sign_ins.sign_in_link(site.bus, site.url, reviewer.name, by="tests")
    revoke_tokens(site.bus, reviewer.name, by="tests")
    assert not is_signed_in(reviewer.client) and not is_signed_in(use_link(site, link))


def test_a_session_holds_on_another_gateway_until_it_signs_out(site, tmp_path):
    reviewer = Visitor(site.gateway, "reviewer")
    with start_gateway(site.bus, tmp_path) as other:
        elsewhere = other.client(cookies=dict(reviewer.client.cookies))
        assert is_signed_in(elsewhere)
        reviewer.post("sign-out")
        assert not is_signed_in(elsewhere)


def test_a_tokens_sessions_do_not_pile_up(site):
    token = find_token(site.bus, site.gateway.token(role="reviewer"))
    issued = [sign_ins.create_sign_in(site.bus, "session", token) for _ in range(sign_ins.MOST_SIGN_INS + 2)]
    assert [sign_ins.signed_in_token(site.bus, "session", each) for each in issued[:3]] == [None, None, token]


@pytest.mark.parametrize(
    "forged",
    [
        {"headers": {"sec-fetch-site": "cross-site"}},
        {"headers": {"sec-fetch-site": "same-site"}},
        {"headers": {"origin": "http://127.0.0.1:3000"}},
        {"headers": {"origin": "null"}},
        {"form_key": ""},
        {"form_key": "ü" * 64},
    ],
)
def test_a_form_from_elsewhere_does_nothing(site, source, forged):
    assert Visitor(site.gateway, "admin").post("freeze", source=source, **forged).status_code == 403
    assert source not in [each.source for each in freezes(site.bus)]


def test_another_site_cannot_sign_a_browser_in(site):
    form, headers = {"token": site.gateway.token(role="admin")}, {"sec-fetch-site": "cross-site"}
    assert site.gateway.client().post("/console/sign-in", data=form, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/console/results?text=a%20b", "/console/results?text=a%20b"),
        *(
            (each, "/console/")
            for each in ("//example.com", "https://example.com/console/a", "/console/a\nb")
        ),
    ],
)
def test_signing_in_leads_only_to_the_console(site, wanted, reached):
    assert (
        Visitor(site.gateway, "reviewer", next=wanted).welcome.next_request.url.raw_path.decode() == reached
    )


def test_in_an_outage_a_page_says_so_and_not_where_redis_is(tmp_path):
    with RedisServer(tmp_path) as server, Bus(server.url) as bus, start_gateway(bus, tmp_path) as gateway:
        reviewer = Visitor(gateway, "reviewer")
        assert "No worker runs" in reviewer.read("")
        for page, words in {"": "No events", "results": "No results yet", "hooks": "No hooks"}.items():
            assert words in reviewer.read(page)
        server.stop()
        answer = reviewer.get("")
        assert answer.status_code == 503 and "The bus does not answer" in answer.text
        assert str(server.port) not in answer.text
