"""Purchases in progress. Identical calls wait for one, and it belongs to none of them.

When its last caller is cancelled, a flight is cancelled too, unless it has come so far that money may be at stake.
Then it runs to its end, so that the answer is saved.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Flight:
    def __init__(self) -> None:
        self.callers = 0
        self.protected = False
        self.delivered = False
        self.given_up = False

    def protect(self) -> None:
        """From here on, no caller's cancellation interrupts the work."""
        self.protected = True

    def give_up_if_abandoned(self) -> bool:
        """True if nobody waits any more. Then nobody can join either, and the work must end without a result."""
        self.given_up = not self.callers
        return self.given_up


class Flights(Generic[T]):
    def __init__(self) -> None:
        self._joinable: dict[str, tuple[Flight, asyncio.Task[T]]] = {}
        self._running: set[asyncio.Task[T]] = set()

    async def join(self, key: str, work: Callable[[Flight], Coroutine[Any, Any, T]]) -> tuple[T, bool]:
        """The result of the flight under `key`, and whether this caller is the first to receive it."""
        current = self._joinable.get(key)
        if current is None or current[0].given_up or current[1].done():
            current = self._start(key, work)
        flight, task = current
        flight.callers += 1
        try:
            await asyncio.wait([task])
        finally:
            flight.callers -= 1
            if not flight.protected and flight.give_up_if_abandoned():
                task.cancel()
        first, flight.delivered = not flight.delivered, True
        return task.result(), first

    async def drain(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    def _start(self, key: str, work: Callable[[Flight], Coroutine[Any, Any, T]]) -> tuple[Flight, asyncio.Task[T]]:
        flight = Flight()
        task = asyncio.create_task(work(flight))
        started = self._joinable[key] = (flight, task)
        self._running.add(task)

        def land(_: object) -> None:
            self._running.discard(task)
            if self._joinable.get(key) is started:
                del self._joinable[key]
            # An error that nobody waited for is in the ledger; asyncio need not log it.
            if not task.cancelled():
                task.exception()

        task.add_done_callback(land)
        return started
