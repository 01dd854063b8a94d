"""Paid answers that the ledger could not take. They wait in memory, and are saved as soon as it works again."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from x402_trust.base.records import Payment
from x402_trust.payment.ledger import Ledger, StoreError
from x402_trust.payment.order import Answer, Order
from x402_trust.payment.wire import Receipt

# The pause between two tries doubles up to this, as a full disk may stay full for days.
_LONGEST_PAUSE_SECONDS = 16


class Waiting(NamedTuple):
    order: Order
    answer: Answer
    payment: Payment
    receipt: Receipt
    # When it came, in epoch milliseconds.
    since: int


class Unsaved:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: dict[str, Waiting] = {}
        self._retrying: asyncio.Task[None] | None = None

    def get(self, order: Order) -> Waiting | None:
        return self._waiting.get(order.identity)

    def add(self, waiting: Waiting) -> None:
        self._waiting[waiting.order.identity] = waiting
        if self._retrying is None or self._retrying.done():
            self._retrying = asyncio.create_task(self._retry())

    def discard(self, order: Order) -> None:
        self._waiting.pop(order.identity, None)

    async def try_a_last_time(self) -> None:
        if self._retrying:
            self._retrying.cancel()
            self._retrying = None
        await self._save_all()

    async def _retry(self) -> None:
        pause = 1
        while self._waiting:
            await asyncio.sleep(pause)
            await self._save_all()
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _save_all(self) -> None:
        for waiting in list(self._waiting.values()):
            # A repeat of its call may save an answer too, at any moment.
            if self.get(waiting.order) is waiting:
                with suppress(StoreError):
                    await self._ledger.keep(waiting.order, waiting.answer, waiting.payment, waiting.receipt)
                    if self.get(waiting.order) is waiting:
                        self.discard(waiting.order)
