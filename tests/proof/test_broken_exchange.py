"""The proof can fail: each of these is a fault put into the money path on purpose, and it has to be caught."""

from dataclasses import replace

import pytest

from tests.proof import soak
from tests.proof.simulation import simulating
from tests.proof.steps import SCENARIOS, play, steps_of
from tests.proof.witness import CAPS, CHAIN, FREEZE, ONCE
from x402_trust.payment.exchange import Exchange
from x402_trust.payment.ledger import Look
from x402_trust.payment.reconciler import Reconciler
from x402_trust.store import controls, payments
from x402_trust.store.ledger import SqlLedger


def signs_before_reserving(patch):
    reserve = SqlLedger.reserve

    async def sign_first(self, offer, clocks):
        async def sign_and_reserve(search, terms, *others):
            await self._payer.sign(terms)
            return await reserve(self._ledger, search, terms, *others)

        self._ledger.reserve = sign_and_reserve
        return await original(self, offer, clocks)

    original = Exchange._reserve
    patch(Exchange, "_reserve", sign_first)


def sends_before_committing(patch):
    async def commit_nothing(self, entry, signature, header):
        return replace(entry, header=header)

    async def commit_afterwards(self, payment, header, *, repeated):
        try:
            return await deliver(self, payment, header, repeated=repeated)
        finally:
            await commit(self._ledger, await self._ledger.get(payment.id), "0x", self._seller.order.seal(header))

    commit, deliver = SqlLedger.commit_signature, Exchange.deliver
    patch(SqlLedger, "commit_signature", commit_nothing)
    patch(Exchange, "deliver", commit_afterwards)


def closes_before_the_hand_over(patch):
    async def close_and_open(self, delivery):
        await self._ledger.set_closed(delivery.payment.id, closed=True)
        return await original(self, delivery)

    original = Exchange._open
    patch(Exchange, "_open", close_and_open)


def skips_the_standing_payment(patch):
    patch(payments, "standing", lambda db, search: Look(None, 0, None))


def voids_on_a_refusal(patch):
    async def void(self, reply, payment, header, *, repeated):
        await self._ledger.record_proof(payment.id, used=False)
        return await original(self, reply, payment, header, repeated=repeated)

    original = Exchange._unanswered
    patch(Exchange, "_unanswered", void)


def checks_the_caps_only_before_the_reservation(patch):
    def without_caps(self, search, terms, limits, funds):
        return original(self, search, terms, replace(limits, total=None, calls=None, daily=None), funds)

    original = SqlLedger.reserve
    patch(SqlLedger, "reserve", without_caps)


def voids_by_our_own_clock(patch):
    def prove(self, entry, block):
        return original(self, entry, block and replace(block, timestamp=self._ledger.time()))

    original = Reconciler._prove
    patch(Reconciler, "_prove", prove)


def overlooks_a_freeze_after_the_reservation(patch):
    patch(controls, "freeze", lambda db, wallet: db.execute("REPLACE INTO freezes VALUES (?, 0)", (wallet.lower(),)))


def knows_a_reservation_by_its_id_alone(patch):
    patch(payments, "SAME", "id = :id")


IN_ONE_CALL = {
    signs_before_reserving: CAPS,
    sends_before_committing: CHAIN,
    closes_before_the_hand_over: ONCE,
    skips_the_standing_payment: ONCE,
    voids_on_a_refusal: CHAIN,
}
# These show only with a second caller, a wrong clock, the wallet's owner or a crash of the database.
IN_A_SCHEDULE = {
    checks_the_caps_only_before_the_reservation: CAPS,
    voids_by_our_own_clock: CHAIN,
    overlooks_a_freeze_after_the_reservation: FREEZE,
    knows_a_reservation_by_its_id_alone: CHAIN,
}


@pytest.mark.parametrize(("fault", "invariant"), IN_ONE_CALL.items())
def test_a_fault_at_every_step_catches_an_exchange_that(fault, invariant, monkeypatch, tmp_path):
    fault(monkeypatch.setattr)
    # With room for a second payment, so that it is not the cap that stops one.
    scenario = replace(SCENARIOS["a renewal"], room=400_000)
    with simulating():
        numbers = reversed(range(len(steps_of(scenario, tmp_path / "counting"))))
        runs = (play(scenario, tmp_path / str(number), number, "error") for number in numbers)
        assert any(violation.startswith(invariant) for violations, _ in runs for violation in violations)


@pytest.mark.parametrize(("fault", "invariant"), (IN_ONE_CALL | IN_A_SCHEDULE).items())
def test_the_soak_catches_an_exchange_that(fault, invariant, monkeypatch):
    fault(monkeypatch.setattr)
    assert any(found.startswith(invariant) for seed in range(5000) for found in soak.replay(seed)[1])


def test_the_soak_prints_a_seed_that_fails_again(monkeypatch, capsys):
    voids_on_a_refusal(monkeypatch.setattr)
    assert soak.main(["--count", "20", "--jobs", "1"])
    violation, command = capsys.readouterr().out.splitlines()[:2]
    assert soak.main(command.split("'")[1].split())
    assert violation in capsys.readouterr().out
