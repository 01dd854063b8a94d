"""Many URLs for the least money."""

import threading
from decimal import Decimal

import pytest

from tests.support.host import payload
from tests.support.stage import DROP, Response, failure, once, url
from x402_trust import ArgumentError, PaymentRequiredError, PaymentUnknownError


def urls(count, start=0):
    return [url(n) for n in range(start, start + count)]


def bought(stage):
    return sorted(seen.target.removeprefix("/v1/x402-trust") for seen in stage.requests if seen.payment)


@pytest.mark.slow
def test_the_least_price_is_what_gets_signed_and_a_repeat_signs_nothing(stage, serve):
    host = serve(max_usd="1", max_total_usd="5")
    for count, units in {3: 15_000, 12: 55_000, 60: 245_000, 520: 590_000, 700: 900_000}.items():
        stage.seen.clear()
        resources = urls(count, start=1000 * count)

        first = host.call("x402_score_many", resources=resources)
        again = host.call("x402_score_many", resources=resources)

        assert stage.signed == units
        assert (first["costUsd"], again["costUsd"], again["charged"]) == (units / 1e6, 0, False)
        assert again["plan"]["cached"] == count
        assert max(map(len, host.lines)) < 3 * 32_000, "a line holds the result twice, once escaped"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "arguments", "reason"),
    [({}, {}, "call_cap"), ({"max_usd": "1"}, {"dry_run": True}, "dry_run"), ({"private_key": None}, {}, "no_wallet")],
)
def test_a_plan_that_is_not_bought_is_shown_with_its_price(stage, serve, settings, arguments, reason):
    result = serve(**settings).call("x402_score_many", resources=urls(12), **arguments)

    assert (result["paid"], result["reason"], result["plan"]["priceUsd"]) == (False, reason, 0.055)
    assert [(step["tier"], step["urls"]) for step in result["plan"]["steps"]] == [(10, 10), (None, 2)]
    assert stage.seen == []


def test_the_call_cap_holds_for_the_whole_plan_when_quotes_are_above_the_list(stage):
    stage.offer(amount="20000")

    scores = stage.client().score_many(resources=urls(5))

    assert stage.signed == 40_000
    assert (len(scores.rows), {row.reason for row in scores.missing}) == (2, {"call_cap"})


def test_duplicates_invalid_urls_and_saved_scores_are_not_paid_for(stage, client):
    client.trust_score(resource=url(1))
    stage.seen.clear()

    scores = client.score_many(resources=[url(2), "nope", url(1), url(2).replace("api", "API"), " ", url(0)])

    assert [(row.resource, row.cached) for row in scores.rows] == [(url(2), False), (url(1), True), (url(0), False)]
    assert [row.resource for row in scores.plan.invalid] == ["nope"]
    assert (scores.plan.duplicates, scores.cost_usd, stage.signed) == (1, Decimal("0.01"), 10_000)


def test_rows_come_in_the_caller_s_order_whatever_the_service_s(stage):
    stage.edit_answer = lambda answer: answer.get("results", []).reverse()

    scores = stage.client(max_usd="1").score_many(resources=urls(62))

    assert [row.resource for row in scores.rows] == [row.report.resource for row in scores.rows] == urls(62)


def test_bulk_only_makes_no_single_look_up(stage, client):
    client.score_many(resources=urls(3), bulk_only=True)

    assert bought(stage) == ["-bulk-10"]


def test_fresh_buys_anew(stage, client):
    client.score_many(resources=urls(2))
    client.score_many(resources=urls(2), fresh=True)

    assert stage.signed == 20_000


def test_one_failed_request_loses_no_other_and_a_repeat_buys_only_that(stage):
    client = stage.client(max_usd="1")
    stage.on_request = lambda seen, serve: Response(503, {}) if seen.target.endswith("-10") else serve()
    first = client.score_many(resources=urls(61))
    stage.on_request = None
    stage.seen.clear()

    second = client.score_many(resources=urls(61))

    assert len(first.rows) == 51
    assert [(row.resource, row.reason) for row in first.missing] == [(u, "service_unavailable") for u in urls(10, 50)]
    assert (len(second.rows), second.missing, bought(stage)) == (61, [], ["-bulk-10"])


def test_an_unknown_url_is_a_row_and_an_unanswered_one_is_missing(stage, client):
    def edit(answer):
        answer["results"][1:] = [{"resource": url(1), "found": False}]

    stage.edit_answer = edit

    scores = client.score_many(resources=urls(3), bulk_only=True)

    assert [row.found for row in scores.rows] == [True, False]
    assert [(row.resource, row.reason) for row in scores.missing] == [(url(2), "no_row")]


def test_requests_run_side_by_side_four_at_a_time(stage, client):
    together, waiting, most = threading.Barrier(4, timeout=30), [], []

    def meet(seen, serve):
        waiting.append(seen)
        most.append(len(waiting))
        together.wait()
        waiting.remove(seen)
        return serve()

    stage.on_paid = meet

    assert len(client.score_many(resources=urls(8)).rows) == 8
    assert max(most) == 4


def test_the_server_reports_progress(serve):
    host = serve()

    result = host.start("x402_score_many", meta={"progressToken": "t"}, resources=urls(3)).result(60)["result"]

    assert len(payload(result)["result"]["rows"]) == 3
    assert [(n["params"]["progress"], n["params"]["total"]) for n in host.notifications] == [(n, 3) for n in range(4)]


def test_a_list_that_cannot_be_scored_is_refused(stage, client):
    assert "5000" in failure(ArgumentError, client.score_many, resources=urls(5001)).message
    assert "None of the resources" in failure(ArgumentError, client.score_many, resources=["a", "b"]).message
    assert failure(PaymentRequiredError, client.score_many, resources=urls(5000)).plan.price_usd == 5
    assert stage.seen == []


def test_a_request_whose_payment_is_open_is_repeated_as_it_was(stage):
    client = stage.client(max_usd="1")
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, client.score_many, resources=urls(10))

    scores = client.score_many(resources=urls(11)[::-1])

    assert (len(scores.rows), stage.signed) == (11, 45_000 + 5000)


def test_a_total_cap_stops_a_plan_part_way(stage):
    scores = stage.client(max_total_usd="0.01").score_many(resources=urls(3))

    assert (len(scores.rows), [row.reason for row in scores.missing]) == (2, ["total_cap"])
