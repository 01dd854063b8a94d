"""The proof can fail: each of these is a fault put into the money path on purpose, and it has to be caught."""

import time
from dataclasses import replace

import pytest

from tests.proof import soak
from tests.proof.plans import Plan
from tests.proof.schedules import Schedule, soaking
from tests.proof.simulation import simulating
from tests.proof.steps import SCENARIOS, play, steps_of
from tests.proof.witness import ANSWER, ARRIVED, CAPS, CHAIN, FREEZE, ONCE
from x402_trust.caps import catalogue, check
from x402_trust.caps.windows import CalendarMonth, Rolling
from x402_trust.core import Core
from x402_trust.methods.eip3009.method import Eip3009
from x402_trust.payment import body
from x402_trust.payment.dispatch import Dispatch
from x402_trust.payment.ledger import SearchResult
from x402_trust.payment.method import Proof, Signed
from x402_trust.sellers import waiting
from x402_trust.sellers.consent import Consent
from x402_trust.sellers.history import History
from x402_trust.sellers.incoming import Incoming
from x402_trust.store import bodies, controls, payments, usage
from x402_trust.store.ledger import SqlLedger
from x402_trust.store.saving import Saver


def signs_before_reserving(patch):
    async def prepare_and_sign(self, offer, clocks):
        await self.sign(prepared := await original(self, offer, clocks))
        return prepared

    original = Eip3009.prepare
    patch(Eip3009, "prepare", prepare_and_sign)


def sends_before_committing(patch):
    async def commit_nothing(self, entry, signed):
        return replace(entry, header=signed.header)

    async def commit_afterwards(self, parcel):
        try:
            return await send(self, parcel)
        finally:
            signed = Signed("0x", self._seller.order.seal(parcel.header))
            await commit(self._ledger, await self._ledger.get(parcel.payment.id), signed)

    commit, send = SqlLedger.commit_signature, Dispatch.send
    patch(SqlLedger, "commit_signature", commit_nothing)
    patch(Dispatch, "send", commit_afterwards)


def closes_before_the_hand_over(patch):
    async def close_and_open(self, delivery, terms):
        await self._ledger.set_closed(delivery.payment.id, closed=True)
        return await original(self, delivery, terms)

    original = Dispatch._open
    patch(Dispatch, "_open", close_and_open)


def skips_the_standing_payment(patch):
    patch(payments, "find_reusable", lambda db, search: SearchResult(None, 0, None))


def voids_on_a_refusal(patch):
    async def void(self, parcel, failure):
        await self._ledger.record_proof(parcel.payment.id, Proof(None, None))
        return await original(self, parcel, failure)

    original = Dispatch._unanswered
    patch(Dispatch, "_unanswered", void)


def checks_the_caps_only_before_the_reservation(patch):
    def without_caps(self, search, terms, limits, funds):
        return original(self, search, terms, replace(limits, total=None, calls=None, daily=None), funds)

    original = SqlLedger.reserve
    patch(SqlLedger, "reserve", without_caps)


def voids_by_our_own_clock(patch):
    def prove(self, terms, block):
        return original(self, terms, block and replace(block, timestamp=time.time()))

    original = Eip3009._prove
    patch(Eip3009, "_prove", prove)


def overlooks_a_freeze_after_the_reservation(patch):
    patch(controls, "freeze", lambda db, wallet, _: db.execute("REPLACE INTO freezes VALUES (?, 0)", (wallet,)))


def knows_a_reservation_by_its_id_alone(patch):
    patch(payments, "SAME", "id = :id")


def closes_a_stream_that_its_caller_has_left(patch):
    async def everything(self):
        return replace(self._outcome, to_close=self.result.payment)

    patch(Incoming, "_what_reached_the_caller", everything)


def drops_a_stream_that_was_cut(patch):
    def seal_or_drop(self, db, draft):
        original(self, db, draft)
        if getattr(draft.answer.body, "spool", draft.answer.body).error:
            bodies.discard(db, draft.body_id)

    original = Saver._seal
    patch(Saver, "_seal", seal_or_drop)


def drops_a_stream_whose_commit_only_seemed_to_fail(patch):
    patch(bodies, "discard_unless_sealed", bodies.discard)


def saves_a_stream_only_at_its_end(patch):
    patch(body, "_GATHER_SECONDS", 3600)


def closes_a_job_that_has_not_finished(patch):
    patch(waiting, "put_off", lambda first: first)


def pays_for_a_poll(patch):
    patch(History, "_own_payment", lambda *_: None)
    patch(Consent, "doubts", lambda *_: {})


def starts_an_hour_afresh_on_the_hour(patch):
    original = Rolling.start
    patch(Rolling, "start", lambda self, now: now - now % 3_600_000 if self.seconds == 3600 else original(self, now))


def forgets_a_payment_a_minute_early(patch):
    original = Rolling.start
    patch(Rolling, "start", lambda self, now: original(self, now) + 60_000)


def starts_a_month_afresh_each_day(patch):
    patch(CalendarMonth, "start", lambda _, now: now - now % 86_400_000)


def raises_a_jobs_budget(patch):
    patch(usage, "_budget", lambda job, stored: job.limit if job else 0)


def lets_a_call_leave_the_job_of_its_process(patch):
    def in_job(self, name, limit):
        inner = original(self, name, limit)
        inner._act_as(inner.agent, inner.jobs._replace(of_the_process=None))
        return inner

    original = Core.in_job
    patch(Core, "in_job", in_job)


def checks_a_trial_only_before_the_reservation(patch):
    def unlimited(self, search, *others):
        order = replace(search.order, trial=search.order.trial and search.order.trial._make([10**9, 10**9]))
        return original(self, replace(search, order=order), *others)

    original = SqlLedger.reserve
    patch(SqlLedger, "reserve", unlimited)


IN_ONE_CALL = {
    signs_before_reserving: CAPS,
    sends_before_committing: CHAIN,
    closes_before_the_hand_over: ONCE,
    skips_the_standing_payment: ONCE,
    voids_on_a_refusal: CHAIN,
}
# The scenario and the fault with which each shows, and the invariant that it breaks.
IN_A_LONG_CALL = {
    closes_a_stream_that_its_caller_has_left: ("a stream", "error", ONCE),
    drops_a_stream_that_was_cut: ("a stream", "error", ARRIVED),
    drops_a_stream_whose_commit_only_seemed_to_fail: ("a stream", "error", ANSWER),
    saves_a_stream_only_at_its_end: ("a stream", "crash", ARRIVED),
    closes_a_job_that_has_not_finished: ("a seller's job", "error", ONCE),
    pays_for_a_poll: ("a seller's job", "error", ONCE),
}
# These show only with a second caller, a clock that jumps, the wallet's owner or a crash of the database.
IN_A_SCHEDULE = {
    voids_by_our_own_clock: CHAIN,
    overlooks_a_freeze_after_the_reservation: FREEZE,
    knows_a_reservation_by_its_id_alone: CHAIN,
}
# These let a cap be passed. To save time, only the schedules in which one of these caps is too small are played.
UNDER_A_CAP = {
    checks_the_caps_only_before_the_reservation: ("total", "calls", "daily"),
    starts_an_hour_afresh_on_the_hour: ("hourly", "agent_hourly"),
    forgets_a_payment_a_minute_early: ("hourly", "daily"),
    starts_a_month_afresh_each_day: ("monthly", "agent_monthly"),
    raises_a_jobs_budget: ("job",),
    lets_a_call_leave_the_job_of_its_process: ("process_job",),
    checks_a_trial_only_before_the_reservation: ("trial_daily", "trial_at_a_host"),
}
# The witness's name for each of the product's caps, in the order of the product's list.
EACH_CAP = ["job", "process_job", "agent_daily", "agent_monthly", "agent_hourly", "total", "calls"]
EACH_CAP += ["stored_daily", "daily", "monthly", "hourly", "host_daily"]
IN_THE_SOAK = IN_ONE_CALL | IN_A_SCHEDULE | {fault: invariant for fault, (*_, invariant) in IN_A_LONG_CALL.items()}
# In the soak the database can stall, so a killed process may rightly have saved nothing yet.
del IN_THE_SOAK[saves_a_stream_only_at_its_end]
# Each of these needs one particular transaction to fail, which takes the soak too many seeds for a test.
del IN_THE_SOAK[closes_a_job_that_has_not_finished], IN_THE_SOAK[drops_a_stream_whose_commit_only_seemed_to_fail]


def is_caught(name, kind, invariant, directory):
    # With room for a second payment, so that it is not the cap that stops one.
    scenario = replace(SCENARIOS[name], room=400_000)
    with simulating():
        numbers = reversed(range(len(steps_of(scenario, directory / "counting"))))
        runs = (play(scenario, directory / str(number), number, kind) for number in numbers)
        return any(violation.startswith(invariant) for violations, _ in runs for violation in violations)


def soak_breaks(invariant, tight=None):
    seeds = (seed for seed in range(3000) if tight is None or Plan(seed).tight in tight)
    with soaking():
        return any(found.startswith(invariant) for seed in seeds for found in Schedule(seed).play())


@pytest.mark.parametrize(("fault", "invariant"), IN_ONE_CALL.items())
def test_a_fault_at_every_step_catches_an_exchange_that(fault, invariant, monkeypatch, tmp_path):
    fault(monkeypatch.setattr)
    assert is_caught("a renewal", "error", invariant, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("fault", IN_A_LONG_CALL)
def test_a_fault_at_every_step_catches_a_long_call_that(fault, monkeypatch, tmp_path):
    fault(monkeypatch.setattr)
    assert is_caught(*IN_A_LONG_CALL[fault], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "invariant"), IN_THE_SOAK.items())
def test_the_soak_catches_an_exchange_that(fault, invariant, monkeypatch):
    fault(monkeypatch.setattr)
    assert soak_breaks(invariant)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "tight"), UNDER_A_CAP.items())
def test_the_soak_catches_a_cap_that_is_passed_by_an_exchange_that(fault, tight, monkeypatch):
    fault(monkeypatch.setattr)
    assert soak_breaks(CAPS, tight)


@pytest.mark.slow
@pytest.mark.parametrize("name", EACH_CAP)
def test_the_soak_catches_an_exchange_that_ignores_one_cap(name, monkeypatch):
    others = [cap for cap, each in zip(catalogue.CAPS, EACH_CAP, strict=True) if each != name]
    monkeypatch.setattr(check, "CAPS", others)
    assert soak_breaks(CAPS, [name])


def test_the_soak_prints_a_seed_that_fails_again(monkeypatch, capsys):
    voids_on_a_refusal(monkeypatch.setattr)
    assert soak.main(["--count", "20", "--jobs", "1"])
    violation, command = capsys.readouterr().out.splitlines()[:2]
    assert soak.main(command.split("'")[1].split())
    assert violation in capsys.readouterr().out
