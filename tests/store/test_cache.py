"""The same look-up is not paid for twice, and what comes from the disk is proven again."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from tests.support.host import payload
from tests.support.signer import Signer
from tests.support.stage import Hold, Raw, Response, Stage, failure, once, settle_then, url
from x402_trust import ArgumentError, PaymentRequiredError, VerificationError

pytestmark = pytest.mark.slow

DAY = 86_400


def test_a_repeat_is_answered_from_the_store_also_after_a_restart(stage, serve):
    first = serve().call("x402_trust_score", resource=url(1))
    stage.seen.clear()

    again = serve().call("x402_trust_score", resource=url(1))

    assert (first["charged"], "cached" in first) == (True, False)
    assert (again["paid"], again["charged"], again["cached"]) == (True, False, True)
    assert (again["result"], again["verification"]) == (first["result"], first["verification"])
    assert stage.seen == []


def test_the_cache_ends_with_its_time_and_with_fresh(stage, client, clock):
    client.trust_score(resource=url(1))
    clock.jump(200)
    assert 200 <= client.trust_score(resource=url(1)).age_seconds < 300
    assert client.trust_score(resource=url(1), fresh=True).charged
    clock.jump(301)
    assert client.trust_score(resource=url(1)).charged
    assert stage.client(cache_seconds=0).trust_score(resource=url(1)).charged
    assert len(stage.authorizations) == 4


def test_another_question_is_another_purchase(stage, client):
    client.endpoint_history(resource=url(1), days=7)

    assert client.endpoint_history(resource=url(1), days=8).charged
    assert client.trust_score(resource=url(1)).charged


def test_twenty_identical_calls_at_once_sign_once(stage, serve):
    host = serve()

    calls = [host.start("x402_trust_score", resource=url(1)) for _ in range(20)]
    results = [payload(call.result(60)["result"]) for call in calls]

    assert len(stage.payments) == 1
    assert [result["charged"] for result in results].count(True) == 1
    assert all(result["result"] == results[0]["result"] for result in results)


def test_cancelling_the_first_of_identical_calls_leaves_the_rest(stage):
    stage.on_request = hold = Hold()

    async def run():
        async with stage.async_client() as client:
            first, second = (asyncio.create_task(client.trust_score(resource=url(1))) for _ in range(2))
            await asyncio.to_thread(hold.arrived.wait, 30)
            await client.watch_list()
            first.cancel()
            hold.release()
            return await second

    assert asyncio.run(run()).charged
    assert len(stage.requests) == 2


def test_answers_of_different_api_bases_never_mix(stage, client, tmp_path):
    first = client.trust_score(resource=url(1))
    (tmp_path / "other").mkdir()
    with Stage(tmp_path / "other") as other:
        elsewhere = other.client(state_dir=stage.state_dir)

        assert elsewhere.saved() == []
        assert failure(ArgumentError, elsewhere.saved, id=first.saved_id).reason == "not_saved"
        assert elsewhere.score_many(resources=[url(1)], dry_run=True).plan.cached == 0
        assert elsewhere.trust_score(resource=url(1)).charged


def test_an_answer_is_saved_as_its_bytes_with_its_payment(client):
    result = client.trust_score(resource=url(1))

    (line,) = client.saved()
    saved = client.saved(id=line.id)

    assert (line.tool, line.subject, line.verified) == ("x402_trust_score", url(1), True)
    assert (saved.content, saved.payment, saved.verification) == (result.content, result.payment, result.verification)


def rewrite(stage, body, *, fingerprint):
    stage.alter("UPDATE answer_bodies SET body = ? WHERE answer_id = 1", body)
    if fingerprint:
        question = stage.rows("answers")[0]["question"].encode()
        stage.alter("UPDATE answers SET sha256 = ? WHERE id = 1", sha256(question + b"\n" + body).hexdigest())


@pytest.mark.parametrize(
    ("swap", "fingerprint", "reason"),
    [(False, False, "saved_answer_changed"), (False, True, "bad_signature"), (True, True, "wrong_subject")],
)
def test_an_answer_changed_on_disk_is_refused(stage, client, swap, fingerprint, reason):
    genuine, other = (client.trust_score(resource=url(n)) for n in (1, 2))
    rewrite(
        stage, other.content if swap else json.dumps(genuine.raw | {"score": 100}).encode(), fingerprint=fingerprint
    )

    assert failure(VerificationError, client.saved, id=genuine.saved_id).reason == reason
    assert client.score_many(resources=[url(1)], dry_run=True).rows == []
    anew = client.trust_score(resource=url(1))
    assert (anew.charged, anew.data.score) == (True, genuine.data.score)
    assert reason in anew.warnings[0]


@pytest.mark.parametrize(("swap", "reason"), [(False, "bad_signature"), (True, "wrong_subject")])
def test_an_answer_is_refused_if_it_is_changed_after_the_cache_has_served_it(stage, client, swap, reason):
    genuine, other = (client.trust_score(resource=url(n)) for n in (1, 2))
    assert all(client.trust_score(resource=url(n)).cached for n in (1, 2))
    rewrite(stage, other.content if swap else json.dumps(genuine.raw | {"score": 100}).encode(), fingerprint=True)

    anew = client.trust_score(resource=url(1))

    assert (anew.charged, anew.data.score, reason in anew.warnings[0]) == (True, genuine.data.score, True)


def test_old_answers_are_pruned_and_payments_and_watches_are_not(stage, clock):
    client = stage.client(max_usd="0.20")
    watch_id = client.watch_create(endpoint=url(1)).data.watch_id
    client.watch_renew(watch_id=watch_id)
    clock.jump(2 * DAY)
    kept = client.trust_score(resource=url(1))
    clock.jump(29 * DAY)

    newest = client.trust_score(resource=url(2))

    assert [line.id for line in client.saved()] == [newest.saved_id, kept.saved_id]
    assert [row["state"] for row in stage.rows()] == ["settled"] * 4
    assert client.watch_events(watch_id=watch_id).data.events


def test_the_oldest_answers_go_when_the_store_is_full(stage, client):
    size = len(client.trust_score(resource=url(0)).content)
    client = stage.client(max_store_bytes=int(3.5 * size))

    for n in range(1, 6):
        client.trust_score(resource=url(n))

    assert [line.subject for line in client.saved()] == [url(5), url(4), url(3)]
    assert len(stage.rows("answer_bodies")) == 3
    assert len(stage.rows()) == 6


def test_a_free_answer_never_pushes_out_a_paid_one_and_is_the_first_to_go(stage, client):
    free = stage.client(database_url=None, state_dir=stage.state_dir / "other").trust_score(resource=url(2))
    size = len(client.trust_score(resource=url(0)).content)
    client = stage.client(max_store_bytes=int(2.5 * size))
    client.trust_score(resource=url(1))
    stage.on_request = lambda *_: Raw(200, free.content)
    for _ in range(3):
        client.trust_score(resource=url(2), fresh=True)

    assert [(line.subject, bool(line.payment)) for line in client.saved()] == [
        (url(2), False),
        (url(1), True),
        (url(0), True),
    ]
    stage.on_request = None
    client.trust_score(resource=url(3))
    assert [line.subject for line in client.saved()] == [url(3), url(1)]


def test_a_fresh_answer_that_failed_does_not_hide_the_good_one(stage, client):
    good = client.trust_score(resource=url(1))
    stage.on_paid = settle_then(Response(200, {"forged": True}))
    failure(VerificationError, client.trust_score, resource=url(1), fresh=True)

    assert client.trust_score(resource=url(1)).saved_id == good.saved_id


@pytest.mark.parametrize("damaged", [1, 2])
def test_a_damaged_answer_does_not_hide_a_good_one(stage, client, damaged):
    for _ in range(2):
        client.trust_score(resource=url(1), fresh=True)
    stage.alter(f"UPDATE answers SET payment = 'x' WHERE id = {damaged}")

    assert client.trust_score(resource=url(1)).saved_id == 3 - damaged


def test_overlapping_calls_share_a_payment_that_got_the_id_of_a_lost_reservation(stage):
    failure(PaymentRequiredError, stage.client(Signer(lambda _: None)).trust_score, resource=url(1))
    stage.on_request = once(hold := Hold())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client(max_usd=1).watch_renew, watch_id="w_1")
        assert hold.arrived.wait(60)
        with stage.client(max_usd=1) as other:
            second = other.watch_renew(watch_id="w_1")
        stage.alter("DELETE FROM payments WHERE id = 1")
        stage.alter("UPDATE payments SET id = 1")
        hold.release()

    assert first.result().payment.nonce == second.payment.nonce
