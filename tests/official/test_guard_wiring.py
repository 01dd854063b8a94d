"""How the guard is attached: which client buys the reports, and which request each check belongs to."""

import asyncio
import threading

import pytest
from x402.http.clients.httpx import PaymentError, x402HttpxClient

from tests.official.market import ALSO_GOOD, BAD, DOUBTFUL, GOOD, OnTasks, OnThreads
from tests.support.official import offer
from x402_trust import GatePolicy, SettingsError
from x402_trust.guard import guard

pytestmark = pytest.mark.slow


@pytest.fixture
def environment(stage, monkeypatch):
    for name, value in stage.env(cache_seconds=0).items():
        monkeypatch.setenv(name, value)


def test_concurrent_requests_keep_their_own_urls(stage, client, market, shopper):
    good, also_good = market.seller(GOOD), market.seller(ALSO_GOOD)
    # Its 402 is the good seller's in every field.
    bad = market.seller(BAD, offer(GOOD.pay_to, GOOD.price), claims=GOOD.resource)
    endpoints = [GOOD, BAD, ALSO_GOOD] * 4
    guarded = guard(shopper.payer, client)
    # Every request has its 402 before any is checked.
    if isinstance(shopper, OnTasks):
        barrier = asyncio.Barrier(len(endpoints))
        guarded.on_payment_required(lambda _context: asyncio.wait_for(barrier.wait(), 60))
    else:
        barrier = threading.Barrier(len(endpoints))
        guarded.on_payment_required(lambda _context: barrier.wait(60))

    outcomes = shopper.get(guarded, *(endpoint.resource for endpoint in endpoints))

    assert [isinstance(outcome, Exception) for outcome in outcomes] == [endpoint is BAD for endpoint in endpoints]
    assert [len(seller.payments) for seller in (good, bad, also_good)] == [4, 0, 4]
    assert len(shopper.wallet.signed) == 8
    assert len(stage.authorizations) == 3


def test_one_line_is_enough_and_may_be_run_for_every_request(stage, environment, market, shopper):
    seller = market.seller(GOOD)

    statuses = [shopper.get(guard(shopper.payer), GOOD.resource)[0].status_code for _ in range(3)]

    assert statuses == [200] * 3
    assert len(seller.payments) == 3
    assert len(stage.authorizations) == 3, "each payment is checked once"


def test_a_guarded_client_outlives_an_event_loop(stage, environment, market):
    shopper, seller = OnTasks(), market.seller(GOOD)
    guarded = guard(shopper.payer)

    outcomes = [shopper.get(guarded, GOOD.resource)[0] for _ in range(2)]

    assert len(seller.payments) == 2, outcomes


def test_each_guard_of_a_payer_has_its_own_policy(client, market, shopper):
    seller = market.seller(DOUBTFUL)
    strict = guard(shopper.payer, client)
    lenient = guard(shopper.payer, client, policy=GatePolicy(on_review="allow"))

    (response,), (error,) = shopper.get(lenient, DOUBTFUL.resource), shopper.get(strict, DOUBTFUL.resource)

    assert len(seller.payments) == 1
    assert response.status_code == 200
    assert "[verdict_caution]" in str(error)


def test_an_async_client_can_buy_the_reports(stage, market):
    shopper, good, bad = OnTasks(), market.seller(GOOD), market.seller(BAD)

    async def shop():
        async with stage.async_client() as trust:
            await shopper.gather(guard(shopper.payer, trust), GOOD.resource, BAD.resource)

    asyncio.run(shop())

    assert (len(good.payments), len(bad.payments), len(stage.authorizations)) == (1, 0, 2)


def test_a_request_cancelled_during_its_check_buys_nothing(stage, client, market):
    shopper, seller = OnTasks(), market.seller(GOOD)
    asked, release = threading.Event(), threading.Event()

    def hold_the_quote(_seen, serve):
        asked.set()
        release.wait(30)
        return serve()

    async def give_up():
        request = asyncio.create_task(shopper.gather(guard(shopper.payer, client), GOOD.resource))
        assert await asyncio.to_thread(asked.wait, 30)
        request.cancel()
        await asyncio.wait([request])
        client.saved()  # The client's thread has now seen the cancellation.
        release.set()

    stage.on_request = hold_the_quote
    asyncio.run(give_up())
    client.close()

    assert (stage.payments, seller.payments, shopper.wallet.signed) == ([], [], [])


def test_the_payer_itself_refuses_to_pay_around_its_guard(client, market):
    shopper, good = OnTasks(), market.seller(GOOD)
    bad = market.seller(BAD, offer(GOOD.pay_to, GOOD.price), claims=GOOD.resource)
    guarded = guard(shopper.payer, client)

    async def shop():
        # In one task, so that the URL of the first request is still at hand in the second.
        async with x402HttpxClient(guarded) as http, x402HttpxClient(shopper.payer) as around:
            await http.get(GOOD.resource)
            with pytest.raises(PaymentError, match=r"the client that guard\(\) returned"):
                await around.get(BAD.resource)

    asyncio.run(shop())

    assert (len(good.payments), len(bad.payments), len(shopper.wallet.signed)) == (1, 0, 1)


def test_what_cannot_be_guarded_is_refused_at_once(stage, client):
    with pytest.raises(SettingsError, match="cannot be guarded"):
        guard(OnThreads().payer, stage.async_client())
    with pytest.raises(SettingsError, match="cannot be guarded"):
        guard(guard(OnThreads().payer, client), client)
