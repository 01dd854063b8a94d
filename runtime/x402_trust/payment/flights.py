"""Purchases in progress. Identical calls wait for one, and it belongs to none of them.

When its last caller is cancelled, a flight is cancelled too, unless it has come so far that money may be at stake.
Then it runs to its end, so that the answer is saved.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from x402_trust.base.records import Payment
from x402_trust.payment.policy import Budget


class Flight:
    def __init__(self, work: Callable[["Flight"], Coroutine[Any, Any, Any]]) -> None:
        # The budget of each waiting caller, oldest first.
        self._budgets: list[Budget] = []
        self.protected = False
        # Cleared once nobody waits, or before the work finds that there is no answer. A later call looks for itself.
        self.joinable = True
        # Set by the work: whether its outcome is that of a payment, and the entry to close once a caller has it.
        self.paid = False
        self.entry_to_close: Payment | None = None
        self._claimed = False
        self.task = asyncio.create_task(work(self))

    @property
    def budget(self) -> Budget:
        """That of the caller who has waited longest, which is the one to be charged."""
        if self.give_up_if_abandoned():
            raise asyncio.CancelledError
        return self._budgets[0]

    def give_up_if_abandoned(self) -> bool:
        """True if nobody waits any more. Then nobody can join either, and the work must end without a result."""
        if not self._budgets:
            self.joinable = False
        return not self._budgets

    async def wait(self, budget: Budget) -> bool:
        """Wait for the end. Returns whether this caller is the first to see it."""
        self._budgets.append(budget)
        try:
            await asyncio.wait([self.task])
        finally:
            self._budgets.remove(budget)
            if not self.protected and self.give_up_if_abandoned():
                self.task.cancel()
        first, self._claimed = not self._claimed, True
        return first


class Flights:
    def __init__(self) -> None:
        self._joinable: dict[Hashable, Flight] = {}

    def join(self, key: Hashable, work: Callable[[Flight], Coroutine[Any, Any, Any]]) -> Flight:
        """The flight under `key`, which is started with `work` if there is none."""
        flight = self._joinable.get(key)
        if flight and flight.joinable and not flight.task.done():
            return flight
        flight = self._joinable[key] = Flight(work)

        def land(task: asyncio.Task[Any]) -> None:
            if self._joinable.get(key) is flight:
                del self._joinable[key]
            # An error that nobody waited for is in the ledger, so asyncio need not log it.
            if not task.cancelled():
                task.exception()

        flight.task.add_done_callback(land)
        return flight
