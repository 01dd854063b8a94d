"""The way into this package: one wallet with its ledger, which runs an exchange for each order."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from x402_trust.base.records import Payment
from x402_trust.base.threads import delay_exit
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import handover, policy
from x402_trust.payment.exchange import Exchange
from x402_trust.payment.flights import Flight, Flights
from x402_trust.payment.ledger import Ledger, StoreError
from x402_trust.payment.order import Order, Seller
from x402_trust.payment.policy import Budget
from x402_trust.payment.reconciler import Reconciler
from x402_trust.payment.room import Room
from x402_trust.payment.rpc import Rpc
from x402_trust.payment.unsaved import Unsaved
from x402_trust.payment.wallet import Wallet
from x402_trust.payment.wire import Authorization
from x402_trust.settings import Settings

T = TypeVar("T")


class Payer:
    def __init__(self, settings: Settings, wallet: Wallet | None, ledger: Ledger, rpc: Rpc) -> None:
        self.wallet = wallet
        self.address = wallet.address if wallet else ""
        self.limits = settings._limits
        self.ledger = ledger
        self.rpc = rpc
        self.reconciler = Reconciler(ledger, rpc)
        self.room = Room(self.address, self.limits, ledger, rpc, self.reconciler)
        self.unsaved = Unsaved(ledger)
        # What each seller was last paid, so that the balance can be read while it is asked for its quote.
        self.last_prices: dict[str, int] = {}
        self._settings = settings
        self._flights = Flights()
        self._running: set[asyncio.Task[Any]] = set()
        self._closing: set[asyncio.Task[None]] = set()

    async def buy(self, seller: Seller[T], budget: Budget, *, together: bool = True) -> tuple[T, bool]:
        """The result, and whether this caller is the first to get it.

        Identical orders always share a payment. With `together`, they also share the requests.
        """
        order = seller.order
        if self._closing:
            # A call that follows another at once must not take that one's payment for open.
            await asyncio.wait(self._closing)
        if entry_id := handover.remove(order.identity):
            # A call that places the same order again has used the first answer, and wants another.
            await self._set_closed(entry_id, True)
        key = (order.identity, order.agent) if together else object()
        return await self._fly(key, order, budget, lambda flight: Exchange(self, seller, flight).run())

    async def pass_on(self, seller: Seller[T], payment: Payment, header: str) -> tuple[T, bool]:
        """As `buy`, with a payment that another wallet has signed. Our caps have no say in it, but a freeze has."""
        with suppress(StoreError):
            policy.check_not_frozen(await self.ledger.is_frozen(self.address))

        def work(flight: Flight) -> Coroutine[Any, Any, T]:
            return Exchange(self, seller, flight).deliver(payment, header, 0, repeated=False)

        return await self._fly((seller.order.key, header), seller.order, Budget(0), work)

    def close_on_handover(self, order: str, payment: Payment) -> None:
        handover.add(order, payment, partial(self._set_closed_soon, asyncio.get_running_loop()))

    def why_off(self) -> PaymentRequiredError | None:
        return policy.why_off(self._settings, has_wallet=self.wallet is not None)

    def check_on(self, *, takes_payment: bool = False) -> None:
        policy.check_on(self._settings, has_wallet=self.wallet is not None, takes_payment=takes_payment)

    async def sign(self, terms: Authorization) -> bytes:
        assert self.wallet is not None
        return await self.wallet.sign(terms)

    async def drain(self) -> None:
        """Wait until every payment in flight has been saved."""
        # A closing that has just been asked for starts in the loop's next turn.
        await asyncio.sleep(0)
        while self._running:
            await asyncio.wait(self._running)

    async def _fly(
        self, key: Hashable, order: Order, budget: Budget, work: Callable[[Flight], Coroutine[Any, Any, T]]
    ) -> tuple[T, bool]:
        flight = self._flights.join(key, work)
        self._track(flight.task)
        first = await flight.wait(budget)
        if not (first or flight.paid):
            # Whatever ended the flight, such as a cap, may hold only for the caller whose flight it was.
            return await self._fly(object(), order, budget, work)
        if flight.entry_to_close and flight.entry_to_close.id:
            self.close_on_handover(order.identity, flight.entry_to_close)
        return flight.task.result(), first

    def _set_closed_soon(self, loop: asyncio.AbstractEventLoop, entry_id: int, closed: bool) -> None:
        """From any thread, and without waiting: a caller who is cancelled in a wait would lose the answer."""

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
