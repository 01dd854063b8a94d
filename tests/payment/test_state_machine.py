"""Whatever the service, the network, the caller or the clock does, what can be redeemed stays within the caps.

The oracle knows only what reached the service and what the chain holds. An authorization counts against a cap
until the chain has seen it expire unused.
"""

import asyncio
import itertools
import tempfile
import threading
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support.stage import DROP, Clock, Raw, Response, Stage, settle_then, url
from x402_trust import X402TrustError
from x402_trust.payment import policy
from x402_trust.store import payments

PER_CALL, TOTAL, CALLS, DAILY = 10_000, 20_000, 3, 30_000
FAULTS = {
    "none": None,
    "dropped": lambda seen, serve: DROP,
    "refused": lambda seen, serve: Response(402, {"error": "no"}),
    "settled, dropped": settle_then(DROP),
    "settled, 500": settle_then(Raw(500)),
    "settled, pending": settle_then(Response(402, {"errorReason": "settlement_pending"})),
    "settled, denied": settle_then(Response(400, {"notCharged": True})),
    "settled, forged": settle_then(Response(200, {"score": 100})),
}


class Wallet(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.runner = asyncio.Runner()
        self.clock, self.runs = Clock(), itertools.count()
        self.run = next(self.runs)
        self.patches = [
            patch.object(time, "time", self.clock),
            patch.object(payments, "this_run", lambda: str(self.run)),
        ]
        for change in self.patches:
            change.start()
        self.stage = Stage(Path(self.directory.name))
        # The chain keeps going forwards when the machines' clocks are set back.
        self.chain_time = 0
        self.stage.token.now = self.now_on_chain
        self.arrivals = {}
        self.client = self.connect()

    def now_on_chain(self):
        self.chain_time = max(self.chain_time, int(time.time()))
        return self.chain_time

    def connect(self):
        caps = {"max_usd": PER_CALL / 1e6, "max_total_usd": TOTAL / 1e6, "max_daily_usd": DAILY / 1e6}
        return self.stage.async_client(max_calls=CALLS, **caps)

    def reconnect(self):
        self.runner.run(self.client.aclose())
        self.client = self.connect()
        for authorization in self.stage.authorizations:
            self.arrivals.setdefault(authorization["nonce"], (self.run, time.time()))

    @rule(
        endpoints=st.lists(st.integers(0, 7), min_size=1, max_size=6),
        price=st.sampled_from([5000, 10_000, 10_001]),
        fault=st.sampled_from(list(FAULTS)),
        rpc_fails=st.booleans(),
        cancel_at=st.sampled_from([None, None, "quote", "balance", "payment"]),
    )
    def call(self, endpoints, price, fault, rpc_fails, cancel_at):
        async def calls():
            loop = asyncio.get_running_loop()
            tasks = [asyncio.create_task(self.client.trust_score(resource=url(n), fresh=True)) for n in endpoints]

            def at(step, hook):
                def serve_step(seen, serve):
                    if step == cancel_at:
                        loop.call_soon_threadsafe(tasks[0].cancel)
                    return hook(seen, serve) if hook else serve()

                return serve_step

            self.stage.on_request, self.stage.on_paid = at("quote", None), at("payment", FAULTS[fault])
            self.stage.on_rpc = at("balance", (lambda seen, serve: Raw(429)) if rpc_fails else None)
            return await asyncio.gather(*tasks, return_exceptions=True)

        self.stage.offer(amount=str(price))
        for outcome in self.runner.run(calls()):
            assert not isinstance(outcome, Exception) or isinstance(outcome, X402TrustError)
        self.reconnect()

    @rule()
    def restart(self):
        self.run = next(self.runs)

    @rule(seconds=st.sampled_from([200, 310, 50_000, -200, -50_000]))
    def jump(self, seconds):
        self.clock.jump(seconds)

    @rule()
    def redeem_whatever_is_still_valid(self):
        for authorization in self.redeemable():
            self.stage.token.used.add((self.stage.address.lower(), authorization["nonce"]))

    def redeemable(self):
        return [
            authorization
            for authorization in self.stage.authorizations
            if (self.stage.address.lower(), authorization["nonce"]) in self.stage.token.used
            or int(authorization["validBefore"]) > self.now_on_chain()
        ]

    @invariant()
    def the_caps_hold(self):
        live = [(int(a["value"]), *self.arrivals[a["nonce"]]) for a in self.redeemable()]
        for amount, run, when in live:
            of_run = [other for other, its_run, _ in live if its_run == run]
            of_day = [other for other, _, then in live if when - 86_400 < then <= when]
            within = amount <= PER_CALL and sum(of_run) <= TOTAL and len(of_run) <= CALLS and sum(of_day) <= DAILY
            assert within, "a cap was exceeded"

    @invariant()
    def the_ledger_counts_all_that_can_be_redeemed(self):
        counted = {row["nonce"] for row in self.stage.rows() if row["state"] != "void"} if self.arrivals else set()
        assert {authorization["nonce"] for authorization in self.redeemable()} <= counted

    def teardown(self):
        self.runner.run(self.client.aclose())
        self.stage.close()
        self.runner.close()
        for change in self.patches:
            change.stop()
        self.directory.cleanup()


def explore():
    quick = settings(max_examples=25, stateful_step_count=16, phases=[Phase.generate])
    run_state_machine_as_test(Wallet, settings=quick)


def test_the_caps_hold_whatever_happens():
    explore()


def test_the_state_machine_catches_a_reservation_that_does_not_check_the_caps(monkeypatch):
    check_caps = policy.check_caps

    def unchecked_in_the_transaction(*arguments):
        if threading.current_thread().name != "x402-trust-worker":
            check_caps(*arguments)

    monkeypatch.setattr(policy, "check_caps", unchecked_in_the_transaction)
    with pytest.raises((AssertionError, ExceptionGroup)) as caught:
        explore()
    assert "a cap was exceeded" in str(caught.getrepr(style="native"))
