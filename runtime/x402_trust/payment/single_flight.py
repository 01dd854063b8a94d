"""Identical calls in one process share one exchange, which runs as a task of its own.

So the exchange does not end when one of its callers is cancelled. When the last caller leaves, the exchange is
cancelled only if it is at a point where no money is at stake. Otherwise it runs to its end, and saves the answer.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from x402_trust.caps.call import CallCap


@dataclass(eq=False)
class Caller:
    cap: CallCap


class Flight:
    """One running exchange, and the callers who wait for it."""

    def __init__(self, work: Callable[["Flight"], Coroutine[Any, Any, Any]], starter: Caller) -> None:
        self.starter = starter
        # Oldest first.
        self._callers: list[Caller] = []
        self._is_cancellable = self._is_abandoned = self._has_been_seen = False
        self.task = asyncio.create_task(work(self))

    @property
    def callers(self) -> frozenset[Caller]:
        return frozenset(self._callers)

    @property
    def call_cap(self) -> CallCap:
        """The cap of the caller who has waited longest. That caller is the one to be charged."""
        self.stop_if_abandoned()
        return self._callers[0].cap

    @property
    def can_be_joined(self) -> bool:
        return not (self._is_abandoned or self.task.done())

    @contextmanager
    def cancellable(self) -> Iterator[None]:
        """The exchange is cancelled if its last caller leaves during this block, or has left before."""
        self.stop_if_abandoned()
        self._is_cancellable = True
        try:
            yield
        finally:
            self._is_cancellable = False

    def stop_if_abandoned(self) -> None:
        if not self._callers:
            self._is_abandoned = True
            raise asyncio.CancelledError

    async def wait(self, caller: Caller) -> bool:
        """Wait for the end. Returns whether this caller is the first to see it."""
        self._callers.append(caller)
        try:
            await asyncio.wait([self.task])
        finally:
            self._callers.remove(caller)
            if self._is_cancellable and not self._callers:
                self._is_abandoned = True
                self.task.cancel()
        is_first, self._has_been_seen = not self._has_been_seen, True
        return is_first


class SingleFlight:
    def __init__(self) -> None:
        self._flights: dict[Hashable, Flight] = {}

    def join(self, name: Hashable, work: Callable[[Flight], Coroutine[Any, Any, Any]], caller: Caller) -> Flight:
        """The flight with this name. If there is none, it is started with `work`."""
        if (flight := self._flights.get(name)) and flight.can_be_joined:
            return flight
        flight = self._flights[name] = Flight(work, caller)

        def forget(task: asyncio.Task[Any]) -> None:
            if self._flights.get(name) is flight:
                del self._flights[name]
            # If every caller has left, discard the error. The ledger already records what happened to the money.
            if not task.cancelled():
                task.exception()

        flight.task.add_done_callback(forget)
        return flight
