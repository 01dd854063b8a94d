"""Answers that arrive while the store cannot take them, and are saved later."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stage import SHOP, Hold, once, url, wait_for, when_paid


def break_the_store(stage):
    stage.alter("ALTER TABLE answer_bodies RENAME TO away")


def mend_the_store(stage):
    stage.alter("ALTER TABLE away RENAME TO answer_bodies")


@pytest.fixture
def client(stage):
    """The store breaks during its next payment."""
    client = stage.client(max_usd=1)
    client.trust_score(resource=url(0))
    stage.on_paid = once(lambda _seen, serve: (break_the_store(stage), serve())[1])
    return client


@pytest.mark.parametrize("then", ["five minutes pass", "the client is closed"])
def test_one_that_its_caller_had_is_saved_and_serves_no_later_purchase(stage, client, clock, then):
    first = client.watch_renew(watch_id="w_1")
    mend_the_store(stage)
    client.close() if then == "the client is closed" else clock.jump(302)
    wait_for(lambda: stage.rows()[-1]["closed"])

    later = stage.client(max_usd=1).watch_renew(watch_id="w_1")

    assert (first.saved_id, len(stage.rows("answers")), later.charged) == (None, 3, True)


def test_a_report_that_is_saved_late_keeps_its_age(stage, client, clock):
    client.trust_score(resource=url(1))
    clock.jump(3 * 86_400)
    mend_the_store(stage)
    client.close()

    reader = stage.client()

    assert reader.saved(id=reader.saved()[0].id).age_seconds >= 3 * 86_400
    assert reader.trust_score(resource=url(1)).charged


def test_one_that_nobody_had_and_that_is_given_up_is_logged(stage, caplog):
    stage.on_paid = hold = Hold()

    async def cancel_and_close():
        async with stage.async_client() as client:
            call = asyncio.create_task(client.trust_score(resource=url(1)))
            await asyncio.to_thread(hold.arrived.wait, 60)
            call.cancel()
            await asyncio.wait([call])
            break_the_store(stage)
            hold.release()

    asyncio.run(cancel_and_close())

    ours = [(level, text) for name, level, text in caplog.record_tuples if name.startswith("x402_trust")]
    assert ours == [(logging.WARNING, "The answer to payment 1 could not be saved.")]


@pytest.mark.slow
def test_an_identical_fetch_that_was_waiting_gets_it_although_the_payment_has_expired(stage, shop):
    buyer, hold = stage.buyer(), Hold(served=True)
    stage.on_seller = when_paid(once(hold))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(buyer.fetch, SHOP)
        assert hold.arrived.wait(60)
        second = pool.submit(buyer.fetch, SHOP)
        wait_for(lambda: len(stage.at_sellers) == 3)
        stage.alter("UPDATE payments SET valid_before = 1 WHERE host IS NOT NULL")
        break_the_store(stage)
        hold.release()

        assert (second.result().content, len(stage.sales)) == (first.result().content, 1)
    mend_the_store(stage)
