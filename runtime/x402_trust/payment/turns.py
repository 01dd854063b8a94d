"""Taking turns, for a method whose payments must reach the chain one after another.

A turn begins before anything is signed, and ends when the seller's answer arrives. The calls of one process wait in the
order in which they came. The first of them stands in a queue in the ledger, which all processes share.

A turn only decides who goes first. The caps never depend on it, so the turn of a process that has died simply runs out.
"""

import asyncio
import secrets
from contextlib import suppress

from x402_trust.errors import PaymentRequiredError
from x402_trust.payment.heartbeat import HEARTBEAT_SECONDS
from x402_trust.payment.ledger import Entry, Ledger, StoreError
from x402_trust.payment.method import Method, RpcError, Sequential
from x402_trust.payment.reconciler import Reconciler

MAX_WAIT_SECONDS = 120
_POLL_SECONDS = 0.05
# Our node may see a payment later than the seller's node does. We give it this long to show the last turn's payment.
_LAG_SECONDS = 6
_LAG_POLL_SECONDS = 0.5
_LAST_PAYMENTS = 50


class Turns:
    """What the calls of one process share."""

    def __init__(self, ledger: Ledger, reconciler: Reconciler, wallet: str) -> None:
        self.ledger, self.reconciler, self.wallet = ledger, reconciler, wallet
        self.locks: dict[str, asyncio.Lock] = {}


class Turn:
    """One exchange's turn. For a method that is not `Sequential`, it does nothing."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._ledger = turns.ledger
        self._name = ""
        self._lock: asyncio.Lock | None = None
        self._renewing: asyncio.Task[None] | None = None

    def is_needed_for(self, method: Method) -> bool:
        return self._lock is None and isinstance(method, Sequential)

    async def wait(self, method: Method) -> None:
        """Return when it is this exchange's turn. Raises `PaymentRequiredError` if that takes too long."""
        if not self.is_needed_for(method):
            return
        queue = f"{self._turns.wallet} {method.name}"
        lock = self._turns.locks.setdefault(queue, asyncio.Lock())
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                await lock.acquire()
                self._lock, self._name = lock, secrets.token_hex(16)
                while not await self._ledger.take_turn(queue, self._name):
                    await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            raise PaymentRequiredError(
                "turn_timeout",
                f"The wallet's `{method.scheme}` purchases take turns, and this one has waited {MAX_WAIT_SECONDS} s.",
                "Nothing was signed. Try again, or make fewer such purchases at the same time.",
            ) from None
        self._renewing = asyncio.create_task(self._renew(queue))
        await self._let_the_node_catch_up(method)

    async def end(self) -> None:
        """End the turn, or stop waiting for it. If the ledger cannot be written, the turn runs out by itself."""
        lock, self._lock = self._lock, None
        if lock is None:
            return
        if self._renewing:
            self._renewing.cancel()
        try:
            with suppress(StoreError):
                await self._ledger.end_turn(self._name)
        finally:
            lock.release()

    async def _renew(self, queue: str) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(StoreError):
                await self._ledger.take_turn(queue, self._name)

    async def _let_the_node_catch_up(self, method: Method) -> None:
        """The next payment is built on what our node shows, so wait until it shows the one that has just settled."""

        def is_awaited(entry: Entry) -> bool:
            is_new = entry.had_heartbeat_within(_LAG_SECONDS, self._ledger.time())
            # While an answer is still arriving, the ledger has only the transaction that its receipt names.
            is_reported = entry.payment.transaction and (entry.payment.success or entry.state == "sent")
            return bool(entry.terms.method == method.name and is_reported and is_new)

        awaited = list(filter(is_awaited, await self._ledger.unresolved(self._turns.wallet, _LAST_PAYMENTS)))
        if awaited:
            last = max(awaited, key=lambda entry: entry.heartbeat_at)
            with suppress(TimeoutError, RpcError):
                async with asyncio.timeout(_LAG_SECONDS):
                    while not await method.is_visible(last.terms):
                        await asyncio.sleep(_LAG_POLL_SECONDS)
                    await self._turns.reconciler.resolve([last])
