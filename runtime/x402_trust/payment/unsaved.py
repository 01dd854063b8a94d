"""Paid answers that could not be saved. They wait in memory, where a repeat of the call finds them.

An answer that no caller has received is saved as soon as the database works again.

An answer that a caller has received stays in memory for as long as its payment could be sent again, because a repeat in
that time is probably a retry. After that it is saved, and its payment is closed.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from x402_trust.base.clock import now_ms
from x402_trust.payment.heartbeat import heartbeat
from x402_trust.payment.ledger import Ledger, StoreError
from x402_trust.payment.method import MAX_VALIDITY_SECONDS
from x402_trust.payment.order import Answer, Order
from x402_trust.payment.wire import Receipt
from x402_trust.records.calls import Payment

# The pause between two tries doubles up to this limit, because a full disk may stay full for days.
_LONGEST_PAUSE_SECONDS = 16
_LAST_TRY_SECONDS = 5


@dataclass
class Waiting:
    order: Order
    answer: Answer
    payment: Payment
    receipt: Receipt
    came_at: int = field(default_factory=now_ms)
    handed_over: bool = False

    @property
    def age_seconds(self) -> int:
        return max(0, now_ms() - self.came_at) // 1000


class Unsaved:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: dict[str, Waiting] = {}
        self._retrying: asyncio.Task[None] | None = None

    def get(self, order: Order) -> Waiting | None:
        return self._waiting.get(order.identity)

    def paid_by(self, entry_id: int) -> Waiting | None:
        return next((waiting for waiting in self._waiting.values() if waiting.payment.id == entry_id), None)

    def add(self, waiting: Waiting) -> None:
        """Add an answer. If the same order has an answer waiting already, that one stays, with its age."""
        self._waiting.setdefault(waiting.order.identity, waiting)
        if self._retrying is None or self._retrying.done():
            self._retrying = asyncio.create_task(self._retry())

    def discard(self, order: Order) -> None:
        self._waiting.pop(order.identity, None)

    async def try_a_last_time(self) -> None:
        if self._retrying:
            self._retrying.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_TRY_SECONDS):
                await self._save(everything=True)
                if self._waiting:
                    # For one second after a failure, the store refuses without asking PostgreSQL.
                    await asyncio.sleep(1)
                    await self._save(everything=True)
        for waiting in self._waiting.values():
            if not waiting.handed_over:
                logging.getLogger(__name__).warning("The answer to payment %s could not be saved.", waiting.payment.id)

    async def _retry(self) -> None:
        pause = 1
        while self._waiting:
            await asyncio.sleep(pause)
            await self._save(everything=False)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _save(self, *, everything: bool) -> None:
        for waiting in list(self._waiting.values()):
            order, age = waiting.order, waiting.age_seconds
            # A seller's job is saved at once, because until then a poll of its URL could be paid for.
            is_due = everything or not waiting.handed_over or age > MAX_VALIDITY_SECONDS or waiting.answer.status == 202
            # A repeat of the call may have saved this answer in the meantime.
            if is_due and self.get(order) is waiting:
                with suppress(StoreError), heartbeat(self._ledger, waiting.payment):
                    await self._ledger.keep(order, waiting.answer, waiting.payment, waiting.receipt, age)
                    if self.get(order) is waiting:
                        self.discard(order)
                    if waiting.handed_over and waiting.payment.id:
                        await self._ledger.set_closed(waiting.payment.id, closed=True)
