"""Lets identical calls each make a payment of their own, while a retry still pays only once.

Each such call has a claim: a random name that is stored with its payment, and renewed every second while the caller is
there. An identical call passes over a payment whose claim is being renewed. It adopts a claim that has been given up or
has run out, and with it the payment. Only one call can adopt a claim.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from x402_trust.payment.heartbeat import HEARTBEAT_SECONDS
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Claimed, Ledger, StoreError
from x402_trust.payment.order import Order

_POLL_SECONDS = 0.02


class Claim:
    """It lasts until `end` is called, or until nothing refers to it any more."""

    def __init__(self, name: str, ending: asyncio.Future[bool]) -> None:
        self.name = name
        self._ending = ending

    @property
    def is_held(self) -> bool:
        return not self._ending.done()

    def end(self, *, handed_over: bool) -> None:
        """If the caller did not get its answer, the next identical call may adopt the claim at once."""
        if self.is_held:
            self._ending.set_result(handed_over)


class Claims:
    def __init__(self, ledger: Ledger, wallet: str, track: Callable[[asyncio.Task[None]], None]) -> None:
        self._ledger = ledger
        self._wallet = wallet
        self._track = track
        self._own: WeakValueDictionary[str, Claim] = WeakValueDictionary()

    async def take(self, order: Order) -> Claim | None:
        """Adopt the claim of an identical call whose caller has left, or else make a new claim.

        If the ledger fails, we cannot tell whether this call is a retry. It then gets no claim, and so shares any open
        payment of an identical call. With a new claim it would pay again, if the ledger were back in time.
        """
        try:
            name = (await self._adopt(order) if self._wallet else None) or secrets.token_hex(16)
        except StoreError:
            return None
        ending: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        claim = self._own[name] = Claim(name, ending)
        renewing = asyncio.create_task(self._renew(replace(order, claim=name), ending))
        ending.add_done_callback(lambda _: self._track(renewing))
        return claim

    async def _adopt(self, order: Order) -> str | None:
        """A claim of another process may be alive or dead. We wait until it is renewed, or has run out."""
        first_seen: dict[int, int] = {}
        give_up = time.monotonic() + HEARTBEAT_TIMEOUT_SECONDS
        while True:
            in_doubt = False
            for found in await self._ledger.claims(self._wallet, order):
                if self._is_held_here(found):
                    continue
                is_recent = self._ledger.time() - found.renewed_at / 1000 < HEARTBEAT_TIMEOUT_SECONDS
                if is_recent and first_seen.setdefault(found.entry_id, found.renewed_at) != found.renewed_at:
                    continue
                if is_recent and time.monotonic() < give_up:
                    in_doubt = True
                elif await self._ledger.adopt(found, name := found.name or secrets.token_hex(16)):
                    return name
            if not in_doubt:
                return None
            await asyncio.sleep(_POLL_SECONDS)

    def _is_held_here(self, found: Claimed) -> bool:
        claim = self._own.get(found.name or "")
        return claim is not None and claim.is_held

    async def _renew(self, order: Order, ending: asyncio.Future[bool]) -> None:
        while not (await asyncio.wait([ending], timeout=HEARTBEAT_SECONDS))[0] and order.claim in self._own:
            with suppress(StoreError):
                await self._ledger.renew_claim(order, is_held=True)
        if not (ending.done() and ending.result()):
            with suppress(StoreError):
                await self._ledger.renew_claim(order, is_held=False)
