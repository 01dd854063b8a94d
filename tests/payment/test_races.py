"""Moments at which acting on the first thing that we see would lose money or pay twice."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.support.signer import Signer
from tests.support.stage import DROP, SHOP, Hold, failure, once, settle_then, url, wait_for
from x402_trust import Owner, PaymentRequiredError, PaymentUnknownError
from x402_trust.base import threads
from x402_trust.sandbox.service import RPC_PATH, Response
from x402_trust.store import experience
from x402_trust.store.sqlite import SqliteDatabase


def test_a_node_that_lags_behind_the_latest_block_cannot_void_a_used_payment(stage, clock):
    """Behind one RPC address, one node names a block after the expiry, and another has yet to see the transfer."""
    client = stage.client(max_total_usd="0.005")
    stage.on_paid = once(settle_then(DROP))
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    clock.jump(600)

    def two_nodes(seen, serve):
        asks_for_latest = seen.json["method"] == "eth_call" and seen.json["params"][1] == "latest"
        is_about_the_nonce = stage.authorizations[0]["nonce"][2:] in seen.body.decode()
        return Response(200, {"result": f"0x{0:064x}"}) if asks_for_latest and is_about_the_nonce else serve()

    stage.on_rpc = two_nodes

    assert failure(PaymentRequiredError, client.trust_score, resource=url(2)).reason == "total_cap"
    assert ([row["state"] for row in stage.rows()], stage.signed) == (["settled"], 5000)


@pytest.fixture
def on_pause(monkeypatch):
    """Calls a function whenever a client pauses for less than a second, which is how it waits for another call."""

    def install(function):
        async def sleep(seconds, *rest, real=asyncio.sleep):
            if 0 < seconds < 1:
                function()
            return await real(seconds, *rest)

        monkeypatch.setattr(asyncio, "sleep", sleep)

    return install


def test_a_call_waits_for_another_that_is_sending_the_same_purchase(stage, on_pause):
    stage.on_paid = once(hold := Hold())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client().trust_score, resource=url(1))
        assert hold.arrived.wait(60)
        on_pause(hold.release)
        second = stage.client().trust_score(resource=url(1))
        hold.release()

    assert (len(stage.payments), second.charged) == (1, False)
    assert first.result().raw == second.raw


def test_a_call_waits_for_another_that_is_signing_the_same_purchase(stage, on_pause):
    is_signing, may_sign = threading.Event(), threading.Event()

    def slowly(signature):
        if not is_signing.is_set():
            is_signing.set()
            may_sign.wait(60)
        return signature

    signer = Signer(slowly)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stage.client(signer).trust_score, resource=url(1))
        assert is_signing.wait(60)
        on_pause(may_sign.set)
        second = stage.client(signer).trust_score(resource=url(1))
        may_sign.set()

    assert ([row["state"] for row in stage.rows()], first.result().charged, second.charged) == (
        ["settled"],
        True,
        False,
    )


def test_an_answer_that_is_being_handed_to_another_caller_is_not_handed_out_again(stage, on_pause):
    """The first caller has its watch, and its process has yet to close the payment. The second wants its own."""
    with stage.client(max_usd="0.20") as client:
        first = client.watch_create(endpoint=url(1))
    # The time is ahead, so that the answer is still new however slow this machine is.
    stage.alter("UPDATE payments SET closed = 0, attended_at = ?", int(time.time() * 1000) + 60_000)
    on_pause(lambda: stage.alter("UPDATE payments SET closed = 1 WHERE id = ?", first.payment.id))

    second = stage.client(max_usd="0.20").watch_create(endpoint=url(1))

    assert second.charged and second.data.watch_id != first.data.watch_id


@contextmanager
def while_the_quote_is_on_its_way(stage, buy):
    """The block runs once the call has asked the RPC, and so has checked the caps for the price that it expects."""

    def balance_reads():
        return sum(seen.target.startswith(RPC_PATH) for seen in stage.seen)

    quote, before = Hold(), balance_reads()
    stage.on_seller = once(quote)
    with ThreadPoolExecutor() as pool:
        buying = pool.submit(buy)
        wait_for(lambda: quote.arrived.is_set() and balance_reads() > before)
        yield buying
        quote.release()


def test_the_chain_is_asked_about_old_payments_if_a_cap_fills_while_the_quote_is_on_its_way(stage, shop, clock):
    buyer = stage.buyer(fetch_trusted="https://shop.example.com", max_daily_usd="0.025")
    buyer.fetch(SHOP)
    stage.on_paid = once(lambda *_: DROP)
    failure(PaymentUnknownError, buyer.trust_score, resource=url(1))
    clock.jump(900)

    with while_the_quote_is_on_its_way(stage, lambda: buyer.fetch(SHOP)) as buying:
        buyer.trust_score(resource=url(2))

    assert buying.result().charged
    assert [row["state"] for row in stage.rows()] == ["settled", "void", "settled", "settled"]


def test_nobody_is_asked_if_the_wallet_is_frozen_while_the_quote_is_on_its_way(stage, internet):
    stage.seller(verdict="caution")
    questions = []
    buyer = stage.buyer(approve=lambda question: questions.append(question) or True)
    buyer.fetch(SHOP)

    with (
        Owner(stage.settings()) as owner,
        while_the_quote_is_on_its_way(stage, lambda: failure(PaymentRequiredError, buyer.fetch, url=SHOP)) as buying,
    ):
        owner.freeze()

    assert (buying.result().reason, len(questions)) == ("frozen", 1)


def test_a_denial_that_arrives_while_a_purchase_waits_for_anothers_report_stops_it(stage, shop, monkeypatch):
    def counted(*arguments, notes_on=experience.notes_on):
        judged.append(notes_on(*arguments))
        return judged[-1]

    buyer, report, judged = stage.buyer(), Hold(), []
    monkeypatch.setattr(experience, "notes_on", counted)
    stage.on_paid = once(report)
    stage.edit_answer = lambda answer: answer["resource"] == f"{SHOP}/" and answer.update(recommendation="avoid")
    with ThreadPoolExecutor() as pool:
        pool.submit(buyer.fetch, f"{SHOP}?first")
        assert report.arrived.wait(60)
        waiting = pool.submit(failure, PaymentRequiredError, buyer.fetch, url=f"{SHOP}?second")
        wait_for(lambda: len(judged) == 2)
        stage.client().trust_score(resource=f"{SHOP}/")
        report.release()

    assert waiting.result().reason == "gate_denied"


def test_a_heartbeat_does_not_queue_behind_other_commits(tmp_path):
    async def work(database):
        is_busy, may_go_on, done = threading.Event(), threading.Event(), []
        first = asyncio.create_task(database.write(lambda _: (is_busy.set(), may_go_on.wait(60))))
        await asyncio.to_thread(is_busy.wait)
        writes = [database.write(lambda _: done.append("commit")) for _ in range(3)]
        waiting = asyncio.gather(*writes, database.write_one_unsynced(lambda _: done.append("heartbeat")))
        await asyncio.sleep(0)
        may_go_on.set()
        await asyncio.gather(first, waiting)
        return done

    with closing(SqliteDatabase(tmp_path / "state")) as database:
        assert asyncio.run(work(database)) == ["heartbeat", "commit", "commit", "commit"]


def test_heartbeats_that_wait_for_a_locked_database_do_not_starve_other_work(tmp_path, monkeypatch):
    async def work(database):
        async def beat():
            while True:
                await database.write_one_unsynced(lambda _: time.sleep(0.02))

        beating = [asyncio.create_task(beat()) for _ in range(3)]
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(database.read(lambda _: "read"), 20)
        finally:
            for task in beating:
                task.cancel()

    monkeypatch.setattr(threads, "_URGENT_SECONDS", 0.01)
    with closing(SqliteDatabase(tmp_path / "state")) as database:
        assert asyncio.run(work(database)) == "read"
