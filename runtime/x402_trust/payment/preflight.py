"""Whether there is room for a payment, under the caps and in the wallet.

These checks come before the reservation, whose transaction has the last word. Before any refusal, the chain is asked
about the unresolved payments that are in the way.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from x402_trust.caps import check, restarts
from x402_trust.caps.call import CallCap
from x402_trust.caps.catalogue import CAPS, PROCESS_TOTAL
from x402_trust.errors import PaymentRequiredError
from x402_trust.payment import policy
from x402_trust.payment.ledger import Cost, Exposure, Funds, Ledger, StoreError
from x402_trust.payment.method import Method, Offer, RpcError
from x402_trust.payment.order import Order
from x402_trust.payment.reconciler import Reconciler
from x402_trust.settings import Limits

T = TypeVar("T")

# Before we believe a node's balance, we ask it about this many of our settled payments at most.
_MAX_UNSEEN = 25
# A payment that settles while we read the balance is subtracted twice. So a refusal for that is tried this often.
_BALANCE_READS = 3


class Preflight:
    def __init__(
        self, wallet: str, limits: Limits, ledger: Ledger, reconciler: Reconciler, methods: Sequence[Method]
    ) -> None:
        """The first method pays the service, on its first network."""
        self._wallet = wallet
        self._limits = limits
        self._ledger = ledger
        self._reconciler = reconciler
        self._methods = {method.name: method for method in methods}
        self._home_method = methods[0]
        self._home = next(iter(methods[0].networks), "")
        # The tasks that have taken a hold. Each exchange runs in a task of its own, and releases its own hold.
        self._holders: set[object] = set()
        # What the first payment of a process tells its caller about the caps.
        self.warnings: list[str] = []

    async def check_call_cap(self, order: Order, amount: int, cap: CallCap) -> None:
        """Refuse a price that is over the cap for one call, and name any other cap that it is over too."""
        if refusals := cap.refusals(amount):
            with suppress(StoreError):
                refusals += await self._refusals(order, amount)
            raise policy.all_of(refusals)

    async def check_caps(self, order: Order, amount: int) -> None:
        policy.refuse(await self._refusals(order, amount))

    async def obstacles(self, order: Order, offer: Offer, first: int) -> list[PaymentRequiredError]:
        """For a dry run: one refusal for a freeze, for each cap that binds, and for a balance that is too low.

        `first` is the price of a payment to the service that would have to come before this one.
        """
        refusals = await self._refusals(order, offer.amount, first)
        refusals += await self._ledger.refusals_for_space(order.agent)
        refusals += await self.lack_of_funds(offer.method, offer.network, self._from_one_balance(offer, first))
        return refusals + await self._lack_of_funds_at_home(offer, first)

    async def lack_of_funds(self, method: Method, network: str, amount: int) -> list[PaymentRequiredError]:
        """The refusal of an amount that is above the balance, or an empty list. Payments in flight are not counted."""
        with suppress(RpcError):
            if method.payer:
                return policy.balance_refusals(amount, await method.balance(network), 0, method.payer, network)
        return []

    async def hold(self, order: Order, offer: Offer, first: int) -> None:
        """Keep room for a purchase and for the report that it needs first, or refuse both.

        Without this, a burst of purchases could spend all the room on their reports, and get no goods.
        """
        policy.refuse(await self._refusals(order, offer.amount, first))
        policy.refuse(await self._lack_of_funds_at_home(offer, first))
        needed = self._from_one_balance(offer, first)
        hold = partial(self._ledger.hold, self._wallet, order, offer, Cost(first, self._home), self._limits)
        self._holders.add(asyncio.current_task())
        await self.with_funds(hold, await self._balance(order, offer, needed), order, offer, first)

    async def release_hold(self, order: Order, *, was_used: bool) -> None:
        """A reservation ends the order's hold by itself. If the ledger cannot be written, the hold expires soon."""
        if (task := asyncio.current_task()) in self._holders:
            self._holders.remove(task)
            if not was_used:
                with suppress(StoreError):
                    await self._ledger.release_hold(self._wallet, order)

    async def exposure_if_allowed(self, order: Order, network: str, amount: int) -> Exposure:
        """What `funds` needs from the ledger. Raises the refusal if the caps have no room, so that no RPC is asked."""
        now = int(self._ledger.time())
        bounds, exposure = await self._ledger.bounds_and_exposure(self._wallet, order, network, now)
        if check.refusals(bounds, self._limits, amount):
            await self.check_caps(order, amount)
        first = None if bounds.used[PROCESS_TOTAL] else await self._ledger.usage(self._wallet, order)
        self.warnings = restarts.warnings(first, self._limits, amount) if first else []
        return exposure

    async def funds(self, exposure: Exposure, method: Method, network: str, amount: int) -> Funds | RpcError:
        """The balance, or why it is unknown."""
        try:
            balance = await method.balance(network)
            if balance >= amount > balance - exposure.recent:
                # Now it matters whether this node has seen our latest payments. Ask it, then read the balance again.
                exposure = replace(exposure, unresolved=exposure.unresolved | await self._unseen(network))
                balance = await method.balance(network)
        except RpcError as error:
            return error
        return Funds(method.payer, balance, exposure)

    async def with_funds(
        self,
        take_room: Callable[[Funds | None], Awaitable[T]],
        funds: Funds | RpcError,
        order: Order,
        offer: Offer,
        first: int = 0,
    ) -> T:
        """Run a transaction that checks the caps and the balance. If unresolved payments are in its way, try again."""
        amount = self._from_one_balance(offer, first)
        for _ in range(_BALANCE_READS - 1):
            known = funds if isinstance(funds, Funds) else None
            try:
                return await take_room(known)
            except PaymentRequiredError as refusal:
                if any(cap.reason == refusal.reason for cap in CAPS):
                    # Other payments have filled the cap since we checked it, so the chain has not been asked yet.
                    policy.refuse(await self._refusals(order, offer.amount, first))
                    continue
                if not (refusal.reason == "insufficient_balance" and known and known.balance >= amount):
                    raise
            await self._reconciler.free_room(self._wallet, in_flight=True)
            funds = await self._balance(order, offer, amount)
        return await take_room(funds if isinstance(funds, Funds) else None)

    async def _balance(self, order: Order, offer: Offer, amount: int) -> Funds | RpcError:
        _, exposure = await self._ledger.bounds_and_exposure(
            self._wallet, order, offer.network, int(self._ledger.time())
        )
        return await self.funds(exposure, offer.method, offer.network, amount)

    async def _refusals(self, order: Order, amount: int, first: int = 0) -> list[PaymentRequiredError]:
        async def read() -> list[PaymentRequiredError]:
            return await self._ledger.refusals(self._wallet, order, self._limits, amount, first)

        if not await read():
            return []
        await self._reconciler.free_room(self._wallet, in_flight=False)
        return await read()

    async def _lack_of_funds_at_home(self, offer: Offer, first: int) -> list[PaymentRequiredError]:
        """A purchase on another network still pays for its report on the service's."""
        is_apart = first and offer.network != self._home
        return await self.lack_of_funds(self._home_method, self._home, first) if is_apart else []

    def _from_one_balance(self, offer: Offer, first: int) -> int:
        """What a purchase and its report take from the balance on the offer's network."""
        return offer.amount + (first if offer.network == self._home else 0)

    async def _unseen(self, network: str) -> set[int]:
        """The settled payments that the node does not show yet. Once it shows one, it has all older ones too."""
        unseen, now = set(), int(self._ledger.time())
        with suppress(RpcError):
            for entry in await self._ledger.just_settled(self._wallet, network, now, _MAX_UNSEEN):
                if (method := self._methods.get(entry.terms.method)) and await method.is_visible(entry.terms):
                    break
                unseen.add(entry.id)
        return unseen
