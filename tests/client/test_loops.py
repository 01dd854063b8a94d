"""A client belongs to no event loop of the caller's, and its callbacks cannot block it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from eth_account import Account

from tests.support.stage import failure, url, wait_for
from x402_trust import SettingsError


def test_an_async_client_works_on_one_loop_after_another_and_on_several_at_once(stage):
    client = stage.async_client()

    def buy(n):
        return asyncio.run(asyncio.wait_for(client.trust_score(resource=url(n)), 20)).payment.state

    with ThreadPoolExecutor(3) as pool:
        states = [buy(0), buy(1), *pool.map(buy, range(2, 5))]
    asyncio.run(client.aclose())

    assert (states, stage.signed) == (["settled"] * 5, 25_000)


def test_without_asyncio_an_async_client_says_what_to_do(stage):
    # This is how trio, or any other framework, starts a coroutine.
    with pytest.raises(SettingsError) as caught:
        stage.async_client().trust_score(resource=url(1)).send(None)

    assert (caught.value.reason, "trio.to_thread" in caught.value.hint, stage.seen) == ("needs_asyncio", True, [])


def test_a_loop_that_ends_while_its_signer_is_asked_leaves_nothing_counted(stage):
    class Stalled:
        address = Account.create().address
        asked = False

        async def sign_typed_data(self, *, full_message):
            self.asked = True
            await asyncio.Event().wait()

    client = stage.async_client(signer := Stalled(), private_key=None)

    async def leave():
        call = asyncio.create_task(client.trust_score(resource=url(1)))
        await asyncio.to_thread(wait_for, lambda: signer.asked or call.done())

    asyncio.run(leave())
    asyncio.run(asyncio.wait_for(client.aclose(), 20))

    assert (stage.payments, [row["state"] for row in stage.rows()]) == ([], ["void"])


def test_a_callback_that_calls_its_own_blocking_client_gets_an_error_and_does_not_hang(client):
    reasons = set()

    def progress(done, total):
        reasons.add(failure(SettingsError, client.spend).reason)

    assert len(client.score_many(resources=[url(1)], progress=progress).rows) == 1
    assert reasons == {"client_busy"}


@pytest.mark.parametrize(
    "source",
    [
        """
        client = Client()
        scores = client.score_many(resources=[url(1)], progress=lambda *_: client.close())
        print(len(scores.rows))
        """,
        """
        client = AsyncClient()
        scores = asyncio.run(client.score_many(resources=[url(1)], progress=lambda *_: client.aclose()))
        print(len(scores.rows))
        """,
    ],
    ids=["Client", "AsyncClient"],
)
def test_a_callback_that_closes_its_own_client_lets_the_call_finish(stage, program, source):
    assert program(source).output() == ["1"]
    assert [row["closed"] for row in stage.rows()] == [1]
