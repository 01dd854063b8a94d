"""Who gets into the console, and what each role can change."""

import pytest

from tests.support.console import PASSWORD, words
from tests.support.stage import SHOP, failure
from x402_trust import Owner, PaymentRequiredError, Settings

pytestmark = pytest.mark.usefixtures("shop")

DOUBTFUL = "https://rain.example.com/forecast"
PAGES = ("/", "/purchases", "/purchases.csv", "/purchases/1", "/sellers", "/agents", "/jobs", "/audit", "/wallet")
CONTROLS = ("freezes", "budgets", "agents", "approvals", "withdrawals", "audit")


def is_signed_out(visitor):
    return visitor.get("/").url.path == "/sign-in"


def every_form(question):
    """Each form that changes something, filled in so that the owner's would succeed."""
    return {
        f"/questions/{question}": {"choice": "once"},
        "/freeze": {},
        "/agents/ann/freeze": {},
        "/unfreeze": {},
        "/agents/ann/unfreeze": {},
        "/budget": {"daily": "9"},
        "/new-agent": {"name": "bob", "daily": "9"},
        "/agents/ann": {"daily": "9"},
        "/agents/ann/rotate": {},
        "/agents/ann/remove": {},
        "/wallet": {},
        "/withdrawal": {"to": "0x" + "11" * 20, "amount": "0.01"},
        "/withdrawal/send": {"to": "0x" + "11" * 20, "units": "10000", "key": "k", "password": PASSWORD},
    }


@pytest.fixture
def forms(stage, cli):
    cli("agents", "add", "ann", "--daily-usd", "1")
    return every_form(failure(PaymentRequiredError, stage.buyer().fetch, url=DOUBTFUL).approval.id)


def controls(stage):
    return [stage.rows(table) for table in CONTROLS]


def test_nothing_is_shown_or_changed_before_a_sign_in(stage, visitor, forms):
    stranger, before = visitor(), controls(stage)

    assert {stranger.get(page).url.path for page in PAGES} == {"/sign-in"}
    assert {stranger.post(action, data=fields).url.path for action, fields in forms.items()} == {"/sign-in"}
    assert controls(stage) == before


def test_no_token_of_an_agent_or_a_server_opens_it(stage, cli, console):
    token = cli("agents", "add", "ann", "--daily-usd", "1").out.strip()
    agent = console(http_token="the servers' token")()

    for secret in (token, "the servers' token", ""):
        assert agent.sign_in(secret).status_code == 400
        assert agent.get("/", headers={"Authorization": f"Bearer {token}"}).url.path == "/sign-in"


def test_a_password_that_is_also_the_clients_token_is_ignored():
    settings = Settings(console_password=PASSWORD, http_token=PASSWORD)

    assert (settings.console_password, len(settings.warnings), PASSWORD in repr(settings)) == (None, 1, False)


def test_five_wrong_passwords_stop_all_guessing_for_a_minute_but_not_an_operator(cli, clock, visitor):
    token = cli("operators", "add", "vera", "--role", "viewer").out.strip()
    assert [visitor().sign_in(f"guess {n}").status_code for n in range(6)] == [400] * 5 + [429]

    refused = visitor().sign_in()
    assert (refused.status_code, refused.headers["retry-after"], refused.cookies) == (429, "60", {})
    assert visitor().sign_in(token).url.path == "/"
    clock.jump(61)
    assert visitor().sign_in().url.path == "/"


def test_a_session_ends_with_time_with_signing_out_and_with_its_operator(cli, clock, visitor):
    token = cli("operators", "add", "vera", "--role", "viewer").out.strip()
    staying, leaving, operator = visitor(), visitor(), visitor()
    for each, secret in ((staying, PASSWORD), (leaving, PASSWORD), (operator, token)):
        each.sign_in(secret)
    stolen = dict(leaving.cookies)

    leaving.submit("/", "/sign-out")
    leaving.cookies.update(stolen)
    cli("operators", "remove", "vera")
    cli("operators", "add", "vera", "--role", "approver")

    assert list(map(is_signed_out, (staying, leaving, operator))) == [False, True, True]
    staying.cookies = dict(staying.cookies)
    clock.jump(12 * 3600 + 1)
    assert is_signed_out(staying)


@pytest.mark.parametrize(("role", "allowed"), [("viewer", 0), ("approver", 3)])
def test_a_viewer_changes_nothing_and_an_approver_only_answers_and_freezes(stage, visitor, forms, role, allowed):
    with Owner(stage.settings()) as program:
        (operator := visitor()).sign_in(program.add_operator("vera", role=role))
        secret, changes = operator.forms("/")["/sign-out"], len(program.audit())
        offered = {action for page in (*PAGES, next(iter(forms))) for action in operator.forms(page)}

        statuses = [operator.post(action, data=secret | fields).status_code for action, fields in forms.items()]

        assert statuses == [200] * allowed + [403] * (len(forms) - allowed)
        assert [entry.by.partition(",")[0] for entry in program.audit()[:-changes]] == ["vera at the console"] * allowed
    assert offered - {"/sign-out", "/budget"} == set(list(forms)[:allowed])
    assert all(operator.get(page).status_code == 200 for page in PAGES)


def test_an_approver_cannot_answer_what_needs_the_owner(stage, cli, visitor, forms):
    (approver := visitor()).sign_in(cli("operators", "add", "abe", "--role", "approver").out.strip())
    stage.alter("UPDATE approvals SET reasons = ?", '{"payee_on_another_chain": "The payee differs."}')
    question = next(iter(forms))

    refused = approver.post(question, data=approver.forms("/")["/sign-out"] | {"choice": "once"})

    assert (refused.status_code, stage.rows("approvals")[0]["status"]) == (403, "pending")
    assert "Approve once" not in approver.read(question)


def test_another_site_can_post_no_form(stage, owner, visitor, forms):
    (other := visitor()).sign_in()
    own, before = owner.forms("/")["/sign-out"], controls(stage)
    tries = [
        ({}, {}),
        (other.forms("/")["/sign-out"], {}),
        *((own, {"Origin": site}) for site in ("https://evil.example.com", "null", "http://127.0.0.1:1")),
    ]

    for action, fields in forms.items():
        assert {owner.post(action, data=fields | secret, headers=sent).status_code for secret, sent in tries} == {403}
    assert controls(stage) == before


def test_it_answers_only_to_its_own_names(console):
    guest = console(console_url="https://Console.example.com/")()

    def status(host):
        return guest.get("/sign-in", headers={"Host": host}).status_code

    assert [status(host) for host in ("localhost:9", "[::1]:9", "console.example.com")] == [200] * 3
    assert [status(host) for host in ("evil.example.com", "127.0.0.1.evil.example.com", "a@127.0.0.1", "")] == [421] * 4
    proxied = {"Host": "console.example.com", "Origin": "https://console.example.com"}
    cookie = guest.post("/sign-in", data={"password": PASSWORD}, headers=proxied, follow_redirects=False)
    assert all(word in cookie.headers["set-cookie"] for word in ("Secure", "HttpOnly", "SameSite=lax"))


@pytest.mark.parametrize(
    "place", ["//evil.example.com", "https://evil.example.com", "/\\evil.example.com", "/a\r\nX: y"]
)
def test_a_sign_in_leads_to_no_other_site(visitor, place):
    signed_in = visitor().post("/sign-in", data={"password": PASSWORD, "next": place}, follow_redirects=False)

    assert signed_in.headers["location"] == "/"


def test_no_page_can_be_framed_or_shows_a_secret(stage, owner):
    stage.buyer().fetch(SHOP)

    for page in (*PAGES, "/sign-in", "/missing", "/purchases/2/receipt", "/static/console.css"):
        response = owner.get(page)
        assert response.headers["x-frame-options"] == "DENY"
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert stage.private_key not in response.text.lower() and PASSWORD not in response.text


def test_bad_requests_get_a_clear_refusal(owner):
    assert owner.post("/budget", data={"daily": "9" * 20_000}).status_code == 413
    assert owner.post("/budget", content=iter([b"daily=9"])).status_code == 413
    for page in ("/purchases/x", "/purchases/" + "9" * 30, "/questions/%00", "/agents/%00", "/audit?offset=-1", "/%ff"):
        response = owner.get(page)
        assert (response.status_code, "That did not work" in words(response)) == (404, True), page


@pytest.mark.parametrize(
    "arguments", [["add", "vera", "--role", "owner"], ["add", "a b", "--role", "viewer"], ["remove", "x"]]
)
def test_a_bad_operators_command_changes_nothing(cli, arguments):
    assert cli("operators", *arguments).code == 2
    assert cli("operators", "list", "--json").json == {"operators": []}
