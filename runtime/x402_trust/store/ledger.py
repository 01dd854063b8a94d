"""The ledger in SQL. `payment/ledger.py` says what each method means, and here each is one transaction.

Only the signature and the answer wait for the disk. If a power cut undoes one of the other writes, a reservation
without a signature is gone, a payment is still open, or the chain is asked again.
"""

from dataclasses import replace
from sqlite3 import Connection

from x402_trust.base.clock import now_ms
from x402_trust.base.records import Payment, Verification
from x402_trust.payment import outcome, policy
from x402_trust.payment.ledger import Entry, Exposure, Funds, Search
from x402_trust.payment.order import Answer, Delivery, Order
from x402_trust.payment.wire import Authorization, Receipt
from x402_trust.settings import Limits
from x402_trust.store import answers, payments
from x402_trust.store.database import Database


class SqlLedger:
    def __init__(self, database: Database, api_base: str) -> None:
        self._database = database
        self._api_base = api_base

    async def standing(self, search: Search) -> tuple[Entry | None, int]:
        return await self._database.read(lambda db: (payments.standing(db, search), payments.newest_id(db)))

    async def get(self, entry_id: int) -> Entry:
        return await self._database.read(payments.get, entry_id)

    async def spent(self, wallet: str, order: Order | None) -> policy.Spent:
        return await self._database.read(payments.spent, wallet, order)

    async def exposure(self, wallet: str, chain_id: int, now: int) -> Exposure:
        return await self._database.read(payments.exposure, wallet, chain_id, now)

    async def unresolved(self, wallet: str, limit: int) -> list[Entry]:
        return await self._database.read(payments.unresolved, wallet, limit)

    async def just_settled(self, wallet: str, chain_id: int, now: int, limit: int) -> list[Entry]:
        return await self._database.read(payments.just_settled, wallet, chain_id, now, limit)

    async def reserve(
        self, search: Search, terms: Authorization, limits: Limits, funds: Funds | None
    ) -> tuple[Entry, str | None] | None:
        def reserve(db: Connection) -> tuple[Entry, str | None] | None:
            if payments.standing(db, search):
                return None
            policy.check_caps(terms.amount, payments.spent(db, terms.payer, search.order), limits)
            if funds:
                promised = payments.promised(db, terms, funds.exposure)
                policy.check_balance(terms.amount, funds.balance, promised, terms.payer)
            last_payee = payments.last_payee(db, search.order, terms)
            return payments.insert(db, search.order, terms), last_payee

        return await self._database.note(reserve)

    async def release(self, entry_id: int) -> None:
        await self._database.note(payments.change, entry_id, ("reserved",), state="void", closed=1)

    async def commit_header(self, entry_id: int, header: str) -> Entry | None:
        def commit(db: Connection) -> Entry | None:
            stands = payments.change(db, entry_id, ("reserved",), state="sent", header=header)
            return payments.get(db, entry_id) if stands else None

        return await self._database.write(commit)

    async def attend(self, entry_id: int) -> None:
        await self._database.note(payments.change, entry_id, attended_at=now_ms())

    async def take_over(self, entry: Entry, order: Order) -> bool:
        def take_over(db: Connection) -> bool:
            key = entry.idempotency_key or order.idempotency_key
            untouched = payments.get(db, entry.id) == entry
            return untouched and payments.change(db, entry.id, attended_at=now_ms(), idempotency_key=key)

        return await self._database.write(take_over)

    async def record_outcome(self, entry_id: int, receipt: Receipt) -> Entry:
        return await self._database.write(_record_receipt, entry_id, receipt, attended_at=0)

    async def record_proof(self, entry_id: int, *, used: bool) -> None:
        await self._database.note(payments.change, entry_id, ("sent", "unknown"), state="settled" if used else "void")

    async def keep(self, order: Order, answer: Answer, payment: Payment, receipt: Receipt) -> Delivery:
        def keep(db: Connection) -> Delivery:
            if payment.id:
                paid = _record_receipt(db, payment.id, receipt, attended_at=now_ms()).payment
            else:
                paid = outcome.with_receipt(payment, receipt)
            saved_id = answers.save(db, self._api_base, order, answer, paid)
            if payment.id:
                payments.change(db, payment.id, answer_id=saved_id)
            return Delivery(answer, paid, saved_id)

        return await self._database.write(keep)

    async def delivery(self, answer_id: int) -> Delivery | None:
        if (stored := await self._database.read(answers.load, None, answer_id)) is None:
            return None
        return Delivery(Answer(stored.body, stored.question), stored.payment, stored.id, (), stored.age_seconds)

    async def record_verification(self, answer_id: int, verification: Verification) -> None:
        await self._database.note(answers.record_verification, answer_id, verification)

    async def disown_answer(self, entry_id: int) -> None:
        await self._database.note(payments.change, entry_id, answer_id=None, attended_at=0)

    async def set_closed(self, entry_id: int, *, closed: bool) -> None:
        await self._database.note(payments.change, entry_id, closed=int(closed), header=None, batch=None)


def _record_receipt(db: Connection, entry_id: int, receipt: Receipt, *, attended_at: int) -> Entry:
    entry = payments.get(db, entry_id)
    paid = outcome.with_receipt(entry.payment, receipt)
    said = {"success": paid.success, "tx_hash": paid.transaction, "error_reason": paid.error_reason}
    payments.change(db, entry_id, state=paid.state, attended_at=attended_at, **said)
    return replace(entry, state=paid.state, payment=paid, attended_at=attended_at)
