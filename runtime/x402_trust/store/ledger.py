"""The ledger in SQL. `payment/ledger.py` says what each method means, and here each is one transaction.

A purchase that goes well waits for the disk twice: for the signature and for the answer. If a power cut undoes a
`note` or a `jot`, a reservation without a signature is gone, a payment is still open, or the chain is asked again.
"""

import hashlib
import re
from dataclasses import replace

from x402_trust.base.records import Payment, Verification
from x402_trust.caps.cap import Usage
from x402_trust.caps.catalogue import WALLET_DAY
from x402_trust.payment import outcome, policy
from x402_trust.payment.ledger import Entry, Exposure, Funds, Look, Search
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.wire import Authorization, Receipt
from x402_trust.settings import Limits
from x402_trust.store import answers, approvals, controls, decisions, payments, usage
from x402_trust.store.database import Database, Transaction
from x402_trust_api.operations import OPERATIONS


class SqlLedger:
    def __init__(self, database: Database, api_base: str) -> None:
        self._database = database
        self._api_base = api_base

    def time(self) -> float:
        return self._database.time()

    async def standing(self, search: Search) -> Look:
        return await self._database.glance(payments.standing, search)

    async def get(self, entry_id: int) -> Entry:
        return await self._database.read(payments.get, entry_id)

    async def usage(self, wallet: str, order: Order) -> Usage:
        return await self._database.glance(usage.read, wallet, order.agent, order.host)

    async def is_frozen(self, wallet: str) -> bool:
        return await self._database.glance(controls.is_frozen, wallet)

    async def exposure(self, wallet: str, chain_id: int, now: int) -> Exposure:
        return await self._database.glance(payments.exposure, wallet, chain_id, now)

    async def unresolved(self, wallet: str, limit: int) -> list[Entry]:
        return await self._database.read(payments.unresolved, wallet, None, limit)

    async def just_settled(self, wallet: str, chain_id: int, now: int, limit: int) -> list[Entry]:
        return await self._database.read(payments.just_settled, wallet, chain_id, now, limit)

    async def reserve(self, search: Search, terms: Authorization, limits: Limits, funds: Funds | None) -> Entry | None:
        def reserve(db: Transaction) -> Entry | None:
            order = search.order
            if payments.standing(db, search).entry or (
                order.approval_id and not approvals.holds(db, order.approval_id)
            ):
                return None
            spent = usage.read(db, terms.payer, order.agent, order.host)
            policy.check_caps(terms.amount, spent, limits)
            # A balance that covers the whole day once more covers whatever of it is still in flight.
            if funds and funds.balance < terms.amount + spent.used[WALLET_DAY]:
                promised = payments.promised(db, terms, funds.exposure)
                policy.check_balance(terms.amount, funds.balance, promised, terms.payer)
            decision_id = decisions.insert(db, terms.payer, order.agent, order.grounds) if order.grounds else None
            return payments.insert(db, order, terms, decision_id)

        return await self._database.note(reserve)

    async def release(self, entry: Entry) -> None:
        await self._database.note(payments.release, entry.payment)

    async def commit_signature(self, entry: Entry, signature: str, header: str) -> Entry | None:
        def commit(db: Transaction) -> Entry | None:
            if not payments.add_signature(db, entry.payment, signature, header):
                _check_not_frozen(db, entry)
                return None
            return replace(
                entry, state="sent", header=header, payment=entry.payment.model_copy(update={"state": "sent"})
            )

        return await self._database.stamp(commit)

    async def attend(self, payment: Payment) -> None:
        await self._database.note(payments.attend, payment)

    async def take_over(self, entry: Entry, order: Order) -> bool:
        def take_over(db: Transaction) -> bool:
            if not entry.answer_id:
                _check_not_frozen(db, entry)
            key = entry.idempotency_key or order.idempotency_key
            if key and not entry.idempotency_key and payments.key_is_taken(db, entry.authorization.payer, key):
                return False
            untouched = payments.get(db, entry.id) == entry
            return untouched and payments.change(db, entry.id, attended_at=db.now_ms, idempotency_key=key)

        return await self._database.write(take_over)

    async def record_outcome(self, entry_id: int, receipt: Receipt, status: int | None, *, blame: bool) -> Entry:
        def record(db: Transaction) -> Entry:
            entry = payments.get(db, entry_id)
            failure = {"answer_status": entry.payment.http_status or status} | ({"undelivered": 1} if blame else {})
            mark = {} if entry.answer_id else failure
            payments.change(db, entry_id, attended_at=0, **_said(outcome.with_receipt(entry.payment, receipt)), **mark)
            return payments.get(db, entry_id)

        return await self._database.write(record)

    async def record_proof(self, entry_id: int, *, used: bool) -> None:
        await self._database.note(payments.change, entry_id, ("sent", "unknown"), state="settled" if used else "void")

    async def keep(self, order: Order, answer: Answer, payment: Payment, receipt: Receipt, age: int) -> Delivery:
        def keep(db: Transaction) -> Delivery:
            entry = payments.find(db, payment)
            paid = outcome.with_receipt(entry.payment if entry else payment, receipt)
            paid = paid.model_copy(update={"delivered": True, "http_status": answer.status})
            saved_id = answers.save(db, self._api_base, order, answer, paid, age)
            if entry and (receipt.success or not entry.answer_id):
                delivered = {"answer_status": answer.status, "answer_sha256": hashlib.sha256(answer.body).hexdigest()}
                marks = {"answer_id": saved_id, "attended_at": db.now_ms, "undelivered": 0}
                payments.change(db, entry.id, **_said(paid), **delivered, **marks)
            return Delivery(answer, paid, saved_id)

        return await self._database.write(keep)

    async def delivery(self, answer_id: int) -> Delivery | None:
        if (stored := await self._database.read(answers.load, None, answer_id)) is None:
            return None
        return Delivery(Answer(stored.body, stored.question), stored.payment, stored.id, (), stored.age_seconds)

    async def record_verification(self, answer_id: int, verification: Verification) -> None:
        await self._database.note(answers.record_verification, answer_id, verification)

    async def disown_answer(self, entry_id: int, answer_id: int | None) -> None:
        def disown(db: Transaction) -> None:
            if payments.get(db, entry_id).answer_id == answer_id:
                payments.change(db, entry_id, answer_id=None, answer_status=None, answer_sha256=None, attended_at=0)

        await self._database.note(disown)

    async def set_closed(self, entry_id: int, *, closed: bool) -> None:
        await self._database.jot(payments.change, entry_id, closed=int(closed), header=None, batch=None)


def _check_not_frozen(db: Transaction, entry: Entry) -> None:
    policy.check_not_frozen(controls.is_frozen(db, entry.authorization.payer))


def _said(paid: Payment) -> dict[str, object]:
    """The columns that a receipt changes. A seller's reason can quote the request, so only a code is kept of it."""
    is_kept = paid.tool in OPERATIONS or re.fullmatch(r"[a-z_]+", paid.error_reason or "")
    return {
        "state": paid.state,
        "success": paid.success,
        "tx_hash": paid.transaction,
        "error_reason": paid.error_reason if is_kept else None,
    }
