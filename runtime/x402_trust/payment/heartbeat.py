"""Tells other calls that this call is still working on a payment, so that they wait and do not take it over."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from x402_trust.payment.ledger import Ledger, StoreError
from x402_trust.records.calls import Payment

HEARTBEAT_SECONDS = 1


@contextmanager
def heartbeat(ledger: Ledger, payment: Payment) -> Iterator[None]:
    """Wrap each step that can be slow in this: signing, waiting for the seller, and saving a large answer."""

    beating: asyncio.Task[None] | None = None

    async def beat() -> None:
        while True:
            with suppress(StoreError):
                await ledger.heartbeat(payment)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def start() -> None:
        nonlocal beating
        beating = asyncio.create_task(beat()) if payment.id else None

    # Most steps are over before the first beat, and a timer costs less than a task.
    timer = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, start)
    try:
        yield
    finally:
        timer.cancel()
        if beating:
            beating.cancel()
