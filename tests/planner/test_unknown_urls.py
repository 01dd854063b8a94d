"""URLs that the service has never seen: a batch does not probe them, and a single look-up does."""

import pytest

from tests.support.stage import Response, failure, url
from x402_trust import ServiceError

NINE = [url(n) for n in range(9)]


def knows_none(seen, serve):
    return Response(400, {"error": "none is tracked", "notCharged": True}) if "bulk" in seen.target else serve()


def not_found(*resources):
    def edit(answer):
        for index, row in enumerate(answer.get("results", ())):
            if row["resource"] in resources:
                answer["results"][index] = {"resource": row["resource"], "found": False}

    return edit


@pytest.mark.parametrize(("hook", "signed"), [("on_request", 45_000), ("on_paid", 90_000)])
def test_a_batch_of_unknown_urls_is_looked_up_singly(stage, hook, signed):
    setattr(stage, hook, knows_none)
    progress = []

    scores = stage.client(max_usd="0.09").score_many(resources=NINE, progress=lambda done, _: progress.append(done))

    assert [row.resource for row in scores.rows if row.found] == NINE
    assert (stage.signed, scores.cost_usd * 10**6, scores.errors) == (signed, signed, [])
    assert "none is tracked" in scores.warnings[0] and progress == list(range(10))


@pytest.mark.parametrize(("cap", "rows", "signed"), [("0.05", 1, 50_000), ("0.045", 0, 45_000)])
def test_the_rejected_batch_s_signature_counts_against_the_cap(stage, cap, rows, signed):
    stage.on_paid = knows_none

    scores = stage.client(max_usd=cap).score_many(resources=NINE)

    assert (len(scores.rows), stage.signed) == (rows, signed)
    assert [row.reason for row in scores.missing] == ["call_cap"] * (9 - rows)


def test_single_look_ups_leave_the_cap_to_the_planned_requests_and_stop_at_it(stage):
    stage.on_request = lambda seen, serve: knows_none(seen, serve) if seen.target.endswith("-500") else serve()
    resources = [url(n) for n in range(510)]

    scores = stage.client(max_usd="0.55").score_many(resources=resources)

    assert [row.resource for row in scores.rows[-10:]] == resources[-10:]
    assert (len(scores.rows), len(scores.missing), stage.signed) == (111, 399, 550_000)
    assert len(scores.errors) <= 4


def test_bulk_only_names_the_unknown_urls_and_publishes_none(stage, client):
    stage.on_paid = knows_none

    scores = client.score_many(resources=NINE, bulk_only=True)

    assert [(row.resource, row.reason) for row in scores.missing] == [(resource, "not_found") for resource in NINE]
    assert all("bulk" in seen.target for seen in stage.requests)


def test_another_rejection_starts_no_single_look_up(stage, client):
    stage.on_request = lambda seen, serve: Response(400, {}) if "bulk" in seen.target else serve()

    assert failure(ServiceError, client.score_many, resources=NINE).reason == "request_rejected"
    assert stage.signed == 0


def test_a_saved_not_found_does_not_block_a_probe(stage, client):
    stage.edit_answer = not_found(url(4))
    client.score_many(resources=NINE)
    assert client.score_many(resources=NINE, bulk_only=True).cost_usd == 0

    probed = client.score_many(resources=NINE)
    again = client.score_many(resources=NINE)

    assert all(row.found for row in (*probed.rows, *again.rows))
    assert (probed.plan.cached, probed.plan.to_buy, stage.signed) == (8, 1, 45_000 + 5000)


@pytest.mark.parametrize(("settings", "found"), [({"max_usd": "0.01"}, 3), ({"private_key": None}, 1)])
def test_probes_that_cannot_be_paid_keep_their_saved_rows(stage, client, settings, found):
    stage.edit_answer = not_found(*NINE[1:])
    client.score_many(resources=NINE)

    scores = stage.client(**settings).score_many(resources=NINE)

    assert (len(scores.rows), sum(row.found for row in scores.rows), scores.errors) == (9, found, [])
