"""The ledger in SQL. `payment/ledger.py` says what each method means.

A purchase that goes well waits for the disk twice: for the signature and for the answer. A power cut can undo the
unsynced writes, and each is then on the safe side: an unsigned reservation is gone, a payment is still open, or the
chain is asked again.
"""

import re
from dataclasses import replace

from pydantic import ValidationError

from x402_trust.caps.cap import JobLimit, Usage
from x402_trust.caps.catalogue import WALLET_DAY
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import failures, policy
from x402_trust.payment.ledger import Claimed, Cost, Entry, Exposure, Funds, Search, SearchResult
from x402_trust.payment.method import Authorization, Offer, Proof, Signed
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.wire import Receipt
from x402_trust.records.calls import Payment, Verification
from x402_trust.settings import Limits
from x402_trust.store import (
    answers,
    approvals,
    bodies,
    claims,
    controls,
    decisions,
    holds,
    job_budgets,
    payments,
    retention,
    trials,
    turns,
    usage,
    withdrawals,
)
from x402_trust.store.database import Database, Transaction
from x402_trust.store.saving import Completion, Saver
from x402_trust.store.usage import Reading
from x402_trust_api.operations import OPERATIONS


class SqlLedger:
    def __init__(self, database: Database, saver: Saver) -> None:
        self._database = database
        self._saver = saver

    def time(self) -> float:
        return self._database.time()

    async def search(self, search: Search) -> SearchResult:
        return await self._database.read_latest(payments.find_reusable, search)

    async def get(self, entry_id: int) -> Entry:
        return await self._database.read(payments.get, entry_id)

    async def refusals(
        self, wallet: str, order: Order, limits: Limits, amount: int, first: int
    ) -> list[PaymentRequiredError]:
        def read(db: Transaction) -> list[PaymentRequiredError]:
            return usage.refusals(db, usage.read_for(db, wallet, order), order, limits, amount, first)

        return await self._database.read_latest(read)

    async def open_job(self, job: JobLimit) -> None:
        await self._database.write(job_budgets.open_or_lower, job)

    async def usage(self, wallet: str, order: Order) -> Usage:
        return (await self._database.read_latest(usage.read_for, wallet, order, exact=True)).usage

    async def bounds_and_exposure(self, wallet: str, order: Order, network: str, now: int) -> tuple[Usage, Exposure]:
        def read(db: Transaction) -> tuple[Usage, Exposure]:
            return usage.read_for(db, wallet, order).usage, payments.exposure(db, wallet, network, now)

        return await self._database.read_latest(read)

    async def refusals_for_space(self, agent: str | None) -> list[PaymentRequiredError]:
        return await self._database.read(retention.refusals, self._saver.max_bytes, agent)

    async def refusal_if_frozen(self, wallet: str, agent: str | None) -> PaymentRequiredError | None:
        return await self._database.read_latest(controls.refusal_if_frozen, wallet, agent)

    async def unresolved(self, wallet: str, limit: int) -> list[Entry]:
        return await self._database.read(payments.unresolved, wallet, None, limit)

    async def just_settled(self, wallet: str, network: str, now: int, limit: int) -> list[Entry]:
        return await self._database.read(payments.just_settled, wallet, network, now, limit)

    async def hold(
        self, wallet: str, order: Order, offer: Offer, first: Cost, limits: Limits, funds: Funds | None
    ) -> None:
        def hold(db: Transaction) -> None:
            reading = usage.read_for(db, wallet, order)
            policy.refuse(usage.refusals(db, reading, order, limits, offer.amount, first.amount))
            self._check_space(db, reading, order)
            needed = offer.amount + (first.amount if first.network == offer.network else 0)
            _check_balance(db, reading, offer.network, needed, funds)
            holds.add(db, reading.usage.spender, order, Cost(offer.amount, offer.network), first)

        await self._database.write_unsynced(hold)

    async def release_hold(self, wallet: str, order: Order) -> None:
        await self._database.write_unsynced(holds.remove, wallet, order)

    async def reserve(self, search: Search, terms: Authorization, limits: Limits, funds: Funds | None) -> Entry | None:
        def reserve(db: Transaction) -> Entry | None:
            wallet, order = search.wallet, search.order
            if payments.find_reusable(db, search).entry:
                return None
            if order.approval_id and not approvals.is_in_force(db, order.approval_id):
                return None
            if order.trial and not trials.has_room(db, wallet, order.host, terms.amount, order.trial):
                return None
            reading = usage.read_for(db, wallet, order)
            policy.refuse(usage.refusals(db, reading, order, limits, terms.amount))
            self._check_space(db, reading, order)
            _check_balance(db, reading, terms.network, terms.amount, funds)
            if reading.has_hold and order.needed_for:
                holds.draw(db, wallet, order.needed_for, terms.amount)
            elif reading.has_hold:
                holds.remove(db, wallet, order)
            if reading.has_reports:
                payments.free_the_host(db, wallet, order)
            decision_id = decisions.insert(db, wallet, order.agent, order.decision) if order.decision else None
            return payments.insert(db, wallet, order, terms, decision_id)

        return await self._database.write_unsynced(reserve)

    async def release(self, entry: Entry) -> None:
        await self._database.write_unsynced(payments.release, entry.payment)

    async def commit_signature(self, entry: Entry, signed: Signed) -> Entry | None:
        def commit(db: Transaction) -> Entry | None:
            if not payments.add_signature(db, entry.payment, signed.signature, signed.header):
                _check_not_frozen(db, entry.wallet, entry.payment.agent)
                return None
            sent = entry.payment.model_copy(update={"state": "sent"})
            return replace(entry, state="sent", header=signed.header, payment=sent)

        return await self._database.write_one(commit)

    async def heartbeat(self, payment: Payment) -> None:
        await self._database.write_one_unsynced(payments.heartbeat, payment)

    async def take_over(self, entry: Entry, order: Order) -> bool:
        def take_over(db: Transaction) -> bool:
            if not entry.answer_id:
                _check_not_frozen(db, entry.wallet, order.agent)
            key = entry.idempotency_key or order.idempotency_key
            if key and not entry.idempotency_key and payments.key_is_taken(db, entry.wallet, key):
                return False
            untouched = payments.get(db, entry.id) == entry
            return untouched and payments.change(db, entry.id, attended_at=db.now_ms, idempotency_key=key)

        return await self._database.write(take_over)

    async def claims(self, wallet: str, order: Order) -> list[Claimed]:
        return await self._database.read_latest(claims.on_open_payments, wallet, order)

    async def adopt(self, found: Claimed, name: str) -> bool:
        return await self._database.write_unsynced(claims.adopt, found, name)

    async def renew_claim(self, order: Order, *, is_held: bool) -> None:
        await self._database.write_one_unsynced(claims.renew, order, is_held=is_held)

    async def take_turn(self, queue: str, name: str) -> bool:
        return await self._database.write_unsynced(turns.take, queue, name)

    async def end_turn(self, name: str) -> None:
        await self._database.write_unsynced(turns.end, name)

    async def note_transaction(self, entry_id: int, transaction: str) -> None:
        await self._database.write_one_unsynced(payments.change, entry_id, ("sent", "unknown"), tx_hash=transaction)

    async def record_failure(self, entry_id: int, receipt: Receipt, status: int | None, *, blame: bool) -> Entry:
        def record(db: Transaction) -> Entry:
            entry = payments.get(db, entry_id)
            failure = {"answer_status": entry.payment.http_status or status} | ({"undelivered": 1} if blame else {})
            said = _said(failures.with_receipt(entry.payment, receipt))
            payments.change(db, entry_id, attended_at=0, **said, **({} if entry.answer_id else failure))
            return payments.get(db, entry_id)

        return await self._database.write(record)

    async def record_proof(self, entry_id: int, proof: Proof) -> None:
        state = "void" if proof.amount is None else "settled"
        found = {"tx_hash": proof.transaction} if proof.transaction else {}
        await self._database.write_unsynced(
            payments.change, entry_id, ("sent", "unknown"), state=state, settled_amount=proof.amount, **found
        )

    async def keep(self, order: Order, answer: Answer, payment: Payment, receipt: Receipt, age: int) -> Delivery:
        def completing(db: Transaction) -> Completion:
            entry = payments.find(db, payment)
            paid = failures.with_receipt(entry.payment if entry else payment, receipt)
            paid = paid.model_copy(update={"delivered": True, "http_status": answer.status})
            if entry is None or not _replaces_its_answer(entry, answer, receipt):
                return Completion(paid, False, lambda *_: None)

            def record(saved_id: int, sha256: str) -> None:
                delivered = {"answer_id": saved_id, "answer_status": answer.status, "answer_sha256": sha256}
                if answer.latency_ms is not None:
                    delivered["latency_ms"] = answer.latency_ms
                said = _said(paid)
                payments.change(
                    db, entry.id, **said, **delivered, partial_id=None, attended_at=db.now_ms, undelivered=0
                )
                if entry.answer_id:
                    retention.mark(db, entry.answer_id, retention.READ)
                if entry.partial_id:
                    retention.release_parts(db, entry.order_digest, entry.payment)

            return Completion(paid, True, record)

        saved_id, paid = await self._saver.save(order, answer, failures.with_receipt(payment, receipt), age, completing)
        return Delivery(answer, paid, saved_id)

    async def delivery(self, answer_id: int) -> Delivery | None:
        def load(db: Transaction) -> answers.Stored | None:
            try:
                return answers.load(db, self._database, None, answer_id)
            except ValidationError:
                # As a failure of the database, this would leave the payment open, and block its call for 30 days.
                raise bodies.changed(answer_id) from None

        if (stored := await self._database.read(load)) is None:
            return None
        return Delivery(Answer(stored.body, stored.question), stored.payment, stored.id, (), stored.age_seconds)

    async def record_verification(self, answer_id: int, verification: Verification) -> None:
        await self._database.write_unsynced(answers.record_verification, answer_id, verification)

    async def disown_answer(self, entry_id: int, answer_id: int | None) -> None:
        def disown(db: Transaction) -> None:
            if payments.get(db, entry_id).answer_id == answer_id:
                payments.change(db, entry_id, answer_id=None, answer_status=None, answer_sha256=None, attended_at=0)

        await self._database.write_unsynced(disown)

    async def set_closed(self, entry_id: int, *, closed: bool) -> None:
        await self._database.write_one_unsynced(payments.change, entry_id, closed=int(closed), header=None)

    def _check_space(self, db: Transaction, reading: Reading, order: Order) -> None:
        if reading.has_unread_answers:
            policy.refuse(retention.refusals(db, self._saver.max_bytes, order.agent))


def _replaces_its_answer(entry: Entry, answer: Answer, receipt: Receipt) -> bool:
    if not entry.answer_id or entry.payment.http_status == 202:
        return True
    return bool(receipt.success) and answer.status != 202


def _check_balance(db: Transaction, reading: Reading, network: str, amount: int, funds: Funds | None) -> None:
    if funds is None:
        return
    spent = reading.usage
    held = sum(hold.on(network) for hold in spent.holds if hold.spender.wallet == spent.spender.wallet)
    if reading.has_withdrawals:
        held += withdrawals.promised(db, spent.spender.wallet, network, funds.exposure)
    # A balance that covers the whole last day once more certainly covers the part of it that is still in flight.
    if funds.balance < amount + held + spent.used[WALLET_DAY]:
        promised = held + payments.promised(db, spent.spender.wallet, network, funds.exposure)
        policy.refuse(policy.balance_refusals(amount, funds.balance, promised, funds.address, network))


def _check_not_frozen(db: Transaction, wallet: str, agent: str | None) -> None:
    if refusal := controls.refusal_if_frozen(db, wallet, agent):
        raise refusal


def _said(paid: Payment) -> dict[str, object]:
    """What a receipt changes. It never lowers the amount that counts.

    A seller's reason is kept only if it is a code: text may quote the request.
    """
    is_kept = paid.tool in OPERATIONS or re.fullmatch(r"[a-z_]+", paid.error_reason or "")
    return {
        "state": paid.state,
        "success": paid.success,
        "tx_hash": paid.transaction,
        "error_reason": paid.error_reason if is_kept else None,
        **({"settled_amount": paid.amount} if paid.state == "settled" else {}),
    }
