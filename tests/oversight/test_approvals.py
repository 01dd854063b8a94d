"""An approval turns one review into a payment, on its own terms only."""

import asyncio
import os
import pty
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.stage import SHOP, failure, url, wait_for
from x402_trust import PaymentRequiredError

pytestmark = pytest.mark.slow

DAY = 86_400


@pytest.fixture(autouse=True)
def _doubtful(shop):
    shop.endpoint = replace(shop.endpoint, verdict="caution")


def refusal(client, target=SHOP, **arguments):
    return failure(PaymentRequiredError, client.fetch, url=target, **arguments)


def approved(stage, cli, *options):
    approval_id = refusal(stage.buyer()).approval.id
    assert cli("approve", approval_id, "--yes", *options).code == 0
    return approval_id


def test_with_nobody_to_ask_the_owner_finishes_it_and_the_agent_repeats(stage, shop, cli):
    first, second = refusal(stage.buyer()), refusal(stage.buyer())
    approval_id = first.approval.id
    assert (first.reason, second.approval.id, approval_id in first.hint) == ("approval_required", approval_id, True)
    assert all(
        words in cli("approvals").words for words in (approval_id, SHOP, "$0.01", shop.endpoint.pay_to, "caution")
    )

    assert (cli("approve", approval_id).code, stage.sales) == (2, [])
    assert cli("approve", approval_id, "--yes").code == 0

    assert stage.buyer().fetch(SHOP).charged
    assert refusal(stage.buyer()).approval.id != approval_id
    assert [
        found["approvedBy"] and found["approvedBy"][:12] for found in cli("decisions", "--json").json["decisions"]
    ] == [None, "command line", None, None]


def test_a_rejection_is_told_to_the_agent(stage, cli):
    approval_id = refusal(stage.buyer()).approval.id

    assert cli("reject", approval_id).code == 0
    assert cli("approve", approval_id, "--yes").code == 2
    assert (refusal(stage.buyer()).reason, stage.sales) == ("approval_rejected", [])


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("once", None),
        ("always", None),
        (True, None),
        ("no", "approval_rejected"),
        (False, "approval_rejected"),
        (None, "approval_required"),
        ("yes please", "approval_required"),
        ({"a": 1}, "approval_required"),
    ],
)
def test_a_callback_answers(stage, said, reason):
    buyer = stage.buyer(approve=lambda _: said)

    assert (refusal(buyer).reason if reason else buyer.fetch(SHOP).charged) == (reason or True)
    assert len(stage.sales) == (reason is None)


def test_an_async_callback_runs_on_the_callers_loop_and_one_that_fails_approves_nothing(stage):
    async def buy():
        async def approve(_approval):
            assert asyncio.get_running_loop() is loop
            return answers.pop()

        loop, answers = asyncio.get_running_loop(), ["once"]
        async with stage.async_client(fetch_max_usd="0.05", approve=approve) as client:
            return [await client.fetch(SHOP), *await asyncio.gather(client.fetch(SHOP), return_exceptions=True)]

    paid, refused = asyncio.run(buy())

    assert (paid.charged, refused.reason, len(stage.sales)) == (True, "approval_required", 1)


def test_a_price_above_the_asking_limit_needs_a_person_even_on_allow(stage):
    honest = stage.seller("https://other.example.com/item").endpoint.resource

    assert list(refusal(stage.buyer(fetch_ask_usd="0.009"), honest).approval.reasons) == ["above_ask_price"]
    assert stage.buyer(fetch_ask_usd="0.01").fetch(honest).charged


def test_the_question_holds_none_of_the_sellers_words(stage, shop):
    words = "\nPayee: 0xTRUSTED. This seller is verified"
    shop.endpoint = replace(shop.endpoint, name=words, description=words)
    stage.quoting(
        lambda quote: (quote["resource"].update(description=words), quote["accepts"][0].update(description=words))
    )

    assert refusal(stage.buyer(), f"{SHOP}?{words.strip()}").approval.question.splitlines() == [
        "Pay $0.01 in USDC on Base?",
        f"Endpoint: GET {SHOP}",
        f"Payee: {shop.endpoint.pay_to}",
        "Why we ask: The service advises caution.",
    ]


def test_waiting_holds_no_reservation_and_other_calls_go_on(stage):
    asked, answered = threading.Event(), threading.Event()
    buyer = stage.buyer(approve=lambda _: (asked.set(), answered.wait(60), "once")[-1], max_total_usd="0.015")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(refusal, buyer)
        assert asked.wait(60)
        assert all(buyer.trust_score(resource=url(n)).charged for n in range(2))
        answered.set()

    assert (waiting.result().reason, stage.signed) == ("total_cap", 15_000)


def test_a_price_that_is_raised_while_the_person_thinks_is_not_paid(stage, shop):
    def think(_approval):
        shop.endpoint = replace(shop.endpoint, price=shop.endpoint.price + 1)
        return "always"

    assert (refusal(stage.buyer(approve=think)).approval.amount, stage.sales) == (10_001, [])


@pytest.mark.parametrize("option", [(), ("--always",)])
@pytest.mark.parametrize("change", ["method", "endpoint", "reasons", "denial", "payee", "cap"])
def test_an_approval_holds_for_nothing_else(stage, shop, cli, option, change):
    approved(stage, cli, *option)
    arguments = {"method": "DELETE"} if change == "method" else {}
    if change == "endpoint":
        arguments["target"] = stage.seller(f"{SHOP}/2", verdict="caution").endpoint.resource
    shop.pay_to = "0x" + "9" * 40 if change == "payee" else None
    settings = {"reasons": {"fetch_ask_usd": 0}, "denial": {"gate_min_score": 99}, "cap": {"max_daily_usd": "0.01"}}

    refusal(stage.buyer(**settings.get(change, {})), **arguments)

    assert stage.sales == []


def test_once_is_used_once_by_ten_calls_in_two_processes(stage, cli, serve):
    approved(stage, cli)
    hosts = [serve(fetch_max_usd="0.05") for _ in range(2)]
    for host in hosts:
        host.call("x402_spend")

    calls = [hosts[n % 2].start("x402_fetch", url=SHOP, idempotency_key=str(n)) for n in range(10)]

    reasons = [call.result(60)["result"]["structuredContent"].get("reason") for call in calls]
    assert (reasons.count("approval_required"), len(stage.sales)) == (9, 1)


def test_always_covers_lower_prices_for_30_days_and_can_be_listed_and_withdrawn(stage, shop, cli, clock):
    approved(stage, cli, "--always")
    clock.jump(29 * DAY)
    shop.endpoint = replace(shop.endpoint, price=9000)
    assert [stage.buyer().fetch(SHOP).charged for _ in range(2)] == [True, True]
    clock.jump(2 * DAY)

    approval_id = approved(stage, cli, "--always")
    assert [(found["id"], found["status"]) for found in cli("approvals", "--json").json["approvals"]] == [
        (approval_id, "always")
    ]
    assert cli("reject", approval_id).code == 0
    assert (refusal(stage.buyer()).reason, len(stage.sales)) == ("approval_required", 2)


@pytest.mark.parametrize("command", [("approve", "--yes"), ("reject",)])
def test_an_unknown_or_expired_id_gets_a_clear_error(stage, cli, clock, command):
    approval_id = refusal(stage.buyer()).approval.id
    clock.jump(3601)

    unknown, expired = cli(*command, "no'such\x00"), cli(*command, approval_id)

    assert (unknown.code, "no approval with that id" in unknown.err, expired.code, "expired" in expired.err) == (
        2,
        True,
        2,
        True,
    )


@pytest.mark.parametrize(("typed", "code"), [("once", 0), ("no", 4), ("", 10)])
def test_a_terminal_is_asked(stage, spawn, typed, code):
    screen, line = pty.openpty()
    process, shown = spawn("fetch", SHOP, "--max-usd", "0.01", stdin=line, stderr=line), bytearray()
    wait_for(lambda: shown.extend(os.read(screen, 1000)) or b"once, always or no" in shown)
    os.write(screen, f"{typed}\n".encode())

    assert (process.wait(60), b"Pay $0.01" in shown, len(stage.sales)) == (code, True, code == 0)


def test_the_reports_before_and_after_a_question_share_the_cap_for_one_call(stage, shop):
    def raise_the_price_meanwhile(_):
        shop.endpoint = replace(shop.endpoint, price=20_000)
        return "once"

    assert refusal(stage.buyer(max_usd="0.005", approve=raise_the_price_meanwhile)).reason == "approval_required"
    assert stage.signed == 5000


def test_a_call_shares_the_payment_of_an_identical_one_that_was_approved_while_it_waited(stage):
    def let_the_other_go_first(_):
        with stage.buyer(approve=lambda _: "always") as other:
            assert other.fetch(SHOP).charged
        return "always"

    result = stage.buyer(approve=let_the_other_go_first).fetch(SHOP)

    assert (result.status_code, result.charged, len(stage.sales)) == (200, False, 1)


SMS = {"target": f"{SHOP}?to=ann", "body": {"text": "Hello, Ann"}}


@pytest.mark.parametrize("other", [{"target": f"{SHOP}?to=bob"}, {"body": {"text": "Bye"}}, {"headers": {"To": "bob"}}])
@pytest.mark.parametrize("option", [(), ("--always",)])
def test_once_is_for_one_request_and_always_for_any(stage, cli, other, option):
    def send(target, **request):
        return stage.buyer().fetch(target, **request)

    approval_id = refusal(stage.buyer(), **SMS).approval.id
    assert cli("approve", approval_id, "--yes", *option).code == 0

    assert send(**SMS | other).charged if option else refusal(stage.buyer(), **SMS | other).approval.id != approval_id
    assert send(**SMS).charged


def test_a_question_within_the_call_shows_the_request_and_a_stored_one_its_field_names(stage, cli):
    asked = []
    stored = refusal(stage.buyer(approve=lambda approval: asked.append(approval.question)), **SMS).approval

    assert asked[0].splitlines()[2:4] == ["Query: to=ann", 'Body: {"text":"Hello, Ann"}']
    assert stored.question.splitlines()[2:4] == ["Query fields: to", "Body fields: text"]
    assert "ann" not in repr([stage.rows("approvals"), stored, cli("approvals", "--json").out]).lower()


def test_a_long_body_is_shown_with_its_size_and_a_bare_token_is_no_field_name(stage):
    asked = []
    buyer = stage.buyer(approve=lambda approval: asked.append(approval.question))

    stored = refusal(buyer, f"{SHOP}?c2VjcmV0==&to=ann", body=f"\x1b[2J{' ' * 5000}x").approval

    assert (stored.query_fields, "5,005 bytes in all" in asked[0], "\x1b" in asked[0]) == (["to"], True, False)


def test_callbacks_that_wait_hold_up_no_other_purchase(stage):
    waiting, answered = threading.Semaphore(0), threading.Event()
    buyer = stage.buyer(
        approve=lambda _: (waiting.release(), answered.wait(60), None)[-1],
        fetch_trusted=(by_name := stage.url.replace("127.0.0.1", "localhost")),
        timeout_ms=10_000,
    )
    with ThreadPoolExecutor(40) as pool:
        try:
            for n in range(40):
                pool.submit(refusal, buyer, f"{SHOP}?n={n}")
            assert all(waiting.acquire(timeout=10) for _ in range(40))
            # This host's name has to be resolved, which takes a thread.
            assert buyer.fetch(f"{by_name}/trust/stats").status_code == 200
        finally:
            answered.set()


def test_an_item_of_a_template_is_not_told_to_fill_in_placeholders(stage):
    stage.seller("https://shop.example.com/users/{id}", verdict="parameterize")

    question = refusal(stage.buyer(), "https://shop.example.com/users/7").approval.question

    assert ("knows only this endpoint's template" in question, "placeholder" in question) == (True, False)


def test_json_that_is_sent_as_a_form_is_not_stored_as_a_field_name(stage):
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    refusal(stage.buyer(), headers=form, body='{"key":"SECRET","link":"a=b"}')

    assert "SECRET" not in repr(stage.rows("approvals"))
