"""The first seeds of `make soak`."""

import os
import subprocess
import sys

import pytest

from tests.proof import soak
from tests.proof.witness import CHAIN
from x402_trust.payment.dispatch import Dispatch
from x402_trust.payment.method import Proof

SEEDS = range(600)
# In these, a payment by usage is redeemed long before the expiry that a wrong clock has given it.
AFTER_A_WRONG_CLOCK = (1019, 1063)
# In these, an agent is given a shared report that someone else has paid for, and a later call buys a fresh one.
SHARED_REPORTS = (7359, 51393, 78699)


@pytest.mark.slow
def test_the_invariants_hold_in_seeded_schedules():
    failures, tally = soak.run([*SEEDS, *SHARED_REPORTS])
    assert not failures, soak.how_to_replay(failures)
    faults = (
        "error",
        "cancellation",
        "crash",
        "stop",
        "power cut",
        "database crash",
        "clock jump",
        "freeze",
        "charged",
    )
    reasons = ("the answer", "charged_answer_lost", "frozen", "total_cap", "daily_cap", "call_limit", "not_json")
    reasons += ("an unfinished job", "job_needs_payment", "a job's result", "a whole stream", "a part of a stream")
    reasons += ("hourly_cap", "monthly_cap", "agent_cap", "host_cap", "job_cap")
    expected = [*faults, *(f"calls that got {reason}" for reason in reasons)]
    expected += [f"room came back under {cap}" for cap in ("hourly", "daily", "monthly", "trial_daily")]
    assert [name for name in expected if not tally[name]] == []


@pytest.mark.slow
def test_the_invariants_hold_when_the_sellers_are_paid_on_solana():
    failures, tally = soak.run(SEEDS[:300], "solana")
    assert not failures, soak.how_to_replay(failures, "solana")
    reasons = ("the answer", "charged_answer_lost", "payment_rejected", "rpc_unavailable", "a job's result")
    assert [reason for reason in reasons if not tally[f"calls that got {reason}"]] == []


@pytest.mark.slow
def test_the_invariants_hold_when_the_sellers_are_paid_by_usage():
    failures, tally = soak.run([*SEEDS[:300], *AFTER_A_WRONG_CLOCK], "upto")
    assert not failures, soak.how_to_replay(failures, "upto")
    reasons = ("the answer", "charged_answer_lost", "payment_rejected", "rpc_unavailable", "a job's result")
    assert [reason for reason in reasons if not tally[f"calls that got {reason}"]] == []


@pytest.mark.slow
def test_the_soak_catches_an_exchange_that_believes_a_receipt_for_zero(monkeypatch):
    async def believing(self, payment):
        if payment.by_usage and payment.success and not payment.transaction:
            await self._ledger.record_proof(payment.id, Proof(None, 0))
        return payment

    monkeypatch.setattr(Dispatch, "_with_its_charge", believing)
    assert any(violation.startswith(CHAIN) for violation in soak.run(SEEDS[:40], "upto")[0].values())


def test_a_seed_gives_the_same_run_after_others_and_alone_in_another_process():
    stories = {seed: soak.replay(seed)[0] for seed in SEEDS[:30]}
    longest = max(stories, key=lambda seed: len(stories[seed]))
    command = [sys.executable, "-m", soak.__name__, "--replay", str(longest)]
    alone = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True)
    assert alone.stdout == f"{stories[longest]}\nThe invariants held.\n"
    assert stories == {seed: soak.replay(seed)[0] for seed in reversed(stories)}
