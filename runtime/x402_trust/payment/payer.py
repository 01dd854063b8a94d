"""The way into this package. It runs an exchange for each order, and closes a payment once a caller has its answer."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from x402_trust.base.threads import delay_exit
from x402_trust.caps.call import CallCap
from x402_trust.http.reply import Reply
from x402_trust.payment import handover
from x402_trust.payment.account import Account
from x402_trust.payment.claims import Claims
from x402_trust.payment.exchange import Exchange
from x402_trust.payment.ledger import Entry, Ledger, StoreError
from x402_trust.payment.method import Method
from x402_trust.payment.order import Order, Seller
from x402_trust.payment.outcome import Outcome
from x402_trust.payment.single_flight import Caller, Flight, SingleFlight
from x402_trust.records.calls import Payment
from x402_trust.settings import Settings

T = TypeVar("T")
_Work = Callable[[Flight], Coroutine[Any, Any, Outcome[T]]]


class Payer(Account):
    def __init__(self, settings: Settings, methods: Sequence[Method], ledger: Ledger) -> None:
        super().__init__(settings, methods, ledger)
        self._single_flight = SingleFlight()
        self._running: set[asyncio.Task[Any]] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self.claims = Claims(ledger, self.wallet, self._track)

    async def buy(self, seller: Seller[T], cap: CallCap) -> tuple[Outcome[T], bool]:
        """The outcome, and whether this caller is the first to get it. Identical orders share their requests."""
        order = seller.order
        await self._after_closings(order)
        name = (order.identity, order.agent)
        outcome, is_first = await self._share(name, order, cap, lambda flight: Exchange(self, seller, flight).run())
        self.close_on_handover(order.identity, outcome.to_close)
        return outcome, is_first

    async def begin(self, seller: Seller[T], cap: CallCap) -> Outcome[T]:
        """Like `buy`, for an answer that is read in pieces. Call `close_on_handover` once all of it has been read.

        Each call makes its own requests. Identical orders still share a payment, through the ledger.
        """
        await self._after_closings(seller.order)
        return (await self._share(object(), seller.order, cap, lambda flight: Exchange(self, seller, flight).run()))[0]

    async def collect(self, seller: Seller[T], entry: Entry, reply: Reply) -> Outcome[T]:
        """Like `begin`, for a reply that has come without a new payment, and is the answer to this earlier one."""

        def work(flight: Flight) -> Coroutine[Any, Any, Outcome[T]]:
            return Exchange(self, seller, flight).run_collection(entry, reply)

        return (await self._share(object(), seller.order, CallCap(0), work))[0]

    async def pass_on(self, seller: Seller[T], payment: Payment, header: str) -> tuple[Outcome[T], bool]:
        """Like `buy`, with a payment that another wallet has signed. Our caps do not apply to it, but a freeze does."""
        with suppress(StoreError):
            if refusal := await self.ledger.refusal_if_frozen(self.wallet, seller.order.agent):
                return Outcome(refusal), True

        def work(flight: Flight) -> Coroutine[Any, Any, Outcome[T]]:
            return Exchange(self, seller, flight).run_presigned(payment, header)

        return await self._share((seller.order.digest, header), seller.order, CallCap(0), work)

    def close_on_handover(self, name: str, payment: Payment | None) -> None:
        """`name` is the identity of the payment's order."""
        if payment and payment.id:
            handover.add(name, payment, partial(self._set_closed_soon, asyncio.get_running_loop()))

    async def drain(self) -> None:
        """Wait until every payment in flight has been saved."""
        # A closing that has just been asked for starts in the loop's next turn.
        await asyncio.sleep(0)
        while tasks := {*self._running, *(arrival.ending for arrival in self.arrivals.values())}:
            await asyncio.wait(tasks)

    async def _after_closings(self, order: Order) -> None:
        if self._closing:
            # A call that follows another at once must not mistake that call's payment for an open one.
            await asyncio.wait(self._closing)
        if entry_id := handover.remove(order.identity):
            # This call has placed the same order before. It has used that answer, and now wants another.
            await self._set_closed(entry_id, True)

    async def _share(self, name: Hashable, order: Order, cap: CallCap, work: _Work[T]) -> tuple[Outcome[T], bool]:
        caller = Caller(cap)
        flight = self._single_flight.join(name, work, caller)
        self._track(flight.task)
        is_first = await flight.wait(caller)
        outcome: Outcome[T] = flight.task.result()
        if not (caller is flight.starter or outcome.is_shared_with(caller)):
            # That outcome may not hold for this caller. For example, it may be a refusal by another call's cap.
            return await self._share(object(), order, cap, work)
        return outcome, is_first

    def _set_closed_soon(self, loop: asyncio.AbstractEventLoop, entry_id: int, closed: bool) -> None:
        """This may be called from any thread. It does not wait, as a caller cancelled then would lose its answer."""

        def start() -> None:
            self._track(task := loop.create_task(self._set_closed(entry_id, closed)))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
            task.add_done_callback(allow_exit)

        # If the client has been closed meanwhile, the payment stays open, which is the safe side.
        with suppress(RuntimeError):
            allow_exit = delay_exit(loop)
            loop.call_soon_threadsafe(start)

    async def _set_closed(self, entry_id: int, closed: bool) -> None:
        if waiting := self.unsaved.paid_by(entry_id):
            waiting.handed_over = closed
            return
        with suppress(StoreError):
            await self.ledger.set_closed(entry_id, closed=closed)

    def _track(self, task: asyncio.Task[Any]) -> None:
        if task not in self._running:
            self._running.add(task)
            task.add_done_callback(self._running.discard)
