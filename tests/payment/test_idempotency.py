"""The same `idempotency_key` gives the same answer on every face, and never a second payment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stage import DROP, failure, once, settle_then, url
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError, X402TrustError

CAPS = {"max_usd": "0.20", "max_total_usd": "10"}
SUBJECTS = {"create": ("endpoint", url(1), url(2)), "renew": ("watch_id", "w_1", "w_2")}


@pytest.fixture(params=["library", "MCP", "command line"])
def face(request, stage):
    """`face(verb, subject, key)` gives the service's answer, or the error's reason."""

    def library(verb, subject, key):
        try:
            return getattr(client, f"watch_{verb}")(**{SUBJECTS[verb][0]: subject}, idempotency_key=key).raw
        except X402TrustError as error:
            return error.reason

    def mcp(verb, subject, key):
        arguments = {SUBJECTS[verb][0]: subject} | ({"idempotency_key": key} if key else {})
        document = host.call(f"x402_watch_{verb}", **arguments)
        return document.get("result") or document["reason"]

    def command_line(verb, subject, key):
        document = cli("watch", verb, subject, "--json", *(["--idempotency-key", key] if key else []), **CAPS).json
        return document.get("result") or document["reason"]

    client, cli = stage.client(**CAPS), request.getfixturevalue("cli")
    host = request.getfixturevalue("serve")(**CAPS) if request.param == "MCP" else None
    return {"library": library, "MCP": mcp, "command line": command_line}[request.param]


@pytest.fixture
def client(stage):
    return stage.client(**CAPS)


def test_a_key_buys_one_thing_once_and_a_call_without_it_buys_again(stage, face):
    for verb, (_, subject, other) in SUBJECTS.items():
        before = stage.signed
        first = face(verb, subject, f"{verb}-1")

        assert face(verb, subject, f"{verb}-1") == first
        assert face(verb, other, f"{verb}-1") == "idempotency_key_reused"
        assert stage.signed - before == 200_000

        more = [face(verb, subject, key) for key in (f"{verb}-2", None, None)]

        assert len({(answer["watch_id"], answer["expires_at"]) for answer in (first, *more)}) == 4
        assert face(verb, subject, f"{verb}-1") == first
        assert stage.signed - before == 800_000
    assert face("renew", "w_1", "create-1") == "idempotency_key_reused"


def test_a_second_watch_on_an_endpoint_names_the_first(stage, client, serve):
    first = client.watch_create(endpoint=url(1))
    elsewhere = client.watch_create(endpoint=url(2))
    second = client.watch_create(endpoint=url(1).replace("api", "API") + "/")
    third = serve(**CAPS).call("x402_watch_create", endpoint=url(1))

    assert first.warnings == elsewhere.warnings == ()
    for (warning,) in (second.warnings, third["warnings"]):
        assert f"already has a live watch, {first.data.watch_id}" in warning


def test_neither_a_repeat_nor_a_watch_that_has_ended_is_called_a_second_watch(client):
    client.watch_cancel(watch_id=client.watch_create(endpoint=url(1)).data.watch_id)

    assert [client.watch_create(endpoint=url(1), idempotency_key="k").warnings for _ in range(2)] == [(), ()]


@pytest.mark.parametrize("change", [{"events": ["delisting"]}, {"webhook_url": "https://hooks.example.com/b"}], ids=str)
def test_any_other_argument_is_another_call(stage, client, change):
    call = {"endpoint": url(1), "webhook_url": "https://hooks.example.com/a", "idempotency_key": "k"}
    client.watch_create(**call)

    assert failure(ArgumentError, client.watch_create, **call | change).reason == "idempotency_key_reused"
    assert stage.signed == 200_000


def test_clients_that_race_with_one_key_pay_once(stage):
    clients = [stage.client(**CAPS) for _ in range(4)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda client: client.watch_create(endpoint=url(1), idempotency_key="k"), clients))

    assert (len({result.data.watch_id for result in results}), stage.signed) == (1, 200_000)


def test_a_key_outlasts_a_restart_the_authorization_and_even_the_saved_answer(stage, client, clock):
    first = client.watch_renew(watch_id="w_1", idempotency_key="k")
    clock.jump(29 * 86_400)
    assert stage.client(**CAPS).watch_renew(watch_id="w_1", idempotency_key="k").raw == first.raw

    clock.jump(2 * 86_400)
    client.trust_score(resource=url(1))
    lost = failure(PaymentUnknownError, client.watch_renew, watch_id="w_1", idempotency_key="k")

    assert (lost.reason, stage.signed) == ("charged_answer_lost", 205_000)


def test_a_key_whose_answer_was_lost_never_pays_again(stage, client):
    stage.on_paid = once(settle_then(DROP))
    call = {"watch_id": "w_1", "idempotency_key": "k"}

    reasons = [failure(PaymentUnknownError, client.watch_renew, **call).reason for _ in range(3)]

    assert (reasons, stage.signed) == (["payment_outcome_unknown", *["charged_answer_lost"] * 2], 200_000)


def test_a_key_that_has_paid_nothing_is_not_used_up(stage, client, clock):
    call = {"watch_id": "w_1", "idempotency_key": "k"}
    assert failure(PaymentRequiredError, stage.client(max_usd="0.01").watch_renew, **call).reason == "call_cap"
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, client.watch_renew, **call)
    clock.jump(400)

    assert client.watch_renew(**call).charged
    assert [row["state"] for row in stage.rows()] == ["void", "settled"]


def test_a_call_that_failed_without_a_key_may_be_repeated_with_one(stage, client):
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, client.watch_renew, watch_id="w_1")

    first, again = (client.watch_renew(watch_id="w_1", idempotency_key="k") for _ in range(2))

    assert (again.raw, stage.signed) == (first.raw, 200_000)


def test_the_key_stays_out_of_requests_and_of_the_ledger(stage, client):
    client.watch_create(endpoint=url(1), idempotency_key="order-4711")

    assert "order-4711" not in repr((stage.seen, stage.rows(), stage.rows("answers")))
