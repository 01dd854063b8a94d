"""The wallet's figures for the server's metrics."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from x402_trust.caps.catalogue import PROCESS_TOTAL, WALLET_DAY
from x402_trust.caps.check import Level
from x402_trust.core import Core
from x402_trust.owner.levels import levels_in_view
from x402_trust.payment.method import RpcError
from x402_trust.store import approvals, payments, usage
from x402_trust.store.database import Transaction

# A health check waits this long for its read before it asks whether the database is only busy.
_PATIENCE_SECONDS = 0.2


class Gauges(NamedTuple):
    """Amounts are in USDC units. `balance` is None if it is unknown."""

    in_this_run: int
    in_a_day: int
    unresolved: int
    frozen: bool
    questions: int
    levels: list[Level]
    balance: int | None = None


async def check_ledger(core: Core) -> None:
    """Raise if the ledger cannot be read. One that only waits for a busy disk passes, so that nobody restarts us."""
    reading = asyncio.ensure_future(core.database.read(usage.read, core.payer.wallet))
    try:
        await asyncio.wait([reading], timeout=_PATIENCE_SECONDS)
        if reading.done() or not core.database.is_only_busy():
            await reading
    finally:
        reading.cancel()


async def read(core: Core) -> Gauges:
    payer = core.payer

    def of_the_ledger(db: Transaction) -> Gauges:
        spent = usage.read(db, payer.wallet, jobs=core.jobs)
        return Gauges(
            spent.used[PROCESS_TOTAL],
            spent.used[WALLET_DAY],
            payments.count_unresolved(db, payer.wallet, None),
            spent.controls.frozen,
            len(approvals.waiting(db, payer.wallet)),
            # The caps per host are left out, because callers could then make any number of labels.
            [level for level in levels_in_view(db, core, spent) if level.cap.meter.scope != "host"],
        )

    gauges = await core.database.read(of_the_ledger)
    with suppress(RpcError):
        if payer.wallet and payer.home_network:
            return gauges._replace(balance=await payer.home_method.balance(payer.home_network))
    return gauges
