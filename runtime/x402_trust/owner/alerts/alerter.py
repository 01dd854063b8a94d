"""Looks at the ledger in the background while a client is open, and once more when it closes."""

import asyncio
import atexit
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import NamedTuple

from x402_trust.caps.catalogue import WALLET_DAY
from x402_trust.core import Core
from x402_trust.owner.alerts import news
from x402_trust.owner.alerts.courier import Courier, log
from x402_trust.owner.levels import wallets_in_view
from x402_trust.payment.ledger import Entry, StoreError
from x402_trust.payment.method import RpcError
from x402_trust.payment.reconciler import MAX_ENTRIES
from x402_trust.store import books, outbox, payments, usage
from x402_trust.store.copying import open_database, place_of
from x402_trust.store.database import Transaction

_LOOK_EVERY_SECONDS = 2
# The chain is asked whenever the ledger changes. Otherwise it is asked this often, or more often while the outcome of a
# payment is unknown.
_CHAIN_EVERY_SECONDS = 300
_CHAIN_IN_DOUBT_SECONDS = 30
# Closing waits this long for the last look, and as long again for the listeners.
_CLOSING_SECONDS = 5


class _Ledger(NamedTuple):
    """Enough of the ledger to tell whether it has changed."""

    newest_rows: tuple[int, ...] = ()
    # The payments whose outcome is not known, by id, and those of them that no call is waiting for.
    unresolved: tuple[int, ...] = ()
    in_doubt: tuple[Entry, ...] = ()


class Alerter:
    def __init__(self, core: Core, loop: asyncio.AbstractEventLoop) -> None:
        """Start on the client's event loop. Call this from that loop, or before it runs."""
        self.core = core
        self._loop = loop
        self._process = os.getpid()
        # With a connection of our own, no payment has to queue behind our queries.
        self._database = open_database(place_of(core.settings))
        self._listeners = [listener.key for listener in core.settings._listeners]
        self._couriers = [Courier(self._database, listener) for listener in core.settings._listeners]
        self._ledger = self._ledger_at_the_chain = _Ledger()
        self._chain_is_due_at = 0.0
        self._asking: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        # A new context, because the caller's belongs to one call.
        self._looking = loop.create_task(self._keep_looking(), context=Context())
        atexit.register(self._close_at_exit)

    async def aclose(self) -> None:
        """Send what has happened up to now. What cannot be sent in time stays in the outbox, for the next process."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _keep_looking(self) -> None:
        while True:
            await self._look()
            self._ask_the_chain_if_due()
            await asyncio.sleep(_LOOK_EVERY_SECONDS)

    async def _look(self) -> None:
        def read(db: Transaction) -> tuple[_Ledger, list[outbox.Alert]]:
            wallets = wallets_in_view(db, self.core)
            unresolved = [entry for each in wallets for entry in payments.unresolved(db, each, None, MAX_ENTRIES)]
            in_doubt = (e for e in unresolved if e.state == "unknown" or e.terms.expires_at * 1000 < db.now_ms)
            ledger = _Ledger(outbox.newest_rows(db), tuple(entry.id for entry in unresolved), tuple(in_doubt))
            alerts = list(news.of_events(db, self.core, wallets))
            if ledger != self._ledger:
                alerts += (alert for wallet in wallets for alert in news.of_caps(db, self.core, wallet))
            return ledger, alerts

        with _carrying_on():
            ledger, alerts = await self._database.read(read)
            await self._post(alerts)
            self._ledger = ledger

    def _ask_the_chain_if_due(self) -> None:
        is_due = self._ledger != self._ledger_at_the_chain or time.monotonic() > self._chain_is_due_at
        if is_due and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask_the_chain())

    async def _ask_the_chain(self) -> None:
        """Find out whether failed payments were charged, and read the balance."""
        payer, ledger = self.core.payer, self._ledger
        self._ledger_at_the_chain = ledger
        self._chain_is_due_at = time.monotonic() + (
            _CHAIN_IN_DOUBT_SECONDS if ledger.in_doubt else _CHAIN_EVERY_SECONDS
        )
        with _carrying_on():
            await payer.reconciler.resolve(ledger.in_doubt)
            if payer.wallet and payer.home_network:
                await self._look_at_the_balances(payer.home_network)

    async def _look_at_the_balances(self, home: str) -> None:
        """Each wallet's balance is compared with what that wallet has spent."""
        payer, spent = self.core.payer, await self._database.read(usage.read, self.core.payer.wallet)
        now, elsewhere = spent.now_ms, {}
        if payer.other_wallets:
            found = await self._database.read(books.on_other_networks, payer.wallet, home, now - usage.DAY, now + 1)
            elsewhere = {network: units for network, (_, units) in found.items()}
        in_a_day = elsewhere | {home: spent.used[WALLET_DAY] - sum(elsewhere.values())}
        for method, network in [(payer.home_method, home), *payer.other_wallets]:
            with _carrying_on():
                balance = await method.balance(network)
                await self._post(list(news.of_the_balance(self.core, method, balance, in_a_day.get(network, 0), now)))

    async def _post(self, alerts: Sequence[outbox.Alert]) -> None:
        # Read first, because a write takes the lock that payments share.
        new = await self._database.read(outbox.unrecorded, alerts, self._listeners) if alerts else []
        if new:
            await self._database.write_unsynced(outbox.add, alerts, self._listeners)
        for courier in self._couriers:
            courier.start()

    async def _close(self) -> None:
        self._looking.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._look()
                if self._asking:
                    await self._asking
                self._ask_the_chain_if_due()
                if self._asking:
                    await self._asking
                await self._look()
        if self._asking:
            self._asking.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS), asyncio.TaskGroup() as tasks:
                for courier in self._couriers:
                    tasks.create_task(courier.finish())
        await asyncio.to_thread(self._database.close)
        atexit.unregister(self._close_at_exit)

    def _close_at_exit(self) -> None:
        """For a program that ends without closing its client. The client's event loop still runs, in its thread."""
        if os.getpid() == self._process and self._loop.is_running():
            with suppress(TimeoutError, RuntimeError, CancelledError):
                asyncio.run_coroutine_threadsafe(self.aclose(), self._loop).result(3 * _CLOSING_SECONDS)


@contextmanager
def _carrying_on() -> Iterator[None]:
    """A failure must not end the alerts. What was missed is still in the ledger at the next look."""
    try:
        yield
    except (StoreError, RpcError):
        pass
    except Exception as error:
        # The text of an unexpected error could hold a secret.
        log.error("x402-trust failed to look for alerts (%s). Please report it.", type(error).__name__)
