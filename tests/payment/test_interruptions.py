"""Cancellation, shutdown and `kill -9`, at each step of a payment."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from tests.support.stage import Hold, failure, once, url, wait_for
from x402_trust import PaymentUnknownError

pytestmark = pytest.mark.slow

# Buys one report, and kills itself with SIGKILL just before or after the n-th commit.
DYING_BUYER = """
import os, signal, sys
from x402_trust import Client
from x402_trust.store.database import Database

left, moment = int(sys.argv[1]), sys.argv[2]

def dying(write):
    async def write_and_die(self, work, *args, **kwargs):
        global left
        left -= 1
        def die_if(now):
            if not left and moment == now:
                os.kill(os.getpid(), signal.SIGKILL)
        if write.__name__ == "write_one":
            # Its one statement is its commit.
            die_if("before")
        result = await write(self, lambda db: (work(db, *args, **kwargs), die_if("before"))[0])
        die_if("after")
        return result
    return write_and_die

for kind in ("write", "write_unsynced", "write_one"):
    setattr(Database, kind, dying(getattr(Database, kind)))
Client().trust_score(resource=sys.argv[3])
"""
COMMITS = ["reservation", "signature", "answer", "verification"]


@pytest.mark.parametrize("step", ["on_request", "on_rpc"], ids=["before the quote", "before the balance"])
def test_p11_a_call_cancelled_before_signing_signs_nothing(stage, serve, step):
    setattr(stage, step, hold := Hold())
    host = serve()
    call = host.start("x402_trust_score", resource=url(1))
    assert hold.arrived.wait(60)
    host.notify("notifications/cancelled", {"requestId": call.id})
    host.call("x402_saved")
    hold.release()
    assert host.close() == 0
    assert (stage.payments, stage.rows()) == ([], [])


@pytest.mark.parametrize("cache_seconds", [300, 0])
def test_p11_a_call_cancelled_after_signing_is_saved_and_its_repeat_is_free(stage, serve, cache_seconds):
    stage.on_paid = hold = Hold()
    host = serve(cache_seconds=cache_seconds)
    call = host.start("x402_trust_score", resource=url(1))
    assert hold.arrived.wait(60)
    host.notify("notifications/cancelled", {"requestId": call.id})
    assert host.call("x402_saved")["answers"] == []
    hold.release()
    wait_for(lambda: [answer for answer in host.call("x402_saved")["answers"] if answer["verified"]])
    repeat = host.call("x402_trust_score", resource=url(1))
    assert (repeat["result"]["resource"], repeat["charged"], len(stage.payments)) == (url(1), False, 1)


def test_a_cancelled_watch_creation_is_handed_to_its_repeat(stage):
    stage.on_paid = hold = Hold()

    async def cancel_a_creation():
        async with stage.async_client(max_usd="0.20") as client:
            call = asyncio.create_task(client.watch_create(endpoint=url(1)))
            await asyncio.to_thread(hold.arrived.wait, 60)
            call.cancel()
            await asyncio.wait([call])
            hold.release()

    asyncio.run(cancel_a_creation())
    client = stage.client(max_usd="0.20")
    [stored] = client.watch_list()
    assert (client.watch_create(endpoint=url(1)).data.watch_id, len(stage.payments)) == (stored.watch_id, 1)


@pytest.mark.parametrize("end", ["SIGTERM", "SIGINT", "closed stdin"])
def test_shutting_down_lets_a_payment_in_flight_be_saved(stage, serve, end):
    stage.on_paid = hold = Hold(served=True)
    host = serve()
    host.start("x402_trust_score", resource=url(1))
    assert hold.arrived.wait(60)
    host.process.send_signal(signal.Signals[end]) if end.startswith("SIG") else host.process.stdin.close()
    with pytest.raises(subprocess.TimeoutExpired):
        host.process.wait(1)
    hold.release()
    assert host.process.wait(60) == 0
    assert [(answer.verified, answer.payment.state) for answer in stage.client().saved()] == [(True, "settled")]


# On a state file, tests/proof does this at every step.
@pytest.mark.postgres
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("commit", COMMITS)
def test_a_kill_at_any_commit_loses_no_record_and_a_retry_is_charged_once(stage, client, commit, moment):
    before = stage.balance
    command = [sys.executable, "-c", DYING_BUYER, str(COMMITS.index(commit) + 1), moment, url(1)]
    assert subprocess.run(command, env=stage.env(), timeout=120).returncode == -signal.SIGKILL
    assert {a["nonce"] for a in stage.authorizations} <= {row["nonce"] for row in stage.rows()}

    if (commit, moment) == ("answer", "before"):
        assert failure(PaymentUnknownError, client.trust_score, resource=url(1)).reason == "charged_answer_lost"
    else:
        assert client.trust_score(resource=url(1)).verification.verified
    assert before - stage.balance == stage.signed == 5000
    assert [row["state"] for row in stage.rows() if row["state"] != "void"] == ["settled"]


@pytest.mark.parametrize("served", [False, True], ids=["before settling", "after settling"])
def test_a_kill_with_the_payment_on_the_wire_is_charged_once(stage, serve, served):
    hold = Hold(served=served)
    stage.on_paid = once(hold)
    before = stage.balance
    host = serve()
    host.start("x402_trust_score", resource=url(1))
    assert hold.arrived.wait(60)
    host.kill()
    retry = serve().call("x402_trust_score", resource=url(1))
    hold.release()
    assert retry.get("reason") == ("charged_answer_lost" if served else None), json.dumps(retry)
    assert before - stage.balance == stage.signed == 5000
